//! Hearing from the kernel who changed a guarded file.
//!
//! Under the daemon, fanotify says whether a writer was inside a session. Without it, inotify only says
//! what happened, which is still enough to recognise an editor's save.

mod log;
mod source;
mod trees;

use std::collections::{HashMap, HashSet};
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Once, Weak};
use std::time::{Duration, SystemTime};

use pinfold_changes::guard::{Activity, Witness, Writers};
use pinfold_sandbox::Launcher;
use pinfold_sys::lock;
use pinfold_workspace::autorun::Listed;
use rustix::fs::OFlags;

use self::log::{DirectoryKey, EventLog};
use self::source::Source;
use self::trees::Trees;
use crate::diagnostics::OrLog;

/// The kernel merges like events while they wait, so a build that writes without pause costs little.
const BETWEEN_READS: Duration = Duration::from_millis(10);

/// How many directories are watched between two reads.
const AT_ONCE: usize = 256;

/// A worker's one source of file events. It listens only while some session needs it.
#[derive(Default)]
pub(crate) struct FileEvents {
    /// It is kept between sessions, because closing an inotify descriptor takes milliseconds.
    source: Mutex<Option<Arc<Mutex<Source>>>>,
    listener: Mutex<Weak<Listener>>,
}

impl FileEvents {
    /// `None` if the user has run out of inotify instances. No change then has a known author.
    pub(crate) fn witness(&self, launcher: &Arc<Launcher>) -> Option<Arc<dyn Witness>> {
        let mut current = lock(&self.listener);
        if let Some(listener) = current.upgrade() {
            return Some(listener);
        }
        let mut source = lock(&self.source);
        if source.is_none() {
            *source = Some(Arc::new(Mutex::new(Source::open(launcher).ok()?)));
        }
        let listener = Listener::start(source.clone()?).ok()?;
        *current = Arc::downgrade(&listener);
        Some(listener)
    }
}

/// An inode's number is used again once it is free, so its time of birth is part of this.
type DirectoryId = (u64, u64, Option<SystemTime>);

struct Listener {
    id: String,
    names_authors: bool,
    source: Arc<Mutex<Source>>,
    heard: Mutex<Heard>,
    /// The thread that follows the trees holds this, so that it does not keep the listener alive.
    itself: Weak<Self>,
    starts_following: Once,
}

#[derive(Default)]
struct Heard {
    watched: HashMap<DirectoryId, DirectoryKey>,
    /// The directories in which the guard has asked for every name.
    whole: HashSet<DirectoryKey>,
    trees: Trees,
    log: EventLog,
    /// Once checkpoints ask for it, this has every event, and not only those that concern the guard.
    all: Option<EventLog>,
}

impl Listener {
    fn start(source: Arc<Mutex<Source>>) -> io::Result<Arc<Self>> {
        let id = format!("{:x}", getrandom::u64().map_err(io::Error::other)?);
        let names_authors = lock(&source).join();
        Ok(Arc::new_cyclic(|itself| Self {
            id,
            names_authors,
            source,
            heard: Mutex::default(),
            itself: itself.clone(),
            starts_following: Once::new(),
        }))
    }

    /// Runs `work` once every event so far is in the log.
    fn when_current<T>(&self, work: impl FnOnce(&mut Heard) -> T) -> T {
        let mut heard = lock(&self.heard);
        let Heard { whole, trees, log, all, .. } = &mut *heard;
        let is_whole = lock(&self.source).read(&mut |event| {
            if let Some(all) = all {
                all.add(event.clone());
            }
            if trees.hear(&event) || whole.contains(&event.directory) {
                log.add(event);
            }
        });
        if !is_whole {
            all.iter_mut().chain([log]).for_each(EventLog::note_loss);
        }
        work(&mut heard)
    }

    fn try_to_watch(&self, path: &Path) -> io::Result<DirectoryKey> {
        let directory =
            File::from(pinfold_sys::open_real(path, OFlags::RDONLY | OFlags::DIRECTORY)?);
        let id = id_of(&directory.metadata()?);
        let key = lock(&self.source).watch(&directory)?;
        lock(&self.heard).watched.insert(id, key.clone());
        Ok(key)
    }

    /// Watches some of the directories that wait. Returns whether there may be more.
    fn watch_more_directories(&self) -> bool {
        self.when_current(|_| ());
        for _ in 0..AT_ONCE {
            let Some(place) = lock(&self.heard).trees.next() else { return false };
            // It may have gone again already.
            if let Ok(key) = self.try_to_watch(&place.path) {
                let inner = trees::directories_in(&place.path);
                lock(&self.heard).trees.note_watched(key, place, &inner);
            }
        }
        true
    }
}

fn follow_trees(listener: &Weak<Listener>, launcher: &Launcher) {
    while let Some(has_more) = listener.upgrade().map(|it| it.watch_more_directories()) {
        if !has_more {
            std::thread::sleep(BETWEEN_READS);
            // After an error, the next round only comes sooner.
            let _ = source::await_an_event(launcher);
        }
    }
}

impl Heard {
    fn key_of_parent(&self, path: &Path) -> Option<DirectoryKey> {
        self.watched.get(&id_of(&path.parent()?.symlink_metadata().ok()?)).cloned()
    }
}

impl Witness for Listener {
    fn id(&self) -> &str {
        &self.id
    }

    fn names_authors(&self) -> bool {
        self.names_authors
    }

    fn watch(&self, directory: &Path) {
        // Where it cannot listen, `activity` has no answer, and a change has no known author.
        if let Ok(key) = self.try_to_watch(directory) {
            lock(&self.heard).whole.insert(key);
        }
    }

    fn watch_trees(&self, tops: &[PathBuf], listed: &Listed) {
        let Some(launcher) = lock(&self.source).launcher() else { return };
        lock(&self.heard).trees.add(tops, listed);
        // A small project is then watched whole before this returns.
        self.watch_more_directories();
        self.starts_following.call_once(|| {
            let listener = self.itself.clone();
            let thread =
                std::thread::Builder::new().spawn(move || follow_trees(&listener, &launcher));
            thread.or_log("start a thread to watch the workspace");
        });
    }

    fn position(&self) -> u64 {
        self.when_current(|heard| heard.log.position())
    }

    fn activity(&self, path: &Path, since: Option<u64>) -> Option<Activity> {
        self.when_current(|heard| {
            heard.log.activity(heard.key_of_parent(path)?, path.file_name()?, since)
        })
    }

    fn position_in_all(&self) -> u64 {
        self.when_current(|heard| heard.all.get_or_insert_default().position())
    }

    fn writers(&self, path: &Path, since: u64) -> Option<Writers> {
        self.when_current(|heard| {
            let all = heard.all.as_ref()?;
            let activity = |path: &Path| {
                all.activity(heard.key_of_parent(path)?, path.file_name()?, Some(since))
            };
            let own = activity(path).map(|it| it.changed_by);
            // It may have come or gone with a directory above it.
            let above = path.ancestors().skip(1).filter_map(activity).map(|it| it.placed_by);
            own.into_iter().chain(above).find(|writers| *writers != Writers::default())
        })
    }

    fn confirm_users_change(&self, path: &Path) {
        self.when_current(|heard| {
            let entry = heard.key_of_parent(path).zip(path.file_name());
            if let Some((all, (directory, name))) = heard.all.as_mut().zip(entry) {
                all.confirm_users_events(directory, name);
            }
        });
    }

    fn disregard_own_writes(&self, paths: &[PathBuf]) {
        self.when_current(|heard| {
            for path in paths {
                if let Some((directory, name)) = heard.key_of_parent(path).zip(path.file_name()) {
                    for log in heard.all.iter_mut().chain([&mut heard.log]) {
                        log.forget_users_events(directory.clone(), name);
                    }
                }
            }
        });
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        lock(&self.source).leave();
    }
}

fn id_of(status: &Metadata) -> DirectoryId {
    (status.dev(), status.ino(), status.created().ok())
}
