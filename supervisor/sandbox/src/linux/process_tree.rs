//! A session's processes: how its init reaches them all, and how the worker reaches the init.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};

use nix::errno::Errno;
use nix::sched::CloneFlags;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rustix::process::{self, PidfdFlags, WaitOptions};

use crate::channel::Channel;
use crate::error::During;
use crate::{LaunchError, Step};

/// The other processes of the session.
#[derive(Clone, Copy)]
pub(crate) enum ProcessTree {
    Namespace,
    Descendants,
}

impl ProcessTree {
    pub(crate) fn of_exec_helper(&self) -> Self {
        *self
    }

    /// What the worker makes a [`Process`] of.
    pub(crate) fn handle(&mut self) -> Result<OwnedFd, LaunchError> {
        process::pidfd_open(process::getpid(), PidfdFlags::empty()).during(Step::Namespaces)
    }

    /// Fails with ESRCH if there are none.
    pub(crate) fn signal(&self, signal: Signal) -> nix::Result<()> {
        match self {
            Self::Namespace => kill(Pid::from_raw(-1), signal),
            Self::Descendants => signal_descendants(signal),
        }
    }

    /// There is none to wait for: an orphan becomes the init's own child.
    pub(crate) fn await_orphans(&self, _worker: &Channel) {}

    /// Exiting would end them too, but then the worker would also wait for the mounts to go.
    pub(crate) fn end(&self) -> io::Result<()> {
        // `__WALL`: a child that was cloned with no exit signal counts too.
        let every_child = WaitOptions::from_bits_retain(libc::__WALL as u32);
        while self.signal(Signal::SIGKILL) != Err(Errno::ESRCH) {
            if matches!(process::wait(every_child), Err(rustix::io::Errno::CHILD)) {
                break;
            }
        }
        Ok(())
    }
}

/// What `kill(-1)` does in a PID namespace. Here, that would reach all of the user's processes.
fn signal_descendants(signal: Signal) -> nix::Result<()> {
    let parent_of = |entry: std::fs::DirEntry| {
        let pid: i32 = entry.file_name().to_str()?.parse().ok()?;
        let status = std::fs::read(entry.path().join("stat")).ok()?;
        // Before the parenthesis is the name, which is the process's to choose.
        let after_name = status.rsplit(|&byte| byte == b')').next()?;
        Some((pid, str::from_utf8(after_name).ok()?.split(' ').nth(2)?.parse::<i32>().ok()?))
    };
    let all: Vec<(i32, i32)> =
        std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(parent_of).collect();
    let mut found = vec![Pid::this().as_raw()];
    let mut next = 0;
    while let Some(&parent) = found.get(next).filter(|_| next <= all.len()) {
        found.extend(all.iter().filter(|(_, of)| *of == parent).map(|(pid, _)| *pid));
        next += 1;
    }
    for &pid in &found[1..] {
        // It may have exited since it was listed.
        let _ = kill(Pid::from_raw(pid), signal);
    }
    if found.len() > 1 { Ok(()) } else { Err(nix::errno::Errno::ESRCH) }
}

/// A pidfd. When PID 1 dies the kernel kills the rest, and only then is it readable.
#[derive(Debug)]
pub(crate) struct Process(pub(crate) OwnedFd);

impl Process {
    pub(crate) fn kill(&self) {
        // This fails only if it has already exited.
        let _ = process::pidfd_send_signal(&self.0, process::Signal::KILL);
    }

    /// Sees to it that one that has been hung up on ends its session, though it was stopped.
    pub(crate) fn wake_to_exit(&self) {
        // This fails only if it has already exited.
        let _ = process::pidfd_send_signal(&self.0, process::Signal::CONT);
    }
}

pub(crate) fn fork_exec_helper(
    worker: BorrowedFd<'_>,
    life: impl FnOnce() -> i32,
) -> io::Result<Pid> {
    pinfold_sys::linux::fork(CloneFlags::empty(), &[worker], life)
}
