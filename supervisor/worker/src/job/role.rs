//! Whether a client is a job's owner, or a guest.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use super::{Cause, Job};

/// Dropping an owner's role ends the job, unless the owner has detached.
pub(crate) struct ClientRole {
    pub(crate) job: Arc<Job>,
    /// Whether someone can answer a question.
    pub(crate) attended: bool,
    is_owner: AtomicBool,
    /// How long the job has, once its owner is gone.
    grace: Duration,
}

impl ClientRole {
    pub(crate) fn owner(job: &Arc<Job>, attended: bool, grace: Duration) -> Self {
        job.progress.send_modify(|progress| {
            progress.was_attended |= attended;
            progress.attendants += usize::from(attended);
        });
        Self { job: job.clone(), attended, is_owner: AtomicBool::new(true), grace }
    }

    pub(crate) fn guest(job: &Arc<Job>, attended: bool) -> Self {
        let role = Self::owner(job, attended, Duration::ZERO);
        role.is_owner.store(false, Relaxed);
        role
    }

    pub(crate) fn is_owner(&self) -> bool {
        self.is_owner.load(Relaxed)
    }

    /// Whether the job has an owner who is someone else.
    pub(crate) fn is_beside_the_owner(&self) -> bool {
        !self.is_owner() && self.job.has_owner()
    }

    /// Makes the client a guest. Returns whether it was the owner.
    pub(super) fn disown(&self) -> bool {
        let was_owners = self.is_owner.swap(false, Relaxed);
        if was_owners {
            self.job.backlog.send_modify(|backlog| backlog.held_at = None);
        }
        was_owners
    }

    pub(super) fn leave(&self) {
        if self.disown() {
            self.job.end(Cause::Client, self.grace);
        }
    }
}

impl Drop for ClientRole {
    fn drop(&mut self) {
        self.leave();
        self.job.progress.send_modify(|progress| progress.attendants -= usize::from(self.attended));
    }
}
