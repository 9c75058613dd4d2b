//! Forking, which is sound only in a process with one thread.

use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::panic::{AssertUnwindSafe, catch_unwind};

use nix::errno::Errno;
use nix::sched::CloneFlags;
use nix::unistd::Pid;

/// Runs `child` in a new process, in new `namespaces`, with only the standard descriptors and
/// those in `keep`. The process exits with the status that `child` returns.
///
/// `child` must use no other descriptor of the parent's.
pub fn fork(
    namespaces: CloneFlags,
    keep: &[impl AsRawFd],
    child: impl FnOnce() -> i32,
) -> io::Result<Pid> {
    if !is_single_threaded()? {
        return Err(io::Error::other("cannot fork a process that has threads"));
    }
    let shared = CloneFlags::CLONE_VM | CloneFlags::CLONE_FILES | CloneFlags::CLONE_THREAD;
    let flags = (namespaces.difference(shared).bits() | libc::SIGCHLD) as libc::c_ulong;
    // SAFETY: with no new stack and nothing shared this is `fork`, and no other thread exists that
    // could hold a lock.
    let pid = unsafe { libc::syscall(libc::SYS_clone, flags, 0_usize, 0_usize, 0_usize, 0_usize) };
    if Errno::result(pid)? != 0 {
        return Ok(Pid::from_raw(pid as libc::pid_t));
    }
    let status = match close_all_but(keep) {
        Ok(()) => catch_unwind(AssertUnwindSafe(child)).unwrap_or(libc::EXIT_FAILURE),
        Err(_) => libc::EXIT_FAILURE,
    };
    // SAFETY: `_exit` is always sound, and runs none of the parent's destructors.
    unsafe { libc::_exit(status) }
}

fn is_single_threaded() -> io::Result<bool> {
    // Unsharing the address space does nothing in a lone thread, and fails in any other. The slow
    // way is for a container whose filter refuses the call itself.
    Ok(nix::sched::unshare(CloneFlags::CLONE_VM).is_ok()
        || std::fs::read_dir("/proc/self/task")?.count() == 1)
}

fn close_all_but(keep: &[impl AsRawFd]) -> io::Result<()> {
    let mut kept: Vec<RawFd> = keep.iter().map(AsRawFd::as_raw_fd).collect();
    kept.sort_unstable();
    let mut first = libc::STDERR_FILENO + 1;
    for next in kept.into_iter().chain([RawFd::MAX]) {
        if first < next {
            // SAFETY: the owners of these descriptors are in the parent's frames, to which a
            // forked child never returns.
            Errno::result(unsafe { libc::syscall(libc::SYS_close_range, first, next - 1, 0) })?;
        }
        first = first.max(next.saturating_add(1));
    }
    Ok(())
}

/// Marks every descriptor but the standard three close-on-exec.
pub fn seal_descriptors() -> io::Result<()> {
    let first = libc::STDERR_FILENO + 1;
    let flags = libc::CLOSE_RANGE_CLOEXEC;
    // SAFETY: with this flag nothing is closed.
    Errno::result(unsafe { libc::syscall(libc::SYS_close_range, first, RawFd::MAX, flags) })?;
    Ok(())
}
