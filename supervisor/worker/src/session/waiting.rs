//! Noticing that a session which is at work has stopped to wait for its user, as for a permission.
//!
//! An agent's screen moves for as long as a tool runs. So one that reads single keys and draws nothing is waiting.
//! Behind a pipe, silence may as well be work, and only input that comes before any output shows that it was not.
//! While a manifest holds its call for approval, it is waiting whatever it draws.

use std::sync::Arc;
use std::time::Duration;

use pinfold_workspace::survey;
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, sleep_until};

use crate::job::{HeldInput, Job};
use crate::turns::OpenCalls;

/// A screen that shows only a count of seconds must not seem still.
const SILENCE: Duration = Duration::from_millis(1250);
const BETWEEN_GLANCES: Duration = Duration::from_millis(250);

pub(super) struct Waiting {
    job: Arc<Job>,
    /// Whether silence behind a pipe counts.
    heeds_pipes: bool,
    /// How much output and input there has been, and when either last grew.
    seen: (u64, u64),
    active_at: Instant,
    next_glance: Instant,
    pause: Option<Pause>,
    awaited_approvals: watch::Receiver<Vec<String>>,
}

struct Pause {
    since: Duration,
    is_sure: bool,
    is_for_an_approval: bool,
    next_input: oneshot::Receiver<HeldInput>,
}

pub(super) enum Sign {
    Silent,
    Answered {
        /// The session gets the input when this is dropped.
        input: HeldInput,
        /// It counts from the Unix epoch.
        silent_since: Duration,
    },
}

impl Waiting {
    pub(super) fn new(job: Arc<Job>, heeds_pipes: bool) -> Self {
        let now = Instant::now();
        let awaited_approvals = job.awaited_approvals.subscribe();
        Self {
            job,
            awaited_approvals,
            heeds_pipes,
            seen: (0, 0),
            active_at: now,
            next_glance: now,
            pause: None,
        }
    }

    /// Whether it is waiting, as far as can be known before its user answers.
    pub(super) fn is_sure(&self) -> bool {
        self.pause.as_ref().is_some_and(|pause| pause.is_sure)
    }

    pub(super) fn resume(&mut self) {
        self.pause = None;
        self.active_at = Instant::now();
    }

    /// It may be cancelled, and called again.
    pub(super) async fn next_sign(&mut self, calls: &OpenCalls) -> Sign {
        loop {
            let is_sure = self.is_sure();
            let input = async { (&mut self.pause.as_mut()?.next_input).await.ok() };
            tokio::select! {
                biased;
                Some(input) = input => {
                    let was_waiting = is_sure || self.job.backlog.borrow().end() == self.seen.0;
                    let silent_since = self.pause.as_ref().map(|pause| pause.since);
                    self.resume();
                    if let Some(silent_since) = silent_since.filter(|_| was_waiting) {
                        return Sign::Answered { input, silent_since };
                    }
                }
                () = sleep_until(self.next_glance), if !is_sure => {
                    if self.glance(calls) {
                        return Sign::Silent;
                    }
                }
                Ok(()) = self.awaited_approvals.changed() => {
                    self.next_glance = Instant::now();
                    // The call was withdrawn with no answer, so the agent may be at work again.
                    let was_for_an_approval = self.pause.as_ref().is_some_and(|it| it.is_for_an_approval);
                    if was_for_an_approval && !self.awaits_an_approval(calls) {
                        self.resume();
                    }
                }
                else => std::future::pending().await,
            }
        }
    }

    fn awaits_an_approval(&self, calls: &OpenCalls) -> bool {
        // Where the model's calls cannot be seen, the approval is all that there is to go by.
        self.awaited_approvals
            .borrow()
            .iter()
            .any(|tool| calls.is_empty() || calls.are_held_up_by(tool))
    }

    /// Returns whether it has just fallen silent.
    fn glance(&mut self, calls: &OpenCalls) -> bool {
        self.next_glance = Instant::now() + BETWEEN_GLANCES;
        let now = (self.job.backlog.borrow().end(), self.job.inputs());
        let awaits_an_approval = self.awaits_an_approval(calls);
        if std::mem::replace(&mut self.seen, now) != now && !awaits_an_approval {
            self.resume();
        }
        let is_sure = awaits_an_approval || self.job.reads_single_keys();
        let can_wait = is_sure || (self.heeds_pipes && self.job.has_an_open_pipe());
        let is_still = awaits_an_approval || self.active_at.elapsed() >= SILENCE;
        if self.pause.is_some() || !can_wait || !is_still {
            return false;
        }
        self.pause = Some(Pause {
            since: survey::now(),
            is_sure,
            is_for_an_approval: awaits_an_approval,
            next_input: self.job.hold_next_input(),
        });
        true
    }
}
