//! What a process inherits, and how a child is started clean.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::sys::signal::{SigSet, Signal};

#[cfg(target_os = "linux")]
pub use crate::linux::stopped::is_stopped_worker;
#[cfg(target_os = "linux")]
use crate::linux::stopped::processes;
#[cfg(target_os = "macos")]
use crate::macos::own_processes as processes;
#[cfg(target_os = "macos")]
pub use crate::macos::stopped::is_stopped_worker;

/// One more than the highest signal number on any supported system.
const SIGNALS: libc::c_int = 65;

/// Whether this process was started with `signal` ignored, as `nohup` does.
pub fn is_ignored(signal: Signal) -> bool {
    // SAFETY: all zeroes is a valid `sigaction`, and with no new action the call only reads.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal as libc::c_int, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Gives every signal but SIGPIPE its default action, and blocks none. A worker outlives the
/// client that started it, and must not hand that client's settings to later sessions.
pub fn reset_signals() -> io::Result<()> {
    for signal in (1..SIGNALS).filter(|&signal| signal != libc::SIGPIPE) {
        // SAFETY: the default action runs no code of ours. A number that cannot be set fails.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    Ok(SigSet::empty().thread_set_mask()?)
}

/// The process id of a worker of this user's that is stopped, if there is one.
pub fn find_stopped_worker() -> Option<i32> {
    processes().ok()?.into_iter().find(|&pid| is_stopped_worker(pid))
}

/// Chooses whether the kernel reaps this process's children for it.
pub fn reap_automatically(automatic: bool) {
    let action = if automatic { libc::SIG_IGN } else { libc::SIG_DFL };
    // SAFETY: neither action runs code of ours.
    unsafe { libc::signal(libc::SIGCHLD, action) };
}

/// Lets `sigwait` see a signal that is blocked, and that is ignored by default. Linux does so
/// unasked. macOS discards it unless it has a handler.
pub fn keep_pending(signal: Signal) {
    if cfg!(target_os = "macos") {
        catch_and_do_nothing(signal);
    }
}

/// Makes a write past `ulimit -f` fail with `EFBIG`. By default SIGXFSZ ends the process.
pub fn survive_file_size_limit() {
    catch_and_do_nothing(Signal::SIGXFSZ);
}

/// Unlike ignoring a signal, this is not inherited by a program that the process executes.
fn catch_and_do_nothing(signal: Signal) {
    extern "C" fn nothing(_: libc::c_int) {}

    if !is_ignored(signal) {
        // SAFETY: the handler does nothing.
        unsafe { libc::signal(signal as libc::c_int, nothing as *const () as libc::sighandler_t) };
    }
}

/// The open descriptors besides the standard three, and one that was open to list them.
pub(crate) fn further_descriptors() -> io::Result<Vec<RawFd>> {
    Ok(std::fs::read_dir("/dev/fd")?
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .filter(|&descriptor| descriptor > libc::STDERR_FILENO)
        .collect())
}

/// Makes `command` start in a session of its own, with only its standard descriptors.
pub fn detach(command: &mut Command) -> io::Result<()> {
    let open = further_descriptors()?;
    // SAFETY: `setsid` and `fcntl` are async-signal-safe, and the loop allocates nothing.
    unsafe {
        command.pre_exec(move || {
            for &descriptor in &open {
                libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
            }
            Ok(rustix::process::setsid().map(drop)?)
        });
    }
    Ok(())
}

/// Makes root an id that has no account and owns nothing, for good.
pub fn become_no_one() -> io::Result<()> {
    use nix::unistd::{setgid, setuid};

    /// Beside the one that root's sessions run as.
    const NO_ONE: u32 = 2_147_480_001;

    #[cfg(target_os = "linux")]
    nix::unistd::setgroups(&[]).and_then(|()| nix::sys::prctl::set_no_new_privs())?;
    setgid(NO_ONE.into()).and_then(|()| setuid(NO_ONE.into()))?;
    match setuid(0.into()) {
        Ok(()) => Err(io::Error::other("root's privileges could be taken back")),
        Err(_) => Ok(()),
    }
}

/// Leaves a copy of `descriptor` open across the next `exec`, and returns its number.
pub fn bequeath(descriptor: BorrowedFd<'_>) -> io::Result<RawFd> {
    let copy = rustix::io::dup(descriptor)?;
    let number = copy.as_raw_fd();
    std::mem::forget(copy);
    Ok(number)
}

/// Takes over a descriptor that the parent [bequeathed](bequeath).
pub fn inherit(number: RawFd) -> io::Result<OwnedFd> {
    use std::os::fd::FromRawFd;

    // SAFETY: on a number that is not open, the call only fails.
    let flags = nix::errno::Errno::result(unsafe { libc::fcntl(number, libc::F_GETFD) })?;
    if number <= libc::STDERR_FILENO || flags & libc::FD_CLOEXEC != 0 {
        return Err(io::Error::other("not an inherited descriptor"));
    }
    // SAFETY: it is open, and nothing here owns it: all that this process opens is close-on-exec,
    // as this one is about to be.
    let descriptor = unsafe { OwnedFd::from_raw_fd(number) };
    rustix::io::fcntl_setfd(&descriptor, rustix::io::FdFlags::CLOEXEC)?;
    Ok(descriptor)
}

/// The path of this program. After an upgrade the new one is there, and Linux marks the old one's path as deleted.
pub fn own_program() -> io::Result<std::path::PathBuf> {
    let path = std::env::current_exe()?;
    Ok(path.to_str().and_then(|it| it.strip_suffix(" (deleted)")).map_or(path.clone(), Into::into))
}
