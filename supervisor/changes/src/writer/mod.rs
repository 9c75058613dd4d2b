//! The one way in which pinfold changes the host's files.
//!
//! A set of changes is made whole or not at all, in three phases:
//!
//! 1. **Staging.** Each path is checked, what it holds goes to the store, and its new content is written
//!    beside it, as a draft. All the room that is needed is taken here, where nothing has changed yet.
//! 2. **Installing.** Each draft is swapped with the file that it replaces. What comes out is checked
//!    again, so a file that was saved a moment before is noticed, and put back.
//! 3. **Cleaning.** What came out is removed.
//!
//! A journal lists the changes, and its name says the phase. If the writer is killed, [`Writer::recover`]
//! finds from it what is left to clean or to roll back. No link is followed.

mod git_lock;
mod install;
mod journal;
mod roll_back;
mod stage;
#[cfg(test)]
mod tests;

use std::io;
use std::path::{Path, PathBuf};

pub(crate) use self::install::remove_directory;
use self::journal::{Journal, Phase};
use crate::{Change, Store};

pub struct Writer<'a> {
    store: &'a Store,
    /// Where the journal is kept. The caller sees to it that no other writer uses it meanwhile.
    directory: &'a Path,
    /// Whether a draft must be on the disk before it replaces a file.
    is_durable: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    /// These paths did not hold what the changes start from. Nothing was changed.
    #[error("it was changed meanwhile")]
    Conflicts(Vec<PathBuf>),
    /// Nothing was changed.
    #[error(transparent)]
    Failed(#[from] io::Error),
    /// Some changes were made, and could not be taken back yet. [`Writer::recover`] tries again.
    #[error("{0}")]
    Interrupted(io::Error),
}

/// What [`Writer::recover`] found.
#[derive(Debug, PartialEq, Eq)]
pub enum Recovered {
    Nothing,
    /// The changes were taken back, but for these paths, which someone has changed since.
    RolledBack(Vec<PathBuf>),
    /// The changes had all been made.
    Finished,
}

impl<'a> Writer<'a> {
    pub fn new(store: &'a Store, directory: &'a Path) -> Self {
        Self { store, directory, is_durable: true }
    }

    /// One for pinfold's own copies, which need not outlast a power cut.
    pub(crate) fn for_copies(self) -> Self {
        Self { is_durable: false, ..self }
    }

    pub fn write(&self, changes: Vec<Change>) -> Result<(), WriteError> {
        if changes.is_empty() {
            return Ok(());
        }
        self.recover()?;
        let mut journal = Journal::begin(self.directory, changes)?;
        let written = self.stage(&journal).and_then(|stamps| {
            journal.advance(Phase::Installing)?;
            self.install(&journal, &stamps)?;
            Ok(journal.advance(Phase::Cleaning)?)
        });
        match (self.conclude(journal), written) {
            (Ok(_), written) => written,
            // The changes are made. What is left to clean, the next writer finds in the journal.
            (Err(_), Ok(())) => Ok(()),
            (Err(error), Err(_)) => Err(WriteError::Interrupted(error)),
        }
    }

    /// Deals with what a writer that was killed has left.
    pub fn recover(&self) -> io::Result<Recovered> {
        Journal::find(self.directory)?.map_or(Ok(Recovered::Nothing), |it| self.conclude(it))
    }

    fn conclude(&self, journal: Journal) -> io::Result<Recovered> {
        let recovered = match journal.phase {
            Phase::Staging => Recovered::RolledBack(Vec::new()),
            Phase::Installing => Recovered::RolledBack(self.roll_back(&journal)?),
            Phase::Cleaning => Recovered::Finished,
        };
        journal.end()?;
        Ok(recovered)
    }
}
