//! Reaching the user's worker: through the daemon if there is one, else by starting it.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use pinfold_policy::Refusal;
use pinfold_policy::os_text::OsText;
use pinfold_protocol::socket::{DAEMON, Sockets};
use pinfold_protocol::stopped::{StoppedWorker, is_silence, unresponsive};
use pinfold_protocol::{Client, Context, Failure, Method};
use rustix::io::{Errno, FdFlags};
use rustix::net::{AddressFamily, SocketAddrUnix, SocketType};

use crate::worker_limits;

/// A worker or a daemon that runs makes room in its queue within milliseconds, even under a flood.
const LONGEST_CONNECT: Duration = Duration::from_secs(10);

/// Makes one call, with the context that every method takes.
pub(crate) fn call<M: Method>(
    parameters: impl FnOnce(Context) -> M,
) -> Result<(M::Reply, Client), Failure> {
    Client::call(connect, &parameters(context()?))
}

pub(crate) fn context() -> Result<Context, Refusal> {
    if std::env::var_os("PINFOLD_SESSION").is_some() {
        let fix = "run it in another terminal, outside the session";
        return Err(Refusal::new("pinfold cannot be used from inside a session", fix));
    }
    let environment =
        std::env::vars_os().map(|(name, value)| (OsText(name), OsText(value))).collect();
    Ok(Context { directory: OsText(current_directory()?.into()), environment })
}

pub(crate) fn current_directory() -> Result<std::path::PathBuf, Refusal> {
    std::env::current_dir().map_err(|error| {
        Refusal::new(
            format!("cannot use the current directory: {error}"),
            "change to one that exists",
        )
    })
}

pub(crate) fn connect() -> Result<UnixStream, Refusal> {
    let uid = rustix::process::geteuid().as_raw();
    let sockets = Sockets::new(uid, |name| std::env::var_os(name));
    let failed = |socket: &Path, error: io::Error, fix: &str| {
        if is_silence(&error) && socket != Path::new(DAEMON) {
            return StoppedWorker::find(None).map_or_else(unresponsive, StoppedWorker::refusal);
        }
        let is_shortage = error.kind() == ErrorKind::QuotaExceeded
            || matches!(
                Errno::from_io_error(&error),
                Some(Errno::MFILE | Errno::NOMEM | Errno::TOOBIG)
            );
        let fix =
            if is_shortage { "raise this shell's limits, which `ulimit -a` shows" } else { fix };
        Refusal::new(format!("cannot reach a worker at {}: {error}", socket.display()), fix)
    };
    if let Some(named) = &sockets.named {
        return reach_or_start(named, uid)
            .map_err(|error| failed(named, error, "correct PINFOLD_SOCKET, or unset it"));
    }
    match reach(Path::new(DAEMON), uid) {
        Err(error) if is_vacant(&error) => {}
        reached => {
            return reached
                .map_err(|error| failed(Path::new(DAEMON), error, "ask your administrator"));
        }
    }
    let own = if make_socket_directory(&sockets.own, uid).is_ok() {
        &sockets.own
    } else {
        sockets.fallback()
    };
    (make_socket_directory(own, uid).and_then(|()| reach_or_start(own, uid))).map_err(|error| {
        failed(own, error, "set XDG_RUNTIME_DIR to a directory that is yours alone")
    })
}

/// A request carries the whole environment, so it goes only to the user's own process or to root's.
fn reach(socket: &Path, uid: u32) -> io::Result<UnixStream> {
    let mut connected = connect_or_time_out(socket);
    // macOS answers for a full queue as it does for a socket on which nobody listens.
    let retries = if cfg!(target_os = "macos") { 10 } else { 0 };
    for _ in 0..retries {
        if connected.as_ref().is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused) {
            std::thread::sleep(Duration::from_millis(10));
            connected = connect_or_time_out(socket);
        }
    }
    let stream = connected?;
    match pinfold_sys::peer::ids(&stream)?.0 {
        peer if peer == uid || peer == 0 => Ok(stream),
        peer => Err(io::Error::other(format!("user {peer} is listening there"))),
    }
}

/// The connections to a stopped worker pile up, and once its queue is full Linux makes the next wait.
fn connect_or_time_out(socket: &Path) -> io::Result<UnixStream> {
    let stream =
        UnixStream::from(rustix::net::socket(AddressFamily::UNIX, SocketType::STREAM, None)?);
    rustix::io::fcntl_setfd(&stream, FdFlags::CLOEXEC)?;
    stream.set_write_timeout(Some(LONGEST_CONNECT))?;
    let address = SocketAddrUnix::new(socket)?;
    rustix::io::retry_on_intr(|| rustix::net::connect(&stream, &address))?;
    Ok(stream)
}

fn is_vacant(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused)
}

fn make_socket_directory(socket: &Path, uid: u32) -> io::Result<()> {
    let directory = socket.parent().ok_or(ErrorKind::InvalidInput)?;
    if let Err(missing) = directory.symlink_metadata() {
        // Root must not leave its socket in the directory of the user who ran `su`.
        let parent_owner = directory.parent().ok_or(ErrorKind::InvalidInput)?.metadata()?.uid();
        if uid == 0 && parent_owner != 0 {
            return Err(missing);
        }
    }
    pinfold_sys::make_private_directory(directory, uid)
        .map_err(|why| io::Error::other(format!("cannot use its directory: {why}")))
}

fn reach_or_start(socket: &Path, uid: u32) -> io::Result<UnixStream> {
    let lock_path = socket.with_added_extension("lock");
    let mut options = File::options();
    options.read(true).mode(0o600).custom_flags(nix::libc::O_NOFOLLOW | nix::libc::O_NONBLOCK);
    // While the lock is shared, no client replaces the socket or its note. Where there is no lock of
    // ours, no client of ours has started a worker.
    let open_lock = || {
        let lock = options.open(&lock_path).ok();
        lock.filter(|lock| lock.metadata().is_ok_and(|found| found.uid() == uid))
    };
    let shared = open_lock();
    shared.iter().try_for_each(File::lock_shared)?;
    match reach_if_suitable(socket, uid)? {
        // A client that races with this one may have made the lock just now.
        Some(_) if shared.is_none() && open_lock().is_some() => {}
        Some(stream) => return Ok(stream),
        None => {}
    }
    drop(shared);

    // Of the clients that race, the first to get the lock starts the worker, and the rest find it.
    let lock = options.append(true).create(true).open(&lock_path)?;
    lock.lock()?;
    if let Some(stream) = reach_if_suitable(socket, uid)? {
        return Ok(stream);
    }
    worker_limits::check_own()?;
    // A worker that is replaced keeps its sessions. It finds out when this connection is closed.
    let _replaced = reach(socket, uid);
    start(socket, uid)
}

/// `None` if there is no worker, or if its limits would bind this client's sessions.
fn reach_if_suitable(socket: &Path, uid: u32) -> io::Result<Option<UnixStream>> {
    if worker_limits::are_tighter_than_ours(socket) {
        return Ok(None);
    }
    match reach(socket, uid) {
        Err(error) if is_vacant(&error) => Ok(None),
        reached => reached.map(Some),
    }
}

fn start(socket: &Path, uid: u32) -> io::Result<UnixStream> {
    if socket.symlink_metadata().is_ok_and(|stale| stale.file_type().is_socket()) {
        fs::remove_file(socket)?;
    }
    // We listen on its behalf, so there is nothing to wait for.
    let listener = UnixListener::bind(socket)?;
    fs::set_permissions(socket, fs::Permissions::from_mode(0o600))?;
    worker_limits::write(socket)?;
    let stream = reach(socket, uid)?;
    let mut worker = Command::new(pinfold_sys::process::own_program()?);
    worker.arg("worker").env_clear().current_dir("/");
    worker.stdin(OwnedFd::from(listener)).stdout(Stdio::null()).stderr(Stdio::null());
    pinfold_sys::process::detach(&mut worker)?;
    match worker.spawn() {
        Ok(_) => Ok(stream),
        // As it is, this error would be taken for a full queue.
        Err(error) if error.kind() == ErrorKind::WouldBlock => {
            Err(io::Error::new(ErrorKind::QuotaExceeded, "`ulimit -u` allows no further process"))
        }
        Err(error) => Err(error),
    }
}
