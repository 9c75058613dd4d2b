//! Moving what was left to its real place, or removing it.
//!
//! The caller has the repository's [`HeldChanges`](crate::guard::HeldChanges) open, so no session starts meanwhile,
//! and no other writer uses the journal.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use pinfold_policy::Caller;
use pinfold_policy::os_text::OsText;
use pinfold_sys::Directory;
use pinfold_workspace::autorun::{Listed, would_be_held};

use super::work_trees::{has_another_lock, pointer_to, unlock};
use super::{Left, LeftKind, PrivateHome};
use crate::change::with_directories;
use crate::node::{Found, naming};
use crate::patch::{self, Side};
use crate::tree::scan;
use crate::writer::remove_directory;
use crate::{Blob, Change, Node, Placement, Store, WriteError, Writer, after_move};

/// The writer has each in memory, and in its journal.
const MOST_FILES: usize = 500_000;

/// With one more name, a path of this length is still one that the kernel takes.
const LONGEST_PATH: usize = if cfg!(target_os = "macos") { 760 } else { 3800 };

/// A larger file is only named in a patch.
const LARGEST_SHOWN: u64 = 1 << 20;

#[derive(Debug)]
pub enum LeftError {
    /// The host has something at its path, or a link on the way there.
    Taken,
    TooLarge,
    Failed(io::Error),
}

impl From<io::Error> for LeftError {
    fn from(error: io::Error) -> Self {
        Self::Failed(error)
    }
}

/// One thing that has been read, and can be kept.
pub struct Keeping {
    pub left: Left,
    changes: Vec<Change>,
}

impl Keeping {
    /// Whether it is a plain file, as it was when it was read.
    pub fn is_plain_file(&self) -> bool {
        matches!(&self.changes[..], [Change { after: Some(Node::File { mode, .. }), .. }] if mode & 0o111 == 0)
    }
}

impl PrivateHome {
    /// Takes back or finishes a `keep` that was killed.
    pub fn recover(&self) -> io::Result<()> {
        Writer::new(&self.store(), &self.state()).recover()?;
        self.finish_a_killed_keep()
    }

    /// Reads all of `left`, and changes nothing on the host.
    pub fn prepare(&self, left: &Left) -> Result<Keeping, LeftError> {
        if is_taken(&left.path)? {
            return Err(LeftError::Taken);
        }
        let top = Found::at(&left.source)?.ok_or(io::Error::from(io::ErrorKind::NotFound))?;
        let mut changes = Vec::from_iter(arrival(left, &left.source, top.node(Blob::of)?));
        let mut seen = 0;
        scan(&left.source, |entry| {
            seen += 1;
            if seen <= MOST_FILES {
                let node = Node::read(entry.directory, entry.name, entry.stat, Blob::of)?;
                changes.extend(arrival(left, entry.path, node));
            }
            Ok(seen <= MOST_FILES)
        })?;
        // The scan does not enter a directory whose path the kernel would not take.
        let room = LONGEST_PATH.saturating_sub(self.directory.as_os_str().len());
        let is_too_deep = |change: &Change| change.path.as_os_str().len() > room;
        if seen > MOST_FILES || changes.iter().any(is_too_deep) {
            return Err(LeftError::TooLarge);
        }
        if let LeftKind::WorkTree(git) = &left.kind {
            let blob = self.store().add_bytes(&pointer_to(git))?;
            let dot_git = left.path.join(".git");
            changes.retain(|change| !change.path.starts_with(&dot_git));
            changes.push(Change::new(dot_git, None, Some(Node::File { mode: 0o644, blob })));
        }
        Ok(Keeping { left: left.clone(), changes })
    }

    /// The files in a directory that would run outside once it is kept, by the paths that they would have.
    pub fn auto_run_files(
        &self,
        left: &Left,
        listed: &Listed,
        caller: &Caller,
    ) -> io::Result<Vec<PathBuf>> {
        if !left.kind.is_directory() {
            return Ok(Vec::new());
        }
        let like = matches!(left.kind, LeftKind::WorkTree(_)).then_some(&*self.workspace);
        let mut files = would_be_held(&left.source, like, listed, caller)?;
        // Pinfold writes that one itself.
        files.retain(|file| like.is_none() || *file != left.source.join(".git"));
        Ok(files.iter().map(|file| after_move(file, &left.source, &left.path)).collect())
    }

    /// What sessions see at `path`, as git would show a new file with this `name`.
    pub fn patch(&self, path: &Path, name: &Path) -> io::Result<String> {
        let source = self.source_of(path).ok_or(io::ErrorKind::InvalidInput)?;
        let read = |_| pinfold_sys::read_real(&source, LARGEST_SHOWN).ok();
        let side = Node::at(&source)?.map(|node| Side::of(&node, read));
        Ok(patch::of(name, None, side.as_ref()).text)
    }

    /// Writes them all to the host or none, and then removes them from the private home.
    pub fn keep(&self, all: &[Keeping]) -> Result<(), WriteError> {
        let mut changes = with_directories(all.iter().flat_map(|it| it.changes.clone()).collect())?;
        // Nothing is merged into a directory that has been made since.
        for change in &mut changes {
            change.before = None;
        }
        fs::create_dir_all(self.state())?;
        changes.push(self.receipt_for(all)?);
        Writer::new(&self.store(), &self.state()).write(changes)?;
        self.remove_kept(all).map_err(WriteError::Interrupted)
    }

    fn remove_kept(&self, all: &[Keeping]) -> io::Result<()> {
        for Keeping { left, changes } in all {
            if let LeftKind::WorkTree(git) = &left.kind {
                unlock(git)?;
            }
            // A running session may have written to a file since. That version stays.
            let has_changed = || {
                let now = Node::at(&left.source).ok().flatten().as_ref().and_then(Node::blob);
                now != changes.first().and_then(|it| it.after.as_ref()?.blob())
            };
            if left.kind.is_directory() || !has_changed() {
                remove(&left.source)?;
            }
        }
        self.forget(all.iter().map(|it| OsText::from(&it.left.path)))?;
        self.remove_receipt()
    }

    /// Of a work tree, git's files go too. Its branch stays.
    pub fn drop(&self, all: &[Left]) -> io::Result<()> {
        for left in all {
            remove(&left.source)?;
            if let LeftKind::WorkTree(git) = &left.kind
                && !has_another_lock(git)?
            {
                remove(git)?;
            }
        }
        self.forget(all.iter().map(|left| OsText::from(&left.path)))
    }

    pub(super) fn store(&self) -> Store {
        Store::at(self.repository.join("store"))
    }
}

/// `None` for a socket or the like, which means nothing once its session has ended.
fn arrival(left: &Left, source: &Path, mut node: Node) -> Option<Change> {
    let mut placement = Placement::FromStore;
    match &mut node {
        Node::Special => return None,
        Node::Link(_) => {}
        // Inside, nobody else could reach it. Outside, other users can.
        Node::Directory { mode } => *mode = (*mode | 0o700) & !0o002,
        Node::File { mode, .. } => {
            *mode &= !0o002;
            placement = Placement::FromFile { source: source.into(), keeps_time: true };
        }
    }
    let path = after_move(source, &left.source, &left.path);
    Some(Change { placement, ..Change::new(path, None, Some(node)) })
}

fn is_taken(path: &Path) -> io::Result<bool> {
    for (height, place) in path.ancestors().enumerate().filter(|(_, it)| it.parent().is_some()) {
        if let Some(found) = Found::at(place)? {
            return Ok(height == 0 || !found.kind().is_dir());
        }
    }
    Ok(false)
}

/// Each step opens its directory through no link, since a running session could put one on the way.
pub(super) fn remove(path: &Path) -> io::Result<()> {
    let Some(found) = Found::at(path)? else { return Ok(()) };
    if !found.kind().is_dir() {
        return found.directory.remove(found.name).map_err(|error| naming(path, error));
    }
    let mut directories = vec![path.to_owned()];
    let mut emptied = 0;
    while let Some(at) = directories.get(emptied).cloned() {
        let directory = Directory::reclaim(&at).map_err(|error| naming(&at, error))?;
        for (name, kind) in directory.entries()? {
            if kind.is_dir() {
                directories.push(at.join(name));
            } else {
                directory.remove(&name).map_err(|error| naming(&at, error))?;
            }
        }
        emptied += 1;
    }
    directories.iter().rev().try_for_each(|at| remove_directory(at).map_err(|it| naming(at, it)))
}
