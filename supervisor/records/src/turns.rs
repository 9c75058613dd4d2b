//! The commands and the hosts of a session's turns, as lines of JSON beside its record.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};

const FILE: &str = "turns.v1.jsonl";

/// Whoever writes the file stops before it has this size.
pub const LARGEST: u64 = 32 << 20;

#[derive(Debug, Serialize, Deserialize)]
pub struct Line {
    pub turn: u32,
    pub time: String,
    #[serde(flatten)]
    pub fact: Fact,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fact {
    Command(String),
    Host(String),
    /// The file is full, and later turns have no lines.
    Full {},
}

/// `directory` is the session's. Returns how many bytes were written.
pub fn append(directory: &Path, line: &Line) -> io::Result<u64> {
    // The line end comes first, so that a torn line spoils no other.
    let text = format!("\n{}", serde_json::to_string(line)?);
    let mut file = File::options().append(true).create(true).open(directory.join(FILE))?;
    file.write_all(text.as_bytes()).map(|()| text.len() as u64)
}

/// A line that was torn is passed over.
pub fn read(directory: &Path) -> io::Result<Vec<Line>> {
    let bytes = match crate::file::read_at_most(&directory.join(FILE), LARGEST) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        read => read?,
    };
    let lines = bytes.split(|&byte| byte == b'\n');
    Ok(lines.filter_map(|line| serde_json::from_slice(line).ok()).collect())
}
