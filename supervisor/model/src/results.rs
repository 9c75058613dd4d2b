//! Finds which calls a request brings the results of.
//!
//! An id counts only at the place where its API puts a result. The same id is also in the call
//! itself, which every later request repeats, and may be quoted in any text.

use std::collections::HashSet;

use crate::format::Format;
use crate::json::{Parser, Token, within};
use crate::text::Text;

/// Reads one request body, in chunks that may be split anywhere.
pub struct Results {
    parser: Parser,
    item: Item,
    format: Format,
    open_ids: Vec<String>,
    unanswered: HashSet<String>,
    tools: usize,
}

impl Results {
    pub fn new(format: Format, open_ids: Vec<String>) -> Self {
        let parser = Parser::with_strings_at(match format {
            Format::Anthropic => |path| path == ".messages[].content[].tool_use_id",
            Format::OpenAiChat => |path| path == ".messages[].tool_call_id",
            Format::OpenAiResponses => {
                |path| matches!(path, ".input[].type" | ".input[].call_id" | ".input[].id")
            }
            Format::Gemini => |path| {
                // Code Assist wraps the request.
                let path = within(path, ".request").unwrap_or(path);
                path == ".contents[].parts[].functionResponse.id"
            },
        });
        let unanswered = open_ids.iter().cloned().collect();
        Self { parser, item: Item::default(), format, open_ids, unanswered, tools: 0 }
    }

    pub fn read(&mut self, bytes: &[u8]) {
        if self.unanswered.is_empty() {
            return;
        }
        self.parser.read(bytes, &mut |path, token| {
            let own = within(path, ".request").unwrap_or(path);
            let is_a_tool = matches!(own, ".tools[]" | ".tools[].functionDeclarations[]");
            self.tools += usize::from(is_a_tool && token == Token::ObjectStart);
            let answered = if self.format == Format::OpenAiResponses {
                self.item.visit(path, token)
            } else {
                // The parser gives no string but a result's id.
                self.item.id.visit(token);
                (token == Token::StringEnd).then_some(&self.item.id)
            };
            if let Some(id) = answered {
                self.unanswered.remove(id.to_str().as_ref());
            }
        });
    }

    /// Whether the request offers the model a choice of tools. A question on the side has one at most. The reading stops
    /// once every open call has its result, so this is exact only until then.
    pub fn offers_tools(&self) -> bool {
        self.tools > 1
    }

    /// The open ids that have a result, in the order in which they were given. Two conversations may each have a
    /// call with the same id. A request belongs to one of them, so such an id is returned once.
    pub fn finish(mut self) -> Vec<String> {
        self.open_ids.retain(|id| self.unanswered.insert(id.clone()));
        self.open_ids
    }
}

/// An item of the Responses API's input, where only the type tells a result from a call.
#[derive(Default)]
struct Item {
    kind: Text,
    id: Text,
    call_id: Text,
}

impl Item {
    /// At the end of a result, returns its call's id.
    fn visit(&mut self, path: &str, token: Token) -> Option<&Text> {
        match (path.strip_prefix(".input[]")?, token) {
            ("", Token::ObjectStart) => *self = Self::default(),
            ("", Token::ObjectEnd) if self.kind.as_bytes().ends_with(b"_output") => {
                // A `local_shell_call_output` has its call's id in `id`.
                return Some(if self.call_id.is_empty() { &self.id } else { &self.call_id });
            }
            (".type", _) => self.kind.visit(token),
            (".id", _) => self.id.visit(token),
            (".call_id", _) => self.call_id.visit(token),
            _ => {}
        }
        None
    }
}
