//! Finding or starting a user's worker, and handing it a connection.
//!
//! Each worker listens on a socket that root made for it, in a directory that only root can enter.
//! Those sockets are the daemon's whole record of who has a worker.

use std::collections::HashMap;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pinfold_sys::{RateLimiter, lock, passing};

use crate::admission::is_subordinate;
use crate::{log, platform};

/// A user gets 5,000 connections or 50 new workers a second, and as many again in a burst. Past that,
/// a connection is closed, which costs less than making it did.
const FOR_A_CONNECTION: Duration = Duration::from_micros(200);
const FOR_A_START: Duration = Duration::from_millis(20);
const BURST: Duration = Duration::from_secs(1);

/// How many connections may wait for a worker to start.
const MOST_WAITING: usize = 1024;

/// A connection, and who made it.
pub(crate) struct Call {
    pub(crate) connection: OwnedFd,
    pub(crate) uid: u32,
    #[cfg_attr(target_os = "macos", expect(dead_code, reason = "the account says"))]
    pub(crate) gid: u32,
    /// The bus reports these for its calls. For any other, the connection itself says.
    pub(crate) groups: Option<Vec<u32>>,
}

impl Call {
    /// The byte says whether we vouch for the caller, whom the connection then does not name.
    pub(crate) fn send(&self, worker: &UnixStream) -> io::Result<()> {
        passing::send(worker, &[self.groups.is_some().into()], &[self.connection.as_fd()]).map(drop)
    }
}

pub(crate) struct Workers {
    /// The `pinfold` that is installed beside us.
    program: PathBuf,
    sockets: PathBuf,
    /// Whether systemd starts them, each as a unit.
    are_units: bool,
    rate_limiter: RateLimiter,
    starting: Mutex<HashMap<u32, Vec<Call>>>,
}

impl Workers {
    pub(crate) fn new(program: PathBuf, sockets: PathBuf, are_units: bool) -> Arc<Self> {
        Arc::new(Self {
            program,
            sockets,
            are_units,
            rate_limiter: RateLimiter::new(BURST),
            starting: Mutex::default(),
        })
    }

    /// Never waits for a worker: a user can stop their own, and that must not stop the daemon.
    pub(crate) fn hand_over(self: &Arc<Self>, call: Call) -> io::Result<()> {
        let uid = call.uid;
        if !self.rate_limiter.admits(uid, FOR_A_CONNECTION) {
            return Ok(());
        }
        let mut starting = lock(&self.starting);
        if let Some(waiting) = starting.get_mut(&uid) {
            if waiting.len() < MOST_WAITING {
                waiting.push(call);
            }
            return Ok(());
        }
        match self.pass(&call) {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) => {}
            passed => return passed,
        }
        self.rate_limiter.charge(uid, FOR_A_START);
        let workers = self.clone();
        let command = platform::worker_command(&self.program, &call)?;
        std::thread::Builder::new()
            .stack_size(128 << 10)
            .spawn(move || workers.start(uid, command))?;
        starting.insert(uid, vec![call]);
        Ok(())
    }

    /// Stays until the worker has ended, if that is our child.
    fn start(&self, uid: u32, command: Command) {
        if is_subordinate(uid) {
            lock(&self.starting).remove(&uid);
            return;
        }
        let started = match self.are_units {
            #[cfg(target_os = "linux")]
            true => platform::start_unit(uid).map(|()| None),
            _ => self.spawn(uid, command).map(Some),
        };
        let waiting = lock(&self.starting).remove(&uid);
        for call in waiting.unwrap_or_default() {
            // A call that cannot be passed on is closed, and its client reports that.
            let _ = self.pass(&call);
        }
        match started {
            Ok(child) => drop(child.map(|mut child| child.wait())),
            Err(error) => log(format_args!("cannot start a worker for user {uid}: {error}")),
        }
    }

    fn spawn(&self, uid: u32, mut command: Command) -> io::Result<std::process::Child> {
        let listener = bind(&self.sockets.join(uid.to_string()))?;
        command.env_clear().current_dir("/").stdin(OwnedFd::from(listener)).stdout(Stdio::null());
        pinfold_sys::process::detach(&mut command)?;
        command.spawn()
    }

    fn pass(&self, call: &Call) -> io::Result<()> {
        match platform::pass(&self.sockets.join(call.uid.to_string()), call) {
            // Its worker is stopped or gone. The client sees that, and the log is no place to flood.
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::BrokenPipe) => {
                Ok(())
            }
            passed => passed,
        }
    }
}

pub(crate) fn bind(address: &Path) -> io::Result<UnixListener> {
    match fs::remove_file(address) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
        _ => UnixListener::bind(address),
    }
}
