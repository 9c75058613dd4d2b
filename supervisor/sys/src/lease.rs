//! Asking the kernel whether any process has a file open for writing.

use std::fs::File;

/// `file` must be open only for reading. The answer is no if the kernel does not say, as for another
/// user's file.
#[cfg(target_os = "linux")]
pub fn is_open_for_writing(file: &File) -> bool {
    use std::os::fd::AsRawFd;

    use nix::errno::Errno;

    const F_SETSIG: libc::c_int = 10;

    let control = |command: libc::c_int, argument: libc::c_int| {
        // SAFETY: these commands take a number, and touch no memory of ours.
        Errno::result(unsafe { libc::fcntl(file.as_raw_fd(), command, argument) })
    };
    // A lease for reading is refused while there is a writer. If one comes while we hold it, we get a
    // signal. The usual one would end this process, and this one is ignored.
    let leased =
        control(F_SETSIG, libc::SIGURG).and_then(|_| control(libc::F_SETLEASE, libc::F_RDLCK));
    leased.and_then(|_| control(libc::F_SETLEASE, libc::F_UNLCK)) == Err(Errno::EAGAIN)
}

#[cfg(target_os = "macos")]
pub fn is_open_for_writing(_file: &File) -> bool {
    false
}
