//! Waking a session's monitor when a file changes.

#[cfg(all(target_os = "linux", not(feature = "macos-stand-in")))]
mod inotify;

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use tokio::sync::Notify;

#[cfg(all(target_os = "linux", not(feature = "macos-stand-in")))]
pub(crate) use self::inotify::Watcher;

/// What came of asking to hear of some places.
#[derive(Default)]
pub(crate) struct Watching {
    /// Whether one is newly watched, so that a change to it may have been missed.
    pub(crate) has_new_places: bool,
    /// Whether every change that matters will be counted.
    pub(crate) is_complete: bool,
}

/// What one session has heard.
#[derive(Default)]
pub(crate) struct Changes {
    count: AtomicU64,
    has_grown: Notify,
}

impl Changes {
    /// It grows with each change.
    pub(crate) fn count(&self) -> u64 {
        self.count.load(SeqCst)
    }

    /// Returns the count, once that is more than `earlier`.
    pub(crate) async fn after(&self, earlier: u64) -> u64 {
        while self.count() <= earlier {
            self.has_grown.notified().await;
        }
        self.count()
    }
}

/// macOS can watch only a file that is open, and a session could put a FIFO in its place. So nothing is watched
/// there, and the regular checks find every change.
#[cfg(any(target_os = "macos", feature = "macos-stand-in"))]
#[derive(Default)]
pub(crate) struct Watcher;

#[cfg(any(target_os = "macos", feature = "macos-stand-in"))]
impl Watcher {
    pub(crate) fn watch(
        &self,
        _: &std::sync::Arc<Changes>,
        _: &pinfold_changes::guard::Places,
    ) -> Watching {
        Watching::default()
    }

    pub(crate) fn count_changes(&self) {}
}
