//! A TOML, YAML or JSON file as a tree, which keeps its order and loses its comments.

pub(crate) mod json;
pub(crate) mod toml;
pub(crate) mod yaml;

use crate::names::{self, Meaning};
use crate::reader::Reader;
use crate::values;

/// The keys of these tables are names that the user chose, and say nothing of their values.
const OF_NAMES: [&str; 13] = [
    "alias",
    "aliases",
    "colors",
    "npmRegistries",
    "npmScopes",
    "overrides",
    "plugins",
    "registries",
    "revset-aliases",
    "source",
    "tasks",
    "template-aliases",
    "tools",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Node {
    Text(String),
    /// A number, a switch or another scalar that is written with no quotes.
    Bare(String),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

impl Node {
    pub(crate) fn get(&self, key: &str) -> Option<&Self> {
        self.entries().iter().find(|(name, _)| name == key).map(|(_, node)| node)
    }

    pub(crate) fn text(&self, key: &str) -> Option<&str> {
        self.get(key)?.scalar()
    }

    pub(crate) fn scalar(&self) -> Option<&str> {
        if let Self::Text(text) | Self::Bare(text) = self { Some(text) } else { None }
    }

    pub(crate) fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
    }

    pub(crate) fn entries(&self) -> &[(String, Self)] {
        if let Self::Map(entries) = self { entries } else { &[] }
    }

    pub(crate) fn entries_mut(&mut self) -> &mut [(String, Self)] {
        if let Self::Map(entries) = self { entries } else { &mut [] }
    }

    pub(crate) fn get_mut(&mut self, key: &str) -> Option<&mut Self> {
        self.entries_mut().iter_mut().find(|(name, _)| name == key).map(|(_, node)| node)
    }

    pub(crate) fn remove(&mut self, key: &str) -> Option<Self> {
        let Self::Map(entries) = self else { return None };
        Some(entries.remove(entries.iter().position(|(name, _)| name == key)?).1)
    }

    /// Replaces the value of `key`, or adds it. Only a map changes.
    pub(crate) fn set(&mut self, key: &str, value: Self) {
        self.remove(key);
        if let Self::Map(entries) = self {
            entries.push((key.into(), value));
        }
    }

    /// The whole file, without what the session does not get.
    pub(crate) fn cleaned(self, reader: &mut Reader<'_, '_, '_>) -> Self {
        self.clean(reader, "", Meaning::Other).unwrap_or(Self::Map(Vec::new()))
    }

    fn clean(self, reader: &mut Reader<'_, '_, '_>, name: &str, meaning: Meaning) -> Option<Self> {
        match self {
            Self::Text(text) => reader.setting_as(meaning, name, &text).map(Self::Text),
            Self::Bare(text) => {
                let clean = reader.setting_as(meaning, name, &text)?;
                Some(if clean == text { Self::Bare(clean) } else { Self::Text(clean) })
            }
            Self::List(items) => {
                let words: Vec<&str> = items.iter().filter_map(Self::scalar).collect();
                let line = values::with_clean_urls(&words.join(" "));
                if meaning != Meaning::Registry && values::may_hold_a_secret(&line) {
                    return reader.leave_out(name).map(Self::Text);
                }
                // A command without one of its arguments would do something else.
                let items = items.into_iter().map(|item| item.clean(reader, name, meaning));
                items.collect::<Option<_>>().map(Self::List)
            }
            Self::Map(_) if meaning == Meaning::Secret => reader.leave_out(name).map(Self::Text),
            Self::Map(entries) => {
                let mut kept = Vec::new();
                for (key, node) in entries {
                    if reader.is_never_copied(&key) {
                        continue;
                    }
                    let meaning = meaning_within(name, &key, &node);
                    let node = node.clean(reader, &key, meaning);
                    kept.extend(node.map(|node| (values::with_clean_urls(&key), node)));
                }
                Some(Self::Map(kept))
            }
        }
    }
}

fn meaning_within(table: &str, key: &str, node: &Node) -> Meaning {
    match (table, key) {
        // uv's `[[index]]`, and pnpm's table of scopes.
        ("index", "url") => Meaning::Registry,
        ("registries", _) if node.scalar().is_some() => Meaning::Registry,
        _ if OF_NAMES.contains(&table) => Meaning::Other,
        _ => names::meaning(key),
    }
}

/// A string in double quotes, as JSON, TOML and YAML all read it.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string().replace('\u{7f}', "\\u007f")
}
