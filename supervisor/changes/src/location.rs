//! Recognising a directory after it has been renamed.

use std::fmt::{self, Display};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use pinfold_policy::os_text;
use serde::{Deserialize, Serialize};

use crate::node::{Time, nanoseconds};

/// Which file or directory it is, whatever its name.
///
/// An inode's number is used again as soon as it is free, so the time of its birth is part of this. The
/// device is not, since its number can change from one boot to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileId {
    inode: u64,
    /// `None` on a file system that does not record it.
    pub(crate) born: Option<Time>,
}

impl FileId {
    pub fn at(path: &Path) -> Option<Self> {
        path.symlink_metadata().ok().map(|status| Self::of(&status))
    }

    pub(crate) fn of(status: &Metadata) -> Self {
        let born = status.created().ok().and_then(|born| born.duration_since(UNIX_EPOCH).ok());
        Self { inode: status.ino(), born: born.map(nanoseconds) }
    }

    /// Whether no later file can have the same id.
    pub fn is_unique(&self) -> bool {
        self.born.is_some()
    }
}

impl Display for FileId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}-{:x}", self.inode, self.born.unwrap_or(0))
    }
}

/// A directory, and where it was when it was last seen.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Location {
    #[serde(with = "os_text")]
    pub path: PathBuf,
    pub id: Option<FileId>,
}

impl Location {
    pub fn of(path: &Path) -> Self {
        Self { path: path.into(), id: FileId::at(path) }
    }

    /// Its new path, if it has left the old one. It is looked for at and above each of `hints`, and
    /// beside where it was.
    pub fn moved_to(&self, hints: &[PathBuf]) -> Option<PathBuf> {
        let id = self.id?;
        let is_it = |path: &Path| FileId::at(path) == Some(id);
        if is_it(&self.path) {
            return None;
        }
        if !id.is_unique() {
            return hints.iter().find(|hint| is_it(hint)).cloned();
        }
        if let Some(found) = hints.iter().flat_map(|hint| hint.ancestors()).find(|path| is_it(path))
        {
            return Some(found.into());
        }
        let siblings = self.path.parent()?.read_dir().ok()?;
        siblings.flatten().map(|entry| entry.path()).find(|path| is_it(path))
    }
}

/// Where `path` is, now that the directory `from` has become `to`.
pub fn after_move(path: &Path, from: &Path, to: &Path) -> PathBuf {
    match path.strip_prefix(from) {
        Ok(within) => to.iter().chain(within).collect(),
        Err(_) => path.into(),
    }
}
