//! Showing a session's own words in a question.
//!
//! Every row of a value is marked, and none is long enough to wrap, so that none can pass for one of ours.

use pinfold_policy::printable;
use serde_json::{Map, Value};

/// With its mark, a row fits a terminal of 80 columns.
const WIDTH: usize = 74;

/// A tool call with its arguments.
pub(crate) fn describe(action: &str, tool: &str, arguments: &Map<String, Value>) -> String {
    let mut text = printable(&format!("{action} ({tool:.40})"));
    for (name, value) in arguments {
        text += &quote(name, &value.as_str().map_or_else(|| value.to_string(), String::from));
    }
    text
}

/// It begins with a line end.
pub(crate) fn quote(name: &str, value: &str) -> String {
    let name = rows(name).join("\n  ");
    let lines = value.strip_suffix('\n').unwrap_or(value).split('\n');
    let lines: Vec<String> = lines.map(|line| rows(line).join("\n  > ")).collect();
    match &lines[..] {
        [line] if name.len() + line.len() <= WIDTH => format!("\n  {name}: {line}"),
        _ => format!("\n  {name}:\n  | {}", lines.join("\n  | ")),
    }
}

/// No character takes more columns than it has bytes.
fn rows(line: &str) -> Vec<String> {
    let line = printable(line);
    let mut rows = Vec::new();
    let mut rest = line.as_str();
    while rest.len() > WIDTH {
        let row;
        (row, rest) = rest.split_at(rest.floor_char_boundary(WIDTH));
        rows.push(row.into());
    }
    rows.push(rest.into());
    rows
}
