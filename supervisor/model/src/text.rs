//! A string of which only the start is kept.

use std::borrow::Cow;

use crate::json::Token;

/// The most bytes in a command.
pub(crate) const MAX_COMMAND: usize = 16 * 1024;

/// The margin leaves room for a `bash -lc` that is dropped, and keeps a character that is split
/// here out of the command.
pub(crate) const MAX_KEPT: usize = MAX_COMMAND + 256;

#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Text(Vec<u8>);

impl Text {
    pub(crate) fn push(&mut self, bytes: &[u8]) {
        let room = MAX_KEPT - self.0.len();
        self.0.extend_from_slice(&bytes[..bytes.len().min(room)]);
    }

    /// Follows a JSON string. Of two with the same key the later counts, as it does for the agent.
    pub(crate) fn visit(&mut self, token: Token) {
        match token {
            Token::StringStart => self.clear(),
            Token::Text(bytes) => self.push(bytes),
            _ => {}
        }
    }

    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub(crate) fn to_str(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.0)
    }
}
