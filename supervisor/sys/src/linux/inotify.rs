//! A queue of inotify's events, which can be read up to this very moment.

use std::ffi::OsStr;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

/// A session can make events faster than they are read. After this many, the rest count as lost.
const MOST_AT_ONCE: usize = 1 << 16;

/// All that changes a directory's entries, or the files that they name.
pub const CHANGES: WatchFlags = WatchFlags::MODIFY
    .union(WatchFlags::ATTRIB)
    .union(WatchFlags::CREATE)
    .union(WatchFlags::DELETE)
    .union(WatchFlags::MOVE);

pub struct Inotify(OwnedFd);

pub struct Event<'a> {
    pub watch: i32,
    pub kinds: ReadFlags,
    /// `None` if it is about the watched directory itself.
    pub name: Option<&'a OsStr>,
}

impl Inotify {
    pub fn open() -> io::Result<Self> {
        Ok(Self(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?))
    }

    /// Returns the watch's number, which stays the same for as long as the directory is watched.
    pub fn watch(&self, path: &Path, kinds: WatchFlags) -> io::Result<i32> {
        // To replace a watch's kinds, the kernel first clears them, and an event can be lost in between.
        Ok(inotify::add_watch(&self.0, path, kinds | WatchFlags::MASK_ADD)?)
    }

    /// Like [`Self::watch`], for a directory that is open.
    pub fn watch_open(&self, directory: impl AsFd, kinds: WatchFlags) -> io::Result<i32> {
        self.watch(format!("/proc/self/fd/{}", directory.as_fd().as_raw_fd()).as_ref(), kinds)
    }

    pub fn unwatch(&self, watch: i32) {
        // This fails only if the directory has gone, and the kernel has removed the watch with it.
        let _ = inotify::remove_watch(&self.0, watch);
    }

    /// Gives `hear` each event that waits. Returns whether none was lost.
    pub fn read(&self, mut hear: impl FnMut(Event<'_>)) -> bool {
        let mut is_whole = true;
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut reader = inotify::Reader::new(&self.0, &mut buffer);
        for _ in 0..MOST_AT_ONCE {
            match reader.next() {
                Err(error) => return is_whole && error == Errno::AGAIN,
                Ok(event) if event.events().contains(ReadFlags::QUEUE_OVERFLOW) => is_whole = false,
                Ok(event) => hear(Event {
                    watch: event.wd(),
                    kinds: event.events(),
                    name: event.file_name().map(|name| OsStr::from_bytes(name.to_bytes())),
                }),
            }
        }
        false
    }
}

impl AsFd for Inotify {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
