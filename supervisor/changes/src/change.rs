//! The difference between two states of a tree, path by path.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use pinfold_policy::os_text::{self, OsText};
use serde::{Deserialize, Serialize};

use crate::Node;
use crate::node::{Found, permissions};
use crate::tree::scan;

/// The mode of a directory that is made only to hold a file.
const NEW_DIRECTORY: u32 = 0o755;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    /// A real path.
    #[serde(with = "os_text")]
    pub path: PathBuf,
    /// What must be there for the change to be made. A directory's mode is not compared.
    pub before: Option<Node>,
    pub after: Option<Node>,
    pub placement: Placement,
    /// Whether it is a file of git's configuration, which is replaced under git's own lock.
    #[serde(default)]
    pub is_git_config: bool,
}

/// How the new content gets to its path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Placement {
    /// A new file is made from the store's content.
    FromStore,
    /// A new file is made from this one. It keeps its time of modification if that is asked for.
    FromFile { source: OsText, keeps_time: bool },
    /// The store's content is written into the file that is there, since a mount would fall off a file
    /// that is replaced. It is for text, where a line end more does no harm.
    InPlace,
    /// This directory is renamed to the path, after the changes within it have been made.
    Move { from: OsText },
}

impl Change {
    /// One whose new content is in the store.
    pub fn new(path: PathBuf, before: Option<Node>, after: Option<Node>) -> Self {
        Self { path, before, after, placement: Placement::FromStore, is_git_config: false }
    }

    pub(crate) fn was_directory(&self) -> bool {
        self.before.as_ref().is_some_and(Node::is_directory)
    }

    pub(crate) fn is_directory(&self) -> bool {
        self.after.as_ref().is_some_and(Node::is_directory)
    }

    /// Whether a file or a link is there before it.
    pub(crate) fn has_old_file(&self) -> bool {
        self.before.is_some() && !self.was_directory()
    }

    /// Whether a file or a link is there after it.
    pub(crate) fn has_new_file(&self) -> bool {
        self.after.is_some() && !self.is_directory()
    }
}

/// Completes changes to files with those to directories that they need. A missing parent is made, and a
/// directory that stands where a file is to go is removed, unless it then still holds a file.
pub(crate) fn with_directories(files: Vec<Change>) -> io::Result<Vec<Change>> {
    let mut changes: BTreeMap<PathBuf, Change> =
        files.into_iter().map(|change| (change.path.clone(), change)).collect();
    let arriving: Vec<PathBuf> =
        changes.values().filter(|it| it.after.is_some()).map(|it| it.path.clone()).collect();
    for path in arriving {
        make_parents(&path, &mut changes)?;
        let Some(change) = changes.get_mut(&path).filter(|it| it.before.is_none()) else {
            continue;
        };
        let Some(found) = Found::at(&path)?.filter(|found| found.kind().is_dir()) else { continue };
        change.before = Some(Node::Directory { mode: permissions(&found.stat) });
        if change.is_directory() {
            continue;
        }
        scan(&path, |entry| {
            if entry.kind().is_dir() {
                let before = Some(Node::Directory { mode: permissions(entry.stat) });
                changes.insert(entry.path.into(), Change::new(entry.path.into(), before, None));
            }
            Ok(true)
        })?;
    }
    Ok(changes.into_values().collect())
}

fn make_parents(path: &Path, changes: &mut BTreeMap<PathBuf, Change>) -> io::Result<()> {
    let directory = Some(Node::Directory { mode: NEW_DIRECTORY });
    for parent in path.ancestors().skip(1).take_while(|parent| parent.parent().is_some()) {
        match changes.get_mut(parent) {
            Some(change) if change.after.is_none() => change.after.clone_from(&directory),
            Some(_) => break,
            None if Found::at(parent)?.is_some() => break,
            None => {
                changes.insert(parent.into(), Change::new(parent.into(), None, directory.clone()));
            }
        }
    }
    Ok(())
}
