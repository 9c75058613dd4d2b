//! The daemon's dealings with Linux, systemd and the system bus.

pub(crate) mod become_worker;
mod bridge;

use std::io;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use sd_notify::NotifyState;

use crate::workers::{Call, Workers};

pub(crate) const SOCKET: &str = "/run/pinfold/control";

/// The sockets that systemd listened on for us, each with its path.
pub(crate) fn activated(_control: &Path) -> io::Result<Vec<(PathBuf, UnixListener)>> {
    // `sd_notify::listen_fds` marks each descriptor close-on-exec. `inherit` would then refuse it,
    // since that flag is how it knows that something in this process already owns a descriptor.
    let variable =
        |name: &str| std::env::var(name).ok().and_then(|number| number.parse::<u32>().ok());
    let count =
        variable("LISTEN_FDS").filter(|_| variable("LISTEN_PID") == Some(std::process::id()));
    let take = |number| {
        let listener = UnixListener::from(pinfold_sys::process::inherit(number)?);
        let path = listener.local_addr().ok().and_then(|at| at.as_pathname().map(PathBuf::from));
        Ok((path.unwrap_or_default(), listener))
    };
    (3..).take(count.unwrap_or(0) as usize).map(take).collect()
}

/// Serves the bus, and says that all is ready. Returns how often systemd must hear from us.
pub(crate) fn begin(program: PathBuf, workers: &Arc<Workers>) -> io::Result<Option<Duration>> {
    if let Some(bus) = bridge::find_bus() {
        let workers = workers.clone();
        std::thread::Builder::new()
            .spawn(move || bridge::keep_running(&program, &bus, &workers))?;
    }
    sd_notify::notify(&[NotifyState::Ready])?;
    Ok(sd_notify::watchdog_enabled())
}

pub(crate) fn notify_watchdog() {
    // If systemd does not hear this, it restarts us, which is the remedy.
    let _ = sd_notify::notify(&[NotifyState::Watchdog]);
}

/// What starts the worker of this caller.
pub(crate) fn worker_command(program: &Path, call: &Call) -> io::Result<Command> {
    let groups =
        call.groups.clone().map_or_else(|| pinfold_sys::peer::groups(&call.connection), Ok)?;
    let mut command = Command::new("/proc/self/exe");
    command.arg(become_worker::FLAG).arg(program);
    command.args([call.uid, call.gid].iter().chain(&groups).map(u32::to_string));
    Ok(command)
}

/// From then on systemd holds the socket, and starts a worker whenever there is a call and none.
pub(crate) fn start_unit(uid: u32) -> io::Result<()> {
    let mut systemctl = Command::new("systemctl");
    systemctl.args(["start", &format!("pinfold-worker@{uid}.socket")]).env_remove("NOTIFY_SOCKET");
    let status = systemctl.stdin(Stdio::null()).status()?;
    status
        .success()
        .then_some(())
        .ok_or_else(|| io::Error::other(format!("systemctl ended with {status}")))
}

/// Never waits.
pub(crate) fn pass(worker: &Path, call: &Call) -> io::Result<()> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
    rustix::net::connect(&socket, &SocketAddrUnix::new(worker)?)?;
    call.send(&UnixStream::from(socket))
}
