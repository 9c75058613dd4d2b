//! What a session is known by.

use std::fmt::{self, Display};
use std::io;

use pinfold_policy::{Refusal, printable};

const DIGITS: usize = 12;
const LONGEST_NAME: usize = 64;

/// Twelve hexadecimal digits, and so safe as a file's name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SessionId(String);

impl SessionId {
    pub fn new() -> io::Result<Self> {
        let mut random = [0; DIGITS / 2];
        getrandom::fill(&mut random).map_err(io::Error::other)?;
        Ok(Self(hex::encode(random)))
    }

    pub fn parse(text: &str) -> Option<Self> {
        let is_digit = |byte: u8| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
        (text.len() == DIGITS && text.bytes().all(is_digit)).then(|| Self(text.into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Display for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl From<SessionId> for String {
    fn from(id: SessionId) -> Self {
        id.0
    }
}

pub fn check_name(name: &str) -> Result<(), Refusal> {
    let fits = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_' | '.');
    let why = match name {
        _ if SessionId::parse(name).is_some() => "it looks like an id",
        _ if name.chars().count() > LONGEST_NAME => "it is too long",
        _ if !name.starts_with(char::is_alphanumeric) => "it must start with a letter or a digit",
        _ if !name.chars().all(fits) => "it has a character that a name cannot",
        _ => return Ok(()),
    };
    Err(Refusal::new(
        format!("cannot name a session `{}`: {why}", printable(name)),
        format!("use up to {LONGEST_NAME} letters, digits, dots, dashes and underscores"),
    ))
}
