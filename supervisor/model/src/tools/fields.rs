//! Keeps those of a call's arguments that can appear in its command.

use std::collections::BTreeMap;

use super::patch::Patch;
use crate::json::Token;
use crate::text::Text;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Field {
    Chars,
    Cmd,
    Command,
    Commands,
    Description,
    Include,
    Name,
    Path,
    Pattern,
    Prompt,
    Query,
    Url,
}

/// Tools differ in what they call the same thing. Where a call has several keys for one field, the
/// earliest here counts, so that a stray `path` cannot hide the `file_path` that is written.
const KEYS: [(&str, Field); 20] = [
    ("chars", Field::Chars),
    ("command", Field::Command),
    ("cmd", Field::Cmd),
    ("commands", Field::Commands),
    ("description", Field::Description),
    ("include", Field::Include),
    ("skill", Field::Name),
    ("agent_name", Field::Name),
    ("task_name", Field::Name),
    ("name", Field::Name),
    ("file_path", Field::Path),
    ("notebook_path", Field::Path),
    ("absolute_path", Field::Path),
    ("dir_path", Field::Path),
    ("path", Field::Path),
    ("pattern", Field::Pattern),
    ("prompt", Field::Prompt),
    ("query", Field::Query),
    ("url", Field::Url),
    ("uri", Field::Url),
];

#[derive(Clone)]
pub(super) enum Value {
    String(String),
    List(List),
}

/// Strings that share one limit on their size, however many there are.
#[derive(Clone, Default)]
pub(super) struct List(Text);

impl List {
    /// It comes before each string. No UTF-8 text holds it.
    const SEPARATOR: u8 = 0xff;

    fn push(&mut self, string: &str) {
        self.0.push(&[Self::SEPARATOR]);
        self.0.push(string.as_bytes());
    }

    pub(super) fn strings(&self) -> Vec<String> {
        let strings = self.0.as_bytes().split(|&byte| byte == Self::SEPARATOR).skip(1);
        strings.map(|string| String::from_utf8_lossy(string).into_owned()).collect()
    }
}

#[derive(Clone, Default)]
pub(crate) struct Fields {
    values: BTreeMap<&'static str, Value>,
    /// A string counts only once it has ended: half of `rm -r /tmp/a` is another command.
    string: Text,
    patch: Patch,
}

impl Fields {
    /// `path` starts at the object that holds the arguments.
    pub(crate) fn visit(&mut self, path: &str, token: Token) {
        let Some(path) = path.strip_prefix('.') else { return };
        if matches!(path, "input" | "command[]") {
            match token {
                Token::Text(text) => self.patch.read(text),
                _ => self.patch.read(b"\n"),
            }
        }
        let list = path.strip_suffix("[]");
        let Some(key) = known_key(list.unwrap_or(path)) else { return };
        self.string.visit(token);
        match token {
            Token::ArrayStart if list.is_none() => {
                self.values.insert(key, Value::List(List::default()));
            }
            Token::StringEnd if list.is_none() => {
                self.values.insert(key, Value::String(self.string.to_str().into_owned()));
            }
            Token::StringEnd => {
                if let Some(Value::List(list)) = self.values.get_mut(key) {
                    list.push(&self.string.to_str());
                }
            }
            _ => {}
        }
    }

    pub(super) fn set(&mut self, key: &str, value: String) {
        if let Some(key) = known_key(key) {
            self.values.insert(key, Value::String(value));
        }
    }

    pub(super) fn get(&self, field: Field) -> Option<&Value> {
        KEYS.iter().filter(|key| key.1 == field).find_map(|(key, _)| self.values.get(key))
    }

    /// Empty if the call has no such field.
    pub(super) fn text(&self, field: Field) -> String {
        match self.get(field) {
            Some(Value::String(text)) => text.clone(),
            Some(Value::List(list)) => list.strings().join(" "),
            None => String::new(),
        }
    }

    pub(super) fn patched_files(&self) -> String {
        self.patch.files()
    }
}

fn known_key(name: &str) -> Option<&'static str> {
    KEYS.iter().map(|&(key, _)| key).find(|&key| key == name)
}
