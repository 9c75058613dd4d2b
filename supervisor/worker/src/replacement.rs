//! Noticing that a new worker has taken this one's socket, or that an upgrade has replaced its program.
//!
//! A client replaces a worker whose limits are tighter than its own. The old worker keeps its sessions,
//! which the new one reaches through the state directory, and exits as soon as it has nothing to do.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::activity::Activity;
use crate::diagnostics::OrLog;

/// The file that this process runs. A watcher, such as the bus's service, never lets a worker go idle, and would
/// otherwise keep an old program running.
pub(crate) struct OwnProgram {
    path: PathBuf,
    /// No other file gets this number while the program runs.
    inode: u64,
}

impl OwnProgram {
    pub(crate) fn find() -> Option<Self> {
        let path = std::env::current_exe().ok()?;
        Some(Self { inode: path.metadata().ok()?.ino(), path })
    }

    pub(crate) fn is_upgraded(&self) -> bool {
        self.path.metadata().is_ok_and(|found| found.ino() != self.inode)
    }
}

/// The socket of a worker that a client started.
pub(crate) struct ReplaceableSocket {
    path: PathBuf,
    /// No other file gets this number while the worker listens.
    inode: u64,
}

impl ReplaceableSocket {
    pub(crate) fn at(path: &Path) -> Option<Self> {
        Some(Self { path: path.into(), inode: path.symlink_metadata().ok()?.ino() })
    }

    pub(crate) fn is_in_place(&self) -> bool {
        self.path.symlink_metadata().is_ok_and(|found| found.ino() == self.inode)
    }

    /// Removes the socket, so that the next client starts a new worker.
    pub(crate) fn give_up(&self, activity: &Activity) {
        if self.is_in_place() {
            std::fs::remove_file(&self.path).or_log("remove the worker's socket");
            // This wakes those who wait in `until_replaced`.
            drop(activity.begin());
        }
    }
}
