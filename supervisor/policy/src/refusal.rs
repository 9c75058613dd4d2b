//! What pinfold says when it will not do something, and where a rule came from.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

/// Something for the user to act on: what was refused and why, then what to do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{cause}\n  {fix}")]
pub struct Refusal {
    pub cause: String,
    pub fix: String,
}

impl Refusal {
    pub fn new(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { cause: cause.into(), fix: fix.into() }
    }
}

/// Where a rule was written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    /// In a profile that is compiled into pinfold.
    BuiltIn(&'static str),
    /// In a file, named as the user knows it.
    File(String),
    /// On the command line, with this option.
    Option(&'static str),
    /// Nowhere: pinfold does this itself, for this reason.
    Automatic(&'static str),
}

impl Origin {
    /// Whether a person named this very thing, so that its absence is their mistake.
    pub fn is_deliberate(&self) -> bool {
        matches!(self, Self::File(_) | Self::Option(_))
    }
}

impl Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BuiltIn(name) => write!(f, "the built-in `{name}`"),
            Self::File(path) => f.write_str(path),
            Self::Option(text) | Self::Automatic(text) => f.write_str(text),
        }
    }
}

/// A character is not printable if it could move a terminal's cursor or reorder its text.
pub fn is_printable(character: char) -> bool {
    !character.is_control()
        && !matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Escapes every character that is not printable.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if is_printable(character) {
            shown.push(character);
        } else {
            shown.extend(character.escape_default());
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_dangerous_characters_are_escaped() {
        assert_eq!(super::printable("é\x1b[2J\n\u{202e}"), "é\\u{1b}[2J\\n\\u{202e}");
    }
}
