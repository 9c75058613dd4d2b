//! Taking back the steps that were installed.
//!
//! How far each step came is read from the disk, so this serves after a kill as well as after an error,
//! and can itself be killed and run again. It only renames, and so works on a full disk.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use pinfold_sys::Directory;

use super::Writer;
use super::install::{exchange, remove_directory, rename};
use super::journal::{Journal, Step};
use crate::node::{Found, is_absent, naming, split};
use crate::{Node, Placement};

impl Writer<'_> {
    /// Returns the paths that are left as they are, because someone has changed them since.
    pub(super) fn roll_back(&self, journal: &Journal) -> io::Result<Vec<PathBuf>> {
        let mut left = Vec::new();
        let mut undo = |step: &Step, undone: io::Result<()>| match undone {
            Err(error) if is_in_the_way(&error) => {
                left.push(step.change.path.clone());
                self.keep_leftovers(step)
            }
            undone => undone.map_err(|error| naming(&step.change.path, error)),
        };
        for step in journal.steps.iter().filter(|step| step.change.was_directory()) {
            undo(step, self.restore_directory(step))?;
        }
        for step in &journal.steps {
            if let Placement::Move { from } = &step.change.placement
                && Found::at(Path::new(&from.0))?.is_none()
            {
                undo(step, rename(&step.change.path, Path::new(&from.0)))?;
            }
        }
        for step in journal.steps.iter().rev().filter(|step| !step.change.was_directory()) {
            undo(step, self.restore_file(step))?;
        }
        Ok(left)
    }

    fn restore_directory(&self, step: &Step) -> io::Result<()> {
        if step.change.has_new_file() {
            take_out_new_file(step)?;
        }
        if Found::at(&step.change.path)?.is_none() {
            let (parent, name) = split(&step.change.path)?;
            Directory::open(parent)?.create_directory(name, 0o700)?;
        }
        Ok(())
    }

    /// For a path that held a file, a link or nothing.
    fn restore_file(&self, step: &Step) -> io::Result<()> {
        let Step { change, draft } = step;
        match (&change.placement, &change.before) {
            (Placement::Move { .. }, _) => return Ok(()),
            (Placement::InPlace, Some(before)) if Node::at(&change.path)? == change.after => {
                return self.rewrite(&change.path, before);
            }
            (Placement::InPlace, _) => return Ok(()),
            _ => {}
        }
        let is_set_aside = Found::at(&step.aside())?.is_some();
        if change.is_directory() {
            if Found::at(&change.path)?.is_some_and(|found| found.kind().is_dir()) {
                remove_directory(&change.path)?;
            }
        } else if change.has_new_file() && change.has_old_file() && !is_set_aside {
            // Before the swap the draft holds the new content, and after it the old.
            let in_draft = Node::at(draft)?;
            if in_draft.is_none() || in_draft == change.after {
                return Ok(());
            }
            require_new_content(step)?;
            return exchange(draft, &change.path);
        } else if change.has_new_file() {
            take_out_new_file(step)?;
        }
        if is_set_aside { rename(&step.aside(), &change.path) } else { Ok(()) }
    }

    /// What came out of a path and cannot go back there may be someone's latest save.
    fn keep_leftovers(&self, step: &Step) -> io::Result<()> {
        for leftover in [step.draft.clone(), step.aside()] {
            if let Some(found) = Found::at(&leftover)? {
                found.node(|file| self.store.add(file))?;
            }
        }
        Ok(())
    }
}

/// Moves a file that was put where there was none back to its draft.
fn take_out_new_file(step: &Step) -> io::Result<()> {
    let is_installed = Found::at(&step.draft)?.is_none();
    if is_installed && Found::at(&step.change.path)?.is_some_and(|found| !found.kind().is_dir()) {
        require_new_content(step)?;
        rename(&step.change.path, &step.draft)?;
    }
    Ok(())
}

fn require_new_content(step: &Step) -> io::Result<()> {
    if Node::at(&step.change.path)? == step.change.after {
        return Ok(());
    }
    Err(ErrorKind::AlreadyExists.into())
}

fn is_in_the_way(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::AlreadyExists | ErrorKind::DirectoryNotEmpty)
        || is_absent(error)
}
