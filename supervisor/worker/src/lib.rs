//! One user's worker: it plans their sessions, launches them, and stays with each to its end.

mod audit;
mod blueprint;
mod connection;
mod gate;
mod held;
mod inherited_limits;
mod job;
mod methods;
mod records;
mod registry;
mod replacement;
mod repository;
mod seatbelt;
mod serve;
mod session;
mod shutdown;
mod watcher;
#[cfg(target_os = "linux")]
mod witness;

#[cfg(any(test, fuzzing))]
pub use {gate::fuzz::GATE, job::fuzz::SCREEN};

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use pinfold_changes::guard::Witness;
use pinfold_policy::{Account, Refusal};
use pinfold_protocol::socket;
use pinfold_sandbox::Launcher;
use tokio::sync::{broadcast, mpsc};

use crate::audit::{Daemon, Keeper};
use crate::records::Store;
use crate::registry::Registry;
use crate::replacement::ReplaceableSocket;
pub use crate::seatbelt::seatbelt_profile;
use crate::serve::Business;
use crate::shutdown::Shutdown;
use crate::watcher::Watcher;

/// How many events a watcher may fall behind before it misses some.
const EVENTS: usize = 1024;

/// How a worker is started. Its standard input is the socket that it listens on.
pub struct Start {
    /// Whether each connection is the daemon's, and carries a client's.
    pub handover: bool,
    /// Whether a service manager has delegated its cgroup to it.
    pub delegated: bool,
    /// A user namespace that root made for it.
    pub namespace: Option<OwnedFd>,
    /// A fanotify group that root made for it.
    pub file_events: Option<OwnedFd>,
    /// How long it stays with no client and no session.
    pub idle: Duration,
}

struct Worker {
    account: Account,
    /// A worker that cannot launch still answers, so that its user learns why.
    launcher: Result<Arc<Launcher>, Refusal>,
    socket: Option<PathBuf>,
    /// `None` if the socket is the daemon's or a service manager's.
    replaceable: Option<ReplaceableSocket>,
    watcher: Watcher,
    #[cfg(target_os = "linux")]
    file_events: witness::FileEvents,
    sessions: Registry,
    /// By state directory, which each caller may choose.
    stores: Mutex<BTreeMap<PathBuf, Arc<Store>>>,
    /// The state directory that the policy named when it could last be read.
    assigned_state: Mutex<Option<PathBuf>>,
    keeper: Keeper,
    daemon: Arc<Daemon>,
    events: broadcast::Sender<Arc<pinfold_audit::Event>>,
    business: Business,
    shutdown: Shutdown,
    /// Further sockets to listen on.
    doors: mpsc::UnboundedSender<UnixListener>,
    /// For root's worker under the daemon: where the other users' workers listen.
    neighbours: Option<PathBuf>,
}

impl Worker {
    /// What tells the guard who changed a file, where the kernel can.
    fn witness(&self) -> Option<Arc<dyn Witness>> {
        #[cfg(target_os = "linux")]
        return self.file_events.witness(self.launcher.as_ref().ok()?);
        #[cfg(not(target_os = "linux"))]
        None
    }
}

/// Call it while the process has one thread.
pub fn run(start: Start) -> io::Result<()> {
    let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    let socket = listener.local_addr()?.as_pathname().map(PathBuf::from);
    let is_managed = start.handover || start.delegated;
    let replaceable = socket.as_deref().filter(|_| !is_managed).and_then(ReplaceableSocket::at);
    rustix::stdio::dup2_stdin(std::fs::File::open("/dev/null")?)?;
    shed_inheritance()?;
    shutdown::block_signals()?;
    #[cfg(target_os = "linux")]
    if start.delegated {
        let (uid, gid) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
        // Without it, a session with limits gets a scope of its own.
        let _ = pinfold_sys::linux::cgroup::take_own(uid, gid);
    }
    let launcher =
        Launcher::start(start.namespace, start.file_events).map(Arc::new).map_err(Refusal::from);

    let account = pinfold_workspace::account();
    let workers = socket.as_deref().and_then(Path::parent).filter(|_| start.handover);
    let (doors, to_open) = mpsc::unbounded_channel();
    let worker = Arc::new(Worker {
        keeper: if start.handover { Keeper::Daemon } else { Keeper::Worker },
        daemon: Arc::new(Daemon::at(
            workers.unwrap_or(Path::new(socket::DAEMON)).with_file_name("audit"),
        )),
        neighbours: workers.filter(|_| account.uid == 0).map(PathBuf::from),
        account,
        launcher,
        socket,
        replaceable,
        watcher: Watcher::default(),
        #[cfg(target_os = "linux")]
        file_events: witness::FileEvents::default(),
        sessions: Registry::default(),
        stores: Mutex::default(),
        assigned_state: Mutex::default(),
        events: broadcast::Sender::new(EVENTS),
        business: Business::default(),
        shutdown: Shutdown::default(),
        doors,
    });
    // One thread relays. With two, waking each other cost more than the second one gave.
    let runtime = inherited_limits::build_runtime(
        tokio::runtime::Builder::new_current_thread().enable_all(),
    )?;
    let served =
        runtime.block_on(serve::run(&worker, listener, to_open, start.handover, start.idle));
    lock(&worker.stores).values().for_each(|store| store.leave());
    runtime.shutdown_background();
    served
}

/// What the first client happened to have set must not bind every later one.
fn shed_inheritance() -> io::Result<()> {
    rustix::process::umask(0o077.into());
    inherited_limits::reset_soft_limits();
    pinfold_sys::process::reset_signals()
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs work that may block, away from the thread that relays.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(result) => result,
        Err(error) => {
            std::panic::resume_unwind(error.try_into_panic().unwrap_or_else(|e| Box::new(e)))
        }
    }
}
