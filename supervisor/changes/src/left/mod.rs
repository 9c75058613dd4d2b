//! What sessions have left in their private home, such as `../report.md` or a work tree beside the project.
//!
//! Inside, it is at the path that it was meant for. It reaches that path on the host only when its owner keeps it.

mod finding;
mod keeping;
mod receipt;
mod told;
mod work_trees;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub use self::keeping::{Keeping, LeftError};
pub(crate) use self::work_trees::is_in_a_private_home;

/// One repository's private home.
#[derive(Clone, Debug)]
pub struct PrivateHome {
    /// The repository's directory in pinfold's state.
    pub repository: PathBuf,
    /// Where the private home is, on the host.
    pub directory: PathBuf,
    /// The owner's home, in whose place sessions see it.
    pub home: PathBuf,
    pub workspace: PathBuf,
    /// The repository's common git directory.
    pub git: Option<PathBuf>,
    /// What was made only to be mounted on, relative to the home.
    pub mount_points: BTreeSet<PathBuf>,
}

/// A file, or a directory with all that it holds.
#[derive(Clone, Debug)]
pub struct Left {
    /// Where sessions see it, and where it would be kept.
    pub path: PathBuf,
    /// Where it is.
    pub source: PathBuf,
    pub kind: LeftKind,
    pub time: SystemTime,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LeftKind {
    File,
    Program,
    Link,
    Directory,
    /// It has this directory under the repository's `worktrees`.
    WorkTree(PathBuf),
}

#[derive(Default)]
pub struct Listing {
    /// By path.
    pub left: Vec<Left>,
    /// Whether the search stopped at its bound.
    pub has_more: bool,
}

impl PrivateHome {
    /// Where the private home has what sessions see at `path`.
    fn source_of(&self, path: &Path) -> Option<PathBuf> {
        let within = path.strip_prefix(&self.home).ok().filter(|within| *within != "")?;
        Some(self.directory.join(within))
    }
}

impl LeftKind {
    pub fn name(&self) -> &'static str {
        match self {
            Self::File => "a file",
            Self::Program => "an executable file",
            Self::Link => "a link",
            Self::Directory => "a directory",
            Self::WorkTree(_) => "a git work tree",
        }
    }

    pub fn is_directory(&self) -> bool {
        matches!(self, Self::Directory | Self::WorkTree(_))
    }
}
