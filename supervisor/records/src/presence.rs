//! Which worker runs which session.
//!
//! A user can have several workers on one state directory: the daemon's and their own, or one on
//! each machine that shares their home. Each holds a lock there for as long as it lives, and listens
//! beside it for the others. `running/ID` is a link whose text names the session's worker.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use crate::id::SessionId;

#[derive(Debug)]
pub(crate) struct Presence {
    pub(crate) worker: Peer,
    lock: File,
}

/// A worker, alive or not.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Peer {
    directory: PathBuf,
    token: String,
}

impl Presence {
    /// Returns it with its socket, unless the file system cannot hold one.
    pub(crate) fn enter(state: &Path) -> io::Result<(Self, Option<UnixListener>)> {
        for name in ["sessions", "running", "workers"] {
            fs::create_dir_all(state.join(name))?;
        }
        loop {
            let worker = Peer { directory: state.join("workers"), token: SessionId::new()?.into() };
            let lock = File::create(worker.file("lock"))?;
            lock.lock()?;
            let presence = Self { worker, lock };
            // Before it was locked, another worker may have taken it for a dead one's.
            if presence.is_intact() {
                let listener = presence.worker.at_socket(|path| UnixListener::bind(path)).ok();
                return Ok((presence, listener));
            }
        }
    }

    /// It is not, once the state directory has been removed.
    pub(crate) fn is_intact(&self) -> bool {
        self.lock.metadata().is_ok_and(|lock| lock.nlink() > 0)
    }

    pub(crate) fn claim(&self, state: &Path, id: &SessionId) -> io::Result<()> {
        std::os::unix::fs::symlink(&self.worker.token, marker(state, id))
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        self.worker.forget();
    }
}

impl Peer {
    /// The worker that claims a session, if one does.
    pub(crate) fn of(state: &Path, id: &SessionId) -> Option<Self> {
        let token = fs::read_link(marker(state, id)).ok()?.to_str()?.into();
        Some(Self { directory: state.join("workers"), token })
    }

    /// In doubt it is, since a session must not be called lost while it runs.
    pub(crate) fn is_alive(&self) -> bool {
        match File::open(self.file("lock")) {
            Ok(lock) => matches!(
                lock.try_lock_shared(),
                Err(TryLockError::WouldBlock | TryLockError::Error(_))
            ),
            Err(error) => error.kind() != ErrorKind::NotFound,
        }
    }

    pub fn connect(&self) -> io::Result<UnixStream> {
        self.at_socket(|path| UnixStream::connect(path))
    }

    /// Removes the files of workers that have died.
    pub(crate) fn forget_the_dead(state: &Path) {
        let directory = state.join("workers");
        for entry in fs::read_dir(&directory).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            let Some(token) = name.strip_suffix(".lock") else { continue };
            let worker = Self { directory: directory.clone(), token: token.into() };
            // The lock is held meanwhile, so that one that is only starting finds out.
            if let Ok(lock) = File::open(entry.path())
                && lock.try_lock_shared().is_ok()
            {
                worker.forget();
            }
        }
    }

    fn forget(&self) {
        for extension in ["socket", "lock"] {
            // What stays is removed by the next worker that finds this one dead.
            let _ = fs::remove_file(self.file(extension));
        }
    }

    fn file(&self, extension: &str) -> PathBuf {
        self.directory.join(format!("{}.{extension}", self.token))
    }

    /// A socket's path may have only some hundred bytes, and a state directory may have more.
    fn at_socket<T>(&self, open: impl Fn(&Path) -> io::Result<T>) -> io::Result<T> {
        use std::os::fd::AsRawFd;

        open(&self.file("socket")).or_else(|error| match error.kind() {
            ErrorKind::InvalidInput => {
                let directory = File::open(&self.directory)?;
                let short = if cfg!(target_os = "macos") {
                    let found = directory.metadata()?;
                    format!("/.vol/{}/{}", found.dev(), found.ino())
                } else {
                    format!("/proc/self/fd/{}", directory.as_raw_fd())
                };
                open(Path::new(&format!("{short}/{}.socket", self.token)))
            }
            _ => Err(error),
        })
    }
}

pub(crate) fn marker(state: &Path, id: &SessionId) -> PathBuf {
    state.join("running").join(id.as_str())
}
