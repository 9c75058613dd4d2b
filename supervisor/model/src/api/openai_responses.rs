//! Finds the calls in an answer of OpenAI's Responses API.
//!
//! Deltas are passed over, because `response.output_item.done` repeats the whole call, and that is
//! what the agent runs.

use std::mem;

use super::Reader;
use crate::call::{Call, Syntax};
use crate::json::{Token, within};
use crate::progress::{Progress, Stage, ToolCall};
use crate::text::Text;

/// The API runs these itself. Any other `*_call` is taken to be for the agent.
const SERVER_CALLS: [&str; 5] =
    ["code_interpreter", "file_search", "image_generation", "mcp", "web_search"];

#[derive(Default)]
pub(super) struct OpenAiResponses {
    event_kind: Text,
    item: Item,
    /// How many calls the event's list of output has had so far.
    listed: usize,
    reported: usize,
}

impl Reader for OpenAiResponses {
    fn begin_event(&mut self) {
        self.event_kind.clear();
        self.item = Item::default();
        self.listed = 0;
    }

    fn visit(&mut self, path: &str, token: Token, progress: &mut Progress) {
        let in_response = within(path, ".response").unwrap_or(path);
        if path == ".type" {
            self.event_kind.visit(token);
        } else if let Some(path) = within(path, ".item") {
            self.item.visit(path, token);
        } else if let Some(path) = within(in_response, ".output[]") {
            self.item.visit(path, token);
            if path.is_empty() && token == Token::ObjectEnd {
                self.end_listed_item(progress);
            }
        }
    }

    fn end_event(&mut self, progress: &mut Progress) {
        let item = mem::take(&mut self.item);
        match self.event_kind.as_bytes() {
            b"response.output_item.added" if item.is_for_agent() => {
                progress.reach(Stage::CallBegun)
            }
            b"response.output_item.done" if item.is_for_agent() => self.report(item, progress),
            b"response.function_call_arguments.delta"
            | b"response.custom_tool_call_input.delta" => {
                progress.reach(Stage::CallBegun);
            }
            b"response.function_call_arguments.done" | b"response.custom_tool_call_input.done" => {
                progress.reach(Stage::MayAct);
            }
            // Every event of this API has a type, so this is some other API's.
            b"" => progress.reach(Stage::MayAct),
            _ => {}
        }
    }
}

impl OpenAiResponses {
    /// The last event lists all of the output again, in the same order.
    fn end_listed_item(&mut self, progress: &mut Progress) {
        let item = mem::take(&mut self.item);
        if item.is_for_agent() {
            self.listed += 1;
            if self.listed > self.reported {
                self.report(item, progress);
            }
        }
    }

    fn report(&mut self, item: Item, progress: &mut Progress) {
        self.reported += 1;
        progress.report(item.describe());
    }
}

#[derive(Default)]
struct Item {
    kind: Text,
    id: Text,
    namespace: Text,
    execution: Text,
    environment: Text,
    call: Call,
}

impl Item {
    fn visit(&mut self, path: &str, token: Token) {
        match path {
            ".type" => self.kind.visit(token),
            ".id" => self.id.visit(token),
            ".call_id" => self.call.id.visit(token),
            ".name" => self.call.name.visit(token),
            ".namespace" => self.namespace.visit(token),
            ".execution" => self.execution.visit(token),
            ".environment.type" => self.environment.visit(token),
            ".input" => self.call.arguments.visit(Syntax::Free, "", token),
            _ => {
                let holders = [".arguments", ".action", ".operation"];
                if let Some(path) = holders.iter().find_map(|holder| within(path, holder)) {
                    self.call.arguments.visit(Syntax::Json, path, token);
                }
            }
        }
    }

    fn is_for_agent(&self) -> bool {
        let kind = self.kind.to_str();
        // A search for tools and a shell can each be run by either side.
        let is_hosted = self.execution.as_bytes() == b"server"
            || self.environment.as_bytes().starts_with(b"container");
        !is_hosted && kind.strip_suffix("_call").is_some_and(|tool| !SERVER_CALLS.contains(&tool))
    }

    fn describe(mut self) -> Option<ToolCall> {
        if self.call.id.is_empty() {
            self.call.id = self.id;
        }
        if self.call.name.is_empty() {
            self.call.name.push(self.kind.to_str().trim_end_matches("_call").as_bytes());
        } else if self.namespace.as_bytes().starts_with(b"mcp__") {
            // Without its server's name, an MCP tool could pass for one of the agent's own.
            let server = self.namespace.to_str();
            let name = format!("{}__{}", server.trim_end_matches('_'), self.call.name.to_str());
            self.call.name.clear();
            self.call.name.push(name.as_bytes());
        }
        self.call.describe()
    }
}
