//! Hearing from the kernel who changed a guarded file.
//!
//! Under the daemon, fanotify says whether a writer was inside a session. Without it, inotify only says
//! what happened, which is still enough to recognise an editor's save.

mod log;
mod source;

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Mutex, Weak};
use std::time::SystemTime;

use pinfold_changes::guard::{Activity, Witness};
use pinfold_sandbox::Launcher;
use pinfold_sys::lock;
use rustix::fs::OFlags;

use self::log::{DirectoryKey, EventLog};
use self::source::Source;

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
        let listener = Arc::new(Listener::start(source.clone()?).ok()?);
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
}

#[derive(Default)]
struct Heard {
    watched: HashMap<DirectoryId, DirectoryKey>,
    log: EventLog,
}

impl Listener {
    fn start(source: Arc<Mutex<Source>>) -> io::Result<Self> {
        let id = format!("{:x}", getrandom::u64().map_err(io::Error::other)?);
        let names_authors = lock(&source).join();
        Ok(Self { id, names_authors, source, heard: Mutex::default() })
    }

    /// Runs `work` once every event so far is in the log.
    fn when_current<T>(&self, work: impl FnOnce(&mut Heard) -> T) -> T {
        let mut heard = lock(&self.heard);
        lock(&self.source).read_into(&mut heard.log);
        work(&mut heard)
    }

    fn try_to_watch(&self, path: &Path) -> io::Result<()> {
        let directory =
            File::from(pinfold_sys::open_real(path, OFlags::RDONLY | OFlags::DIRECTORY)?);
        let id = id_of(&directory.metadata()?);
        let key = lock(&self.source).watch(&directory)?;
        lock(&self.heard).watched.insert(id, key);
        Ok(())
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
        let _ = self.try_to_watch(directory);
    }

    fn position(&self) -> u64 {
        self.when_current(|heard| heard.log.position())
    }

    fn activity(&self, path: &Path, since: Option<u64>) -> Option<Activity> {
        self.when_current(|heard| {
            heard.log.activity(heard.key_of_parent(path)?, path.file_name()?, since)
        })
    }

    fn disregard_own_writes(&self, paths: &[std::path::PathBuf]) {
        self.when_current(|heard| {
            for path in paths {
                if let Some((directory, name)) = heard.key_of_parent(path).zip(path.file_name()) {
                    heard.log.forget_users_events(directory, name);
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
