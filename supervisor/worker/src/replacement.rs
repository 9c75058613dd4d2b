//! Noticing that a new worker has taken this one's socket, or that an upgrade has replaced its program.
//!
//! A client replaces a worker whose limits are tighter than its own. The old worker keeps its sessions,
//! which the new one reaches through the state directory, and exits as soon as it has nothing to do.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::activity::Activity;
use crate::blocking::blocking;
use crate::diagnostics::OrLog;

/// A watcher, such as the bus's service, never lets a worker go idle. So the worker must look for an upgrade.
const LOOK_FOR_AN_UPGRADE_EVERY: Duration = Duration::from_secs(5);

/// The file that this process runs.
#[derive(Clone)]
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

    pub(crate) async fn until_upgraded(&self) {
        loop {
            tokio::time::sleep(LOOK_FOR_AN_UPGRADE_EVERY).await;
            let Self { path, inode } = self.clone();
            if blocking(move || path.metadata().is_ok_and(|found| found.ino() != inode)).await {
                return;
            }
        }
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

    fn is_in_place(&self) -> bool {
        self.path.symlink_metadata().is_ok_and(|found| found.ino() == self.inode)
    }

    /// The client that replaces a worker connects to it once, so there is no need to poll.
    pub(crate) async fn until_replaced(&self, activity: &Activity) {
        let mut changes = activity.changes();
        while changes.changed().await.is_ok() && self.is_in_place() {}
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
