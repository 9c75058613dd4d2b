//! Removing what has been kept from the private home, even if the `keep` is killed first.
//!
//! A receipt lists those things. The writer makes it together with their files on the host, so it exists
//! exactly when those do.

use std::io;
use std::path::{Path, PathBuf};

use pinfold_policy::os_text::OsText;
use serde::{Deserialize, Serialize};

use super::keeping::remove;
use super::work_trees::unlock;
use super::{Keeping, LeftKind, PrivateHome};
use crate::node::{self, Found, Time, change_time};
use crate::tree::scan;
use crate::{Blob, Change, Node, state_file};

#[derive(Serialize, Deserialize)]
struct Receipt {
    time: Time,
    moved: Vec<Moved>,
}

#[derive(Serialize, Deserialize)]
struct Moved {
    /// Where it is on the host.
    path: OsText,
    /// What it held, if it is a file.
    content: Option<Blob>,
    /// Its git directory, if it is a work tree.
    git: Option<OsText>,
}

impl PrivateHome {
    /// The change that makes the receipt for `all`.
    pub(super) fn receipt_for(&self, all: &[Keeping]) -> io::Result<Change> {
        let describe = |keeping: &Keeping| Moved {
            path: (&keeping.left.path).into(),
            content: keeping.content(),
            git: match &keeping.left.kind {
                LeftKind::WorkTree(git) => Some(git.into()),
                _ => None,
            },
        };
        let receipt = Receipt { time: node::now(), moved: all.iter().map(describe).collect() };
        let blob = self.store().add_bytes(&serde_json::to_vec(&receipt)?)?;
        Ok(Change::new(self.receipt(), None, Some(Node::File { mode: 0o600, blob })))
    }

    /// Removes what the receipt lists, and then the receipt. What a session has changed since stays. No directory
    /// is kept while a session runs, so one can have changed only if this `is_resumed` after a kill.
    pub(super) fn clear_what_has_moved(&self, is_resumed: bool) -> io::Result<()> {
        let Some(Receipt { time, moved }) = state_file::load(&self.receipt())? else {
            return Ok(());
        };
        for Moved { path, content, git } in &moved {
            if let Some(git) = git {
                unlock(Path::new(&git.0))?;
            }
            let source = self.source_of(Path::new(&path.0)).ok_or(io::ErrorKind::InvalidData)?;
            let Some(found) = Found::at(&source)? else { continue };
            let has_changed = if found.kind().is_dir() {
                is_resumed && has_a_file_newer_than(time, &source)?
            } else {
                found.node(Blob::of)?.blob() != *content
            };
            if !has_changed {
                remove(&source)?;
            }
        }
        self.forget(moved.into_iter().map(|moved| moved.path))?;
        state_file::remove(&self.receipt())
    }

    fn receipt(&self) -> PathBuf {
        self.state().join("moved.v1.json")
    }
}

/// A directory's own time tells nothing, since a removal that was killed has changed it.
fn has_a_file_newer_than(time: Time, directory: &Path) -> io::Result<bool> {
    let mut has_one = false;
    scan(directory, |entry| {
        has_one |= !entry.kind().is_dir() && change_time(entry.stat) > time;
        Ok(true)
    })?;
    Ok(has_one)
}
