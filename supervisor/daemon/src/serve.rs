//! The daemon's sockets, and its loop.

use std::convert::Infallible;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use pinfold_sys::peer;
use rustix::event::{PollFd, PollFlags, poll};

use crate::audit::Audit;
use crate::log;
use crate::platform::{self, SOCKET};
use crate::workers::{Call, Workers, bind};

const LOGS: &str = "/var/log/pinfold";

/// Callers are taken in order, so a long queue is one that a flood makes everyone else wait through.
const LONGEST_QUEUE: i32 = 256;

/// Keeps a lack of descriptors from becoming a busy loop.
const PAUSE_AFTER_FAULT: Duration = Duration::from_millis(100);

/// A child that the last daemon was starting as it died holds its lock and sockets until it executes.
const FOR_THE_LAST_TO_GO: Duration = Duration::from_secs(2);

pub(crate) fn run(workers_are_units: bool) -> io::Result<Infallible> {
    if !nix::unistd::geteuid().is_root() {
        return Err(io::Error::other("only root can start it\n  `pinfold` also works without it"));
    }
    let program = crate::program()?;
    let socket = setting("PINFOLD_SOCKET", SOCKET)?;
    let sockets = socket.with_file_name("workers");
    let mut given = platform::activated(&socket)?;
    // With sockets from a service manager, that is what keeps a second daemon away.
    let _only_one = given.is_empty().then(|| claim(&socket, &sockets)).transpose()?;
    let mut listen = |path: &Path| {
        let at = given.iter().position(|(at, _)| at == path);
        let listener = at.map_or_else(|| publish(path, &sockets), |at| Ok(given.remove(at).1));
        listener.map_err(|error| {
            io::Error::other(format!("cannot listen on {}: {error}", path.display()))
        })
    };
    let reports = listen(&socket.with_file_name("audit"))?;
    let clients = listen(&socket)?;
    rustix::net::listen(&clients, LONGEST_QUEUE)?;
    rustix::process::umask(0o077.into());

    let mut audit = Audit::new(setting("LOGS_DIRECTORY", LOGS)?);
    std::thread::Builder::new()
        .spawn(move || accept(&reports, None, |worker| audit.admit(worker)))?;
    let workers = Workers::new(program.clone(), sockets, workers_are_units);
    accept(&clients, platform::begin(program, &workers)?, |client| {
        let (uid, gid) = peer::ids(&client)?;
        workers.hand_over(Call { connection: client.into(), uid, gid, groups: None })
    })
}

fn setting(variable: &str, default: &str) -> io::Result<PathBuf> {
    let named = std::env::var_os(variable).filter(|path| !path.is_empty());
    std::path::absolute(named.unwrap_or_else(|| default.into()))
}

fn claim(socket: &Path, sockets: &Path) -> io::Result<File> {
    let unable = |why: &dyn std::fmt::Display| {
        io::Error::other(format!("cannot listen on {}: {why}", socket.display()))
    };
    rustix::process::umask(0o022.into());
    let lock = fs::create_dir_all(socket.parent().unwrap_or(socket))
        .and_then(|()| DirBuilder::new().recursive(true).mode(0o700).create(sockets))
        .and_then(|()| {
            File::options().append(true).create(true).mode(0o600).open(sockets.join("lock"))
        })
        .map_err(|error| unable(&error))?;
    let began = Instant::now();
    while lock.try_lock().is_err() || UnixStream::connect(socket).is_ok() {
        if began.elapsed() > FOR_THE_LAST_TO_GO {
            return Err(unable(&"another pinfoldd is running\n  stop that one first"));
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(lock)
}

/// The socket appears only once it is ready.
fn publish(socket: &Path, private: &Path) -> io::Result<UnixListener> {
    let draft = private.join("draft");
    let listener = bind(&draft)?;
    fs::set_permissions(&draft, Permissions::from_mode(0o666))?;
    fs::rename(&draft, socket).map(|()| listener)
}

/// With a `watchdog`, it tells systemd that the loop still turns, well within that time.
fn accept(
    listener: &UnixListener,
    watchdog: Option<Duration>,
    mut serve: impl FnMut(UnixStream) -> io::Result<()>,
) -> ! {
    let mut told = Instant::now();
    loop {
        if let Some(between) = watchdog.map(|limit| limit / 3) {
            if told.elapsed() >= between {
                #[cfg(target_os = "linux")]
                platform::notify_watchdog();
                told = Instant::now();
            }
            let waiting =
                poll(&mut [PollFd::new(listener, PollFlags::IN)], between.try_into().ok().as_ref());
            if waiting != Ok(1) {
                continue;
            }
        }
        match listener.accept() {
            Ok((caller, _)) => serve(caller).unwrap_or_else(log),
            Err(error) => {
                log(error);
                std::thread::sleep(PAUSE_AFTER_FAULT);
            }
        }
    }
}
