//! The watcher on Linux. One queue serves all sessions, since a user may have only so many.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use pinfold_sys::linux::inotify::{CHANGES, Inotify};
use pinfold_sys::lock;
use pinfold_workspace::is_dot_git;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::inotify::WatchFlags;

use super::{Changes, Places, Watching};

/// A session can make directories without end, and watches are a limit that it shares with the
/// user's editor. It gets this many for each [`Interest`], and the rest wait for the next regular check.
const MOST_WATCHES: usize = 512;

/// A write through a mapping shows only when that is closed.
const KINDS: WatchFlags = CHANGES
    .union(WatchFlags::CLOSE_WRITE)
    .union(WatchFlags::DELETE_SELF)
    .union(WatchFlags::MOVE_SELF)
    .union(WatchFlags::DONT_FOLLOW);

#[derive(Default)]
pub(crate) struct Watcher {
    /// It is made on first use. The lock also keeps one session from removing a watch that another is adding.
    queue: Mutex<Option<Arc<Queue>>>,
}

struct Queue {
    inotify: Inotify,
    /// By the watch's number. It is locked while events are read, so none is ever read and not yet counted.
    listeners: Mutex<HashMap<i32, Vec<Listener>>>,
}

struct Listener {
    changes: Arc<Changes>,
    interest: Interest,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Interest {
    Repository,
    Whole,
}

impl Watcher {
    /// From now on `changes` counts those in `places`, and no others. Blocks.
    pub(crate) fn watch(&self, changes: &Arc<Changes>, places: &Places) -> Watching {
        let mut queue = lock(&self.queue);
        if queue.is_none() {
            // If the user has no queue left, the regular checks find every change.
            *queue = Queue::start().ok();
        }
        queue.as_ref().map(|queue| queue.watch(changes, places)).unwrap_or_default()
    }

    /// Counts every change that has been made so far. Blocks.
    pub(crate) fn catch_up(&self) {
        let queue = lock(&self.queue).clone();
        if let Some(queue) = queue {
            queue.count_changes();
        }
    }
}

impl Queue {
    fn start() -> io::Result<Arc<Self>> {
        let queue = Arc::new(Self { inotify: Inotify::open()?, listeners: Mutex::default() });
        let reader = queue.clone();
        std::thread::Builder::new().name("watcher".into()).spawn(move || {
            let mut source = [PollFd::new(&reader.inotify, PollFlags::IN)];
            while rustix::io::retry_on_intr(|| poll(&mut source, None)).is_ok() {
                reader.count_changes();
            }
        })?;
        Ok(queue)
    }

    fn watch(&self, changes: &Arc<Changes>, places: &Places) -> Watching {
        let mut whole: Vec<&PathBuf> = places.whole.iter().collect();
        // If there are too many, a large skill must not crowd out the top of the workspace.
        whole.sort_by_cached_key(|&path| (path.components().count(), path.as_os_str()));
        let mut wanted = HashMap::new();
        self.add_watches(&places.for_repositories, Interest::Repository, &mut wanted);
        let is_complete = self.add_watches(whole, Interest::Whole, &mut wanted);

        let mut has_new_places = false;
        let mut all = lock(&self.listeners);
        let is_ours = |listener: &Listener| Arc::ptr_eq(&listener.changes, changes);
        for (&watch, &interest) in &wanted {
            let listeners = all.entry(watch).or_default();
            has_new_places |= !listeners.iter().any(|it| is_ours(it) && it.interest >= interest);
            listeners.retain(|listener| !is_ours(listener));
            listeners.push(Listener { changes: changes.clone(), interest });
        }
        all.retain(|watch, listeners| {
            listeners.retain(|listener| !is_ours(listener) || wanted.contains_key(watch));
            if listeners.is_empty() {
                self.inotify.unwatch(*watch);
            }
            !listeners.is_empty()
        });
        Watching { has_new_places, is_complete }
    }

    /// Returns whether each of `paths` that exists is now watched.
    fn add_watches<'p>(
        &self,
        paths: impl IntoIterator<Item = &'p PathBuf>,
        interest: Interest,
        wanted: &mut HashMap<i32, Interest>,
    ) -> bool {
        let mut is_complete = true;
        let mut paths = paths.into_iter();
        for path in paths.by_ref().take(MOST_WATCHES) {
            match self.inotify.watch(path, KINDS) {
                Ok(watch) => drop(wanted.insert(watch, interest)),
                Err(error) => is_complete &= error.kind() == ErrorKind::NotFound,
            }
        }
        is_complete && paths.next().is_none()
    }

    fn count_changes(&self) {
        let all = lock(&self.listeners);
        let is_whole = self.inotify.read(|event| {
            let listeners = all.get(&event.watch).into_iter().flatten();
            for listener in listeners.filter(|listener| listener.cares_for(event.name)) {
                listener.count_one();
            }
        });
        if !is_whole {
            for listener in all.values().flatten() {
                listener.count_one();
            }
        }
    }
}

impl Listener {
    fn cares_for(&self, name: Option<&OsStr>) -> bool {
        self.interest == Interest::Whole || name.is_none_or(is_dot_git)
    }

    fn count_one(&self) {
        self.changes.count.fetch_add(1, SeqCst);
        self.changes.has_grown.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_change_is_counted_at_once_where_it_matters_and_nowhere_else() {
        let top = tempfile::tempdir().unwrap();
        let [hooks, source] = ["hooks", "source"].map(|name| top.path().join(name));
        for directory in [&hooks, &source] {
            fs::create_dir(directory).unwrap();
        }
        let (watcher, changes) = (Watcher::default(), Arc::new(Changes::default()));
        let is_counted = |path: PathBuf| {
            let before = changes.count();
            fs::write(path, "text").unwrap();
            watcher.catch_up();
            changes.count() > before
        };
        let mut places =
            Places { whole: [hooks.clone()].into(), for_repositories: vec![source.clone()] };
        let first = watcher.watch(&changes, &places);
        assert!(first.has_new_places && first.is_complete);
        assert!(!watcher.watch(&changes, &places).has_new_places);
        assert!(is_counted(hooks.join("pre-commit")));
        assert!(is_counted(source.join(".GIT")));
        assert!(!is_counted(source.join("main.rs")));

        places.whole = [source.clone()].into();
        assert!(watcher.watch(&changes, &places).has_new_places);
        assert!(is_counted(source.join("main.rs")));
        assert!(!is_counted(hooks.join("pre-commit")));

        fs::remove_dir_all(&source).and_then(|()| fs::create_dir(&source)).unwrap();
        assert!(watcher.watch(&changes, &places).has_new_places);
        assert!(is_counted(source.join("main.rs")));

        places.whole.extend((0..MOST_WATCHES).map(|number| hooks.join(number.to_string())));
        assert!(!watcher.watch(&changes, &places).is_complete);
    }
}
