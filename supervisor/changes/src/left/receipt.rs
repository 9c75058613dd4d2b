//! Removing what has been kept from the private home, after a `keep` that was killed before it had done so.
//!
//! A receipt lists those things. The writer makes it together with their files on the host, so it is there
//! only if they all arrived.

use std::io;
use std::path::{Path, PathBuf};

use pinfold_policy::os_text::OsText;

use super::keeping::remove;
use super::{Keeping, PrivateHome};
use crate::node::Found;
use crate::tree::scan;
use crate::{Blob, Change, Node, after_move, state_file};

impl PrivateHome {
    /// The change that makes the receipt for `all`.
    pub(super) fn receipt_for(&self, all: &[Keeping]) -> io::Result<Change> {
        let paths: Vec<OsText> = all.iter().map(|keeping| (&keeping.left.path).into()).collect();
        let blob = self.store().add_bytes(&serde_json::to_vec(&paths)?)?;
        Ok(Change::new(self.receipt(), None, Some(Node::File { mode: 0o600, blob })))
    }

    pub(super) fn remove_receipt(&self) -> io::Result<()> {
        state_file::remove(&self.receipt())
    }

    /// Either side may have changed since the kill. So a thing is removed only if the host still has all of it, and
    /// otherwise it is listed again.
    pub(super) fn finish_a_killed_keep(&self) -> io::Result<()> {
        let Some(paths) = state_file::load::<Vec<OsText>>(&self.receipt())? else { return Ok(()) };
        let removed = paths.iter().try_for_each(|path| {
            let path = Path::new(&path.0);
            match self.source_of(path) {
                Some(source) if has_all_of(path, &source)? => remove(&source),
                _ => Ok(()),
            }
        });
        // An error that lasts must not keep everything else from being listed.
        self.remove_receipt().and(removed)?;
        self.forget(paths.into_iter())
    }

    fn receipt(&self) -> PathBuf {
        self.state().join("moved.v1.json")
    }
}

/// Whether each file at or beneath `source` has the same content at its place under `copy`.
fn has_all_of(copy: &Path, source: &Path) -> io::Result<bool> {
    let is_copied = |path: &Path, node: Node| {
        Ok::<_, io::Error>(match (node, Node::at(&after_move(path, source, copy))?) {
            // A socket or the like was not moved.
            (Node::Special, _) | (Node::Directory { .. }, Some(Node::Directory { .. })) => true,
            (Node::File { blob, .. }, Some(copied)) => copied.blob() == Some(blob),
            (node, copied) => Some(node) == copied,
        })
    };
    let Some(top) = Found::at(source)? else { return Ok(false) };
    let mut has_all = is_copied(source, top.node(Blob::of)?)?;
    scan(source, |entry| {
        has_all = has_all
            && is_copied(
                entry.path,
                Node::read(entry.directory, entry.name, entry.stat, Blob::of)?,
            )?;
        Ok(has_all)
    })?;
    Ok(has_all)
}
