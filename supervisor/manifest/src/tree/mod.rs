//! A document as a tree that knows its lines, the same whether it was YAML or TOML.

mod toml;
mod yaml;

use std::borrow::Cow;
use std::rc::Rc;

use serde_json::Value;

use crate::problem::{Findings, Problem};

/// The largest manifest, in bytes. Whoever reads one need read only one byte more.
pub const LARGEST: usize = 1 << 20;
/// Real manifests nest about eight deep. Everything that walks the tree recurses.
const DEEPEST: usize = 32;

#[derive(Clone)]
pub(crate) struct Node {
    pub(crate) line: usize,
    pub(crate) content: Content,
}

/// Children are shared, so that an alias costs nothing until it has been weighed.
#[derive(Clone)]
pub(crate) enum Content {
    Scalar(Value),
    List(Rc<[Node]>),
    Map(Rc<[Entry]>),
}

pub(crate) struct Entry {
    pub(crate) key: String,
    pub(crate) line: usize,
    pub(crate) value: Node,
}

impl Node {
    pub(crate) fn scalar(&self) -> Option<&Value> {
        match &self.content {
            Content::Scalar(value) => Some(value),
            _ => None,
        }
    }

    pub(crate) fn is_null(&self) -> bool {
        self.scalar().is_some_and(Value::is_null)
    }

    fn has_key(&self, key: &str) -> bool {
        matches!(&self.content, Content::Map(entries) if entries.iter().any(|it| it.key == key))
    }

    /// Keys go in sorted, so that the hash does not depend on how `serde_json` was built.
    pub(crate) fn to_json(&self) -> Value {
        match &self.content {
            Content::Scalar(value) => value.clone(),
            Content::List(items) => items.iter().map(Self::to_json).collect(),
            Content::Map(entries) => {
                let mut entries: Vec<&Entry> = entries.iter().collect();
                entries.sort_by_key(|entry| &entry.key);
                entries.iter().map(|entry| (entry.key.clone(), entry.value.to_json())).collect()
            }
        }
    }
}

/// Gives `None` only after it has reported why. It may report mistakes and still give a tree.
pub(crate) fn parse(file_name: &str, bytes: &[u8], found: &mut Findings) -> Option<Node> {
    try_parse(file_name, bytes, found).map_err(|problem| found.push(problem)).ok()
}

fn try_parse(file_name: &str, bytes: &[u8], found: &mut Findings) -> Result<Node, Problem> {
    let text = decode(bytes)?;
    // The YAML parser would take it for the end of the document.
    if let Some(line) = first_line_with('\0', &text) {
        return Err(Problem::new(line, "this line holds a NUL byte", "save it as UTF-8 text"));
    }
    let parse_as = |is_toml, found: &mut Findings| {
        if is_toml { toml::parse(&text, found) } else { yaml::parse(&text, found) }
    };
    let looks_like_toml = is_toml("", &text);
    let is_toml = is_toml(file_name, &text);
    if is_toml != looks_like_toml {
        let reads_as = |is_toml| {
            parse_as(is_toml, &mut Findings::default()).is_ok_and(|it| it.has_key("world_id"))
        };
        if reads_as(looks_like_toml) && !reads_as(is_toml) {
            let [written, named] = if is_toml { ["YAML", "TOML"] } else { ["TOML", "YAML"] };
            let message = format!("this is {written}, but the file's name says {named}");
            let fix = format!("give the file a name that ends in .{}", written.to_lowercase());
            return Err(Problem::new(1, message, fix));
        }
    }
    parse_as(is_toml, found)
}

/// Returns a manifest's text. It is UTF-8, or the UTF-16 with a byte order mark that Windows
/// programs write.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Problem> {
    if bytes.len() > LARGEST {
        let fix = "check that this is the right file; a manifest is usually a few kilobytes";
        return Err(Problem::new(1, "the manifest is larger than 1 MiB", fix));
    }
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        let line = first_line_with(char::REPLACEMENT_CHARACTER, &text).unwrap_or(1);
        return Err(Problem::new(line, "this is not valid UTF-8", "save it as UTF-8 text"));
    }
    Ok(text)
}

fn first_line_with(character: char, text: &str) -> Option<usize> {
    text.lines().position(|line| line.contains(character)).map(|index| index + 1)
}

/// By the extension, else by the first line that says anything: `[table]` or `key =`.
fn is_toml(file_name: &str, text: &str) -> bool {
    match file_name.rsplit_once('.').map(|(_, end)| end.to_ascii_lowercase()).as_deref() {
        Some("toml") => true,
        Some("yaml" | "yml" | "json") => false,
        _ => {
            let mut lines = text.lines().map(str::trim);
            let first = lines.find(|line| !line.is_empty() && !line.starts_with('#'));
            first.is_some_and(|line| {
                line.starts_with('[') || line.chars().find(|c| matches!(c, '=' | ':')) == Some('=')
            })
        }
    }
}

fn too_deep(line: usize) -> Problem {
    let message = format!("the manifest nests more than {DEEPEST} levels deep");
    Problem::new(line, message, "flatten it; check for brackets that are never closed")
}
