//! After the last process is gone: holding changes, and putting the end on record.
//!
//! Everything is held, and kept for the next session to tell, before anyone is asked. So whoever dies
//! during a question, client or worker, the answer is no and the user hears of it.

use std::sync::Arc;

use pinfold_changes::guard::HeldChange;
use pinfold_protocol::State;

use super::patrol::Patrol;
use super::{Session, notices};
use crate::job::{Cause, KILLED};
use crate::records::{End, Record};
use crate::{Worker, blocking, lock};

/// As `timeout` exits.
const TIMED_OUT: u8 = 124;

/// A session can make files without end.
const MOST_RECORDED: usize = 200;

/// What is left for a client to settle with the user.
pub(super) struct Aftermath {
    pub(super) held: Vec<HeldChange>,
    /// The notices that were kept for the next session, in case no client does.
    pub(super) kept: Vec<String>,
    pub(super) about_refusals: Option<String>,
}

/// `exited` is the command's status, unless it was killed. Returns the transcript's size.
pub(super) async fn conclude(
    worker: &Arc<Worker>,
    session: &Arc<Session>,
    exited: Option<u8>,
    cause: Option<Cause>,
    patrol: Patrol,
) -> u64 {
    let (job, mut kept) = (&session.job, patrol.stop().await);
    let checker = session.clone();
    let judge = worker.clone();
    let check = move || {
        for notice in checker.index_watch.notices(&checker.caller) {
            checker.job.tell(notice);
        }
        let lesson = checker.pupil.as_ref().map(|pupil| checker.job.tell(pupil.report(&checker)));
        (checker.end_guard(), checker.about_refusals(&judge).filter(|_| lesson.is_none()))
    };
    let (seal, (report, about_refusals)) = tokio::join!(job.seal(), blocking(check));
    session.await_execs().await;

    let (state, status) = match (cause, exited) {
        (Some(Cause::Timeout), _) => (State::Stopped, TIMED_OUT),
        (Some(_), _) => (State::Stopped, exited.unwrap_or(KILLED)),
        (None, Some(status)) => (State::Exited, status),
        // Out of memory, the kernel may choose the init.
        (None, None) if lock(&session.reached).contains("memory") => (State::Exited, KILLED),
        (None, None) => (State::Lost, KILLED),
    };
    if cause == Some(Cause::Timeout) {
        lock(&session.reached).insert("timeout");
    }
    notices::ended(state, cause, &session.limits).into_iter().for_each(|notice| job.tell(notice));
    for notice in session.with_wording(|wording| wording.troubles(&report)) {
        kept.push(notice.clone());
        job.tell(notice);
    }
    let held = report.held;
    let review = lock(&session.review).take();
    if let Some(review) = review {
        let (worker, ended) = (worker.clone(), session.clone());
        let conclude = move || {
            ended.with_wording(|it| {
                review.conclude(&worker, &ended.record(), it.workspace, it.caller)
            })
        };
        job.tell(blocking(conclude).await);
    }
    let unheard = job.unheard();
    kept.retain(|notice| unheard.contains(notice));
    let about_held = session.with_wording(|wording| wording.held(&held));
    let kept: Vec<String> = kept.iter().map(|notice| session.ledger.redact(notice)).collect();
    let mut notices = job.notices();
    // A patrol may have said the same.
    notices.retain(|notice| !about_held.contains(notice));
    notices.extend(about_held.into_iter().chain(about_refusals.clone()));

    let recorded = seal.as_ref().map_or(0, |seal| seal.size);
    let end = End {
        reason: cause.map(|cause| cause.name().into()),
        limits_reached: session.summary().limits_reached,
        output: Some(job.backlog.borrow().end()),
        refusals: Some(session.egress.refusal_count()),
        refused: session.refused(),
        tainted_by: session.tainted_by(),
        held: held
            .iter()
            .take(MOST_RECORDED)
            .map(|held| session.ledger.redact(&held.path.to_string_lossy()))
            .collect(),
        notices: notices.iter().map(|notice| session.ledger.redact(notice)).collect(),
        ..End::now(state, Some(status).filter(|_| state != State::Lost), seal)
    };
    let closer = session.clone();
    blocking(move || {
        if !kept.is_empty() || !held.is_empty() {
            // The record has the same notices, if this fails.
            let _ = closer.repository.remember(|memory| {
                memory.untold.extend(kept.clone());
                memory.has_untold_holds |= !held.is_empty();
            });
        }
        closer.gate.iter().for_each(|gate| gate.part(&closer.repository));
        let record = Record { end: Some(end), ..closer.record() };
        closer.ledger.close(record.clone());
        *lock(&closer.record) = record;
        *lock(&closer.aftermath) = Some(Aftermath { held, kept, about_refusals });
        *lock(&closer.scratch) = None;
    })
    .await;
    *lock(&session.place) = None;
    job.conclude(status, state);
    worker.sessions.retire(session, !job.has_owner());
    recorded
}
