//! Reading a path into the store, unless its stamp says that it is known already.

use std::io;
use std::path::Path;

use super::record::Known;
use super::state::State;
use crate::node::{Stamp, is_absent, is_out_of_space, split};
use crate::tree::{Scanned, open_to_scan, stat_reclaiming};
use crate::{Blob, Node};

/// The guard takes no notice of a directory's mode.
pub(super) const DIRECTORY: Node = Node::Directory { mode: 0o755 };

impl State {
    /// What is at `entry` now. `None` if it has just gone.
    ///
    /// On a full disk the content is hashed and not kept. It then has no stamp, and is read again next time.
    pub(super) fn look(
        &self,
        entry: &Scanned<'_>,
        earlier: &[Option<&Known>],
    ) -> io::Result<Option<Known>> {
        if entry.kind().is_dir() {
            return Ok(Some(Known::unread(DIRECTORY)));
        }
        let stamp = Stamp::of(entry.stat);
        if let Some(known) = earlier.iter().flatten().find(|known| known.stamp == Some(stamp)) {
            return Ok(Some((*known).clone()));
        }
        let mut stamp = stamp.if_settled();
        let node = Node::read(entry.directory, entry.name, entry.stat, |file| {
            match self.with_room(|| self.store.add(file)) {
                Err(error) if is_out_of_space(&error) => {
                    stamp = None;
                    Blob::of(file)
                }
                added => added,
            }
        });
        match node {
            Err(error) if is_absent(&error) => Ok(None),
            node => {
                let has_other_names = entry.stat.st_nlink > 1;
                Ok(Some(Known { stamp, has_other_names, ..Known::unread(node?) }))
            }
        }
    }
}

/// Gives `visit` the entry at one path, or `None` if there is none.
pub(super) fn at_path<T>(
    path: &Path,
    visit: impl FnOnce(Option<&Scanned<'_>>) -> io::Result<T>,
) -> io::Result<T> {
    let (parent, name) = split(path)?;
    let Some(directory) = open_to_scan(parent)? else { return visit(None) };
    match stat_reclaiming(&directory, parent, name)? {
        Some(stat) => visit(Some(&Scanned { path, directory: &directory, name, stat: &stat })),
        None => visit(None),
    }
}
