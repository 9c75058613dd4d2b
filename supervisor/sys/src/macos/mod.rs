//! System calls that only macOS has, or that differ there.

mod account;
mod children;
pub(crate) mod directory_events;
mod fork;
mod launchd;
pub(crate) mod open_files;
pub mod seatbelt;
pub(crate) mod stopped;

use std::ffi::{CString, OsStr};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

pub(crate) use account::group_list;
pub use account::join_groups;
pub use children::Children;
pub use fork::{fork, seal_descriptors};
pub use launchd::activated;

/// The processes of this user, all as they were at one moment.
pub fn own_processes() -> io::Result<Vec<i32>> {
    const PROC_UID_ONLY: u32 = 4;

    let uid = rustix::process::geteuid().as_raw();
    let mut room = 4096;
    loop {
        let mut pids = vec![0_i32; room];
        let size = i32::try_from(size_of_val(pids.as_slice())).map_err(io::Error::other)?;
        // SAFETY: the kernel writes at most `size` bytes, which is the size of `pids`.
        match unsafe { libc::proc_listpids(PROC_UID_ONLY, uid, pids.as_mut_ptr().cast(), size) } {
            // It would have listed this one.
            ..=0 => return Err(io::Error::last_os_error()),
            written if written < size => {
                pids.truncate(written as usize / size_of::<i32>());
                pids.retain(|&pid| pid > 0);
                return Ok(pids);
            }
            _ => room *= 2,
        }
    }
}

/// Takes away the flags with which the owner of an entry can keep it from being changed.
pub(crate) fn unlock(directory: BorrowedFd<'_>, name: &OsStr) -> io::Result<()> {
    let found = rustix::fs::statat(directory, name, rustix::fs::AtFlags::SYMLINK_NOFOLLOW)?;
    let mut flags: u32 = found.st_flags & !(libc::UF_IMMUTABLE | libc::UF_APPEND);
    let name = CString::new(name.as_encoded_bytes())?;
    // SAFETY: all zeroes is a valid `attrlist`. It asks for one attribute, the flags, whose four
    // bytes are the whole buffer. The name is terminated.
    nix::errno::Errno::result(unsafe {
        let mut wanted: libc::attrlist = std::mem::zeroed();
        (wanted.bitmapcount, wanted.commonattr) = (libc::ATTR_BIT_MAP_COUNT, libc::ATTR_CMN_FLAGS);
        let (wanted, flags) = ((&raw mut wanted).cast(), (&raw mut flags).cast());
        libc::setattrlistat(
            directory.as_raw_fd(),
            name.as_ptr(),
            wanted,
            flags,
            4,
            libc::FSOPT_NOFOLLOW,
        )
    })?;
    Ok(())
}

/// Adds a line to the unified log.
pub fn log(line: &str) {
    if let Ok(line) = CString::new(line) {
        // SAFETY: the format takes one string, and both are terminated.
        unsafe { libc::syslog(libc::LOG_NOTICE, c"%s".as_ptr(), line.as_ptr()) };
    }
}
