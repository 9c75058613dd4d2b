//! Reading and writing a tree as YAML. Bundler and RubyGems read only simple blocks, so those are written.

use std::collections::HashMap;

use granit_parser::{Event, Parser, ScalarStyle, StrInput};

use super::{Node, quoted};
use crate::text::Unusable;

const DEEPEST: usize = 32;

/// What aliases may add to a file, in bytes. Without a bound, a small file could fill the memory.
const MOST_ALIASED: usize = 1 << 18;

struct Loader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Node>,
    aliased: usize,
}

pub(crate) fn parse(text: &str) -> Result<Node, Unusable> {
    let mut loader =
        Loader { parser: Parser::new_from_str(text), anchors: HashMap::new(), aliased: 0 };
    loader.document().ok_or(Unusable {
        why: "it is not valid YAML, or not a table of settings",
        fix: "check its indentation, quotes and brackets",
    })
}

impl<'a> Loader<'a> {
    fn next(&mut self) -> Option<Event<'a>> {
        Some(self.parser.next_event()?.ok()?.0)
    }

    fn document(&mut self) -> Option<Node> {
        let mut whole = Node::Map(Vec::new());
        loop {
            match self.next()? {
                Event::StreamEnd { .. } => return Some(whole),
                event if event.is_node() => match self.node(event, 0)? {
                    map @ Node::Map(_) => whole = map,
                    Node::Bare(empty) if ["", "~", "null"].contains(&empty.as_str()) => {}
                    _ => return None,
                },
                _ => {}
            }
        }
    }

    fn node(&mut self, event: Event<'a>, depth: usize) -> Option<Node> {
        if depth > DEEPEST {
            return None;
        }
        let (node, anchor) = match event {
            Event::Alias { anchor_id, .. } => {
                let node = self.anchors.get(&anchor_id)?;
                self.aliased += flow(node).len();
                let fits = self.aliased <= MOST_ALIASED && depth + height(node) <= DEEPEST;
                return fits.then(|| node.clone());
            }
            Event::Scalar { value, style: ScalarStyle::Plain { .. }, anchor_id, .. } => {
                (Node::Bare(value.as_ref().into()), anchor_id)
            }
            Event::Scalar { value, anchor_id, .. } => {
                (Node::Text(value.as_ref().into()), anchor_id)
            }
            Event::SequenceStart { anchor_id, .. } => {
                (Node::List(self.children(depth)?), anchor_id)
            }
            Event::MappingStart { anchor_id, .. } => {
                let mut children = self.children(depth)?.into_iter();
                let mut entries = Vec::new();
                while let Some((key, value)) = children.next().zip(children.next()) {
                    entries.push((key.scalar()?.into(), value));
                }
                (Node::Map(entries), anchor_id)
            }
            _ => return None,
        };
        if anchor != 0 {
            self.anchors.insert(anchor, node.clone());
        }
        Some(node)
    }

    fn children(&mut self, depth: usize) -> Option<Vec<Node>> {
        let mut children = Vec::new();
        loop {
            match self.next()? {
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => return Some(children),
                event if event.is_node() => children.push(self.node(event, depth + 1)?),
                _ => {}
            }
        }
    }
}

fn height(node: &Node) -> usize {
    let children = node.items().iter().chain(node.entries().iter().map(|(_, child)| child));
    children.map(|child| height(child) + 1).max().unwrap_or(0)
}

pub(crate) fn write(whole: &Node) -> String {
    let mut text = String::from(if whole.entries().is_empty() { "" } else { "---\n" });
    write_block(whole, "", &mut text);
    text
}

fn write_block(map: &Node, indent: &str, text: &mut String) {
    for (name, node) in map.entries() {
        text.extend([indent, &bare_if_safe(name), ":"]);
        if !node.entries().is_empty() {
            text.push('\n');
            write_block(node, &format!("{indent}  "), text);
        } else if !node.items().is_empty() {
            text.push('\n');
            for item in node.items() {
                text.extend([indent, "- ", &flow(item), "\n"]);
            }
        } else {
            text.extend([" ", &flow(node), "\n"]);
        }
    }
}

fn flow(node: &Node) -> String {
    match node {
        Node::Text(text) => quoted(text),
        Node::Bare(text) if text.is_empty() => "null".into(),
        Node::Bare(text) => bare_if_safe(text),
        Node::List(items) => format!("[{}]", items.iter().map(flow).collect::<Vec<_>>().join(", ")),
        Node::Map(entries) => {
            let pairs =
                entries.iter().map(|(name, node)| format!("{}: {}", quoted(name), flow(node)));
            format!("{{{}}}", pairs.collect::<Vec<_>>().join(", "))
        }
    }
}

fn bare_if_safe(text: &str) -> String {
    let is_safe = |byte: u8| byte.is_ascii_alphanumeric() || b"_-./:<~+".contains(&byte);
    let is_bare = text.bytes().all(is_safe) && !["", "-"].contains(&text) && !text.ends_with(':');
    if is_bare { text.into() } else { quoted(text) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{parse, write};

    #[test]
    fn a_copy_has_the_same_values_and_no_comment() {
        let text = "# old\n:sources:\n- https://example.com/\nscopes:\n  '@a': &b { c: \"1\", d: [2] } # old\n  e: *b\nf: []";
        let tree = parse(text).ok().unwrap();
        let copy = write(&tree);
        assert!(
            copy.starts_with("---\n:sources:\n- https://example.com/\n") && !copy.contains("old"),
            "{copy}"
        );
        assert_eq!(parse(&copy).ok(), Some(tree));
    }

    #[test]
    fn aliases_cannot_make_a_file_endless() {
        let level = |n: usize| format!("a{}: &a{0} [*a{n}, *a{n}, *a{n}, *a{n}]\n", n + 1);
        let with =
            |levels: usize| "a0: &a0 x\n".to_owned() + &(0..levels).map(level).collect::<String>();
        assert!(parse(&with(3)).is_ok() && parse(&with(25)).is_err());
    }

    proptest! {
        #[test]
        fn what_is_read_can_be_written_and_read_again(text in "([a\"'&*#\\[\\]{},\n -]|: ){0,24}") {
            if let Ok(tree) = parse(&text) {
                prop_assert!(parse(&write(&tree)).is_ok());
            }
        }
    }
}
