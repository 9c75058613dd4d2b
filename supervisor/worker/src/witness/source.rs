//! The kernel's queue of file events: fanotify if the daemon gave us a group, and otherwise inotify.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use pinfold_sandbox::Launcher;
use pinfold_sys::linux::fanotify;
use pinfold_sys::linux::inotify::{CHANGES, Inotify};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::inotify::ReadFlags;

use super::log::{DirectoryKey, Event};

/// A session can make events faster than they are read. After this many, the rest count as lost.
const MOST_AT_ONCE: usize = 1 << 16;

pub(super) struct Source {
    queue: Queue,
    /// A listener that is going may overlap with the next.
    listeners: usize,
}

enum Queue {
    Fanotify(Arc<Launcher>),
    Inotify { inotify: Inotify, watches: BTreeSet<i32> },
}

impl Source {
    pub(super) fn open(launcher: &Arc<Launcher>) -> io::Result<Self> {
        let queue = if launcher.file_events().is_some() {
            Queue::Fanotify(launcher.clone())
        } else {
            Queue::Inotify { inotify: Inotify::open()?, watches: BTreeSet::new() }
        };
        Ok(Self { queue, listeners: 0 })
    }

    /// Returns whether its events name their authors.
    pub(super) fn join(&mut self) -> bool {
        self.listeners += 1;
        // What waits from earlier sessions is no evidence about the next.
        self.read(&mut drop);
        matches!(self.queue, Queue::Fanotify(_))
    }

    /// The last to leave removes the watches.
    pub(super) fn leave(&mut self) {
        self.listeners -= 1;
        if self.listeners > 0 {
            return;
        }
        match &mut self.queue {
            Queue::Fanotify(launcher) => {
                // A mark that stays costs only some events that nobody asks for.
                let _ = group_of(launcher).and_then(fanotify::forget_all);
            }
            Queue::Inotify { inotify, watches } => {
                for watch in std::mem::take(watches) {
                    inotify.unwatch(watch);
                }
            }
        }
    }

    pub(super) fn watch(&mut self, directory: &File) -> io::Result<DirectoryKey> {
        match &mut self.queue {
            Queue::Fanotify(launcher) => fanotify::watch(group_of(launcher)?, directory.as_fd()),
            Queue::Inotify { inotify, watches } => {
                let watch = inotify.watch_open(directory, CHANGES)?;
                watches.insert(watch);
                Ok(watch.to_ne_bytes().into())
            }
        }
    }

    /// The launcher whose group has the events, if they name their authors.
    pub(super) fn launcher(&self) -> Option<Arc<Launcher>> {
        match &self.queue {
            Queue::Fanotify(launcher) => Some(launcher.clone()),
            Queue::Inotify { .. } => None,
        }
    }

    /// Gives `hear` each event that waits. Returns whether none was lost.
    pub(super) fn read(&self, hear: &mut dyn FnMut(Event)) -> bool {
        match &self.queue {
            Queue::Fanotify(launcher) => read_fanotify(launcher, hear).unwrap_or(false),
            Queue::Inotify { inotify, .. } => read_inotify(inotify, hear),
        }
    }
}

fn group_of(launcher: &Launcher) -> io::Result<BorrowedFd<'_>> {
    launcher.file_events().ok_or(io::ErrorKind::Unsupported.into())
}

/// Returns once there is an event to read, or a second has passed.
pub(super) fn await_an_event(launcher: &Launcher) -> io::Result<()> {
    let second = Timespec { tv_sec: 1, tv_nsec: 0 };
    poll(&mut [PollFd::new(&group_of(launcher)?, PollFlags::IN)], Some(&second))?;
    Ok(())
}

fn read_fanotify(launcher: &Launcher, hear: &mut dyn FnMut(Event)) -> io::Result<bool> {
    let mut is_whole = true;
    let group = group_of(launcher)?;
    let mut count = 0;
    while poll(&mut [PollFd::new(&group, PollFlags::IN)], Some(&Timespec::default()))? > 0 {
        let events = launcher.read_file_events()?;
        count += events.len();
        if events.is_empty() || count > MOST_AT_ONCE {
            return Err(io::ErrorKind::QuotaExceeded.into());
        }
        for fanotify::Event { directory, name, mask, is_visible_to_reader } in events {
            if directory.is_empty() {
                is_whole = false;
                continue;
            }
            let kinds = ReadFlags::from_bits_truncate(mask as u32);
            hear(Event { directory, name, kinds, is_by_a_session: Some(is_visible_to_reader) });
        }
    }
    Ok(is_whole)
}

fn read_inotify(inotify: &Inotify, hear: &mut dyn FnMut(Event)) -> bool {
    inotify.read(|event| {
        if let Some(name) = event.name {
            hear(Event {
                directory: event.watch.to_ne_bytes().into(),
                name: name.into(),
                kinds: event.kinds,
                is_by_a_session: None,
            });
        }
    })
}
