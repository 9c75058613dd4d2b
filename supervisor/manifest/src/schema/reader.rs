//! Strict reading of a tree: every key known, every value of its type.
//!
//! Each function gives `None` only after it has reported why.

use std::ops::Deref;

use serde::Serialize;
use serde_json::Value;

use crate::enums::Keyword;
use crate::problem::{Findings, nearest, quote};
use crate::tree::{Content, Entry, Node};

/// A decision's work is a product of such sizes, so 1 MiB alone would not bound it.
const LONGEST_LIST: usize = 2048;
const MOST_ARGUMENTS: usize = 128;

/// A name, with the line that a later check blames. The line is no part of the hash.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub(crate) struct Name {
    pub(crate) text: String,
    #[serde(skip)]
    pub(crate) line: usize,
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}

/// The actions that a mistake kept from being read. To refer to one is no further mistake.
#[derive(Debug, Default)]
pub(crate) struct Unread {
    pub(super) names: Vec<String>,
    /// Whether there are some whose names are not known.
    pub(super) has_nameless: bool,
}

impl Unread {
    pub(crate) fn may_include(&self, name: &str) -> bool {
        self.has_nameless || self.names.iter().any(|it| it == name)
    }

    pub(super) fn add(&mut self, name: Option<&Name>) {
        match name {
            Some(name) => self.names.push(name.text.clone()),
            None => self.has_nameless = true,
        }
    }
}

#[derive(Default)]
pub(super) struct Reader {
    pub(super) found: Findings,
    /// How many regular expressions have been compiled.
    pub(super) patterns: usize,
    pub(super) unread: Unread,
}

/// The keys that one kind of mapping takes.
pub(super) struct Keys {
    pub(super) of: &'static str,
    pub(super) known: &'static [&'static str],
    /// Keys of the schema that pinfold cannot enforce, each with the reason.
    pub(super) refused: &'static [(&'static str, &'static str)],
}

impl Keys {
    pub(super) const fn new(of: &'static str, known: &'static [&'static str]) -> Self {
        Self { of, known, refused: &[] }
    }
}

/// A mapping whose keys have been checked.
pub(super) struct Fields<'a> {
    of: &'static str,
    line: usize,
    entries: &'a [Entry],
    /// Keys that were reported as misspelt, and so need not be reported as missing.
    misspelt: Vec<&'static str>,
}

impl<'a> Fields<'a> {
    /// A key without a value is as good as none, which is all that TOML can say.
    pub(super) fn get(&self, key: &str) -> Option<&'a Node> {
        self.given(key).filter(|node| !node.is_null())
    }

    pub(super) fn given(&self, key: &str) -> Option<&'a Node> {
        self.entries.iter().find(|entry| entry.key == key).map(|entry| &entry.value)
    }

    /// Whether `key` is misspelt, or holds something other than a list that can be read.
    pub(super) fn hides_list(&self, key: &str) -> bool {
        let is_list = |node: &Node| matches!(&node.content, Content::List(items) if items.len() <= LONGEST_LIST);
        self.misspelt.contains(&key) || self.get(key).is_some_and(|node| !is_list(node))
    }

    pub(super) fn optional<T>(
        &self,
        reader: &mut Reader,
        key: &str,
        read: impl FnOnce(&mut Reader, &'a Node) -> Option<T>,
    ) -> Option<T> {
        read(reader, self.get(key)?)
    }

    pub(super) fn required<T>(
        &self,
        reader: &mut Reader,
        key: &str,
        read: impl FnOnce(&mut Reader, &'a Node) -> Option<T>,
    ) -> Option<T> {
        if self.get(key).is_none() && !self.misspelt.contains(&key) {
            let message = format!("{} needs `{key}`", self.of);
            reader.found.add(self.line, message, format!("add `{key}`, with a value"));
        }
        self.optional(reader, key, read)
    }

    pub(super) fn list<T>(
        &self,
        reader: &mut Reader,
        key: &str,
        read: impl FnMut(&mut Reader, &'a Node) -> Option<T>,
    ) -> Vec<T> {
        self.optional(reader, key, |reader, node| reader.list(node, read)).unwrap_or_default()
    }
}

impl Reader {
    pub(super) fn fields<'a>(&mut self, node: &'a Node, keys: &Keys) -> Option<Fields<'a>> {
        let Content::Map(entries) = &node.content else {
            let fix = format!("its keys are {}", keys.known.join(", "));
            return self.mismatch(node, keys.of, &fix);
        };
        let mut misspelt = Vec::new();
        for Entry { key, line, .. } in entries.iter() {
            if let Some((_, why)) = keys.refused.iter().find(|(name, _)| name == key) {
                self.unenforceable(*line, &format!("`{key}`"), why);
            } else if !keys.known.contains(&key.as_str()) {
                self.found.unknown(*line, "key", key, keys.known);
                if !self.found.is_full() {
                    misspelt.extend(nearest(key, keys.known));
                }
            }
        }
        Some(Fields { of: keys.of, line: node.line, entries, misspelt })
    }

    pub(super) fn unenforceable(&mut self, line: usize, what: &str, why: &str) {
        self.found.add(line, format!("pinfold cannot enforce {what}: {why}"), "remove it");
    }

    pub(super) fn entries<'a>(&mut self, node: &'a Node) -> Option<&'a [Entry]> {
        match &node.content {
            Content::Map(entries) if entries.len() > MOST_ARGUMENTS => {
                self.too_many(node, MOST_ARGUMENTS)
            }
            Content::Map(entries) => Some(entries),
            _ => self.mismatch(node, "a mapping", "write names and values, in braces"),
        }
    }

    pub(super) fn list<'a, T>(
        &mut self,
        node: &'a Node,
        mut read: impl FnMut(&mut Self, &'a Node) -> Option<T>,
    ) -> Option<Vec<T>> {
        match &node.content {
            Content::List(items) if items.len() > LONGEST_LIST => self.too_many(node, LONGEST_LIST),
            Content::List(items) => Some(items.iter().filter_map(|it| read(self, it)).collect()),
            _ => self.mismatch(node, "a list", "put it in square brackets, even if it is alone"),
        }
    }

    pub(super) fn text(&mut self, node: &Node) -> Option<String> {
        let text = node.scalar().and_then(Value::as_str).map(String::from);
        text.or_else(|| self.mismatch(node, "text", "put it in quotes"))
    }

    /// Names are shown in prompts and logs, so they are short and hold nothing unprintable.
    pub(super) fn name(&mut self, node: &Node) -> Option<Name> {
        let text = self.text(node)?;
        if text.trim().is_empty()
            || text.len() > 128
            || !text.chars().all(pinfold_policy::is_printable)
        {
            let fix = "use 1 to 128 bytes of printable text";
            self.found.add(node.line, format!("{} cannot be a name", quote(&text)), fix);
            return None;
        }
        Some(Name { text, line: node.line })
    }

    pub(super) fn flag(&mut self, node: &Node) -> Option<bool> {
        let flag = node.scalar().and_then(Value::as_bool);
        flag.or_else(|| self.mismatch(node, "true or false", "write one of them, without quotes"))
    }

    pub(super) fn count(&mut self, node: &Node) -> Option<u64> {
        let count = node.scalar().and_then(Value::as_u64);
        count.or_else(|| self.mismatch(node, "a whole number", "write 0 or more, in digits alone"))
    }

    pub(super) fn number(&mut self, node: &Node) -> Option<f64> {
        let number = node.scalar().and_then(Value::as_f64);
        number.or_else(|| self.mismatch(node, "a number", "write it in digits, without quotes"))
    }

    pub(super) fn keyword<T: Keyword>(&mut self, node: &Node) -> Option<T> {
        self.choice(node, T::WHAT, T::NAMES).map(|index| T::ALL[index])
    }

    /// Which of `names` the node is.
    pub(super) fn choice(&mut self, node: &Node, what: &str, names: &[&str]) -> Option<usize> {
        let Some(word) = node.scalar().and_then(Value::as_str) else {
            return self.mismatch(node, "one word", &format!("write one of {}", names.join(", ")));
        };
        let index = names.iter().position(|name| *name == word);
        if index.is_none() {
            self.found.unknown(node.line, what, word, names);
        }
        index
    }

    /// `!Tag value` or `{ Tag: value }`, where the tag is one of `tags`.
    pub(super) fn tagged<'a>(
        &mut self,
        node: &'a Node,
        tags: &[&str],
        fix: &str,
    ) -> Option<(&'a str, &'a Node)> {
        match &node.content {
            Content::Map(entries) if entries.len() == 1 => {
                let Entry { key, line, value } = &entries[0];
                if !tags.contains(&key.as_str()) {
                    self.found.unknown(*line, "tag", key, tags);
                    return None;
                }
                Some((key, value))
            }
            _ => self.mismatch(node, "a tagged value", fix),
        }
    }

    /// Reports each name that came before.
    pub(super) fn distinct<'a>(&mut self, what: &str, names: impl Iterator<Item = &'a Name>) {
        let mut first = std::collections::HashMap::new();
        for name in names {
            if let Some(line) = first.insert(&name.text, name.line) {
                let message = format!("duplicate {what} {}: line {line} has it too", quote(name));
                self.found.add(name.line, message, "rename or remove one of the two");
            }
        }
    }

    fn too_many<T>(&mut self, node: &Node, most: usize) -> Option<T> {
        let fix = "shorten it; a prefix or a pattern can stand for many";
        self.found.add(node.line, format!("this has more than {most} entries"), fix);
        None
    }

    fn mismatch<T>(&mut self, node: &Node, expected: &str, fix: &str) -> Option<T> {
        let found = match &node.content {
            Content::List(_) => "a list".into(),
            Content::Map(_) => "a mapping".into(),
            Content::Scalar(Value::Null) => "nothing".into(),
            Content::Scalar(Value::String(text)) => format!("the text {}", quote(text)),
            Content::Scalar(other) => format!("`{other}`"),
        };
        self.found.add(node.line, format!("expected {expected}, found {found}"), fix);
        None
    }
}
