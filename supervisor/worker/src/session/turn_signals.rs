//! Calling for a checkpoint from outside the task that follows a session's turns.

use std::path::Path;
use std::sync::{Arc, Mutex};

use pinfold_sys::lock;
use tokio::sync::{Notify, oneshot};

use super::Session;

/// Each caller is told whether the session is at work.
#[derive(Default)]
pub(super) struct TurnSignals {
    pub(super) called: Notify,
    pub(super) callers: Mutex<Vec<(Reason, oneshot::Sender<bool>)>>,
}

#[derive(Clone, Copy)]
pub(super) enum Reason {
    ToCatchUp,
    DoubtBegins,
    DoubtEnds,
}

/// Awaits `work`, in which pinfold changes a project for its user. None of `sessions` that runs in the repository
/// with the state directory `repository` then takes those changes for its own alone.
pub(crate) async fn beside_sessions<T>(
    mut sessions: Vec<Arc<Session>>,
    repository: Option<&Path>,
    work: impl Future<Output = T>,
) -> T {
    sessions.retain(|session| Some(&*session.repo_state.directory) == repository);
    for session in &sessions {
        session.call_for_a_checkpoint(Reason::DoubtBegins).await;
    }
    let done = work.await;
    for session in &sessions {
        session.call_for_a_checkpoint(Reason::DoubtEnds).await;
    }
    done
}

impl Session {
    /// Takes a checkpoint now. Returns whether the session is at work, so that more changes may come at any time.
    pub(crate) async fn catch_up(&self) -> bool {
        self.call_for_a_checkpoint(Reason::ToCatchUp).await
    }

    /// Awaits the user's `answer` to a question about access, between two checkpoints.
    pub(super) async fn while_asking<T>(&self, answer: impl Future<Output = T>) -> T {
        self.call_for_a_checkpoint(Reason::DoubtBegins).await;
        let answer = answer.await;
        self.call_for_a_checkpoint(Reason::DoubtEnds).await;
        answer
    }

    async fn call_for_a_checkpoint(&self, reason: Reason) -> bool {
        let (caller, is_at_work) = oneshot::channel();
        lock(&self.state.turn_signals.callers).push((reason, caller));
        self.state.turn_signals.called.notify_one();
        tokio::select! {
            Ok(is_at_work) = is_at_work => is_at_work,
            _ = self.job.status() => false,
        }
    }
}
