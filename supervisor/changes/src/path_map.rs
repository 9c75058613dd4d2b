//! A map from real paths, which can also answer for all that lies beneath or above one.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::ops::Bound;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use pinfold_policy::os_text::OsText;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct PathMap<T>(BTreeMap<OsText, T>);

impl<T> Default for PathMap<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T> PathMap<T> {
    pub(crate) fn get(&self, path: &Path) -> Option<&T> {
        self.0.get(path.as_os_str())
    }

    pub(crate) fn get_mut(&mut self, path: &Path) -> Option<&mut T> {
        self.0.get_mut(path.as_os_str())
    }

    pub(crate) fn contains(&self, path: &Path) -> bool {
        self.get(path).is_some()
    }

    pub(crate) fn insert(&mut self, path: &Path, value: T) {
        self.0.insert(path.into(), value);
    }

    /// Inserts a value, or removes the path if there is none.
    pub(crate) fn set(&mut self, path: &Path, value: Option<T>) {
        match value {
            Some(value) => self.insert(path, value),
            None => drop(self.remove(path)),
        }
    }

    pub(crate) fn remove(&mut self, path: &Path) -> Option<T> {
        self.0.remove(path.as_os_str())
    }

    pub(crate) fn retain(&mut self, mut keeps: impl FnMut(&Path, &mut T) -> bool) {
        self.0.retain(|path, value| keeps(Path::new(&path.0), value));
    }

    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = (&Path, &T)> {
        self.0.iter().map(|(path, value)| (Path::new(&path.0), value))
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = &T> {
        self.0.values()
    }

    /// The entries that lie beneath `directory`, which is not among them.
    pub(crate) fn beneath(
        &self,
        directory: &Path,
    ) -> impl Iterator<Item = (&Path, &T)> + use<'_, T> {
        let prefix = directory.join("").into_os_string();
        let from =
            self.0.range::<OsStr, _>((Bound::Excluded(prefix.as_os_str()), Bound::Unbounded));
        from.take_while(move |(path, _)| {
            path.0.as_encoded_bytes().starts_with(prefix.as_encoded_bytes())
        })
        .map(|(path, value)| (Path::new(&path.0), value))
    }

    /// The entry at `path` and those beneath it.
    pub(crate) fn within(&self, path: &Path) -> impl Iterator<Item = (&Path, &T)> + use<'_, T> {
        let own = self.0.get_key_value(path.as_os_str());
        own.map(|(path, value)| (Path::new(&path.0), value)).into_iter().chain(self.beneath(path))
    }

    /// The names in `directory` that have an entry, or one beneath them.
    pub(crate) fn names_in(&self, directory: &Path) -> BTreeSet<OsString> {
        let prefix = directory.join("").into_os_string();
        let mut names = BTreeSet::new();
        let mut from = Bound::Excluded(prefix.clone());
        while let Some((OsText(path), _)) = self
            .0
            .range::<OsStr, _>((from.as_ref().map(OsString::as_os_str), Bound::Unbounded))
            .next()
            && let Some(rest) = path.as_bytes().strip_prefix(prefix.as_bytes())
        {
            let name = rest.split(|&byte| byte == b'/').next().unwrap_or(rest);
            names.insert(OsStr::from_bytes(name).into());
            // The next byte after a slash is a zero, so this skips all else that lies beneath the name.
            from = if name == rest {
                Bound::Excluded(path.clone())
            } else {
                Bound::Included(OsStr::from_bytes(&[prefix.as_bytes(), name, b"0"].concat()).into())
            };
        }
        names
    }

    /// The entry at `path`, else that of the nearest directory above it.
    pub(crate) fn nearest<'p>(&self, path: &'p Path) -> Option<(&'p Path, &T)> {
        path.ancestors().find_map(|outer| Some((outer, self.get(outer)?)))
    }

    pub(crate) fn relocate(&mut self, moved: &dyn Fn(&Path) -> PathBuf) {
        let entries = std::mem::take(&mut self.0).into_iter();
        self.0 = entries
            .map(|(path, value)| (OsText(moved(Path::new(&path.0)).into()), value))
            .collect();
    }
}

impl<T> FromIterator<(PathBuf, T)> for PathMap<T> {
    fn from_iter<I: IntoIterator<Item = (PathBuf, T)>>(entries: I) -> Self {
        Self(entries.into_iter().map(|(path, value)| (OsText(path.into()), value)).collect())
    }
}
