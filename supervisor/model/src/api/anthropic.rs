//! Finds the calls in an answer of Anthropic's Messages API.

use std::mem;

use super::Reader;
use super::deltas::{Delta, StreamedCalls};
use crate::call::{Call, Syntax};
use crate::json::{Token, within};
use crate::progress::{Progress, Stage};
use crate::text::Text;

/// The agent runs only this type of block. The API runs `server_tool_use` and `mcp_tool_use`.
const TOOL_USE: &[u8] = b"tool_use";

#[derive(Default)]
pub(super) struct Anthropic {
    event: Event,
    calls: StreamedCalls,
}

#[derive(Default)]
struct Event {
    kind: Text,
    block: Block,
    delta: Delta,
}

#[derive(Default)]
struct Block {
    kind: Text,
    call: Call,
}

impl Reader for Anthropic {
    fn begin_event(&mut self) {
        self.event = Event::default();
    }

    fn visit(&mut self, path: &str, token: Token, progress: &mut Progress) {
        let Event { kind, block, delta } = &mut self.event;
        match path {
            ".type" => kind.visit(token),
            ".index" => delta.index = token.number(),
            ".delta.partial_json" => delta.visit_arguments(Syntax::Json, "", token, &self.calls),
            ".content_block.type" => block.kind.visit(token),
            ".content_block.id" => delta.call.id.visit(token),
            ".content_block.name" => delta.call.name.visit(token),
            _ => {
                // Whole blocks come in a plain body, and can come in `message_start`.
                let in_message = within(path, ".message").unwrap_or(path);
                if let Some(path) = within(in_message, ".content[]") {
                    block.visit(path, token, progress);
                } else if let Some(path) = within(path, ".content_block.input") {
                    delta.visit_arguments(Syntax::Json, path, token, &self.calls);
                }
            }
        }
    }

    fn end_event(&mut self, progress: &mut Progress) {
        let Event { kind, block, delta } = mem::take(&mut self.event);
        match kind.as_bytes() {
            b"content_block_start" if block.kind.as_bytes() == TOOL_USE => {
                self.calls.begin(delta, progress);
            }
            b"content_block_delta" => self.calls.extend(delta, progress),
            b"content_block_stop" => self.calls.end(&delta, progress),
            b"message_delta" | b"message_stop" => self.calls.end_all(progress),
            // Every event of this API has a type, so this is some other API's.
            b"" => progress.reach(Stage::MayAct),
            _ => {}
        }
    }

    fn end_stream(&mut self, progress: &mut Progress) {
        self.calls.end_all(progress);
    }
}

impl Block {
    fn visit(&mut self, path: &str, token: Token, progress: &mut Progress) {
        match (path, token) {
            ("", Token::ObjectStart) => *self = Self::default(),
            ("", Token::ObjectEnd) if self.kind.as_bytes() == TOOL_USE => {
                progress.report(self.call.describe());
            }
            (".type", _) => self.kind.visit(token),
            (".id", _) => self.call.id.visit(token),
            (".name", _) => self.call.name.visit(token),
            _ => {
                if let Some(path) = within(path, ".input") {
                    self.call.arguments.visit(Syntax::Json, path, token);
                }
            }
        }
    }
}
