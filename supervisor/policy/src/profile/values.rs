//! The values in a profile that are checked as they are read.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use crate::{Caller, FsCache, environment, wildcard};

/// A path as a profile writes it. It may start with `~` or `$VARIABLE`, and hold `*`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct PathPattern(PathBuf);

impl PathPattern {
    /// Makes the pattern for an absolute path that exists.
    pub(super) fn exactly(path: PathBuf) -> Self {
        Self(path)
    }

    /// The absolute paths that it stands for. A relative pattern starts at `base`.
    pub fn paths(&self, caller: &Caller, base: &Path, fs_cache: &FsCache<'_>) -> Vec<PathBuf> {
        self.absolute(caller, base).map(|pattern| fs_cache.expand(&pattern)).unwrap_or_default()
    }

    /// Like [`Self::paths`], for a rule that restricts.
    pub(crate) fn restricted_paths(
        &self,
        caller: &Caller,
        base: &Path,
        fs_cache: &FsCache<'_>,
    ) -> Vec<PathBuf> {
        self.absolute(caller, base)
            .map(|pattern| fs_cache.expand_wholly(&pattern))
            .unwrap_or_default()
    }

    /// Those of its paths that exist. `None` if that takes a look at more names than are left in `budget`.
    pub(super) fn existing_paths(
        &self,
        caller: &Caller,
        base: &Path,
        fs_cache: &FsCache<'_>,
        budget: &mut usize,
    ) -> Option<Vec<PathBuf>> {
        let Some(pattern) = self.absolute(caller, base) else { return Some(Vec::new()) };
        let mut paths = fs_cache.expand_within(&pattern, budget)?;
        paths.retain(|path| fs_cache.resolve(path).is_ok());
        Some(paths)
    }

    /// Like [`Self::paths`], but a variable by itself may hold a list, as PATH does.
    pub(crate) fn listed_paths(&self, caller: &Caller, fs_cache: &FsCache<'_>) -> Vec<PathBuf> {
        match self.variable().filter(|_| self.0.iter().count() == 1) {
            Some(name) => {
                let listed = caller.variable(name).into_iter().flat_map(std::env::split_paths);
                listed.filter(|path| path.is_absolute()).collect()
            }
            None => self.paths(caller, Path::new("/"), fs_cache),
        }
    }

    /// The variable that it starts with.
    pub fn variable(&self) -> Option<&str> {
        self.0.iter().next()?.to_str()?.strip_prefix('$')
    }

    /// The pattern as an absolute one, or `None` if its variable is not set. As for the tool that reads
    /// it, a variable may hold a path that starts at the caller's directory.
    pub fn as_a_tool_reads_it(&self, caller: &Caller) -> Option<PathBuf> {
        let Some(name) = self.variable() else {
            return Some(caller.absolute(&self.0, &caller.home));
        };
        let start = caller.absolute(Path::new(caller.variable(name)?), &caller.directory);
        Some(start.iter().chain(self.0.iter().skip(1)).collect())
    }

    pub(super) fn absolute(&self, caller: &Caller, base: &Path) -> Option<PathBuf> {
        let mut parts = self.0.iter();
        let variable = parts.next().and_then(|first| first.to_str()?.strip_prefix('$'));
        match variable {
            Some(name) => {
                caller.path_variable(name).map(|start| start.iter().chain(parts).collect())
            }
            None => Some(caller.absolute(&self.0, base)),
        }
    }

    /// The pattern, if it starts at whichever directory it is applied to.
    pub(crate) fn below(&self) -> Option<&Path> {
        (!self.0.to_str()?.starts_with(['/', '~', '$'])).then_some(&self.0)
    }

    /// The path, if it is a plain one that starts in the workspace.
    pub fn relative(&self) -> Option<&Path> {
        self.below().filter(|path| path.to_str().is_some_and(|text| !text.contains('*')))
    }

    /// The pattern, if it names something beneath whichever directory it is taken from.
    pub fn relative_pattern(&self) -> Option<&Path> {
        self.below().filter(|path| path.iter().all(|part| part != ".."))
    }
}

/// Whether the relative `path` starts in a directory that holds much besides one tool's settings.
pub fn is_in_a_mixed_directory(path: &Path) -> bool {
    const MIXED: &str = ".cargo .config .direnv .git .github .hg .jj .mise .opencode .sl mise";
    path.iter().next().is_some_and(|top| MIXED.split(' ').any(|mixed| top == mixed))
}

impl TryFrom<String> for PathPattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let path: PathBuf = Path::new(text.trim()).components().collect();
        if path.as_os_str().is_empty() || text.contains('\0') {
            return Err(format!("{text:?} is not a path"));
        }
        if text.trim().starts_with('~') && !path.starts_with("~") {
            return Err(format!("{text:?}: only `~/` is understood, so write the path in full"));
        }
        Ok(Self(path))
    }
}

/// Reads the patterns of a key that restricts a session.
pub(super) fn restricting<'de, D: Deserializer<'de>>(
    from: D,
) -> Result<Vec<PathPattern>, D::Error> {
    let patterns = Vec::<PathPattern>::deserialize(from)?;
    for pattern in &patterns {
        wildcard::check(&pattern.0.to_string_lossy()).map_err(D::Error::custom)?;
    }
    Ok(patterns)
}

impl Display for PathPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&crate::printable(&self.0.to_string_lossy()))
    }
}

/// The name of a variable, or the start of some names followed by `*`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct VariablePattern(String);

impl VariablePattern {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn matches(&self, name: &str) -> bool {
        wildcard::matches(&self.0, name)
    }
}

impl TryFrom<String> for VariablePattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let name = text.trim();
        if name == "*" || environment::is_name(name.strip_suffix('*').unwrap_or(name)) {
            Ok(Self(name.into()))
        } else {
            Err(format!("{text:?} is not a variable's name; to give a value, use [env.set]"))
        }
    }
}

/// Reads `env.pass`, where a credential's name is a mistake.
pub(super) fn ordinary_variables<'de, D: Deserializer<'de>>(
    from: D,
) -> Result<Vec<VariablePattern>, D::Error> {
    let patterns = Vec::<VariablePattern>::deserialize(from)?;
    for VariablePattern(name) in &patterns {
        if let Some(why) = environment::objection(name) {
            let way = "list it under `secret`, or use --secret-env, to pass it deliberately";
            return Err(D::Error::custom(format!("{name} {why}; {way}")));
        }
    }
    Ok(patterns)
}

/// Reads a name, or a list of them.
pub(super) fn one_or_more<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    match toml::Value::deserialize(from)? {
        toml::Value::String(name) => Ok(vec![name]),
        list => list.try_into().map_err(|_| D::Error::custom("write a name, or a list of names")),
    }
}

/// A plugin of Claude's, as `NAME@MARKETPLACE`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Plugin(String);

impl Plugin {
    pub fn parts(&self) -> (&str, &str) {
        self.0.split_once('@').unwrap_or_default()
    }
}

impl TryFrom<String> for Plugin {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.trim().split_once('@') {
            Some((name, marketplace))
                if environment::is_name(name) && environment::is_name(marketplace) =>
            {
                Ok(Self(text.trim().into()))
            }
            _ => Err(format!("{text:?} is not a plugin; write NAME@MARKETPLACE")),
        }
    }
}

impl Display for Plugin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
