//! The records of a user's sessions, in one state directory. `docs/sessions.md` lists the files.

mod homes;
mod retention;
mod reviews;
mod verdicts;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use pinfold_policy::{Refusal, printable};
use pinfold_protocol::State;
use pinfold_sys::lock;
use pinfold_transcript::Seal;
use tokio::sync::mpsc;

pub use self::homes::Gone;
use crate::audit_event::AuditEvent;
use crate::auditor::Auditor;
use crate::id::SessionId;
use crate::log_owner::LogOwner;
use crate::presence::{Peer, Presence, marker};
use crate::programs::Programs;
use crate::record::{End, Record};

pub struct Store {
    pub directory: PathBuf,
    pub auditor: Arc<Auditor>,
    /// Whose log the events of this worker's sessions go to.
    pub log_owner: LogOwner,
    pub(crate) programs: Programs,
    /// Takes the socket on which the user's other workers call this one.
    listeners: mpsc::UnboundedSender<UnixListener>,
    presence: Mutex<Option<Presence>>,
    /// Sessions of this worker's whose ends could not be written yet.
    unsaved: Mutex<BTreeMap<SessionId, Record>>,
    retention: retention::Schedule,
}

/// Where a session is, as far as the records say.
pub enum Location {
    Ended(Box<Record>),
    With(Peer),
    /// With this worker.
    Here,
}

impl Store {
    pub(crate) fn new(
        directory: PathBuf,
        auditor: Arc<Auditor>,
        log_owner: LogOwner,
        listeners: mpsc::UnboundedSender<UnixListener>,
    ) -> Self {
        Self {
            programs: Programs::new(&directory),
            directory,
            auditor,
            log_owner,
            listeners,
            presence: Mutex::default(),
            unsaved: Mutex::default(),
            retention: retention::Schedule::default(),
        }
    }

    pub fn refusal(&self, error: io::Error) -> Refusal {
        Refusal::new(
            format!(
                "cannot keep the records in {}: {error}",
                printable(&self.directory.to_string_lossy())
            ),
            "free some space, as with `pinfold prune`, or name another directory with XDG_STATE_HOME",
        )
    }

    pub(crate) fn home_of(&self, id: &SessionId) -> PathBuf {
        self.directory.join("sessions").join(id.as_str())
    }

    /// Marks a new session as this worker's, and makes its directory.
    pub(crate) fn claim(&self, id: &SessionId) -> io::Result<()> {
        let mut presence = lock(&self.presence);
        let intact = match presence.take().filter(Presence::is_intact) {
            Some(intact) => intact,
            None => {
                let (entered, socket) = Presence::enter(&self.directory)?;
                if let Some(socket) = socket {
                    // This fails only while the worker is exiting.
                    let _ = self.listeners.send(socket);
                }
                entered
            }
        };
        let presence = presence.insert(intact);
        let claim = || presence.claim(&self.directory, id);
        claim().or_else(|_| {
            fs::create_dir_all(self.directory.join("running")).and_then(|()| claim())
        })?;
        fs::create_dir_all(self.home_of(id)).inspect_err(|_| self.discard(id))
    }

    /// Removes a session that never started. What stays is removed once this worker is found dead.
    pub(crate) fn discard(&self, id: &SessionId) {
        // Either may not have been made yet, and `prune` removes what is left.
        let _ = fs::remove_dir_all(self.home_of(id));
        let _ = fs::remove_file(marker(&self.directory, id));
    }

    /// Puts an end on record. The marker goes last, so that whoever finds it can do the rest again.
    pub(crate) fn close(&self, id: &SessionId, record: Record) {
        let written = record
            .write_end()
            .or_else(|e| if e.kind() == ErrorKind::NotFound { Ok(()) } else { Err(e) });
        let is_audited = AuditEvent::end(&record)
            .is_none_or(|end| self.auditor.write(record.start.audit, Some(id), end));
        if written.is_ok() && is_audited {
            // If it stays, the next worker audits the end again.
            let _ = fs::remove_file(marker(&self.directory, id));
        } else {
            lock(&self.unsaved).insert(id.clone(), record);
        }
    }

    /// Finishes what could not be written, and records the sessions of dead workers as lost.
    pub fn recover(&self) {
        let is_flushed = self.auditor.flush();
        lock(&self.unsaved).retain(|id, record| {
            !(is_flushed
                && record.write_end().is_ok()
                && fs::remove_file(marker(&self.directory, id)).is_ok())
        });
        for id in self.running() {
            if Peer::of(&self.directory, &id)
                .is_some_and(|peer| !self.is_own(&peer) && !peer.is_alive())
            {
                // The marker stays on failure, so the next call tries again.
                let _ = self.mark_lost(&id);
            }
        }
        Peer::forget_the_dead(&self.directory);
    }

    fn mark_lost(&self, id: &SessionId) -> io::Result<()> {
        // Several workers may find it at once.
        let turn = File::open(self.directory.join("running"))?;
        // NFS cannot lock a directory. There, two workers may both audit the end.
        let _ = turn.lock();
        if Peer::of(&self.directory, id).is_none() || lock(&self.unsaved).contains_key(id) {
            return Ok(());
        }
        match Record::read(self.home_of(id)) {
            Ok(record) => self.close(id, as_ended(record)),
            Err(error) if error.kind() == ErrorKind::NotFound => self.discard(id),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn is_own(&self, peer: &Peer) -> bool {
        lock(&self.presence).as_ref().is_some_and(|presence| presence.worker == *peer)
    }

    /// The sessions that some worker claims.
    pub fn running(&self) -> Vec<SessionId> {
        ids_in(&self.directory.join("running"))
    }

    /// The records of the sessions that other workers are running.
    pub fn running_elsewhere(&self) -> Vec<Record> {
        self.recover();
        let is_anothers =
            |id: &SessionId| Peer::of(&self.directory, id).is_some_and(|peer| !self.is_own(&peer));
        let records =
            self.running().into_iter().filter(is_anothers).filter_map(|id| self.read(&id).ok());
        records.filter(|record| record.end.is_none()).collect()
    }

    /// All that each running session has been able to write, whichever worker has it.
    pub(crate) fn writable_now(&self) -> io::Result<Vec<(SessionId, Vec<PathBuf>)>> {
        let is_running = |id: &SessionId| {
            let peer = Peer::of(&self.directory, id);
            peer.is_some_and(|peer| self.is_own(&peer) || peer.is_alive())
                && !lock(&self.unsaved).contains_key(id)
        };
        let with_paths = |id| crate::writable::read(&self.home_of(&id)).map(|paths| (id, paths));
        let running = match try_ids_in(&self.directory.join("running")) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            listed => listed?,
        };
        running.into_iter().filter(is_running).map(with_paths).collect()
    }

    /// Finds out whether a session could be recorded.
    pub fn try_writing(&self) -> Result<(), Refusal> {
        let id = SessionId::new().map_err(|error| self.refusal(error))?;
        let written =
            self.claim(&id).and_then(|()| fs::write(self.home_of(&id).join("trial"), [0; 4096]));
        self.discard(&id);
        written.map_err(|error| self.refusal(error))
    }

    pub fn all(&self) -> Vec<SessionId> {
        ids_in(&self.directory.join("sessions"))
    }

    pub fn read(&self, id: &SessionId) -> io::Result<Record> {
        if let Some(unsaved) = lock(&self.unsaved).get(id) {
            return Ok(unsaved.clone());
        }
        let record = Record::read(self.home_of(id))?;
        if record.end.is_some() || Peer::of(&self.directory, id).is_some() {
            return Ok(record);
        }
        // Either it has ended just now, or its end was torn off.
        let record = Record::read(self.home_of(id))?;
        let is_torn = record.end.is_none();
        let record = as_ended(record);
        if is_torn {
            // If this fails, the next reader finds the same.
            let _ = record.write_end();
        }
        Ok(record)
    }

    pub fn locate(&self, id: &SessionId) -> io::Result<Location> {
        let peer = Peer::of(&self.directory, id);
        let record = self.read(id)?;
        Ok(match peer {
            Some(peer) if record.end.is_none() && self.is_own(&peer) => Location::Here,
            Some(peer) if record.end.is_none() => Location::With(peer),
            _ => Location::Ended(Box::new(record)),
        })
    }

    /// Call it as the worker exits.
    pub fn leave(&self) {
        self.recover();
        *lock(&self.presence) = None;
    }
}

/// The record of a session that no worker runs. If it has no end, it was lost.
fn as_ended(mut record: Record) -> Record {
    if record.end.is_none() {
        let seal = File::open(record.transcript()).and_then(|file| Seal::of(&file));
        let notices = vec![format!(
            "files that run outside may still have this session's changes\n  the next session in {} holds them, as does `pinfold held` there",
            printable(&record.start.workspace.0.to_string_lossy())
        )];
        record.end = Some(End { notices, ..End::now(State::Lost, None, seal.ok()) });
    }
    record
}

fn ids_in(directory: &Path) -> Vec<SessionId> {
    try_ids_in(directory).unwrap_or_default()
}

fn try_ids_in(directory: &Path) -> io::Result<Vec<SessionId>> {
    let entries = fs::read_dir(directory)?.collect::<io::Result<Vec<_>>>()?;
    Ok(entries.iter().filter_map(|entry| SessionId::parse(entry.file_name().to_str()?)).collect())
}
