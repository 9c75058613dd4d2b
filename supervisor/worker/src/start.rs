//! Starting the worker's process.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pinfold_policy::Refusal;
use pinfold_protocol::socket;
use pinfold_records::{LogOwner, Stores};
use pinfold_sandbox::Launcher;
use tokio::sync::{broadcast, mpsc};

use crate::diagnostics::{self, Fault};
use crate::replacement::{OwnProgram, ReplaceableSocket};
use crate::services::Services;
use crate::worker::Worker;
use crate::{inherited_limits, serve, shutdown};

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

/// Call it while the process has one thread.
pub fn run(start: Start) -> io::Result<()> {
    let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    let socket = listener.local_addr()?.as_pathname().map(PathBuf::from);
    let is_managed = start.handover || start.delegated;
    let replaceable = socket.as_deref().filter(|_| !is_managed).and_then(ReplaceableSocket::at);
    let null = std::fs::File::options().read(true).write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdin(&null)?;
    // launchd also gives the socket as the other two, which an init would keep.
    if cfg!(target_os = "macos") {
        rustix::stdio::dup2_stdout(&null)?;
        rustix::stdio::dup2_stderr(&null)?;
    }
    drop(null);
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

    diagnostics::log_panics();

    let account = pinfold_workspace::account();
    let workers = socket.as_deref().and_then(Path::parent).filter(|_| start.handover);
    let other_users = workers.filter(|_| account.uid == 0).map(PathBuf::from);
    let log_owner = if start.handover { LogOwner::Daemon } else { LogOwner::Worker };
    let audit_socket = workers.unwrap_or(Path::new(socket::DAEMON)).with_file_name("audit");
    let events = broadcast::Sender::new(EVENTS);
    let (new_listeners, further_listeners) = mpsc::unbounded_channel();
    let services = Services {
        stores: Stores::new(account.uid, log_owner, audit_socket, events.clone(), new_listeners),
        account,
        launcher,
        socket,
        log_owner,
        events,
        activity: Default::default(),
        watcher: Default::default(),
        #[cfg(all(target_os = "linux", not(feature = "macos-stand-in")))]
        file_events: Default::default(),
        assigned_state: Mutex::default(),
    };
    let worker = Arc::new(Worker {
        services: Arc::new(services),
        sessions: Default::default(),
        reservations: Default::default(),
        shutdown: Default::default(),
        replaceable,
        watchers: Default::default(),
        program: OwnProgram::find(),
        other_users,
    });
    // One thread relays. With two, waking each other cost more than the second one gave.
    let runtime = inherited_limits::build_runtime(
        tokio::runtime::Builder::new_current_thread().enable_all(),
    )?;
    let served = runtime.block_on(serve::run(
        &worker,
        listener,
        further_listeners,
        start.handover,
        start.idle,
    ));
    worker.services.stores.leave();
    runtime.shutdown_background();
    served.inspect_err(|error| drop(Fault::new("go on serving", error)))
}

/// What the first client happened to have set must not bind every later one.
fn shed_inheritance() -> io::Result<()> {
    rustix::process::umask(0o077.into());
    inherited_limits::reset_soft_limits();
    pinfold_sys::process::reset_signals()
}
