//! Reading each kind of settings file into one kind of tree.

use granit_parser::{ErrorKind, Event, Parser};
use jsonc_parser::cst::CstRootNode;
use jsonc_parser::errors::ParseErrorKind;
use serde_json::{Map, Value, json};

use super::Limit;

/// A tree is visited by recursion. The other formats' parsers have such a limit of their own.
const DEEPEST: usize = 128;

/// `None` if the text is malformed, so that its own tool could not read it either.
type Document = Result<Option<Value>, Limit>;

pub(crate) fn json(text: &[u8]) -> Document {
    let text = String::from_utf8_lossy(text);
    match CstRootNode::parse(text.trim_start_matches('\u{feff}'), &Default::default()) {
        Ok(root) => Ok(root.value().and_then(|value| value.to_serde_value())),
        Err(error) if matches!(error.kind(), ParseErrorKind::NestingDepthExceeded) => {
            Err(Limit::Nesting)
        }
        Err(_) => Ok(None),
    }
}

pub(super) fn toml(text: &[u8]) -> Document {
    match toml::from_slice(text) {
        Err(error) if error.message().contains("recursion") => Err(Limit::Nesting),
        parsed => Ok(parsed.ok()),
    }
}

pub(super) fn front_matter(text: &[u8]) -> Document {
    let mut lines = text.split_inclusive(|&byte| byte == b'\n');
    let is_a_fence = |line: &&[u8]| line.trim_ascii() == b"---";
    if lines.next().filter(is_a_fence).is_none() {
        return Ok(None);
    }
    yaml(&lines.take_while(|line| !is_a_fence(line)).flatten().copied().collect::<Vec<u8>>())
}

/// An alias reads as nothing, since what it stands for is found where that is defined.
pub(crate) fn yaml(text: &[u8]) -> Document {
    let text = String::from_utf8_lossy(text);
    let mut parser = Parser::new_from_str(&text);
    // The items of each list or mapping that is still open. A mapping's are keys and values by turns.
    let mut open: Vec<Vec<Value>> = vec![Vec::new()];
    while let Some(event) = parser.next_event() {
        let event = match event {
            Ok((event, _)) => event,
            Err(error) if matches!(error.kind(), ErrorKind::RecursionLimitExceeded) => {
                return Err(Limit::Nesting);
            }
            Err(_) => return Ok(None),
        };
        let finished = match event {
            Event::SequenceStart { .. } | Event::MappingStart { .. } => {
                if open.len() == DEEPEST {
                    return Err(Limit::Nesting);
                }
                open.push(Vec::new());
                continue;
            }
            Event::SequenceEnd { .. } => Value::Array(open.pop().unwrap_or_default()),
            Event::MappingEnd { .. } => mapping_of(open.pop().unwrap_or_default()),
            Event::Scalar { value, .. } => value.as_ref().into(),
            Event::Alias { .. } => Value::Null,
            Event::StreamEnd { .. } => break,
            _ => continue,
        };
        if let Some(items) = open.last_mut() {
            items.push(finished);
        }
    }
    Ok(open.pop().map(Value::Array))
}

fn mapping_of(items: Vec<Value>) -> Value {
    let mut mapping = Map::new();
    let mut items = items.into_iter();
    while let Some((key, value)) = items.next().zip(items.next()) {
        mapping.insert(key.as_str().unwrap_or_default().into(), value);
    }
    mapping.into()
}

/// Mercurial's and Sapling's settings, as a list of what they run and include.
pub(super) fn mercurial(text: &[u8]) -> Value {
    let text = String::from_utf8_lossy(text);
    let mut section = "";
    let mut found = Vec::new();
    for line in text.lines().filter(|line| !line.starts_with(['#', ';'])) {
        let is_continued = line.starts_with([' ', '\t']);
        let value = line.split_once('=').filter(|_| !is_continued).map_or(line, |it| it.1).trim();
        if let Some(header) = line.strip_prefix('[') {
            section = header.split(']').next().unwrap_or_default();
        } else if let Some(included) = line.strip_prefix("%include") {
            found.push(json!({ "include": included.trim() }));
        } else if let Some(module) = value.strip_prefix("python:") {
            found.push(json!({ "source": module.rsplit_once(':').map(|(path, _)| path) }));
        } else if section == "extensions" {
            found.push(json!({ "source": value }));
        } else if ["hooks", "encode", "decode", "pager"].contains(&section) {
            found.push(json!({ "command": value }));
        }
    }
    found.into()
}
