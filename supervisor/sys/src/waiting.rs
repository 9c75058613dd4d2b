//! Waiting on a descriptor that may be any kind of file.

use std::io;
use std::os::fd::AsFd;

use rustix::event::{PollFd, PollFlags, poll};

/// Returns once `on` is `ready` to be read or written, or on a signal.
pub fn wait_until(on: impl AsFd, ready: PollFlags) {
    let mut watched = [PollFd::new(&on, ready)];
    // The caller tries its read or write again, and that reports any lasting error.
    let _ = poll(&mut watched, None);
    // There, `poll` cannot watch `/dev/tty`.
    #[cfg(target_os = "macos")]
    if watched[0].revents().contains(PollFlags::NVAL) {
        use nix::sys::select::{FdSet, select};

        let mut set = FdSet::new();
        set.insert(on.as_fd());
        let _ = if ready.contains(PollFlags::IN) {
            select(None, &mut set, None, None, None)
        } else {
            select(None, None, &mut set, None, None)
        };
    }
}

/// Writes all of `bytes`, with no buffer. An inherited descriptor may be non-blocking, and that
/// flag is shared with other processes, so this waits for room and leaves the flag alone.
pub fn write_all(to: impl AsFd, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match rustix::io::write(&to, bytes) {
            Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
            Ok(written) => bytes = &bytes[written..],
            Err(rustix::io::Errno::INTR) => {}
            Err(rustix::io::Errno::AGAIN) => wait_until(&to, PollFlags::OUT),
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}
