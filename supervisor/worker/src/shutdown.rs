//! Ending every session in order when the worker is asked to exit.

use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use nix::sys::signal::SigSet;
use nix::sys::signal::Signal::{self, SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use pinfold_policy::Refusal;
use tokio::signal::unix::{SignalKind, signal};

use crate::activity::Activity;
use crate::diagnostics::OrLog;
use crate::job::{Cause, GRACE, Job};

/// The launcher and the inits keep these blocked. `pkill pinfold` and a service manager signal them
/// together with the worker, and if they died of it no session would get its grace.
const BLOCKED: [Signal; 4] = [SIGTERM, SIGHUP, SIGINT, SIGXFSZ];

/// The longest wait for the sessions' ends to be recorded, and then for the work that follows an end.
/// Together they are within the 90 seconds after which systemd kills a unit.
const LONGEST_WAIT: Duration = Duration::from_secs(40);

#[derive(Default)]
pub(crate) struct Shutdown {
    /// What each session's user is told. It is set when the shutdown begins.
    notice: OnceLock<String>,
    /// Counts the sessions that are starting, running or ending.
    pub(crate) sessions: Activity,
}

impl Shutdown {
    pub(crate) fn has_begun(&self) -> bool {
        self.notice.get().is_some()
    }

    pub(crate) fn refuse_if_begun(&self) -> Result<(), Refusal> {
        if !self.has_begun() {
            return Ok(());
        }
        Err(Refusal::new(
            "the worker is shutting down, and starts nothing new",
            "try again in a few seconds, when a new worker can start",
        ))
    }

    /// Gives the session SIGTERM and its grace, if the shutdown has begun.
    pub(crate) fn stop_if_begun(&self, job: &Job) {
        let Some(notice) = self.notice.get() else { return };
        if job.cause().is_none() {
            job.tell(notice.clone());
        }
        job.end(Cause::Shutdown, GRACE);
    }

    /// Begins the shutdown. Returns once the end of each of these sessions is on record, or that has taken too long.
    pub(crate) async fn stop(&self, notice: String, running: Vec<Arc<Job>>) {
        self.notice.get_or_init(|| notice);
        for job in &running {
            self.stop_if_begun(job);
        }
        let ended = async {
            for job in running {
                job.status().await;
            }
        };
        tokio::time::timeout(LONGEST_WAIT, ended).await.or_log("wait for the sessions to end");
    }

    /// Waits for the sessions that were still starting, and for what is done after each end.
    pub(crate) async fn finish(&self) {
        tokio::time::timeout(LONGEST_WAIT, self.sessions.none_for(Duration::ZERO))
            .await
            .or_log("wait for the last sessions");
    }
}

/// Call it before the launcher is forked, which inherits the mask. A session's command does not.
pub(crate) fn block_signals() -> io::Result<()> {
    Ok(SigSet::from_iter(BLOCKED).thread_block()?)
}

/// Installs the worker's handlers. The future gives the notice for the first signal that asks the
/// worker to exit. Later ones change nothing: systemd may send SIGHUP right after SIGTERM.
pub(crate) fn catch_signals() -> io::Result<impl Future<Output = String>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    pinfold_sys::process::survive_file_size_limit();
    SigSet::from_iter(BLOCKED).thread_unblock()?;
    Ok(async move {
        let received = tokio::select! {
            _ = terminate.recv() => SIGTERM,
            _ = hangup.recv() => SIGHUP,
            _ = interrupt.recv() => SIGINT,
        };
        format!(
            "the worker got {received}, and stopped this session before exiting\n  start it again, which starts a new worker"
        )
    })
}
