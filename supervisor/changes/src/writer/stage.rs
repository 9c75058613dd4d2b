//! The first phase: checking each path, keeping what it holds, and writing the drafts.

use std::fs::File;
use std::io;
use std::path::Path;

use pinfold_sys::Directory;
use rustix::fs::{Mode, fchmod};

use super::journal::{Journal, Step};
use super::{WriteError, Writer};
use crate::node::{Found, Stamp, is_absent, naming, split};
use crate::{Blob, Change, Node, Placement};

/// Up to this many drafts are sent to the disk one by one. For more, one flush of it all is quicker.
const MOST_SINGLE_FLUSHES: usize = 64;

impl Writer<'_> {
    /// Returns the stamp that each step's path had when it was checked.
    pub(super) fn stage(&self, journal: &Journal) -> Result<Vec<Option<Stamp>>, WriteError> {
        let mut stamps = Vec::new();
        let mut conflicts = Vec::new();
        for Step { change, .. } in &journal.steps {
            let named = |error| naming(&change.path, error);
            let found = Found::at(&change.path).map_err(named)?;
            if !self.check_and_keep(change, found.as_ref()).map_err(named)? {
                conflicts.push(change.path.clone());
            }
            stamps.push(found.map(|found| Stamp::of(&found.stat)));
        }
        if !conflicts.is_empty() {
            return Err(WriteError::Conflicts(conflicts));
        }

        // A new file too may soon be the only copy, since its source goes once it is in place.
        let is_flushed = |step: &&Step| self.is_durable && step.change.has_new_file();
        let flushed = journal.steps.iter().filter(is_flushed).count();
        for step in &journal.steps {
            let flushes = flushed <= MOST_SINGLE_FLUSHES && is_flushed(&step);
            match self.prepare(step, flushes) {
                Err(error) if is_absent(&error) && Found::at(split(&step.draft)?.0)?.is_none() => {
                    return Err(WriteError::Conflicts(vec![step.change.path.clone()]));
                }
                prepared => prepared.map_err(|error| naming(&step.change.path, error))?,
            }
        }
        if let Some(step) =
            journal.steps.iter().find(is_flushed).filter(|_| flushed > MOST_SINGLE_FLUSHES)
        {
            flush_file_system(split(&step.draft)?.0)?;
        }
        Ok(stamps)
    }

    /// Returns whether the path holds what the change starts from.
    fn check_and_keep(&self, change: &Change, found: Option<&Found<'_>>) -> io::Result<bool> {
        Ok(match (found, &change.before) {
            (None, None) => true,
            (Some(found), Some(Node::Directory { .. })) => found.kind().is_dir(),
            (Some(found), Some(before)) => found.node(|file| self.store.add(file))? == *before,
            _ => false,
        })
    }

    fn prepare(&self, Step { change, draft }: &Step, flushes: bool) -> io::Result<()> {
        if change.was_directory() {
            Directory::reclaim(&change.path)?;
        }
        let (parent, name) = split(draft)?;
        let (mode, blob) = match &change.after {
            _ if change.placement == Placement::InPlace => return Ok(()),
            None | Some(Node::Directory { .. }) => return Ok(()),
            Some(Node::Link(target)) => {
                return Directory::open(parent)?.create_link(name, Path::new(&target.0));
            }
            Some(Node::Special) => return Err(io::Error::other("a special file cannot be made")),
            Some(Node::File { mode, blob }) => (*mode, *blob),
        };
        let source = match &change.placement {
            Placement::FromFile { source, keeps_time } => {
                Some((pinfold_sys::open_real_file(Path::new(&source.0))?, *keeps_time))
            }
            _ => None,
        };
        let file = Directory::open(parent)?.create_file(name)?;
        let copied = match &source {
            Some((source, _)) => Blob::copy(source, &file)?,
            None => self.store.copy_to(blob, &file)?,
        };
        if copied != blob {
            return Err(io::Error::other("its new content has been damaged"));
        }
        fchmod(&file, Mode::from_raw_mode(mode as _))?;
        if let Some((source, true)) = source {
            file.set_modified(source.metadata()?.modified()?)?;
        }
        if flushes { File::sync_data(&file) } else { Ok(()) }
    }
}

#[cfg(target_os = "linux")]
fn flush_file_system(directory: &Path) -> io::Result<()> {
    Ok(rustix::fs::syncfs(Directory::open(directory)?)?)
}

#[cfg(not(target_os = "linux"))]
fn flush_file_system(_directory: &Path) -> io::Result<()> {
    rustix::fs::sync();
    Ok(())
}
