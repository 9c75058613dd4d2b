//! The daemon's dealings with macOS and launchd.

pub(crate) mod become_worker;

use std::fs::DirBuilder;
use std::io::{self, Read};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use crate::workers::{Call, Workers};

/// `/var/run` is emptied at each boot, and launchd needs the directory before it starts us.
pub(crate) const SOCKET: &str = "/var/db/pinfold/control";

/// How long a connection is kept open for a worker that has yet to take it.
const TO_TAKE: Duration = Duration::from_secs(10);

/// Each costs a thread and two descriptors, and a user can stop their worker.
const MOST_KEPT: usize = 512;

static KEPT: AtomicUsize = AtomicUsize::new(0);

/// The sockets that launchd listened on for us, each with its path.
pub(crate) fn activated(control: &Path) -> io::Result<Vec<(PathBuf, UnixListener)>> {
    let mut given = Vec::new();
    for (key, path) in [(c"control", control.into()), (c"audit", control.with_file_name("audit"))] {
        given.extend(pinfold_sys::macos::activated(key)?.map(|socket| (path, socket.into())));
    }
    for (_, listener) in &given {
        UnixListener::set_nonblocking(listener, false)?;
        DirBuilder::new().recursive(true).mode(0o700).create(control.with_file_name("workers"))?;
    }
    Ok(given)
}

/// There is no bus to serve, and launchd needs no word from us.
pub(crate) fn begin(_program: PathBuf, _workers: &Arc<Workers>) -> io::Result<Option<Duration>> {
    Ok(None)
}

/// What starts the worker of this caller. Only in the user's own login can it open their keychain.
pub(crate) fn worker_command(program: &Path, call: &Call) -> io::Result<Command> {
    let uid = call.uid.to_string();
    let mut command = Command::new("/bin/launchctl");
    command.args(["asuser", &uid]).arg(std::env::current_exe()?);
    command.arg(become_worker::FLAG).arg(program).arg(uid);
    Ok(command)
}

/// Never waits: a socket whose queue is full refuses.
pub(crate) fn pass(worker: &Path, call: &Call) -> io::Result<()> {
    let socket = UnixStream::connect(worker)?;
    let connection = call.connection.try_clone()?;
    socket.set_read_timeout(Some(TO_TAKE))?;
    call.send(&socket)?;
    // The kernel may collect a socket that is on its way and that no process has open. The worker
    // hangs up once it has it.
    if KEPT.load(Ordering::Relaxed) < MOST_KEPT {
        std::thread::Builder::new().stack_size(128 << 10).spawn(move || {
            KEPT.fetch_add(1, Ordering::Relaxed);
            // However the read ends, the connection need be kept no longer.
            let _ = (&socket).read(&mut [0]);
            drop(connection);
            KEPT.fetch_sub(1, Ordering::Relaxed);
        })?;
    }
    Ok(())
}
