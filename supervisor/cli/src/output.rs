//! All that pinfold prints for itself. Some of it came from a session, so all of it is escaped.

use std::fmt::Display;
use std::io::IsTerminal;
use std::sync::LazyLock;

use clap::Args;
use pinfold_policy::{Refusal, is_printable, printable};
use serde::Serialize;

use crate::stdout;

/// Prints a message on standard error.
pub(crate) fn say(text: &str) {
    // If standard error cannot be written, there is nowhere to say so.
    let _ = pinfold_sys::write_all(std::io::stderr(), as_a_notice(text).as_bytes());
}

pub(crate) fn as_a_notice(text: &str) -> String {
    format!("pinfold: {}\n", lines(text))
}

pub(crate) fn say_all(notices: &[String]) {
    for notice in notices {
        say(notice);
    }
}

/// Escapes every control character but the line ends.
pub(crate) fn lines(text: &str) -> String {
    text.lines().map(printable).collect::<Vec<_>>().join("\n")
}

/// Prints a result. Returns whether anyone still reads: a reader that has gone away is no fault.
pub(crate) fn print(text: impl Display) -> Result<bool, Refusal> {
    // It is written in one piece, or each line would be a write.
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
    let mut escaped = String::new();
    for character in text.chars() {
        if character == '\n' || is_printable(character) {
            escaped.push(character);
        } else {
            escaped += &format!("\\u{:04x}", u32::from(character));
        }
    }
    escaped
}

pub(crate) fn counted(count: u64, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}

/// A longer cell is shown whole, and does not widen the other rows.
const WIDEST_COLUMN: usize = 120;

/// Makes columns as wide as their widest cells. Each cell stays on its line.
pub(crate) fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<[String; N]> =
        rows.into_iter().map(|row| row.map(|cell| printable(&cell))).collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(WIDEST_COLUMN)
    });
    let mut text = String::new();
    for row in &rows {
        for (cell, width) in row.iter().zip(widths).take(N - 1).filter(|(_, width)| *width > 0) {
            text += &format!("{cell:width$}  ");
        }
        text.extend([&row[N - 1], "\n"]);
    }
    text
}

#[derive(Args)]
pub(crate) struct Output {
    /// Print JSON
    #[arg(long)]
    pub(crate) json: bool,
}

impl Output {
    /// Prints `value` with `--json`, and otherwise `text`, unless it is empty.
    pub(crate) fn print(&self, value: impl Serialize, text: &str) -> Result<(), Refusal> {
        if self.json {
            print(json(&value, true))?;
        } else if !text.is_empty() {
            print(lines(text))?;
        }
        Ok(())
    }
}

/// For a terminal a patch is coloured and escaped. For a program it is exact.
pub(crate) fn patch(patch: &str) -> String {
    if !std::io::stdout().is_terminal() {
        return patch.into();
    }
    let line = |line: &str| {
        let text = line.split('\t').map(printable).collect::<Vec<_>>().join("\t");
        let styles =
            [("diff ", Style::Bold), ("@@", Style::Cyan), ("+", Style::Green), ("-", Style::Red)];
        let style = styles.into_iter().find(|(start, _)| line.starts_with(start));
        style.map_or(text.clone(), |(_, style)| style.paint(&text)) + "\n"
    };
    patch.split_terminator('\n').map(line).collect()
}

/// Each has the number that selects it on a terminal.
#[derive(Clone, Copy)]
pub(crate) enum Style {
    Bold = 1,
    Faint = 2,
    Red = 31,
    Green = 32,
    Yellow = 33,
    Cyan = 36,
}

impl Style {
    /// `text` must be escaped already. It stays plain unless standard output is a terminal that wants colour.
    pub(crate) fn paint(self, text: &str) -> String {
        static HAS_COLOUR: LazyLock<bool> = LazyLock::new(|| {
            std::io::stdout().is_terminal()
                && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        });
        if *HAS_COLOUR { format!("\x1b[{}m{text}\x1b[0m", self as u8) } else { text.into() }
    }
}
