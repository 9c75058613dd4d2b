//! The records of a user's sessions, in one state directory. `docs/sessions.md` lists the files.

mod id;
mod ledger;
mod presence;
mod programs;
mod record;
mod retention;
mod reviews;
mod verdicts;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use pinfold_policy::{Refusal, printable};
use pinfold_protocol::State;
use pinfold_transcript::Seal;

pub(crate) use self::id::{SessionId, check_name};
pub(crate) use self::ledger::Ledger;
pub(crate) use self::presence::Peer;
use self::presence::{Presence, marker};
use self::programs::Programs;
pub(crate) use self::record::{End, Record, Start, VERSION, transcript_in};
pub(crate) use self::reviews::remove_in_the_background;
use crate::audit::{Auditor, What};
use crate::{Worker, lock};

pub(crate) struct Store {
    pub(crate) directory: PathBuf,
    pub(crate) auditor: Arc<Auditor>,
    pub(crate) programs: Programs,
    presence: Mutex<Option<Presence>>,
    /// Sessions of this worker's whose ends could not be written yet.
    unsaved: Mutex<BTreeMap<SessionId, Record>>,
    retention: retention::Schedule,
}

/// Where a session is, as far as the records say.
pub(crate) enum Whereabouts {
    Ended(Box<Record>),
    With(Peer),
    /// With this worker.
    Here,
}

impl Store {
    /// Blocks the first time, while it settles what dead workers left.
    pub(crate) fn of(worker: &Worker, directory: PathBuf) -> Arc<Self> {
        let mut is_new = false;
        let store = (lock(&worker.stores).entry(directory.clone()))
            .or_insert_with(|| {
                is_new = true;
                let (auditor, programs) =
                    (Auditor::new(worker, &directory), Programs::new(&directory));
                let (presence, unsaved, retention) = Default::default();
                Arc::new(Self { directory, auditor, programs, presence, unsaved, retention })
            })
            .clone();
        if is_new {
            store.recover();
        }
        store
    }

    pub(crate) fn refusal(&self, error: io::Error) -> Refusal {
        Refusal::new(
            format!(
                "cannot keep the records in {}: {error}",
                printable(&self.directory.to_string_lossy())
            ),
            "free some space, as with `pinfold prune`, or name another directory with XDG_STATE_HOME",
        )
    }

    fn home_of(&self, id: &SessionId) -> PathBuf {
        self.directory.join("sessions").join(id.as_str())
    }

    /// Marks a new session as this worker's, and makes its directory.
    fn claim(&self, worker: &Worker, id: &SessionId) -> io::Result<()> {
        let mut presence = lock(&self.presence);
        let intact = match presence.take().filter(Presence::is_intact) {
            Some(intact) => intact,
            None => {
                let (entered, socket) = Presence::enter(&self.directory)?;
                socket.into_iter().for_each(|socket| drop(worker.doors.send(socket)));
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

    /// Removes a session that never started.
    fn discard(&self, id: &SessionId) {
        let _ = fs::remove_dir_all(self.home_of(id));
        let _ = fs::remove_file(marker(&self.directory, id));
    }

    /// Puts an end on record. The marker goes last, so that whoever finds it can do the rest again.
    fn close(&self, id: &SessionId, record: Record) {
        let written = record
            .write_end()
            .or_else(|e| if e.kind() == ErrorKind::NotFound { Ok(()) } else { Err(e) });
        let is_audited = What::end(&record)
            .is_none_or(|end| self.auditor.record(record.start.audit, Some(id), end));
        if written.is_ok() && is_audited {
            let _ = fs::remove_file(marker(&self.directory, id));
        } else {
            lock(&self.unsaved).insert(id.clone(), record);
        }
    }

    /// Finishes what could not be written, and records the sessions of dead workers as lost.
    pub(crate) fn recover(&self) {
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
                let _ = self.bury(&id);
            }
        }
        Peer::forget_the_dead(&self.directory);
    }

    fn bury(&self, id: &SessionId) -> io::Result<()> {
        // Several workers may find it at once.
        let turn = File::open(self.directory.join("running"))?;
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
    pub(crate) fn running(&self) -> Vec<SessionId> {
        ids_in(&self.directory.join("running"))
    }

    /// The records of the sessions that other workers are running.
    pub(crate) fn running_elsewhere(&self) -> Vec<Record> {
        self.recover();
        let is_anothers =
            |id: &SessionId| Peer::of(&self.directory, id).is_some_and(|peer| !self.is_own(&peer));
        let records =
            self.running().into_iter().filter(is_anothers).filter_map(|id| self.read(&id).ok());
        records.filter(|record| record.end.is_none()).collect()
    }

    /// Finds out whether a session could be recorded.
    pub(crate) fn try_writing(&self, worker: &Worker) -> Result<(), Refusal> {
        let id = SessionId::new().map_err(|error| self.refusal(error))?;
        let written = self
            .claim(worker, &id)
            .and_then(|()| fs::write(self.home_of(&id).join("trial"), [0; 4096]));
        self.discard(&id);
        written.map_err(|error| self.refusal(error))
    }

    pub(crate) fn all(&self) -> Vec<SessionId> {
        ids_in(&self.directory.join("sessions"))
    }

    pub(crate) fn read(&self, id: &SessionId) -> io::Result<Record> {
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
            let _ = record.write_end();
        }
        Ok(record)
    }

    pub(crate) fn locate(&self, id: &SessionId) -> io::Result<Whereabouts> {
        let peer = Peer::of(&self.directory, id);
        let record = self.read(id)?;
        Ok(match peer {
            Some(peer) if record.end.is_none() && self.is_own(&peer) => Whereabouts::Here,
            Some(peer) if record.end.is_none() => Whereabouts::With(peer),
            _ => Whereabouts::Ended(Box::new(record)),
        })
    }

    /// Call it as the worker exits.
    pub(crate) fn leave(&self) {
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
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter_map(|entry| SessionId::parse(entry.file_name().to_str()?)).collect()
}
