//! A session's processes: how its init reaches them all, and how the worker reaches the init.
//!
//! Both go through the reaper.

use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::signal::Signal;
use nix::unistd::Pid;

use super::reaper::ReaperRequest;
use crate::channel::Channel;
use crate::error::During;
use crate::handle::is_readable;
use crate::{LaunchError, Step};

/// An orphan is launchd's child, so nothing tells the init of its end.
const BETWEEN_LOOKS: Duration = Duration::from_millis(50);

/// The other processes of the session.
#[derive(Default)]
pub(crate) struct ProcessTree {
    /// An exec helper has none: what its command leaves running stays in the session.
    ///
    /// It is never closed. The reaper would take that for the init's death, and kill it before it had told the worker
    /// of the command's status.
    reaper: Option<ManuallyDrop<Channel>>,
    /// The worker's end of the reaper's lifeline, or our end of an exec helper's own.
    lifeline: Option<Channel>,
}

impl ProcessTree {
    pub(super) fn of_init(reaper: Channel, lifeline: Channel) -> Self {
        Self { reaper: Some(ManuallyDrop::new(reaper)), lifeline: Some(lifeline) }
    }

    pub(crate) fn of_exec_helper(&self) -> Self {
        Self::default()
    }

    /// What the worker makes a [`Process`] of.
    pub(crate) fn handle(&mut self) -> Result<OwnedFd, LaunchError> {
        if let Some(handle) = self.lifeline.take() {
            return Ok(handle.0.into());
        }
        let (ours, handle) = Channel::pair().during(Step::ExecHelper)?;
        self.lifeline = Some(ours);
        Ok(handle.0.into())
    }

    /// Fails with ESRCH if there are none.
    pub(crate) fn signal(&self, signal: Signal) -> nix::Result<()> {
        self.ask(&ReaperRequest::Signal(Some(signal as i32))).then_some(()).ok_or(Errno::ESRCH)
    }

    /// Waits for those that are not our children, or until the worker has more to say.
    pub(crate) fn await_orphans(&self, worker: &Channel) {
        while self.ask(&ReaperRequest::Signal(None)) && !is_readable(worker, Some(BETWEEN_LOOKS)) {}
    }

    pub(crate) fn end(&self) -> io::Result<()> {
        self.ask(&ReaperRequest::End)
            .then_some(())
            .ok_or_else(|| io::Error::other("the reaper has gone"))
    }

    /// No answer is no.
    pub(super) fn ask(&self, request: &ReaperRequest) -> bool {
        let ask = |reaper: &Channel| reaper.send(request, &[]).and_then(|()| reaper.receive());
        self.reaper.as_ref().is_some_and(|reaper| ask(reaper).is_ok_and(|(yes, _)| yes))
    }
}

/// A socket that is readable once an exec helper has gone, or once a reaper has ended its session.
#[derive(Debug)]
pub(crate) struct Process(pub(crate) OwnedFd);

impl Process {
    /// An exec helper goes when its channel closes, and its init continues it if it is stopped.
    pub(crate) fn kill(&self) {
        // This fails only if the other end has already gone.
        let _ = rustix::net::shutdown(&self.0, rustix::net::Shutdown::Write);
    }

    /// Sees to it that one that has been hung up on ends its session, though it was stopped.
    pub(crate) fn wake_to_exit(&self) {
        self.kill();
    }
}

pub(crate) fn fork_exec_helper(
    worker: BorrowedFd<'_>,
    life: impl FnOnce() -> i32,
) -> io::Result<Pid> {
    super::system::fork(&[worker.as_raw_fd()], life)
}
