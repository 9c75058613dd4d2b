//! Judging a change to a tool's settings by `profiles/harmless-settings.toml`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::Value;

use super::json::{self, Object};
use super::syntax::Syntax;
use super::{cargo_options, plain_values};

/// If the table could not be read, nothing would be harmless. A test shows that it can.
static TABLE: LazyLock<Table> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../../profiles/harmless-settings.toml")).unwrap_or_default()
});

#[derive(Default, Deserialize)]
struct Table {
    files: Vec<HarmlessKeys>,
}

/// One kind of file. The head of the table explains each field.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct HarmlessKeys {
    names: Vec<String>,
    syntax: Syntax,
    contents: Vec<String>,
    sections: Vec<String>,
    like: BTreeMap<String, PathBuf>,
    any: Vec<String>,
    text: Vec<String>,
    flag: Vec<String>,
    word: Vec<String>,
    grow: Vec<String>,
    shrink: Vec<String>,
    folders: Vec<String>,
    rustflags: Vec<String>,
    alias: Vec<String>,
    version: Vec<String>,
}

/// Whether only harmless keys differ in the file that is listed as `name`.
pub(super) fn is_harmless(name: &Path, before: &[u8], after: &[u8]) -> bool {
    // Two tools may read one file, such as `.mise/conf.d/rust-toolchain.toml`.
    let mut kinds = kinds_of(name).peekable();
    kinds.peek().is_some() && kinds.all(|keys| keys.allow_file(before, after))
}

fn kinds_of(path: &Path) -> impl Iterator<Item = &'static HarmlessKeys> {
    TABLE.files.iter().filter(move |keys| keys.names.iter().any(|name| ends_with(path, name)))
}

/// Whether `path` ends with the components of `pattern`, which is in lower case. Each may hold one `*`.
fn ends_with(path: &Path, pattern: &str) -> bool {
    let mut names = path.iter().rev().map(|name| name.to_string_lossy().to_ascii_lowercase());
    pattern.rsplit('/').all(|part| {
        names.next().is_some_and(|name| match part.split_once('*') {
            Some((start, end)) => name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
            None => name == part,
        })
    })
}

impl HarmlessKeys {
    fn allow_file(&self, before: &[u8], after: &[u8]) -> bool {
        if !self.contents.is_empty() {
            return self.contents.iter().any(|content| content.as_bytes() == after);
        }
        let (Some(before), Some(after)) = (self.syntax.parse(before), self.syntax.parse(after))
        else {
            return false;
        };
        self.allow_object(&[], &before, &after)
    }

    fn patterns(&self) -> impl Iterator<Item = &String> {
        let lists = [
            &self.sections,
            &self.any,
            &self.text,
            &self.flag,
            &self.word,
            &self.grow,
            &self.shrink,
            &self.folders,
            &self.rustflags,
            &self.alias,
            &self.version,
        ];
        lists.into_iter().flatten()
    }

    fn allow_object(&self, at: &[&str], before: &Object, after: &Object) -> bool {
        json::keys_of_both(before, after).all(|key| {
            let (before, after) = (before.get(key), after.get(key));
            let at = [at, &[key]].concat();
            before == after
                || self.allow_value(&at, before, after)
                || self.allow_within(&at, before, after)
        })
    }

    /// Whether the table has this key, and allows its new value.
    fn allow_value(&self, at: &[&str], before: Option<&Value>, after: Option<&Value>) -> bool {
        let is_in = |patterns: &[String]| has_key(patterns, at);
        if is_in(&self.any) {
            return true;
        }
        if is_in(&self.text) {
            return after.is_none_or(Value::is_string);
        }
        if is_in(&self.flag) {
            return after.is_none_or(Value::is_boolean);
        }
        if is_in(&self.word) {
            return after.is_none_or(plain_values::are_words);
        }
        if is_in(&self.rustflags) {
            return cargo_options::gains_only_plain_rustflags(before, after);
        }
        if is_in(&self.alias) {
            return after.is_none_or(cargo_options::is_plain_command);
        }
        if is_in(&self.version) {
            // The old value counts too, since its options may pin a checksum.
            return at.iter().all(|key| plain_values::is_word(key))
                && before.into_iter().chain(after).all(plain_values::are_versions);
        }
        let (Some(before), Some(after)) = (json::as_list(before), json::as_list(after)) else {
            return false;
        };
        let mut added = after.iter().filter(|item| !before.contains(item));
        if is_in(&self.grow) {
            return before.iter().all(|item| after.contains(item))
                && added.all(|item| item.as_str().is_some_and(plain_values::is_permission_rule));
        }
        if is_in(&self.folders) {
            return added.all(plain_values::is_own_folder);
        }
        is_in(&self.shrink) && added.next().is_none()
    }

    /// Whether this key holds an object in which only harmless keys differ.
    fn allow_within(&self, at: &[&str], before: Option<&Value>, after: Option<&Value>) -> bool {
        let (Some(before), Some(after)) = (json::as_object(before), json::as_object(after)) else {
            return false;
        };
        if let [key] = at
            && let Some(name) = self.like.get(*key)
        {
            let allow = |keys: &Self| keys.allow_object(&[], &before, &after);
            return kinds_of(name).next().is_some_and(allow);
        }
        if has_key(&self.sections, at) {
            return self.allow_object(&[], &before, &after);
        }
        let leads_on = |pattern: &String| matches(pattern, at) && depth(pattern) > at.len();
        self.patterns().any(leads_on) && self.allow_object(at, &before, &after)
    }
}

fn has_key(patterns: &[String], at: &[&str]) -> bool {
    patterns.iter().any(|pattern| matches(pattern, at) && depth(pattern) == at.len())
}

fn depth(pattern: &str) -> usize {
    pattern.split('/').count()
}

/// Whether they agree as far as the shorter one goes.
fn matches(pattern: &str, keys: &[&str]) -> bool {
    pattern.split('/').zip(keys).all(|(part, key)| match part.strip_suffix('*') {
        Some(start) => key.starts_with(start),
        None => part == *key,
    })
}

#[cfg(test)]
mod tests;
