//! A list of the paths that sessions can write, or could. It only grows, and has one JSON string on each line.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use pinfold_policy::os_text::OsText;

const FILE: &str = "writable.v1.jsonl";
const LARGEST: u64 = 64 << 20;

/// The list in `directory`, which is empty until something is added.
pub(crate) fn read(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let listed = match crate::file::read_at_most(&directory.join(FILE), LARGEST) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        read => read?,
    };
    let lines = listed.split(|&byte| byte == b'\n');
    let paths = lines.filter_map(|line| serde_json::from_slice(line).ok());
    Ok(paths.map(|OsText(path)| path.into()).collect())
}

pub(crate) fn add(directory: &Path, paths: &[PathBuf]) -> io::Result<()> {
    if paths.is_empty() {
        return Ok(());
    }
    let mut lines = String::new();
    for path in paths {
        // The newline comes first, so that a torn line spoils no other.
        lines += &format!("\n{}", serde_json::to_string(&OsText::from(path))?);
    }
    File::options()
        .append(true)
        .create(true)
        .open(directory.join(FILE))?
        .write_all(lines.as_bytes())
}
