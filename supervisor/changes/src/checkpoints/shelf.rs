//! The directory that holds one repository's checkpoints, and the lock on it.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use pinfold_policy::os_text::OsText;
use serde::{Deserialize, Serialize};

use super::listing::Entry;
use super::log::{self, Line, Log, Step};
use crate::writer::Recovered;
use crate::{Change, Node, Store, Writer, state_file};

const DIRECTORY: &str = "checkpoints";
const LATEST: &str = "latest.v1.json";
const UNDOING: &str = "undoing.v1.json";

/// While it exists, no other thread or process uses the repository's checkpoints.
pub(super) struct Shelf {
    /// The repository's directory in pinfold's state.
    pub(super) repository: PathBuf,
    pub(super) store: Store,
    /// If an undo had been cut short and is now taken back, the paths that were changed since and so stay.
    pub(super) rolled_back: Option<Vec<PathBuf>>,
    _lock: File,
}

/// An undo whose files are being written.
#[derive(Serialize, Deserialize)]
pub(super) struct Undoing {
    pub(super) session: String,
    /// It goes into the session's log once they are.
    pub(super) step: Step,
    /// One of the changes. With no journal, it tells a writer that had finished from one that had not begun.
    pub(super) sample: Change,
}

impl Shelf {
    /// Waits for whoever has it open.
    pub(super) fn open(repository: &Path) -> io::Result<Self> {
        Self::open_again(repository, None)
    }

    /// `earlier` is the store as the caller last had it open.
    pub(super) fn open_again(repository: &Path, earlier: Option<Store>) -> io::Result<Self> {
        let directory = directory_of(repository);
        let lock = state_file::open_lock(&directory.join("lock"))?;
        lock.lock()?;
        let store = match earlier.and_then(Store::again) {
            Some(store) => store,
            None => Store::with_pack(directory.join("store"))?,
        };
        let mut shelf =
            Self { repository: repository.into(), store, rolled_back: None, _lock: lock };
        if let Some(undoing) = state_file::load::<Undoing>(&directory.join(UNDOING))? {
            let is_done = match Writer::new(&shelf.store, &directory).recover()? {
                Recovered::Finished => true,
                Recovered::Nothing => Node::at(&undoing.sample.path)? == undoing.sample.after,
                Recovered::RolledBack(left) => {
                    shelf.rolled_back = Some(left);
                    false
                }
            };
            shelf.store.flush()?;
            shelf.end_undoing(is_done.then_some(undoing))?;
        }
        Ok(shelf)
    }

    pub(super) fn directory(&self) -> PathBuf {
        directory_of(&self.repository)
    }

    pub(super) fn begin_undoing(&self, undoing: &Undoing) -> io::Result<()> {
        state_file::save(&self.directory().join(UNDOING), undoing)
    }

    /// `done` is `None` if nothing was changed after all.
    pub(super) fn end_undoing(&self, done: Option<Undoing>) -> io::Result<()> {
        if let Some(Undoing { session, step, .. }) = done {
            let directory = session_directory(&self.repository, &session);
            if Log::read(&directory)?.is_some_and(|log| log.steps.last() != Some(&step)) {
                log::append(&directory.join(log::FILE), &Line::Step(step))?;
            }
        }
        state_file::remove(&self.directory().join(UNDOING))
    }

    /// The newest checkpoint of each top, by its path. It only saves reading files again.
    pub(super) fn latest(&self) -> BTreeMap<OsText, Entry> {
        state_file::load(&self.directory().join(LATEST)).ok().flatten().unwrap_or_default()
    }

    pub(super) fn update_latest(&self, newer: Vec<(OsText, Entry)>) -> io::Result<()> {
        let before = self.latest();
        let mut latest = before.clone();
        latest.retain(|path, _| Path::new(&path.0).exists());
        latest.extend(newer);
        if latest == before {
            Ok(())
        } else {
            state_file::save(&self.directory().join(LATEST), &latest)
        }
    }
}

pub(super) fn directory_of(repository: &Path) -> PathBuf {
    repository.join(DIRECTORY)
}

pub(super) fn has_latest(repository: &Path) -> bool {
    directory_of(repository).join(LATEST).exists()
}

pub(super) fn session_directory(repository: &Path, id: &str) -> PathBuf {
    directory_of(repository).join("sessions").join(id)
}

/// A session has this file from its start until its last checkpoint, and keeps it locked.
pub(super) fn marker(repository: &Path, id: &str) -> PathBuf {
    directory_of(repository).join("unfinished").join(id)
}

pub(super) fn sessions(repository: &Path) -> Vec<String> {
    names_in(&directory_of(repository).join("sessions"))
}

pub(super) fn unfinished_sessions(repository: &Path) -> Vec<String> {
    names_in(&directory_of(repository).join("unfinished"))
}

pub(super) fn is_running(repository: &Path, id: &str) -> io::Result<bool> {
    match File::open(marker(repository, id)).map(|marker| marker.try_lock_shared()) {
        Ok(Ok(())) => Ok(false),
        Ok(Err(TryLockError::WouldBlock)) => Ok(true),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        Err(error) | Ok(Err(TryLockError::Error(error))) => Err(error),
    }
}

fn names_in(directory: &Path) -> Vec<String> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok()).collect()
}
