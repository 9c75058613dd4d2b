//! Finds the calls in an answer of the Gemini API, where each comes whole in one event.

use super::Reader;
use crate::call::{Call, Syntax};
use crate::json::{Token, within};
use crate::progress::{Progress, Stage};

/// Every event of this API has at least one of these.
const KNOWN_KEYS: [&str; 3] = [".candidates", ".usageMetadata", ".promptFeedback"];

#[derive(Default)]
pub(super) struct Gemini {
    is_understood: bool,
    call: Call,
}

impl Reader for Gemini {
    fn begin_event(&mut self) {
        self.is_understood = false;
    }

    fn visit(&mut self, path: &str, token: Token, progress: &mut Progress) {
        // Code Assist, which serves those who log in with Google, wraps each event.
        let path = within(path, ".response").unwrap_or(path);
        self.is_understood |= KNOWN_KEYS.contains(&path);
        let Some(path) = within(path, ".candidates[].content.parts[].functionCall") else { return };
        match (path, token) {
            ("", Token::ObjectStart) => {
                self.call = Call::default();
                progress.reach(Stage::CallBegun);
            }
            ("", Token::ObjectEnd) => progress.report(self.call.describe()),
            (".id", _) => self.call.id.visit(token),
            (".name", _) => self.call.name.visit(token),
            _ => {
                if let Some(path) = within(path, ".args") {
                    self.call.arguments.visit(Syntax::Json, path, token);
                }
            }
        }
    }

    fn end_event(&mut self, progress: &mut Progress) {
        if !self.is_understood {
            progress.reach(Stage::MayAct);
        }
    }
}
