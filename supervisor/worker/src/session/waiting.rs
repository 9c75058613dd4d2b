//! Noticing that a session which is at work has stopped to wait for its user, as for a permission.
//!
//! An agent's screen moves for as long as a tool runs. So one that reads single keys and draws nothing new is
//! waiting. Behind a pipe, silence may as well be work, and only input that comes before any output shows that it was
//! not. While a manifest holds its call for approval, it is waiting whatever it draws.

use std::sync::Arc;
use std::time::Duration;

use pinfold_workspace::survey;
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, sleep_until};

use super::motion::Motion;
use crate::job::{HeldInput, Job};
use crate::turns::OpenCalls;

/// A screen that shows only a count of seconds must not seem still.
const SILENCE: Duration = Duration::from_millis(1250);

/// A screen that has moved by itself for this long shows work. Drawing a question, or a resized one, takes less.
const WORK: Duration = Duration::from_secs(3);

/// What is drawn this soon after an arrow key or a move of the mouse is taken for its effect.
const TO_REDRAW: Duration = Duration::from_millis(400);

const BETWEEN_GLANCES: Duration = Duration::from_millis(250);

pub(super) struct Waiting {
    job: Arc<Job>,
    is_an_agent: bool,
    /// How much output and input there had been at the last glance.
    seen_output: u64,
    seen_inputs: u64,
    seen_navigations: u64,
    navigated_at: Option<Instant>,
    motion: Motion,
    /// When it last drew something new, or was given input.
    active_at: Instant,
    /// Since when it has been active with no silence.
    moving_since: Instant,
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
    Silent {
        /// Whether its screen showed work just before.
        has_worked: bool,
    },
    /// It seemed sure to be waiting, and now shows work though nobody has answered.
    Resumed,
    Answered {
        /// The session gets the input when this is dropped.
        input: HeldInput,
        /// It counts from the Unix epoch.
        silent_since: Duration,
        /// Whether its screen had just begun to move again, so that a tool may be running after all.
        has_moved_again: bool,
    },
}

impl Waiting {
    pub(super) fn new(job: Arc<Job>, is_an_agent: bool) -> Self {
        let now = Instant::now();
        let awaited_approvals = job.awaited_approvals.subscribe();
        Self {
            job,
            awaited_approvals,
            is_an_agent,
            seen_output: 0,
            seen_inputs: 0,
            seen_navigations: 0,
            navigated_at: None,
            motion: Motion::default(),
            active_at: now,
            moving_since: now,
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
        self.moving_since = self.active_at;
    }

    /// It may be cancelled, and called again.
    pub(super) async fn next_sign(&mut self, calls: &OpenCalls) -> Sign {
        loop {
            let input = async { (&mut self.pause.as_mut()?.next_input).await.ok() };
            tokio::select! {
                biased;
                Some(input) = input => {
                    if let Some(sign) = self.end_pause(input) {
                        return sign;
                    }
                }
                () = sleep_until(self.next_glance) => {
                    if let Some(sign) = self.glance(calls) {
                        return sign;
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
            }
        }
    }

    /// Returns `None` if output has come before `input`, and has shown that the silence was work.
    fn end_pause(&mut self, input: HeldInput) -> Option<Sign> {
        let Pause { since, is_sure, is_for_an_approval, .. } = *self.pause.as_ref()?;
        let was_waiting = is_sure || self.job.backlog.borrow().end() == self.seen_output;
        let has_moved_again =
            !is_for_an_approval && (self.has_moved() || self.active_at.elapsed() < SILENCE);
        self.resume();
        was_waiting.then_some(Sign::Answered { input, silent_since: since, has_moved_again })
    }

    fn awaits_an_approval(&self, calls: &OpenCalls) -> bool {
        // Where the model's calls cannot be seen, the approval is all that there is to go by.
        self.awaited_approvals
            .borrow()
            .iter()
            .any(|tool| calls.is_empty() || calls.are_held_up_by(tool))
    }

    /// Whether it has drawn something new since the last glance. In a pause, the effects of navigation do not count.
    fn has_moved(&mut self) -> bool {
        let navigations = self.job.navigations();
        if std::mem::replace(&mut self.seen_navigations, navigations) != navigations {
            self.navigated_at = Some(Instant::now());
        }
        let is_explained =
            self.is_sure() && self.navigated_at.is_some_and(|at| at.elapsed() < TO_REDRAW);
        let backlog = self.job.backlog.borrow();
        let seen_output = std::mem::replace(&mut self.seen_output, backlog.end());
        self.motion.shows_anything_new(backlog.since(seen_output)) && !is_explained
    }

    /// Returns whether it has moved or been given input since the last glance.
    fn note_activity(&mut self) -> bool {
        let seen_inputs = std::mem::replace(&mut self.seen_inputs, self.job.inputs());
        let is_active = self.has_moved() || self.seen_inputs != seen_inputs;
        if is_active {
            if self.active_at.elapsed() >= SILENCE {
                self.moving_since = Instant::now();
            }
            self.active_at = Instant::now();
        }
        is_active
    }

    fn shows_work(&self) -> bool {
        self.active_at.saturating_duration_since(self.moving_since) >= WORK
    }

    fn glance(&mut self, calls: &OpenCalls) -> Option<Sign> {
        self.next_glance = Instant::now() + BETWEEN_GLANCES;
        let awaits_an_approval = self.awaits_an_approval(calls);
        if self.note_activity() && !awaits_an_approval {
            if !self.is_sure() {
                self.pause = None;
            } else if self.shows_work() || !self.is_an_agent {
                self.pause = None;
                return Some(Sign::Resumed);
            }
        }
        let is_sure = awaits_an_approval || self.job.reads_single_keys();
        let can_wait = is_sure || (self.is_an_agent && self.job.has_an_open_pipe());
        let still_for = if awaits_an_approval { Duration::ZERO } else { self.active_at.elapsed() };
        let is_still = awaits_an_approval || still_for >= SILENCE;
        if self.pause.is_some() || !can_wait || !is_still {
            return None;
        }
        self.pause = Some(Pause {
            since: survey::now().saturating_sub(still_for),
            is_sure,
            is_for_an_approval: awaits_an_approval,
            next_input: self.job.hold_next_input(),
        });
        Some(Sign::Silent { has_worked: self.shows_work() && !awaits_an_approval })
    }
}
