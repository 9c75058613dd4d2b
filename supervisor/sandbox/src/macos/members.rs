//! Finding a session's processes, with no namespace, cgroup or subreaper to hold them.
//!
//! A process can leave its parent, its group and its terminal, but never its sandbox. So each
//! session's profile allows one Mach name that is its own, and the kernel is asked who may use it.

use std::collections::BTreeSet;
use std::ffi::CString;
use std::io;
use std::time::{Duration, UNIX_EPOCH};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::system::{may_look_up, own_processes};

/// Lets those that were killed die.
const BETWEEN_PASSES: Duration = Duration::from_millis(1);

pub(super) struct Members {
    /// No service has this name.
    pub(super) mark: String,
    allowed: CString,
    /// A process that may use this one too is in no sandbox, or in another's.
    denied: CString,
}

impl Members {
    pub(super) fn new() -> io::Result<Self> {
        let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let stem = format!("io.pinfold.session.{}.{now}", Pid::this());
        let mark = format!("{stem}.in");
        Ok(Self { allowed: CString::new(&*mark)?, denied: CString::new(stem + ".out")?, mark })
    }

    pub(super) fn include(&self, pid: Pid) -> bool {
        may_look_up(pid.as_raw(), &self.allowed) == Some(true)
            && may_look_up(pid.as_raw(), &self.denied) == Some(false)
            // One that has died since the first question is denied everything.
            && may_look_up(pid.as_raw(), &self.allowed) == Some(true)
    }

    /// Signals all but `init`. Returns whether there were any.
    pub(super) fn signal(&self, signal: Option<Signal>, init: Pid) -> io::Result<bool> {
        let listed = own_processes()?.into_iter().map(Pid::from_raw);
        let members: Vec<Pid> = listed.filter(|&pid| pid != init && self.include(pid)).collect();
        for &pid in &members {
            // It may have exited since it was listed.
            let _ = kill(pid, signal);
        }
        Ok(!members.is_empty())
    }

    /// Returns once none is left but `spared`.
    ///
    /// One that forks and exits at once is never where the list said. So the last list must have
    /// only processes that were already found to be strangers.
    pub(super) fn end(&self, spared: Option<Pid>) -> io::Result<()> {
        let mut strangers: BTreeSet<i32> = spared.into_iter().map(Pid::as_raw).collect();
        loop {
            let listed = own_processes()?;
            let unknown: Vec<i32> =
                listed.iter().copied().filter(|pid| !strangers.contains(pid)).collect();
            if unknown.is_empty() {
                return Ok(());
            }
            // A number that has fallen free may be a member's next.
            strangers = listed.into_iter().collect();
            let mut has_killed = false;
            for pid in unknown.into_iter().map(Pid::from_raw).filter(|&pid| self.include(pid)) {
                // If it survives, the next pass finds it again.
                let _ = kill(pid, Signal::SIGKILL);
                strangers.remove(&pid.as_raw());
                has_killed = true;
            }
            if has_killed {
                std::thread::sleep(BETWEEN_PASSES);
            }
        }
    }
}
