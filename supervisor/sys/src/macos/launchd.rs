//! The sockets that launchd listens on for a job.

use std::ffi::{CStr, c_char, c_int};
use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

unsafe extern "C" {
    fn launch_activate_socket(
        name: *const c_char,
        fds: *mut *mut c_int,
        count: *mut usize,
    ) -> c_int;
}

/// The socket under this key of the job's `Sockets`. `None` if there is none, or no job.
pub fn activated(name: &CStr) -> io::Result<Option<OwnedFd>> {
    let mut numbers = std::ptr::null_mut();
    let mut count = 0;
    // SAFETY: the name is terminated, and the other two point to places for the answer.
    match unsafe { launch_activate_socket(name.as_ptr(), &mut numbers, &mut count) } {
        0 => {}
        libc::ENOENT | libc::ESRCH => return Ok(None),
        error => return Err(io::Error::from_raw_os_error(error)),
    }
    // SAFETY: it gave `count` descriptors in an array from `malloc`. All are ours, and it gives
    // them only once.
    let sockets: Vec<OwnedFd> = unsafe {
        let sockets = (0..count).map(|index| OwnedFd::from_raw_fd(*numbers.add(index))).collect();
        libc::free(numbers.cast());
        sockets
    };
    let socket = sockets.into_iter().next();
    socket.iter().try_for_each(|fd| rustix::io::fcntl_setfd(fd, rustix::io::FdFlags::CLOEXEC))?;
    Ok(socket)
}
