//! All that pinfold prints for itself. Some of it came from a session, so none of it is left live.

use std::fmt::{Display, Write as _};

use pinfold_policy::{Refusal, is_printable, printable};
use serde::Serialize;

use crate::arguments::Output;
use crate::stdout;

/// Speaks on standard error.
pub(crate) fn say(text: &str) {
    let _ =
        pinfold_sys::write_all(std::io::stderr(), format!("pinfold: {}\n", lines(text)).as_bytes());
}

/// `text`, in which only line ends keep their meaning.
pub(crate) fn lines(text: &str) -> String {
    text.lines().map(printable).collect::<Vec<_>>().join("\n")
}

/// Prints a result. Returns whether anyone still reads: a reader that has gone away is no fault.
pub(crate) fn print(text: impl Display) -> Result<bool, Refusal> {
    // In one piece, or each line would be a write.
    stdout::write(format!("{text}\n"))
}

/// JSON itself escapes only the ASCII controls.
pub(crate) fn json(value: &impl Serialize, pretty: bool) -> String {
    let text =
        if pretty { serde_json::to_string_pretty(value) } else { serde_json::to_string(value) };
    let text = text.unwrap_or_default();
    if text.is_ascii() && !text.contains('\x7f') {
        return text;
    }
    text.chars().fold(String::new(), |mut safe, character| {
        let _ = match character == '\n' || is_printable(character) {
            true => safe.write_char(character),
            false => write!(safe, "\\u{:04x}", u32::from(character)),
        };
        safe
    })
}

/// Columns as wide as their widest cells. Each cell stays on its line.
pub(crate) fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<[String; N]> =
        rows.into_iter().map(|row| row.map(|cell| printable(&cell))).collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
    });
    let mut text = String::new();
    for row in &rows {
        for (cell, width) in row.iter().zip(widths).take(N - 1).filter(|(_, width)| *width > 0) {
            let _ = write!(text, "{cell:width$}  ");
        }
        text.extend([&row[N - 1], "\n"]);
    }
    text
}

impl Output {
    /// Prints `value` with `--json`, and otherwise `words`, unless they are empty.
    pub(crate) fn give(&self, value: impl Serialize, words: &str) -> Result<(), Refusal> {
        if self.json {
            print(json(&value, true))?;
        } else if !words.is_empty() {
            print(lines(words))?;
        }
        Ok(())
    }
}
