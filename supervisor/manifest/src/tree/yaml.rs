//! YAML into a tree. `!Tag value` becomes `{ Tag: value }`, which is how TOML spells it.

use std::collections::{HashMap, HashSet};

use granit_parser::{Event, Parser, ScalarStyle, StrInput, Tag};
use serde_json::Value;

use super::{Content, DEEPEST, Entry, LARGEST, Node, too_deep};
use crate::problem::{Findings, Problem, quote};

/// What a node weighs beside its text, so that a bomb of empty lists is no lighter than another.
const NODE_WEIGHT: usize = 16;

pub(super) fn parse(text: &str, found: &mut Findings) -> Result<Node, Problem> {
    let mut loader =
        Loader { parser: Parser::new_from_str(text), anchors: HashMap::new(), aliased: 0, found };
    let mut document = None;
    loop {
        match loader.next()? {
            (Event::StreamEnd { .. }, _) => break,
            (event, line) if event.is_node() => {
                let node = loader.node(event, line, 1)?.node;
                if !node.is_null() && document.replace(node).is_some() {
                    let fix = "keep one manifest in a file, and remove the `---` above this line";
                    return Err(Problem::new(line, "a second document starts here", fix));
                }
            }
            _ => {}
        }
    }
    Ok(document.unwrap_or(Node { line: 1, content: Content::Scalar(Value::Null) }))
}

/// A node, with its size once every alias in it is written out.
#[derive(Clone)]
struct Weighed {
    node: Node,
    weight: usize,
    height: usize,
}

struct Loader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Weighed>,
    /// The weight that aliases have added.
    aliased: usize,
    found: &'a mut Findings,
}

impl<'a> Loader<'a> {
    fn next(&mut self) -> Result<(Event<'a>, usize), Problem> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => Ok((event, span.start.line())),
            Some(Err(error)) if error.info().contains("recursion") => {
                Err(too_deep(error.marker().line()))
            }
            Some(Err(error)) => Err(Problem::new(
                error.marker().line(),
                format!("invalid YAML: {}", error.info()),
                "check the indentation, quotes and brackets here and on the line before",
            )),
            None => Err(Problem::new(1, "invalid YAML: it ends too soon", "complete it")),
        }
    }

    fn node(&mut self, event: Event, line: usize, depth: usize) -> Result<Weighed, Problem> {
        if depth > DEEPEST {
            return Err(too_deep(line));
        }
        let mut weight = NODE_WEIGHT;
        let mut height = 1;
        let mut child = |loader: &mut Self, event, line| {
            let child = loader.node(event, line, depth + 1)?;
            (weight, height) = (weight + child.weight, height.max(child.height + 1));
            Ok(child.node)
        };
        let (content, anchor, tag) = match event {
            Event::Alias { anchor_id, .. } => return self.alias(anchor_id, line, depth),
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                weight += value.len();
                let is_text = tag.as_ref().is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                let plain = matches!(style, ScalarStyle::Plain { .. }) && !is_text;
                let value = if plain { typed(&value) } else { value.as_ref().into() };
                (Content::Scalar(value), anchor_id, tag)
            }
            Event::SequenceStart { anchor_id, tag, .. } => {
                let mut items = Vec::new();
                loop {
                    match self.next()? {
                        (Event::SequenceEnd { .. }, _) => break,
                        (event, line) => items.push(child(self, event, line)?),
                    }
                }
                (Content::List(items.into()), anchor_id, tag)
            }
            Event::MappingStart { anchor_id, tag, .. } => {
                let mut entries = Vec::new();
                let mut seen = HashSet::new();
                loop {
                    let (key, line) = match self.next()? {
                        (Event::MappingEnd { .. }, _) => break,
                        (event, line) => (key(child(self, event, line)?)?, line),
                    };
                    let (event, value_line) = self.next()?;
                    let value = child(self, event, value_line)?;
                    if seen.insert(key.clone()) {
                        entries.push(Entry { key, line, value });
                    } else {
                        let message = format!("duplicate key {}", quote(&key));
                        self.found.add(line, message, "keep one of the two");
                    }
                }
                (Content::Map(entries.into()), anchor_id, tag)
            }
            _ => return Err(Problem::new(line, "invalid YAML: expected a value", "give one")),
        };
        let node = tagged(Node { line, content }, tag.as_deref());
        let weighed = Weighed { node, weight, height };
        if anchor != 0 {
            self.anchors.insert(anchor, weighed.clone());
        }
        Ok(weighed)
    }

    fn alias(&mut self, anchor: usize, line: usize, depth: usize) -> Result<Weighed, Problem> {
        let fix = "write the value out in place of the alias";
        let Some(target) = self.anchors.get(&anchor) else {
            return Err(Problem::new(line, "this alias refers to a value that holds it", fix));
        };
        self.aliased += target.weight;
        if self.aliased > LARGEST {
            let fix = "use fewer aliases, and none that repeat other aliases";
            return Err(Problem::new(line, "aliases expand the manifest by more than 1 MiB", fix));
        }
        if depth + target.height > DEEPEST + 1 {
            return Err(too_deep(line));
        }
        Ok(Weighed { node: Node { line, content: target.node.content.clone() }, ..*target })
    }
}

fn key(node: Node) -> Result<String, Problem> {
    match node.content {
        Content::Scalar(Value::String(key)) => Ok(key),
        _ => Err(Problem::new(node.line, "a key must be text", "put it in quotes")),
    }
}

fn tagged(node: Node, tag: Option<&Tag>) -> Node {
    let Some(tag) = tag.filter(|tag| !tag.is_yaml_core_schema()) else { return node };
    let line = node.line;
    let entry = Entry { key: tag.suffix().into(), line, value: node };
    Node { line, content: Content::Map([entry].into()) }
}

/// An unquoted scalar by the core schema of YAML 1.2, in which `yes` and `no` are text.
fn typed(text: &str) -> Value {
    let radix = |prefix, radix| i64::from_str_radix(text.strip_prefix(prefix)?, radix).ok();
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" => true.into(),
        "false" | "False" | "FALSE" => false.into(),
        _ => (text.parse().ok().or(radix("0x", 16)).or(radix("0o", 8)).map(Value::from))
            .or_else(|| text.parse::<u64>().ok().map(Value::from))
            .or_else(|| text.parse().ok().filter(|real: &f64| real.is_finite()).map(Value::from))
            .unwrap_or_else(|| text.into()),
    }
}
