//! After the last process is gone: holding changes, and putting the end on record.
//!
//! Everything is held, and kept for the next session to tell, before anyone is asked. So whoever dies
//! during a question, client or worker, the answer is no and the user hears of it.

use std::sync::Arc;

use pinfold_changes::guard::HeldChange;
use pinfold_protocol::State;
use pinfold_records::{End, Record};
use pinfold_sys::lock;
use pinfold_transcript::Seal;
use pinfold_workspace::IndexWatch;

use super::conversations::carry_out_the_rest;
use super::learn::AccessLog;
use super::monitor::Monitor;
use super::turns::Follower;
use super::{Resources, Session, notices};
use crate::blocking::blocking;
use crate::diagnostics::OrLog;
use crate::job::{Cause, KILLED};
use crate::turns::Summary;

/// The `timeout` program exits with this too.
const TIMED_OUT: u8 = 124;

/// A session can make files without end.
const MOST_RECORDED: usize = 200;

/// What is left for a client to settle with the user.
pub(crate) struct PendingPrompts {
    pub(crate) held: Vec<HeldChange>,
    /// The notices that were kept for the next session, in case no client gives them.
    pub(crate) kept: Vec<String>,
    pub(crate) warnings: Vec<String>,
    pub(crate) about_refusals: Option<String>,
}

/// `exited` is the command's status, unless it was killed. Returns the transcript's size.
pub(super) async fn conclude(
    session: &Arc<Session>,
    resources: Resources,
    exited: Option<u8>,
    cause: Option<Cause>,
    monitor: Monitor,
    follower: Option<Follower>,
) -> u64 {
    let Resources {
        reservation,
        review,
        temporary,
        cache_layers,
        index_watch,
        signing,
        conversations,
        access_log,
        ..
    } = resources;
    let job = &session.job;
    let mut kept = monitor.stop().await;
    let ended = session.clone();
    let check = move || {
        let about_refusals = ended.tell_findings(&index_watch, access_log);
        let report = ended.end_guard();
        let exited = exited.filter(|_| cause.is_none());
        let about_changes = follower.map(|follower| follower.conclude(exited, &report.held));
        let differences = [signing.notices(&ended), ended.about_what_is_left()].concat();
        (about_refusals, report, about_changes.unwrap_or_default(), differences)
    };
    let carry_out = async {
        let conversations = conversations?;
        blocking(move || carry_out_the_rest(&*conversations)).await
    };
    let (seal, (about_refusals, report, about_changes, mut differences), about_conversations) =
        tokio::join!(job.seal(), blocking(check), carry_out);
    differences.extend(about_conversations);
    session.await_execs().await;

    let (state, status) = session.outcome(exited, cause);
    if let Some(notice) = notices::ended(state, cause, &session.limits.asked) {
        job.tell(notice);
    }
    let Summary { notice, mut warnings, about_uncovered } = about_changes;
    for notice in notice.into_iter().chain(warnings.clone()) {
        job.tell(notice);
    }
    let troubles = session.with_wording(|wording| wording.troubles(&report));
    for notice in about_uncovered.into_iter().chain(troubles).chain(differences) {
        kept.push(notice.clone());
        job.tell(notice);
    }
    if let Some(review) = review {
        let ended = session.clone();
        job.tell(blocking(move || review.conclude(&ended)).await);
    }
    let unheard = job.unheard();
    for notices in [&mut kept, &mut warnings] {
        notices.retain(|notice| unheard.contains(notice));
        notices.iter_mut().for_each(|notice| *notice = session.records.redact(notice));
    }
    let prompts = PendingPrompts { held: report.held, kept, warnings, about_refusals };

    let recorded = seal.as_ref().map_or(0, |seal| seal.size);
    let end = session.describe_end(state, status, cause, seal, &prompts);
    let ended = session.clone();
    blocking(move || {
        ended.put_on_record(end, prompts);
        drop((temporary, cache_layers));
    })
    .await;
    drop(reservation);
    job.conclude(status, state);
    recorded
}

impl Session {
    /// Tells of git's index, of clients that could not reach an allowed host, and of what `--learn` has found.
    /// Returns the notice of refused hosts. Blocks.
    fn tell_findings(
        &self,
        index_watch: &IndexWatch,
        access_log: Option<AccessLog>,
    ) -> Option<String> {
        let later = std::mem::take(&mut *lock(&self.state.index_watches));
        for notice in later.iter().chain([index_watch]).flat_map(|it| it.notices(&self.caller)) {
            self.job.tell(notice);
        }
        for (host, failure) in self.egress.failed_handshakes() {
            self.job.tell(notices::failed_handshake(&host, failure));
        }
        for failure in self.egress.untold_failures() {
            self.job.tell(failure);
        }
        let Some(access_log) = access_log else { return self.about_refusals() };
        // This names the refused hosts too.
        self.job.tell(access_log.report(self));
        None
    }

    fn outcome(&self, exited: Option<u8>, cause: Option<Cause>) -> (State, u8) {
        match (cause, exited) {
            (Some(Cause::Timeout), _) => {
                lock(&self.limits.reached).insert("timeout");
                (State::Stopped, TIMED_OUT)
            }
            (Some(Cause::Checkpoint), _) => (State::Stopped, pinfold_protocol::REFUSED),
            (Some(_), _) => (State::Stopped, exited.unwrap_or(KILLED)),
            (None, Some(status)) => (State::Exited, status),
            // Out of memory, the kernel may choose the init.
            (None, None) if lock(&self.limits.reached).contains("memory") => {
                (State::Exited, KILLED)
            }
            (None, None) => (State::Lost, KILLED),
        }
    }

    fn describe_end(
        &self,
        state: State,
        status: u8,
        cause: Option<Cause>,
        seal: Option<Seal>,
        prompts: &PendingPrompts,
    ) -> End {
        let about_held = self.with_wording(|wording| wording.held(&prompts.held));
        let mut notices = self.job.notices();
        // The monitor may have said the same.
        notices.retain(|notice| !about_held.contains(notice));
        notices.extend(about_held.into_iter().chain(prompts.about_refusals.clone()));
        let held = prompts.held.iter().take(MOST_RECORDED);
        End {
            reason: cause.map(|cause| cause.name().into()),
            limits_reached: self.limits.reached(),
            output: Some(self.job.backlog.borrow().end()),
            refusals: Some(self.egress.refusal_count()),
            refused: self.refused(),
            tainted_by: self.tainted_by(),
            held: held.map(|held| self.records.redact(&held.path.to_string_lossy())).collect(),
            notices: notices.iter().map(|notice| self.records.redact(notice)).collect(),
            ..End::now(state, Some(status).filter(|_| state != State::Lost), seal)
        }
    }

    /// Blocks.
    fn put_on_record(&self, end: End, prompts: PendingPrompts) {
        if !prompts.kept.is_empty() || !prompts.warnings.is_empty() || !prompts.held.is_empty() {
            let noted = self.repo_state.update(|remembered| {
                remembered.pending_notices.extend(prompts.kept.clone());
                if !prompts.warnings.is_empty() {
                    remembered
                        .pending_warnings
                        .insert(self.records.id.to_string(), prompts.warnings.clone());
                }
                remembered.has_unreported_holds |= !prompts.held.is_empty();
            });
            noted.or_log("keep notices for the next session");
        }
        if let Some(gate) = &self.gate {
            gate.on_end();
        }
        let record = Record { end: Some(end), ..self.record() };
        self.records.close(record.clone());
        *lock(&self.record) = record;
        *lock(&self.state.pending_prompts) = Some(prompts);
    }
}
