//! The sessions that this worker has in hand.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};

use pinfold_records::{SessionId, Store};
use pinfold_sys::lock;
use tokio::sync::watch;

use crate::job::Backlog;
use crate::session::Session;

/// How many ended sessions keep their exact output in memory.
const MOST_FINISHED: usize = 16;

/// How many that no longer do are remembered as having been read.
const MOST_READ: usize = 4096;

#[derive(Default)]
pub(crate) struct Registry {
    read: Mutex<VecDeque<String>>,
    running: Mutex<BTreeMap<SessionId, Arc<Session>>>,
    finished: Mutex<VecDeque<Finished>>,
}

type Finished = (SessionId, Arc<Store>, watch::Sender<Backlog>);

impl Registry {
    pub(crate) fn add(&self, session: Arc<Session>) {
        lock(&self.running).insert(session.records.id.clone(), session);
    }

    /// With `keep_output`, it stays at hand for a while.
    pub(crate) fn retire(&self, session: &Session, keep_output: bool) {
        let id = &session.records.id;
        let mut finished = lock(&self.finished);
        if keep_output {
            finished.truncate(MOST_FINISHED - 1);
            finished.push_front((
                id.clone(),
                session.records.store.clone(),
                session.job.backlog.clone(),
            ));
        }
        lock(&self.running).remove(id);
    }

    pub(crate) fn running(&self) -> Vec<Arc<Session>> {
        lock(&self.running).values().cloned().collect()
    }

    pub(crate) fn output_of(&self, id: &str) -> Option<watch::Sender<Backlog>> {
        let finished = lock(&self.finished);
        finished
            .iter()
            .find(|(known, ..)| known.as_str() == id)
            .map(|(.., backlog)| backlog.clone())
    }

    /// Notes that an ended session's output was read from its transcript. Returns whether it had been.
    pub(crate) fn note_read(&self, id: &str) -> bool {
        let mut read = lock(&self.read);
        let was_read = read.iter().any(|known| known == id);
        if !was_read {
            read.truncate(MOST_READ - 1);
            read.push_front(id.into());
        }
        was_read
    }

    /// The records of a session whose output is still at hand.
    pub(crate) fn store_of_finished(&self, id: &str) -> Option<Arc<Store>> {
        lock(&self.finished)
            .iter()
            .find(|(known, ..)| known.as_str() == id)
            .map(|(_, store, _)| store.clone())
    }

    pub(crate) fn by_id_or_name(&self, wanted: &str) -> Option<Arc<Session>> {
        let running = lock(&self.running);
        let by_id = SessionId::parse(wanted).and_then(|id| running.get(&id));
        by_id.or_else(|| running.values().find(|session| session.is_named(wanted))).cloned()
    }
}
