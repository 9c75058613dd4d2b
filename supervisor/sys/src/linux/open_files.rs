//! Which files are open for writing, by a lease or from `/proc`.

use std::collections::HashSet;
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;

use nix::errno::Errno;

use super::stopped::processes;

/// Whether any process has `file` open for writing. The kernel does not say for another user's file.
pub(crate) fn ask_by_lease(file: &File) -> Option<bool> {
    const F_SETSIG: libc::c_int = 10;

    let control = |command: libc::c_int, argument: libc::c_int| {
        // SAFETY: these commands take a number, and touch no memory of ours.
        Errno::result(unsafe { libc::fcntl(file.as_raw_fd(), command, argument) })
    };
    // A lease for reading is refused while there is a writer. If one comes while we hold it, we get a
    // signal. The usual one would end this process, and this one is ignored.
    let leased =
        control(F_SETSIG, libc::SIGURG).and_then(|_| control(libc::F_SETLEASE, libc::F_RDLCK));
    match leased.and_then(|_| control(libc::F_SETLEASE, libc::F_UNLCK)) {
        Ok(_) => Some(false),
        Err(Errno::EAGAIN) => Some(true),
        Err(_) => None,
    }
}

/// The device and the inode of each file that a process which we may inspect has open for writing.
pub(crate) fn open_for_writing() -> HashSet<(u64, u64)> {
    let tables = processes().unwrap_or_default().into_iter();
    let descriptors = tables.filter_map(|pid| fs::read_dir(format!("/proc/{pid}/fd")).ok());
    // The mode of a descriptor's link says how the file was opened.
    let written = descriptors
        .flatten()
        .flatten()
        .filter(|link| link.metadata().is_ok_and(|it| it.mode() & libc::S_IWUSR != 0));
    written.filter_map(|link| link.path().metadata().ok()).map(|it| (it.dev(), it.ino())).collect()
}
