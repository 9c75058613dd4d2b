//! Hearing from inotify which entries of some directories have changed.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex};

use rustix::fs::inotify::{ReadFlags, WatchFlags};

use super::inotify::{CHANGES, Inotify};
use crate::{Directory, lock};

/// Only this kernel changes these, and by its own clock: Btrfs, ext4, F2FS, OverlayFS, tmpfs, XFS and ZFS.
const LOCAL_FILE_SYSTEMS: [u32; 7] =
    [0x9123_683e, 0xef53, 0xf2f5_2010, 0x794c_7630, 0x0102_1994, 0x5846_5342, 0x2fc1_2fc1];

/// What this process may still take. The kernel's limits are for all of a user's programs, and their editor must
/// not run out, so this starts at a quarter.
static ALLOWANCE: LazyLock<Mutex<Allowance>> = LazyLock::new(|| {
    let quarter_of = |limit: &str| {
        let text = std::fs::read_to_string(Path::new("/proc/sys/fs/inotify").join(limit));
        text.ok().and_then(|text| text.trim().parse().ok()).unwrap_or(0) / 4
    };
    Mutex::new(Allowance {
        queues: quarter_of("max_user_instances"),
        watches: quarter_of("max_user_watches"),
    })
});

struct Allowance {
    queues: usize,
    watches: usize,
}

/// The kernel does not report a write through a mapping that is still open, nor one through a hard link elsewhere.
pub struct DirectoryEvents {
    /// It is `None` only while this is dropped.
    queue: Option<Inotify>,
    /// Where each directory was when it was last given to [`Self::watch`].
    paths: Mutex<HashMap<i32, PathBuf>>,
}

impl DirectoryEvents {
    pub fn open() -> io::Result<Self> {
        let queue = Inotify::open()?;
        spend_one(&mut lock(&ALLOWANCE).queues)?;
        Ok(Self { queue: Some(queue), paths: Mutex::default() })
    }

    /// It fails if changes could be made there without this kernel, as on a network's file system.
    pub fn watch(&self, directory: &Directory, path: &Path) -> io::Result<()> {
        if !LOCAL_FILE_SYSTEMS.contains(&(rustix::fs::fstatfs(directory)?.f_type as u32)) {
            return Err(io::ErrorKind::Unsupported.into());
        }
        let watch = self.queue()?.watch_open(directory, CHANGES | WatchFlags::CLOSE_WRITE)?;
        let mut paths = lock(&self.paths);
        if !paths.contains_key(&watch) {
            spend_one(&mut lock(&ALLOWANCE).watches)?;
        }
        paths.insert(watch, path.into());
        Ok(())
    }

    /// The entries that have changed since the last call, or `None` if some events were lost.
    pub fn changed(&self) -> Option<HashSet<PathBuf>> {
        let mut paths = lock(&self.paths);
        let mut changed = HashSet::new();
        let is_whole = self.queue().ok()?.read(|event| {
            if event.kinds.contains(ReadFlags::IGNORED) && paths.remove(&event.watch).is_some() {
                lock(&ALLOWANCE).watches += 1;
            }
            if let Some((directory, name)) = paths.get(&event.watch).zip(event.name) {
                changed.insert(directory.join(name));
            }
        });
        is_whole.then_some(changed)
    }

    fn queue(&self) -> io::Result<&Inotify> {
        self.queue.as_ref().ok_or(rustix::io::Errno::BADF.into())
    }
}

impl Drop for DirectoryEvents {
    fn drop(&mut self) {
        let (queue, watches) = (self.queue.take(), lock(&self.paths).len());
        // Closing it takes several milliseconds. If no thread can be started for that, it is closed here.
        let _ = std::thread::Builder::new().spawn(move || drop(queue));
        let mut allowance = lock(&ALLOWANCE);
        allowance.queues += 1;
        allowance.watches += watches;
    }
}

fn spend_one(left: &mut usize) -> io::Result<()> {
    *left = left.checked_sub(1).ok_or(io::ErrorKind::QuotaExceeded)?;
    Ok(())
}
