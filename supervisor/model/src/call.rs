//! Gathers the id, the name and the arguments of one call, in whichever order they come.

use crate::json::{Parser, Token};
use crate::progress::ToolCall;
use crate::text::Text;
use crate::tools::{self, Fields, FreeText};

/// How arguments that come as a string are written.
#[derive(Clone, Copy, Default)]
pub(crate) enum Syntax {
    #[default]
    Json,
    /// The input of one of OpenAI's custom tools.
    Free,
}

#[derive(Default)]
pub(crate) struct Call {
    pub(crate) id: Text,
    pub(crate) name: Text,
    pub(crate) arguments: Arguments,
}

impl Call {
    /// None if it names no tool, for then there is nothing that the agent could run.
    pub(crate) fn describe(&self) -> Option<ToolCall> {
        let tool = self.name.to_str().trim().to_owned();
        if tool.is_empty() {
            return None;
        }
        let id = (!self.id.is_empty()).then(|| self.id.to_str().into_owned());
        let command = tools::command(&tool, &self.arguments.fields, self.arguments.free.as_deref());
        Some(ToolCall { id, tool, command })
    }
}

#[derive(Clone, Default)]
pub(crate) struct Arguments {
    parser: Parser,
    fields: Fields,
    free: Option<Box<FreeText>>,
    has_member: bool,
    /// Whether the JSON in the string has closed an object.
    has_closed: bool,
}

impl Arguments {
    /// Follows the value that holds the arguments, be it an object or a string.
    pub(crate) fn visit(&mut self, syntax: Syntax, path: &str, token: Token) {
        if let ("", Token::Text(text)) = (path, token) {
            self.read(syntax, text);
        } else {
            self.has_member |= !path.is_empty();
            self.fields.visit(path, token);
        }
    }

    /// Reads the next part of arguments that come as a string.
    pub(crate) fn read(&mut self, syntax: Syntax, text: &[u8]) {
        match syntax {
            Syntax::Free => self.free.get_or_insert_default().read(text),
            Syntax::Json => self.parser.read(text, &mut |path, token| {
                self.has_member |= !path.is_empty();
                self.has_closed |= path.is_empty() && token == Token::ObjectEnd;
                self.fields.visit(path, token);
            }),
        }
    }

    /// Whether an agent that does not wait for the end of the call could take these for whole.
    pub(crate) fn may_be_whole(&self) -> bool {
        self.has_closed || self.parser.has_failed() || (self.has_member && !self.is_cut_off())
    }

    /// Whether nothing can follow. An empty object does not count, as it may be a placeholder.
    pub(crate) fn is_whole(&self) -> bool {
        self.has_closed && self.has_member && !self.is_cut_off()
    }

    pub(crate) fn is_cut_off(&self) -> bool {
        !self.parser.is_between_values()
    }
}
