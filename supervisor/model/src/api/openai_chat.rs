//! Finds the calls in an answer of OpenAI's Chat Completions API.
//!
//! Choices are not told apart, since an agent asks for only one.

use std::mem;

use super::Reader;
use super::deltas::{Delta, StreamedCalls};
use crate::call::Syntax;
use crate::json::{Token, within};
use crate::progress::{Progress, Stage};

#[derive(Default)]
pub(super) struct OpenAiChat {
    has_choices: bool,
    has_finish_reason: bool,
    delta: Delta,
    calls: StreamedCalls,
}

impl Reader for OpenAiChat {
    fn begin_event(&mut self) {
        self.has_choices = false;
        self.has_finish_reason = false;
    }

    fn visit(&mut self, path: &str, token: Token, progress: &mut Progress) {
        self.has_choices |= path == ".choices";
        let Some(path) = within(path, ".choices[]") else { return };
        if let Some(path) = within(path, ".delta") {
            if self.visit_message(path, token) {
                let delta = mem::take(&mut self.delta);
                if self.calls.is_continued_by(&delta) {
                    self.calls.extend(delta, progress);
                } else {
                    self.calls.begin(delta, progress);
                }
            }
        } else if let Some(path) = within(path, ".message") {
            if self.visit_message(path, token) {
                // A whole call is a first delta that nothing follows.
                let mut whole = StreamedCalls::default();
                whole.begin(mem::take(&mut self.delta), progress);
                whole.end_all(progress);
            }
        } else if let (".finish_reason", Token::Text(_)) = (path, token) {
            self.has_finish_reason = true;
        }
    }

    fn end_event(&mut self, progress: &mut Progress) {
        if !self.has_choices {
            progress.reach(Stage::MayAct);
        }
        if self.has_finish_reason {
            self.calls.end_all(progress);
        }
    }

    fn end_stream(&mut self, progress: &mut Progress) {
        self.calls.end_all(progress);
    }

    fn finish(&mut self, progress: &mut Progress) {
        self.calls.end_all_but_cut_off(progress);
    }
}

impl OpenAiChat {
    /// Returns whether the token ends a call's object.
    fn visit_message(&mut self, path: &str, token: Token) -> bool {
        // The older `function_call` is a single call with no id.
        let legacy = within(path, ".function_call");
        let Some(path) = within(path, ".tool_calls[]").or(legacy) else { return false };
        match (path, token) {
            ("", Token::ObjectStart) => self.delta = Delta::default(),
            ("", Token::ObjectEnd) => return true,
            (".index", _) => self.delta.index = token.number(),
            (".id", _) => self.delta.call.id.visit(token),
            (".function.name" | ".custom.name" | ".name", _) => self.delta.call.name.visit(token),
            (".custom.input", _) => {
                self.delta.visit_arguments(Syntax::Free, "", token, &self.calls)
            }
            _ => {
                let in_function = within(path, ".function").unwrap_or(path);
                if let Some(path) = within(in_function, ".arguments") {
                    self.delta.visit_arguments(Syntax::Json, path, token, &self.calls);
                }
            }
        }
        false
    }
}
