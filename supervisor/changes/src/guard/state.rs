//! The guard's files in a repository's state directory, locked and loaded.

use std::cell::OnceCell;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use pinfold_workspace::autorun::{Content, LARGEST_JUDGED};

use super::lifetime::TO_NOTICE_A_CHANGE;
use super::record::{PrivateLayer, Record};
use super::record_file::Saved;
use super::run::Run;
use crate::location::after_move;
use crate::node::{self, Time, is_out_of_space, nanoseconds};
use crate::{Location, Node, Store, Writer, state_file};

pub(super) const GUARD: &str = "guard";
pub(super) const RECORD: &str = "record.v2.json";
pub(super) const RUN: &str = "run.v2.json";
const LOCK: &str = "lock";

/// Room that is given up when the disk is full, so that a change can still be held.
const RESERVE: (&str, usize) = ("reserve", 256 << 10);

/// The store is swept this often, or once it has gained this many bytes.
const BETWEEN_SWEEPS: (Duration, u64) = (Duration::from_secs(24 * 60 * 60), 64 << 20);

/// While it exists, nobody else can read or change the guard's state.
pub(super) struct State {
    pub(super) directory: PathBuf,
    pub(super) store: Store,
    pub(super) record: Record,
    /// It has no sessions if none is running or lost.
    pub(super) run: Run,
    /// The host's paths that have been written since this was opened.
    pub(super) written: Vec<PathBuf>,
    pub(super) may_use_reserve: bool,
    /// The times of past runs, once they have been asked for. `None` if they cannot be read.
    pub(super) known_runs: OnceCell<Option<Vec<(Time, Time)>>>,
    /// What the two files hold, so that one is written only when it differs.
    saved_record: Saved,
    saved_run: Vec<u8>,
    /// How many of the store's new bytes the record has counted.
    counted: u64,
    lock: File,
}

impl State {
    /// Whether a session is running or was lost. `repository` is its directory in pinfold's state.
    pub(super) fn has_run(repository: &Path) -> io::Result<bool> {
        repository.join(GUARD).join(RUN).try_exists()
    }

    /// If a directory on record has been renamed, it is looked for at `hints`.
    pub(super) fn open(repository: &Path, hints: &[PathBuf]) -> io::Result<Self> {
        let directory = repository.join(GUARD);
        let lock = state_file::open_lock(&directory.join(LOCK))?;
        lock.lock()?;
        let (saved_record, record) = Saved::load(&directory.join(RECORD))?;
        let run = state_file::read(&directory.join(RUN))?;
        let mut state = Self {
            record,
            run: run
                .as_deref()
                .map_or(Ok(Run::default()), |run| state_file::parse(&directory.join(RUN), run))?,
            saved_record,
            saved_run: run.unwrap_or_default(),
            store: Store::at(repository.join("store")),
            written: Vec::new(),
            may_use_reserve: true,
            known_runs: OnceCell::new(),
            counted: 0,
            directory,
            lock,
        };
        if state.run.sessions.iter().any(|session| session.scope >= state.run.scopes.len()) {
            return Err(state_file::damaged(&state.directory.join(RUN)));
        }
        state.writer().recover()?;
        state.follow_renames(hints);
        Ok(state)
    }

    fn follow_renames(&mut self, hints: &[PathBuf]) {
        for index in 0..self.record.locations.len() {
            let location = self.record.locations[index].clone();
            if let Some(to) = location.moved_to(hints) {
                let moved = |path: &Path| after_move(path, &location.path, &to);
                self.record.relocate(&moved);
                self.run.relocate(&moved);
            }
        }
    }

    /// From now on, the paths in `directory` follow it when it is renamed.
    pub(super) fn locate(&mut self, directory: &Path) {
        let location = Location::of(directory);
        if !self.record.locations.contains(&location) {
            self.record.locations.retain(|other| other.path != directory && other.path.exists());
            self.record.locations.push(location);
        }
    }

    pub(super) fn save(&mut self) -> io::Result<()> {
        self.record.swept.1 += self.store.added() - self.counted;
        self.counted = self.store.added();
        // The record comes first: a run that is out of date only has its work done again.
        if let Some(updated) = self.saved_record.updated(&self.record)? {
            self.write(RECORD, updated.bytes())?;
            self.saved_record = updated;
        }
        let run =
            if self.run.sessions.is_empty() { Vec::new() } else { serde_json::to_vec(&self.run)? };
        if run == self.saved_run {
            return Ok(());
        }
        if run.is_empty() {
            state_file::remove(&self.directory.join(RUN))?;
        } else {
            self.write(RUN, &run)?;
        }
        self.saved_run = run;
        Ok(())
    }

    fn write(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        // In a directory that has been made anew, this would refer to contents that went with the old one.
        if self.directory.join(LOCK).metadata()?.ino() != self.lock.metadata()?.ino() {
            return Err(io::Error::other("their record was removed while the session ran"));
        }
        self.with_room(|| state_file::write(&self.directory.join(name), bytes))
    }

    pub(super) fn writer(&self) -> Writer<'_> {
        Writer::new(&self.store, &self.directory)
    }

    /// Tries `work` once more if the disk was full, and the reserve could be given up.
    pub(super) fn with_room<T>(&self, work: impl Fn() -> io::Result<T>) -> io::Result<T> {
        match work() {
            Err(error) if is_out_of_space(&error) && self.release_reserve() => work(),
            done => done,
        }
    }

    /// Returns whether there was one.
    pub(super) fn release_reserve(&self) -> bool {
        self.may_use_reserve && fs::remove_file(self.directory.join(RESERVE.0)).is_ok()
    }

    pub(super) fn make_reserve(&self) {
        let path = self.directory.join(RESERVE.0);
        if !path.exists() {
            // Zeroes would take no room where files are compressed. Without a reserve, the guard still
            // loses nothing: it only finishes later.
            let mut noise = 1_u32;
            let bytes = std::iter::repeat_with(|| {
                noise = noise.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
                (noise >> 24) as u8
            });
            let _ = state_file::write(&path, &bytes.take(RESERVE.1).collect::<Vec<u8>>());
        }
    }

    /// Call it just after [`Self::save`], so that the files on disk refer to nothing else.
    pub(super) fn sweep_if_due(&mut self) -> io::Result<()> {
        let (time, gained) = self.record.swept;
        let now = node::now();
        if gained == 0 || (gained < BETWEEN_SWEEPS.1 && now - time < nanoseconds(BETWEEN_SWEEPS.0))
        {
            return Ok(());
        }
        let mut referenced = self.record.blobs();
        let pending = self.run.pending.values().filter_map(|pending| pending.known.as_ref());
        referenced.extend(pending.filter_map(|known| known.node.blob()));
        self.store.sweep(&referenced)?;
        self.record.swept = (now, 0);
        self.save()
    }

    pub(super) fn content(&self, node: Option<&Node>) -> io::Result<Content> {
        Ok(match node {
            None | Some(Node::Directory { .. }) => Content::NoFile,
            Some(Node::File { blob, .. }) if blob.size <= LARGEST_JUDGED => {
                Content::File(self.store.read(*blob)?)
            }
            Some(_) => Content::Other,
        })
    }

    /// Where a layer keeps its copy of the host's `path`.
    pub(super) fn private_path(&self, private: &PrivateLayer, path: &Path) -> PathBuf {
        let outside = private.layer.path.parent().unwrap_or(Path::new("/"));
        after_move(path, outside, &self.layer_directory(private.number))
    }

    pub(super) fn layer_directory(&self, number: u64) -> PathBuf {
        self.directory.join(format!("layer-{number}"))
    }

    /// A session keeps this file locked, and its time of modification says when the session was last
    /// known to be running.
    pub(super) fn session_file(&self, id: &str) -> PathBuf {
        self.directory.join("sessions").join(id)
    }

    /// The sessions that nobody holds a lock for, each with the time by which it was gone.
    pub(super) fn lost_sessions(&self) -> io::Result<Vec<(String, Time)>> {
        let mut lost = Vec::new();
        for id in self.run.sessions.iter().map(|session| &session.id) {
            let file = match File::open(self.session_file(id)) {
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    lost.push((id.clone(), node::now()));
                    continue;
                }
                opened => opened?,
            };
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => {}
                Err(TryLockError::Error(error)) => return Err(error),
                Ok(()) => lost.push((id.clone(), gone_by(&file.metadata()?)?)),
            }
        }
        Ok(lost)
    }

    /// A directory for git's passing files, which goes with the value.
    pub(super) fn scratch(&self) -> io::Result<tempfile::TempDir> {
        let all = self.directory.join("scratch");
        fs::create_dir_all(&all)?;
        tempfile::tempdir_in(all)
    }
}

/// The time by which a lost session was gone. `status` is that of its file.
pub(crate) fn gone_by(status: &fs::Metadata) -> io::Result<Time> {
    let noted = status.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default();
    let was_seen_to_end = status.len() > 0;
    let doubt = if was_seen_to_end { Duration::ZERO } else { TO_NOTICE_A_CHANGE };
    Ok(nanoseconds(noted + doubt))
}

impl Drop for State {
    fn drop(&mut self) {
        std::mem::take(&mut self.saved_record).keep_for_next_time();
    }
}
