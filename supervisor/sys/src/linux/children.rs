//! A descriptor for SIGCHLD.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use nix::sys::signal::Signal;
use nix::sys::signalfd::{SfdFlags, SignalFd};

/// Readable once a child has ended or stopped. SIGCHLD must be blocked.
pub struct Children(SignalFd);

impl Children {
    pub fn watch() -> io::Result<Self> {
        Ok(Self(SignalFd::with_flags(&Signal::SIGCHLD.into(), SfdFlags::SFD_CLOEXEC)?))
    }

    pub fn clear(&self) -> io::Result<()> {
        Ok(self.0.read_signal().map(drop)?)
    }
}

impl AsFd for Children {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
