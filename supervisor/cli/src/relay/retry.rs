//! Blocking on a descriptor that may be non-blocking.

use std::io;
use std::os::fd::AsFd;

use pinfold_sys::wait_until;
use rustix::event::PollFlags;

/// The caller's descriptor may be non-blocking, and is not ours to change.
pub(super) fn retry_when_ready<T>(
    on: impl AsFd,
    ready: PollFlags,
    mut act: impl FnMut() -> rustix::io::Result<T>,
) -> io::Result<T> {
    loop {
        match act() {
            Err(rustix::io::Errno::INTR) => {}
            Err(rustix::io::Errno::AGAIN) => wait_until(&on, ready),
            done => return Ok(done?),
        }
    }
}
