//! Telling a worker that is stopped, as by SIGSTOP, from one that is busy.
//!
//! A call may rightly take hours, so silence alone proves nothing. It only makes a client ask the
//! kernel for the worker's state.

use std::io::{self, ErrorKind};
use std::time::Duration;

use pinfold_policy::Refusal;
use pinfold_sys::process::{find_stopped_worker, is_stopped_worker};

/// After each silence of this length, a client looks at the worker's state.
pub const SILENCE: Duration = Duration::from_secs(1);

/// A worker that is continued within this time, as by a CPU limiter, does not count as stopped.
const BRIEF_STOP: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug)]
pub struct StoppedWorker {
    pid: i32,
}

impl StoppedWorker {
    /// Looks at the worker with this process id, or at each of the user's if it is not known. Blocks.
    pub fn find(pid: Option<i32>) -> Option<Self> {
        let pid = pid.or_else(find_stopped_worker).filter(|&pid| is_stopped_worker(pid))?;
        std::thread::sleep(BRIEF_STOP);
        is_stopped_worker(pid).then_some(Self { pid })
    }

    /// For a call that the worker has not read, and never will.
    pub fn refusal(self) -> Refusal {
        self.with_consequence("and cannot answer")
    }

    /// For a call that the worker may have begun.
    pub fn interruption(self) -> Refusal {
        self.with_consequence("and may still finish this call when it continues")
    }

    pub fn with_consequence(self, consequence: &str) -> Refusal {
        let pid = self.pid;
        Refusal::new(
            format!("the worker (process {pid}) is stopped, as by SIGSTOP, {consequence}"),
            format!("continue it: kill -CONT {pid}"),
        )
    }
}

/// For a worker that accepts no call, although it cannot be seen to be stopped.
pub fn unresponsive() -> Refusal {
    Refusal::new(
        "the worker does not answer, and may be stopped or frozen",
        "find it with `pgrep -af 'pinfold worker'`, and continue it with `kill -CONT`",
    )
}

/// Whether `error` only says that a socket's timeout has passed.
pub fn is_silence(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut)
}
