//! The second phase: putting the drafts in place, and what they replace aside.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::Path;

use pinfold_sys::Directory;
use rustix::fs::{Mode, OFlags, fchmod};
use rustix::io::Errno;

use super::git_lock::GitLock;
use super::journal::{Journal, Step};
use super::{WriteError, Writer};
use crate::node::{Found, Stamp, is_absent, naming, split};
use crate::{Change, Node, Placement};

impl Writer<'_> {
    /// New files arrive before any old one leaves, so that a renamed file is never missing.
    pub(super) fn install(
        &self,
        journal: &Journal,
        stamps: &[Option<Stamp>],
    ) -> Result<(), WriteError> {
        let steps = || journal.steps.iter().zip(stamps.iter().copied());
        let is_move = |step: &Step| matches!(step.change.placement, Placement::Move { .. });

        for (step, stamp) in
            steps().filter(|(step, _)| !step.change.was_directory() && !is_move(step))
        {
            if step.change.is_directory() {
                attempt(step, || make_directory(step, stamp))?;
            } else if step.change.has_new_file() {
                attempt(step, || self.place_file(step, stamp))?;
            }
        }
        for (step, stamp) in
            steps().filter(|(it, _)| it.change.has_old_file() && it.change.after.is_none())
        {
            attempt(step, || set_aside(step, stamp))?;
        }
        for (step, _) in steps() {
            if let Placement::Move { from } = &step.change.placement {
                attempt(step, || rename(Path::new(&from.0), &step.change.path))?;
            }
        }
        for (step, _) in
            steps().rev().filter(|(it, _)| it.change.was_directory() && !it.change.is_directory())
        {
            attempt(step, || remove_directory(&step.change.path))?;
            if step.change.has_new_file() {
                attempt(step, || rename(&step.draft, &step.change.path))?;
            }
        }
        // Whoever had a file open could write to it after it was checked, or even after it was swapped.
        for (step, _) in steps().filter(|(step, _)| step.change.has_old_file()) {
            attempt(step, || check_what_came_out(step))?;
        }
        Ok(())
    }

    fn place_file(&self, step: &Step, stamp: Option<Stamp>) -> io::Result<()> {
        let Step { change, draft } = step;
        if change.before.is_none() {
            return rename(draft, &change.path);
        }
        let _lock = change.is_git_config.then(|| GitLock::take(&change.path)).transpose()?;
        check_stamp(change, stamp)?;
        if let (Placement::InPlace, Some(after)) = (&change.placement, &change.after) {
            return self.rewrite(&change.path, after);
        }
        match exchange(draft, &change.path) {
            // NFS cannot swap two names.
            Err(error)
                if matches!(Errno::from_io_error(&error), Some(Errno::INVAL | Errno::NOTSUP)) =>
            {
                rename(&change.path, &step.aside())?;
                rename(draft, &change.path)
            }
            swapped => swapped,
        }
    }

    /// The text is first padded with line ends to the longer of the two lengths. So a full disk is found
    /// before any old byte is lost, and after a kill at any point the file holds one of the two texts.
    pub(super) fn rewrite(&self, path: &Path, node: &Node) -> io::Result<()> {
        let Node::File { mode, blob } = node else { return Err(ErrorKind::InvalidInput.into()) };
        let mut text = self.store.read(*blob)?;
        let (parent, name) = split(path)?;
        Directory::open(parent)?.restore_access(name, Mode::WUSR)?;
        let file = File::from(pinfold_sys::open_real(path, OFlags::WRONLY | OFlags::NONBLOCK)?);
        let old_size = file.metadata()?.len();
        let growth = vec![b'\n'; blob.size.saturating_sub(old_size) as usize];
        if let Err(error) = file.write_all_at(&growth, old_size) {
            file.set_len(old_size)?;
            return Err(error);
        }
        text.resize(blob.size.max(old_size) as usize, b'\n');
        file.write_all_at(&text, 0)?;
        file.set_len(blob.size)?;
        Ok(fchmod(&file, Mode::from_raw_mode(*mode as _))?)
    }
}

/// Takes one step. An error which says that the path is not as it was checked is a conflict.
fn attempt(step: &Step, act: impl FnOnce() -> io::Result<()>) -> Result<(), WriteError> {
    act().map_err(|error| {
        let is_taken =
            matches!(error.kind(), ErrorKind::AlreadyExists | ErrorKind::DirectoryNotEmpty);
        if is_taken || is_absent(&error) {
            return WriteError::Conflicts(vec![step.change.path.clone()]);
        }
        naming(&step.change.path, error).into()
    })
}

fn changed_meanwhile() -> io::Error {
    ErrorKind::AlreadyExists.into()
}

fn check_stamp(change: &Change, stamp: Option<Stamp>) -> io::Result<()> {
    let now = Found::at(&change.path)?.map(|found| Stamp::of(&found.stat));
    // An earlier step changes the stamp too, when it moves another name of the same file aside.
    let is_the_same_file = now.map(Stamp::inode) == stamp.map(Stamp::inode);
    if now == stamp || (is_the_same_file && Node::at(&change.path)? == change.before) {
        Ok(())
    } else {
        Err(changed_meanwhile())
    }
}

fn check_what_came_out(step: &Step) -> io::Result<()> {
    if step.change.placement == Placement::InPlace {
        return Ok(());
    }
    let old = match Node::at(&step.aside())? {
        None => Node::at(&step.draft)?,
        aside => aside,
    };
    if old == step.change.before { Ok(()) } else { Err(changed_meanwhile()) }
}

fn set_aside(step: &Step, stamp: Option<Stamp>) -> io::Result<()> {
    check_stamp(&step.change, stamp)?;
    rename(&step.change.path, &step.aside())
}

fn make_directory(step: &Step, stamp: Option<Stamp>) -> io::Result<()> {
    if step.change.has_old_file() {
        set_aside(step, stamp)?;
    }
    let (parent, name) = split(&step.change.path)?;
    Directory::open(parent)?.create_directory(name, 0o700)
}

/// Fails unless the directory is empty.
pub(crate) fn remove_directory(path: &Path) -> io::Result<()> {
    let (parent, name) = split(path)?;
    Directory::open(parent)?.remove_directory(name)
}

/// Fails if `to` is taken.
pub(super) fn rename(from: &Path, to: &Path) -> io::Result<()> {
    let ((old_parent, old), (new_parent, new)) = (split(from)?, split(to)?);
    Directory::open(old_parent)?.rename(old, &Directory::open(new_parent)?, new)
}

pub(super) fn exchange(one: &Path, other: &Path) -> io::Result<()> {
    let ((one_parent, one), (other_parent, other)) = (split(one)?, split(other)?);
    Directory::open(one_parent)?.exchange(one, &Directory::open(other_parent)?, other)
}
