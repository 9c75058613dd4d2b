//! Work trees that are in the private home.
//!
//! Outside, git finds nothing at such a tree's path. `git worktree prune` and `git gc` would then remove its `HEAD`
//! and its index, unless it is locked.

use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use pinfold_sys::Directory;
use pinfold_workspace::git::pointer_in;
use pinfold_workspace::git::work_trees::{LONGEST_POINTER, Registered, registered};

use super::PrivateHome;
use crate::node::{is_absent, naming};

const LOCK: &str = "locked";

/// Git shows this to whoever tries to remove or move the tree. Pinfold knows its own lock by how it starts.
const REASON: &str =
    "pinfold has it in a session's private home; outside, use `pinfold keep` or `pinfold drop`\n";
const OURS: &[u8] = b"pinfold has it ";

impl PrivateHome {
    /// Locks each work tree that is in the private home, and unlocks each that no longer is. Returns the git
    /// directories of those that have pinfold's lock, which sessions may write.
    pub fn lock_work_trees(&self) -> io::Result<Vec<PathBuf>> {
        let mut locked = Vec::new();
        for tree in self.git.iter().flat_map(|git| registered(git)) {
            let named = |error| naming(&tree.git, error);
            let Some(source) = self.source_of_work_tree(&tree) else {
                unlock(&tree.git).map_err(named)?;
                continue;
            };
            match lock(&tree, &source) {
                // A session has just removed it.
                Err(error) if is_absent(&error) => {}
                is_ours => locked.extend(is_ours.map_err(named)?.then(|| tree.git.clone())),
            }
        }
        Ok(locked)
    }

    /// Each, with where it is.
    pub(super) fn work_trees(&self) -> impl Iterator<Item = (Registered, PathBuf)> {
        let all = self.git.iter().flat_map(|git| registered(git));
        all.filter_map(|tree| self.source_of_work_tree(&tree).map(|source| (tree, source)))
    }

    fn source_of_work_tree(&self, Registered { git, top }: &Registered) -> Option<PathBuf> {
        let source = self.source_of(top)?;
        let pointer = pinfold_sys::read_real(&source.join(".git"), LONGEST_POINTER).ok()?;
        // The rest of the path changes when the project is renamed.
        let points_back =
            pointer_in(&pointer)?.ends_with(Path::new("worktrees").join(git.file_name()?));
        // If the host has a work tree there, that is the one which git means.
        let is_the_hosts = top.join(".git").symlink_metadata().is_ok_and(|it| it.is_file());
        let overlaps = top.starts_with(&self.workspace) || self.workspace.starts_with(top);
        (points_back && !is_the_hosts && !overlaps).then_some(source)
    }
}

/// Returns whether the lock is pinfold's.
fn lock(tree: &Registered, source: &Path) -> io::Result<bool> {
    let git = Directory::reclaim(&tree.git)?;
    if git.stat(LOCK.as_ref())?.is_none() {
        match git.create(LOCK.as_ref(), REASON.as_bytes(), 0o644) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            created => created?,
        }
    }
    let top = Directory::reclaim(source)?;
    // This follows a renamed project. And what is judged before the tree is kept must be found by the real pointer.
    let pointer = pointer_to(&tree.git);
    if top.read(".git".as_ref(), LONGEST_POINTER)? != pointer {
        top.replace(".git".as_ref(), &pointer, 0o644)?;
    }
    Ok(has_our_lock(&git))
}

pub(super) fn pointer_to(git: &Path) -> Vec<u8> {
    [b"gitdir: ", git.as_os_str().as_bytes(), b"\n"].concat()
}

fn has_our_lock(git: &Directory) -> bool {
    git.read(LOCK.as_ref(), LONGEST_POINTER).is_ok_and(|reason| reason.starts_with(OURS))
}

/// Whether the work tree with this git directory has been locked by someone other than pinfold.
pub(super) fn has_another_lock(git: &Path) -> io::Result<bool> {
    let git = Directory::open(git)?;
    Ok(git.stat(LOCK.as_ref())?.is_some() && !has_our_lock(&git))
}

pub(super) fn unlock(git: &Path) -> io::Result<()> {
    match Directory::open(git) {
        Ok(git) if has_our_lock(&git) => git.remove(LOCK.as_ref()),
        _ => Ok(()),
    }
    .or_else(|error| if is_absent(&error) { Ok(()) } else { Err(error) })
}

/// Whether the work tree with this git directory has pinfold's lock.
pub(crate) fn is_in_a_private_home(git: &Path) -> bool {
    Directory::open(git).is_ok_and(|git| has_our_lock(&git))
}
