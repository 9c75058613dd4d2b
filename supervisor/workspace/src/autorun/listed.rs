//! The profile's list of auto-run files, which applies in every directory.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use pinfold_policy::os_text::OsText;
use pinfold_policy::profile::Profile;
use pinfold_policy::wildcard;
use pinfold_sys::lock;
use serde::{Deserialize, Serialize};

use crate::names::{fold, is_package_directory};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<OsText>", into = "Vec<OsText>")]
pub struct Listed(Arc<Patterns>);

#[derive(Debug, Default, PartialEq, Eq)]
struct Patterns {
    all: Vec<Pattern>,
    /// The first components. Every name in a tree is held against these.
    plain_tops: HashSet<String>,
    wild_tops: Vec<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Pattern {
    written: OsText,
    /// The fold of each component.
    pub(super) folds: Vec<String>,
}

impl Pattern {
    pub(super) fn names(&self) -> impl Iterator<Item = &OsStr> {
        Path::new(&self.written.0).iter().filter(|name| *name != ".")
    }

    pub(super) fn has_a_wildcard(&self) -> bool {
        self.folds.iter().any(|part| part.contains('*'))
    }
}

impl Listed {
    pub fn of(profile: &Profile) -> Self {
        let patterns = profile.each(|file| &file.autorun.files);
        let relative = patterns.filter_map(|(pattern, _)| pattern.relative_pattern());
        relative.map(OsText::from).collect::<Vec<_>>().into()
    }

    pub fn with(&self, other: &Self) -> Self {
        if self == other {
            return self.clone();
        }
        let missing = other.patterns().filter(|pattern| !self.0.all.contains(pattern));
        self.patterns().chain(missing).map(|it| it.written.clone()).collect::<Vec<_>>().into()
    }

    /// Whether some pattern begins with this name.
    pub fn may_begin_with(&self, name: &OsStr) -> bool {
        self.has_top(&fold(name))
    }

    pub(crate) fn has_top(&self, folded: &str) -> bool {
        self.0.plain_tops.contains(folded)
            || self.0.wild_tops.iter().any(|top| wildcard::matches(top, folded))
    }

    pub(super) fn patterns(&self) -> impl Iterator<Item = &Pattern> {
        self.0.all.iter()
    }

    /// The part of the relative `path` that a pattern names, at whatever depth, with all that leads to it.
    pub(super) fn naming(&self, path: &Path) -> Option<PathBuf> {
        let names: Vec<String> = path.iter().map(fold).collect();
        let in_the_project = path.iter().take_while(|name| !is_package_directory(name)).count();
        let mut starts = (0..in_the_project).filter(|&start| self.has_top(&names[start]));
        starts.find_map(|start| {
            let rest = &names[start..];
            let pattern = self.patterns().find(|Pattern { folds, .. }| {
                folds.len() <= rest.len()
                    && folds.iter().zip(rest).all(|(part, name)| wildcard::matches(part, name))
            })?;
            Some(path.iter().take(start + pattern.folds.len()).collect())
        })
    }
}

impl From<Vec<OsText>> for Listed {
    fn from(paths: Vec<OsText>) -> Self {
        // A launch asks for the same list several times, and so does the next.
        static LAST: Mutex<Option<Listed>> = Mutex::new(None);
        let mut last = lock(&LAST);
        if let Some(last) =
            last.as_ref().filter(|it| it.patterns().map(|it| &it.written).eq(&paths))
        {
            return last.clone();
        }
        let mut patterns = Patterns::default();
        for written in paths {
            let mut pattern = Pattern { written, folds: Vec::new() };
            pattern.folds = pattern.names().map(fold).collect();
            let Some(top) = pattern.folds.first() else { continue };
            if !top.contains('*') {
                patterns.plain_tops.insert(top.clone());
            } else if !patterns.wild_tops.contains(top) {
                patterns.wild_tops.push(top.clone());
            }
            patterns.all.push(pattern);
        }
        last.insert(Self(Arc::new(patterns))).clone()
    }
}

impl From<Listed> for Vec<OsText> {
    fn from(listed: Listed) -> Self {
        listed.patterns().map(|pattern| pattern.written.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_named_at_any_depth_and_in_any_case() {
        let patterns = [".claude/skills", "mise.*.toml"].map(|it| OsText::from(Path::new(it)));
        let listed = Listed::from(patterns.to_vec());
        for path in ["a/b/.claude/skills/c/d", ".Claude/\u{17f}kills", "a/MISE.dev.toml"] {
            assert!(listed.naming(path.as_ref()).is_some(), "{path}");
        }
        for path in [".claude", "a/claude/skills", "mise.toml.bak", "node_modules/a/.claude/skills"]
        {
            assert_eq!(listed.naming(path.as_ref()), None, "{path}");
        }
    }
}
