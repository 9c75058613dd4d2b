//! What a fuzz target is, and how one is tried quickly with the everyday tests.
//!
//! The targets are the `fuzz.rs` files beside the parsers. `tests/fuzz/run` gives the same ones to
//! libFuzzer.

mod mutation;

use std::panic::catch_unwind;
use std::path::Path;

use crate::mutation::Random;

/// Parts one input into several. No UTF-8 text holds it.
const SEPARATOR: u8 = 0xff;

/// A number in this variable multiplies the mutants, for a longer search that needs no libFuzzer.
const TIMES: &str = "PINFOLD_FUZZ_TIMES";

pub struct Target {
    pub name: &'static str,
    /// Good inputs to start from.
    pub seeds: fn() -> Vec<Vec<u8>>,
    /// Panics if a parser breaks its word on this input.
    pub check: fn(&[u8]),
}

impl Target {
    /// Checks the seeds and `count` mutants of them, which are the same on every run.
    pub fn try_mutants(&self, count: usize) {
        let (seeds, mut random) = ((self.seeds)(), Random::from(self.name.as_bytes()));
        let times: usize = std::env::var(TIMES).map_or(1, |times| times.parse().expect(TIMES));
        let mutants = (0..count * times).map(|_| mutation::mutant(&seeds, &mut random));
        for input in seeds.iter().cloned().chain(mutants) {
            let outcome = catch_unwind(|| (self.check)(&input));
            assert!(outcome.is_ok(), "{} fails on b\"{}\"", self.name, input.escape_ascii());
        }
    }
}

/// Seeds, from text.
pub fn texts(texts: &[&str]) -> Vec<Vec<u8>> {
    texts.iter().map(|&text| text.into()).collect()
}

/// A seed that [`fields`] takes apart again.
pub fn joined(fields: &[&str]) -> Vec<u8> {
    texts(fields).join(&SEPARATOR)
}

/// `N` inputs out of one. Those that are missing are empty.
pub fn fields<const N: usize>(input: &[u8]) -> [&[u8]; N] {
    let mut fields = input.splitn(N, |&byte| byte == SEPARATOR);
    [(); N].map(|()| fields.next().unwrap_or_default())
}

/// `input` as short reads might deliver it. Where it is cut depends on nothing else.
pub fn pieces(mut input: &[u8]) -> Vec<&[u8]> {
    let (mut random, mut pieces) = (Random::from(input), Vec::new());
    let longest = 1 << random.below(8);
    while !input.is_empty() {
        let piece;
        (piece, input) = input.split_at(1 + random.below(longest.min(input.len())));
        pieces.push(piece);
    }
    pieces
}

/// Runs `work` on the real path of an empty directory, which is then removed.
pub fn in_scratch(work: impl FnOnce(&Path)) {
    let scratch = tempfile::tempdir().expect("a temporary directory");
    work(&scratch.path().canonicalize().expect("its real path"));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[should_panic(expected = "brittle fails on")]
    fn a_mutant_finds_what_the_seeds_do_not() {
        let check = |input: &[u8]| assert!(input.is_ascii());
        Target { name: "brittle", seeds: || texts(&["plain"]), check }.try_mutants(100);
    }

    #[test]
    fn pieces_add_up_to_the_input() {
        let input = [7; 1000];
        assert!(pieces(&input).len() > 1);
        assert_eq!(pieces(&input).concat(), input);
    }
}
