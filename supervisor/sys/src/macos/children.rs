//! A descriptor for SIGCHLD, as `signalfd` gives on Linux.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr;

use nix::errno::Errno;

/// Readable once a child has ended or stopped. No child inherits it.
#[derive(Debug)]
pub struct Children(OwnedFd);

const CHILD: libc::kevent = libc::kevent {
    ident: libc::SIGCHLD as usize,
    filter: libc::EVFILT_SIGNAL,
    flags: libc::EV_ADD,
    fflags: 0,
    data: 0,
    udata: ptr::null_mut(),
};

impl Children {
    pub fn watch() -> io::Result<Self> {
        // SAFETY: the call takes nothing, and a number that it returns is new, so ours alone.
        let queue = unsafe { OwnedFd::from_raw_fd(Errno::result(libc::kqueue())?) };
        // SAFETY: it reads the one change that it is given, and writes nothing.
        Errno::result(unsafe {
            libc::kevent(queue.as_raw_fd(), &CHILD, 1, ptr::null_mut(), 0, ptr::null())
        })?;
        Ok(Self(queue))
    }

    /// Makes it unreadable until the next signal. Never blocks.
    pub fn clear(&self) -> io::Result<()> {
        let mut event = CHILD;
        let now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: it writes at most the one event for which there is room.
        Errno::result(unsafe {
            libc::kevent(self.0.as_raw_fd(), ptr::null(), 0, &mut event, 1, &now)
        })?;
        Ok(())
    }
}

impl AsFd for Children {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
