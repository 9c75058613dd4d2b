//! Waking sessions when a file changes. One watcher serves them all: a user may have only so many.

use std::collections::{HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use notify::{Config, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _};
use pinfold_sys::lock;
use tokio::sync::Notify;

/// A session can make directories without end, and watches are a limit that it shares with the
/// user's editor. The rest wait for the next regular check.
const MOST_FOR_A_SESSION: usize = 512;

#[derive(Default)]
pub(crate) struct Watcher {
    /// Made on first use. Locked first, and never by its own thread.
    kernel: Mutex<Option<RecommendedWatcher>>,
    watched: Arc<Mutex<HashMap<PathBuf, Watch>>>,
}

#[derive(Default)]
struct Watch {
    /// A watch stays with the file, when another takes its name.
    inode: Option<u64>,
    listeners: Vec<Arc<Notify>>,
}

impl Watcher {
    /// From now on `changed` is notified of `paths`, and no others. Returns whether any of them is newly
    /// watched, in which case a change to it may have been missed.
    pub(crate) fn watch(&self, changed: &Arc<Notify>, paths: &HashSet<PathBuf>) -> bool {
        let inode = |path: &PathBuf| Some(path.symlink_metadata().ok()?.ino());
        let mut paths: Vec<&PathBuf> = paths.iter().collect();
        // If there are too many, a large skill must not crowd out the top of the workspace.
        paths.sort_by_cached_key(|&path| (path.components().count(), path.as_os_str()));
        let present = paths.into_iter().filter_map(|path| Some((path, inode(path)?)));
        let present: HashMap<&PathBuf, u64> = present.take(MOST_FOR_A_SESSION).collect();

        let mut kernel = lock(&self.kernel);
        let (mut stale, mut fresh, mut is_new) = (Vec::new(), Vec::new(), false);
        let mut watched = lock(&self.watched);
        watched.retain(|path, watch| {
            watch
                .listeners
                .retain(|other| !Arc::ptr_eq(other, changed) || present.contains_key(path));
            stale.extend(watch.listeners.is_empty().then(|| path.clone()));
            !watch.listeners.is_empty()
        });
        for (&path, &inode) in &present {
            let watch = watched.entry(path.clone()).or_default();
            if !watch.listeners.iter().any(|other| Arc::ptr_eq(other, changed)) {
                watch.listeners.push(changed.clone());
                is_new = true;
            }
            if watch.inode.replace(inode) != Some(inode) {
                stale.push(path.clone());
                fresh.push(path);
            }
        }
        drop(watched);

        if kernel.is_none() && !fresh.is_empty() {
            *kernel = self.start();
        }
        if let Some(kernel) = kernel.as_mut() {
            // A path may have gone, and the user may have run out of watches. The regular check covers both.
            stale.iter().for_each(|path| drop(kernel.unwatch(path)));
            fresh.iter().for_each(|path| drop(kernel.watch(path, RecursiveMode::NonRecursive)));
        }
        is_new || !fresh.is_empty()
    }

    fn start(&self) -> Option<RecommendedWatcher> {
        // There the library opens each path, and would wait for ever on a FIFO that a session had put in its place.
        if pinfold_sandbox::IS_MACOS_BACK_END {
            return None;
        }
        let watched = self.watched.clone();
        let notify = move |event: notify::Result<Event>| {
            let mut watched = lock(&watched);
            let Some(event) = event.ok().filter(|event| !event.need_rescan()) else {
                return watched
                    .values()
                    .flat_map(|watch| &watch.listeners)
                    .for_each(|changed| changed.notify_one());
            };
            for path in &event.paths {
                // A new file may be given the number of the one that was removed.
                if let Some(watch) = watched.get_mut(path).filter(|_| event.kind.is_remove()) {
                    watch.inode = None;
                }
                let watches = path.ancestors().take(2).filter_map(|path| watched.get(path));
                watches.flat_map(|watch| &watch.listeners).for_each(|changed| changed.notify_one());
            }
        };
        RecommendedWatcher::new(notify, Config::default().with_event_kinds(EventKindMask::CORE))
            .ok()
    }
}
