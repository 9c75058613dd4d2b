//! The state directories that one worker has been asked to use. Each caller may choose another.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use pinfold_audit::Event;
use pinfold_sys::lock;
use tokio::sync::{broadcast, mpsc};

use crate::auditor::{Auditor, Daemon};
use crate::id::SessionId;
use crate::log_owner::LogOwner;
use crate::store::Store;

pub struct Stores {
    uid: u32,
    log_owner: LogOwner,
    daemon: Arc<Daemon>,
    watchers: broadcast::Sender<Arc<Event>>,
    listeners: mpsc::UnboundedSender<UnixListener>,
    open: Mutex<BTreeMap<PathBuf, Arc<Store>>>,
}

impl Stores {
    /// `daemon` is the socket of the daemon's audit log. `watchers` are sent each event, and `listeners` the
    /// socket in each state directory on which the user's other workers call.
    pub fn new(
        uid: u32,
        log_owner: LogOwner,
        daemon: PathBuf,
        watchers: broadcast::Sender<Arc<Event>>,
        listeners: mpsc::UnboundedSender<UnixListener>,
    ) -> Self {
        Self {
            uid,
            log_owner,
            daemon: Arc::new(Daemon::at(daemon)),
            watchers,
            listeners,
            open: Mutex::default(),
        }
    }

    /// `directory` is a real path. Blocks the first time, while it settles what dead workers left.
    pub fn open(&self, directory: PathBuf) -> Arc<Store> {
        let mut open = lock(&self.open);
        if let Some(store) = open.get(&directory) {
            return store.clone();
        }
        let auditor =
            Auditor::new(&directory, self.uid, self.daemon.clone(), self.watchers.clone());
        let store = Arc::new(Store::new(
            directory.clone(),
            auditor,
            self.log_owner,
            self.listeners.clone(),
        ));
        open.insert(directory, store.clone());
        drop(open);
        store.recover();
        store
    }

    /// All that each running session has been able to write, in any of these and whichever worker has it. Blocks.
    pub fn writable_now(&self) -> io::Result<Vec<(SessionId, Vec<PathBuf>)>> {
        let open: Vec<Arc<Store>> = lock(&self.open).values().cloned().collect();
        let of_each = open.iter().map(|store| store.writable_now()).collect::<io::Result<Vec<_>>>();
        Ok(of_each?.concat())
    }

    pub fn has_opened_any(&self) -> bool {
        !lock(&self.open).is_empty()
    }

    /// Call it as the worker exits.
    pub fn leave(&self) {
        for store in lock(&self.open).values() {
            store.leave();
        }
    }
}
