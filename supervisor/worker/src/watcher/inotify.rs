//! The watcher on Linux. One queue serves all sessions, since a user may have only so many.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pinfold_changes::guard::Places;
use pinfold_sys::linux::inotify::{CHANGES, Inotify};
use pinfold_sys::lock;
use pinfold_workspace::autorun::Interest;
use pinfold_workspace::is_dot_git;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::inotify::WatchFlags;

use super::{Changes, Watching};

/// A session can make directories without end, and watches are a limit that it shares with the
/// user's editor. It gets this many for each [`Interest`], and the rest wait for the next regular check.
const MOST_WATCHES: usize = 512;

/// Without it, one session's flood of events would keep the others from the lock.
const BETWEEN_READS: Duration = Duration::from_millis(1);

#[derive(Default)]
pub(crate) struct Watcher {
    /// It is made on first use.
    queue: Mutex<Option<Arc<Queue>>>,
}

struct Queue {
    inotify: Inotify,
    /// It is locked while events are read, so none is ever read and not yet counted. It is never locked while a
    /// path is looked up, since that can hang.
    watches: Mutex<Watches>,
}

#[derive(Default)]
struct Watches {
    /// By the watch's number.
    listeners: HashMap<i32, Vec<Listener>>,
    /// How many have ever been removed.
    removed: u64,
}

struct Listener {
    changes: Arc<Changes>,
    interest: Interest,
}

impl Watcher {
    /// From now on `changes` counts those in `places`, and no others. Blocks.
    pub(crate) fn watch(&self, changes: &Arc<Changes>, places: &Places) -> Watching {
        // If the user has no queue left, the regular checks find every change.
        self.queue().map(|queue| queue.watch(changes, places)).unwrap_or_default()
    }

    /// Counts every change that has been made so far. Blocks.
    pub(crate) fn count_changes(&self) {
        if let Some(queue) = self.queue() {
            queue.count_changes();
        }
    }

    fn queue(&self) -> Option<Arc<Queue>> {
        let mut queue = lock(&self.queue);
        if queue.is_none() {
            *queue = Queue::start().ok();
        }
        queue.clone()
    }
}

impl Queue {
    fn start() -> io::Result<Arc<Self>> {
        let queue = Arc::new(Self { inotify: Inotify::open()?, watches: Mutex::default() });
        let reader = queue.clone();
        std::thread::Builder::new().name("watcher".into()).spawn(move || {
            let mut source = [PollFd::new(&reader.inotify, PollFlags::IN)];
            while rustix::io::retry_on_intr(|| poll(&mut source, None)).is_ok() {
                reader.count_changes();
                std::thread::sleep(BETWEEN_READS);
            }
        })?;
        Ok(queue)
    }

    fn watch(&self, changes: &Arc<Changes>, places: &Places) -> Watching {
        let removed_before = lock(&self.watches).removed;
        let mut wanted = HashMap::new();
        let mut is_complete = true;
        // Where one directory has two interests, the later one covers the earlier.
        for interest in [Interest::NewRepository, Interest::NewEntry, Interest::AnyChange] {
            is_complete &= self.add_watches(places, interest, &mut wanted);
        }

        let Watches { listeners: all, removed } = &mut *lock(&self.watches);
        // Another session may just have removed a watch that this one was about to share.
        let mut has_new_places = *removed != removed_before;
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
                *removed += 1;
            }
            !listeners.is_empty()
        });
        Watching { has_new_places, is_complete }
    }

    /// Returns whether each of these places that exists is now watched.
    fn add_watches(
        &self,
        places: &Places,
        interest: Interest,
        wanted: &mut HashMap<i32, Interest>,
    ) -> bool {
        let mut paths: Vec<&PathBuf> = places.with(interest).iter().collect();
        // If there are too many, a large skill must not crowd out the top of the workspace.
        paths.sort_by_cached_key(|&path| (path.components().count(), path.as_os_str()));
        // A project may well have more directories at its top. To check them all after each tool call would cost
        // much, and would stop nothing: a session can keep a call open until the regular check.
        let mut is_complete = paths.len() <= MOST_WATCHES || interest == Interest::NewRepository;
        for path in paths.into_iter().take(MOST_WATCHES) {
            match self.inotify.watch(path, kinds_for(interest)) {
                Ok(watch) => drop(wanted.insert(watch, interest)),
                Err(error) => is_complete &= error.kind() == ErrorKind::NotFound,
            }
        }
        is_complete
    }

    fn count_changes(&self) {
        let all = &lock(&self.watches).listeners;
        let none_were_lost = self.inotify.read(|event| {
            let listeners = all.get(&event.watch).into_iter().flatten();
            for listener in listeners.filter(|listener| listener.cares_for(event.name)) {
                listener.count_one();
            }
        });
        if !none_were_lost {
            for listener in all.values().flatten() {
                listener.count_one();
            }
        }
    }
}

fn kinds_for(interest: Interest) -> WatchFlags {
    let of_entries = match interest {
        Interest::NewRepository | Interest::NewEntry => WatchFlags::CREATE | WatchFlags::MOVED_TO,
        // A write through a mapping shows only when that is closed.
        Interest::AnyChange => CHANGES | WatchFlags::CLOSE_WRITE,
    };
    of_entries | WatchFlags::DELETE_SELF | WatchFlags::MOVE_SELF | WatchFlags::DONT_FOLLOW
}

impl Listener {
    /// `name` is `None` for the directory itself.
    fn cares_for(&self, name: Option<&OsStr>) -> bool {
        self.interest != Interest::NewRepository || name.is_none_or(is_dot_git)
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
            watcher.count_changes();
            changes.count() > before
        };
        let mut places = Places::default();
        places.add(&hooks, Interest::AnyChange);
        places.add(&source, Interest::NewRepository);
        let first = watcher.watch(&changes, &places);
        assert!(first.has_new_places && first.is_complete);
        assert!(!watcher.watch(&changes, &places).has_new_places);
        assert!(is_counted(hooks.join("pre-commit")));
        assert!(is_counted(source.join(".GIT")));
        assert!(!is_counted(source.join("main.rs")));

        places = Places::default();
        places.add(&source, Interest::AnyChange);
        assert!(watcher.watch(&changes, &places).has_new_places);
        assert!(is_counted(source.join("main.rs")));
        assert!(!is_counted(hooks.join("pre-commit")));

        fs::remove_dir_all(&source).and_then(|()| fs::create_dir(&source)).unwrap();
        assert!(watcher.watch(&changes, &places).has_new_places);
        assert!(is_counted(source.join("main.rs")));

        for number in 0..MOST_WATCHES {
            places.add(&hooks.join(number.to_string()), Interest::AnyChange);
        }
        assert!(!watcher.watch(&changes, &places).is_complete);
    }
}
