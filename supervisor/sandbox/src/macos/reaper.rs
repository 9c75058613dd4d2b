//! A session's reaper, which ends all of its processes whatever becomes of its init.
//!
//! The init is inside the sandbox, so that its exec helpers are too, and a session can stop or kill it.
//! The reaper is outside, where no signal of the session's reaches.

use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::time::Duration;

use nix::sys::signal::{SigSet, Signal, kill};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

use super::confine;
use super::members::Members;
use super::process_tree::ProcessTree;
use super::system::{fork, own_processes};
use crate::channel::{Channel, Started};
use crate::error::During;
use crate::handle::INIT_TIMEOUT;
use crate::init::{self, wait_for};
use crate::{LaunchError, Step};

/// The processes cannot be listed while the kernel is short of memory.
const PAUSE_AFTER_FAULT: Duration = Duration::from_millis(100);

/// From the init. The answer is yes or no.
#[derive(Serialize, Deserialize)]
pub(super) enum ReaperRequest {
    /// Can the session's processes be told from the rest?
    Recognise,
    /// Send the others this signal, or none. Are there any?
    Signal(Option<i32>),
    /// Kill the others. Are they gone?
    End,
}

struct Reaper {
    members: Members,
    init: Pid,
    requests: Channel,
    /// The worker has the other end. It closes that to end the session, and sees this one close
    /// once the session is over.
    lifeline: Channel,
}

pub(super) fn run(worker: Channel, launcher: &Channel) -> i32 {
    let reaper = match Reaper::start(&worker).during(Step::Reaper) {
        Ok(reaper) => reaper,
        Err::<_, LaunchError>(error) => {
            return i32::from(worker.send(&Started::Err(error), &[]).is_err());
        }
    };
    // The worker learns of the init's death when this closes.
    drop(worker);
    // However serving ends, the session must end too.
    let _ = reaper.serve(launcher);
    // It may not be confined yet. It has not been waited for, so the number is still its own.
    let _ = kill(reaper.init, Signal::SIGKILL);
    while reaper.members.end(None).is_err() {
        std::thread::sleep(PAUSE_AFTER_FAULT);
    }
    0
}

impl Reaper {
    fn start(worker: &Channel) -> io::Result<Self> {
        // When a worker of launchd's exits, its process group is killed.
        rustix::process::setsid()?;
        // Whoever ends the worker by name must leave us to end its sessions.
        SigSet::from_iter([Signal::SIGHUP, Signal::SIGINT, Signal::SIGTERM]).thread_block()?;
        pinfold_sys::process::reap_automatically(false);
        let members = Members::new()?;
        let (requests, asker) = Channel::pair()?;
        let (lifeline, handle) = Channel::pair()?;
        // An init that is stopped in the middle of a message must not hold us.
        requests.0.set_read_timeout(Some(INIT_TIMEOUT))?;
        requests.0.set_write_timeout(Some(INIT_TIMEOUT))?;
        let keep = [worker, &asker, &handle].map(|channel| channel.0.as_raw_fd());
        let process_tree = ProcessTree::of_init(asker, handle);
        let confine = || confine::as_told(worker, &members.mark, process_tree);
        let init = fork(&keep, || init::run(worker, confine))?;
        Ok(Self { members, init, requests, lifeline })
    }

    /// Returns once the worker, the launcher or the init has gone.
    fn serve(&self, launcher: &Channel) -> io::Result<()> {
        let sources = [self.lifeline.as_fd(), launcher.as_fd(), self.requests.as_fd()];
        while wait_for(&sources)?[..2] == [false, false] {
            let answer = match self.requests.receive()?.0 {
                ReaperRequest::Recognise => {
                    let listed = own_processes()?;
                    listed.contains(&self.init.as_raw())
                        && self.members.include(self.init)
                        && !self.members.include(Pid::this())
                }
                ReaperRequest::Signal(number) => {
                    self.members.signal(number.map(Signal::try_from).transpose()?, self.init)?
                }
                ReaperRequest::End => self.members.end(Some(self.init)).is_ok(),
            };
            self.requests.send(&answer, &[])?;
        }
        Ok(())
    }
}
