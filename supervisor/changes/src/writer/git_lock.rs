//! Git's own lock on a file of its configuration. While it is held, no git changes that file.
//!
//! Git does not wait for this lock, and fails instead. So it is held only for the moment of the change.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use pinfold_sys::Directory;

use crate::node::split;

/// What pinfold writes in the lock, by which it knows one that it left when it was killed.
const OURS: &[u8] = b"locked by pinfold\n";

/// Git holds it for about a millisecond.
const LONGEST_WAIT: Duration = Duration::from_millis(200);

pub(super) struct GitLock {
    path: PathBuf,
}

impl GitLock {
    pub(super) fn take(config: &Path) -> io::Result<Self> {
        let path = config.with_added_extension("lock");
        let (parent, name) = split(&path)?;
        let directory = Directory::reclaim(parent)?;
        // Only one of us runs at a time, so a lock of ours is one that was left behind.
        if directory.read(name, OURS.len() as u64).is_ok_and(|content| content == OURS) {
            directory.remove(name)?;
        }
        let began = Instant::now();
        loop {
            match directory.create(name, OURS, 0o600) {
                Err(error)
                    if error.kind() == ErrorKind::AlreadyExists
                        && began.elapsed() < LONGEST_WAIT =>
                {
                    std::thread::sleep(Duration::from_millis(2));
                }
                made => return made.map(|()| Self { path }),
            }
        }
    }
}

impl Drop for GitLock {
    fn drop(&mut self) {
        // If this fails, git names the file, and the next lock that we take removes it.
        let _ = split(&self.path).and_then(|(parent, name)| Directory::open(parent)?.remove(name));
    }
}
