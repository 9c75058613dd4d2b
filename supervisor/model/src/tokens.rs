//! Counts the tokens that one of Anthropic's answers reports, in whichever framing it comes.

use crate::framing::{Framing, Piece};
use crate::json::Parser;

/// All but those that were read from the cache.
const COUNTED: [&str; 3] = ["input_tokens", "cache_creation_input_tokens", "output_tokens"];

pub struct Tokens {
    framing: Framing,
    parser: Parser,
    /// Each report has the totals so far.
    totals: [u64; 3],
}

impl Default for Tokens {
    fn default() -> Self {
        Self { framing: Framing::new(), parser: without_strings(), totals: [0; 3] }
    }
}

impl Tokens {
    /// Returns how many more there are now.
    pub fn read(&mut self, bytes: &[u8]) -> u64 {
        let before = self.sum();
        let Self { framing, parser, totals } = self;
        framing.read(bytes, &mut |piece| match piece {
            Piece::Data(json) => parser.read(json, &mut |path, token| {
                let name = path.strip_prefix(".message").unwrap_or(path).strip_prefix(".usage.");
                if let Some(index) = COUNTED.iter().position(|counted| name == Some(counted)) {
                    totals[index] = totals[index].max(token.number().unwrap_or(0));
                }
            }),
            Piece::EventEnd | Piece::Malformed => *parser = without_strings(),
        });
        self.sum() - before
    }

    fn sum(&self) -> u64 {
        self.totals.into_iter().fold(0, u64::saturating_add)
    }
}

fn without_strings() -> Parser {
    Parser::with_strings_at(|_| false)
}
