//! `undo` and `redo`.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use pinfold_changes::checkpoints::{self, Outcome, Report, Request, Timeline, UndoError, What};
use pinfold_policy::{Refusal, printable};
use pinfold_protocol::{OnConflict, Redo, Remark, Undo, Undone};
use pinfold_records::{AuditEvent, Record, SessionId};

use super::history::{about_company, check_turn};
use super::past_session::{self, OpenTimeline, PastSession, file_change, git_changes, name};
use crate::blocking::blocking;
use crate::call_error::CallError;
use crate::held::{self, Wording};
use crate::services::Services;
use crate::session::beside_sessions;
use crate::table::MOST_ROWS;
use crate::turns::audited_paths;
use crate::worker::Worker;

pub(super) async fn undo(worker: &Arc<Worker>, request: Undo) -> Result<Undone, CallError> {
    let what = What::From(request.from.unwrap_or(1));
    carry_out(worker, what, request).await
}

pub(super) async fn redo(worker: &Arc<Worker>, request: Redo) -> Result<Undone, CallError> {
    let Redo { context, mut session, on_conflict, dry_run, expected } = request;
    if session.is_none() {
        let records = past_session::of_the_workspace(worker, context.clone()).await?;
        let undone = |record: Record| {
            Some((Timeline::undone_at(&record.checkpoints()?, &record.start.id)?, record.start.id))
        };
        let latest = blocking(move || records.into_iter().filter_map(undone).max()).await;
        session = Some(latest.ok_or_else(nothing_to_redo)?.1);
    }
    let request = Undo { context, session, on_conflict, dry_run, expected, ..Undo::default() };
    carry_out(worker, What::Redo, request).await
}

async fn carry_out(worker: &Arc<Worker>, what: What, request: Undo) -> Result<Undone, CallError> {
    let session =
        PastSession::find(worker, request.context.clone(), request.session.clone()).await?;
    let services = worker.services.clone();
    let repository = session.record.checkpoints().filter(|_| !request.dry_run);
    let undoing = blocking(move || Undoing { session, what, request }.carry_out(&services));
    Ok(beside_sessions(worker.sessions.running(), repository.as_deref(), undoing).await?)
}

struct Undoing {
    session: PastSession,
    what: What,
    request: Undo,
}

impl Undoing {
    fn carry_out(&self, services: &Services) -> Result<Undone, Refusal> {
        let Self { session, what, request } = self;
        let OpenTimeline { mut timeline, mut notices, has_held_changes } =
            session.require_checkpoints()?;
        if session.is_at_work && !request.dry_run {
            return Err(Refusal::new(
                format!("session {} is at work, and may be writing the same files", session.id()),
                format!(
                    "try again when it waits for you, or end it: pinfold stop {}",
                    session.id()
                ),
            ));
        }
        if let Some(turn) = request.from {
            check_turn(session, &timeline, turn)?;
        }
        let workspace = timeline.workspace().to_owned();
        let wording = Wording { caller: &session.caller, workspace: &workspace };
        let outcome = timeline.undo(&Request {
            what: *what,
            paths: &session.locate(&timeline, &request.paths),
            on_conflict: match request.on_conflict {
                OnConflict::Refuse => checkpoints::OnConflict::Refuse,
                OnConflict::Skip => checkpoints::OnConflict::Skip,
                OnConflict::Replace => checkpoints::OnConflict::Replace,
            },
            includes_the_users: request.include_mine,
            is_a_dry_run: request.dry_run,
            expected: request.expected.as_deref(),
            witness: services.witness(),
            permit: &|report| self.audit(report, wording).map_err(io::Error::other),
        });
        let Outcome { report, conflicts, spared, digest, guard } =
            outcome.map_err(|error| self.not_done(error, &timeline, wording))?;
        for event in held::events(&guard.held, held::redact) {
            session.store.auditor.write(session.record.start.audit, self.id().as_ref(), event);
        }
        notices.extend(wording.report(&guard));
        if *what != What::Redo {
            notices.extend(self.about_sessions_without_checkpoints());
            if !conflicts.is_empty() || !spared.is_empty() {
                notices.extend(about_company(&timeline));
            }
            if has_held_changes && guard.held.is_empty() {
                notices.push(
                    "held changes are not undone, and still wait; `pinfold held` lists them".into(),
                );
            }
        }
        if session.record.end.is_none() && !request.dry_run && !report.is_empty() {
            notices.push("the agent does not know of this; tell it before it goes on".into());
        }
        let remark = |(path, why): (PathBuf, checkpoints::Spared)| Remark {
            id: name(&path, &workspace),
            reason: why.words().into(),
        };
        Ok(Undone {
            session: session.id().into(),
            files: report.files.iter().map(|file| file_change(file, &workspace)).collect(),
            git: git_changes(&report, &workspace),
            conflicts: conflicts.iter().map(|path| name(path, &workspace)).collect(),
            spared: spared.into_iter().map(remark).collect(),
            digest,
            notices,
        })
    }

    fn id(&self) -> Option<SessionId> {
        SessionId::parse(self.session.id())
    }

    fn audit(&self, report: &Report, wording: Wording<'_>) -> Result<(), Refusal> {
        let files = report.files.iter().map(|file| file.path.as_path());
        let all: Vec<_> = files.chain(report.git.iter().map(|it| it.path.as_path())).collect();
        let (paths, more) = audited_paths(all.into_iter(), wording.workspace, held::redact);
        let event = match self.what {
            What::From(turn) => AuditEvent::Undo { turn, paths, more },
            What::Redo => AuditEvent::Redo { paths, more },
        };
        let PastSession { store, record, .. } = &self.session;
        store.auditor.write_or_refuse(record.start.audit, self.id().as_ref(), event)
    }

    /// Nothing records what such a session has changed.
    fn about_sessions_without_checkpoints(&self) -> Option<String> {
        let own = &self.session.record;
        let began_before_the_end_of = |one: &Record, other: &Record| {
            other.end.as_ref().is_none_or(|end| one.start.time < end.time)
        };
        let other = past_session::newest_first(&self.session.store).into_iter().find(|other| {
            other.start.id != own.start.id
                && other.start.workspace == own.start.workspace
                && !other.start.review
                && other.start.checkpoints.is_none()
                && began_before_the_end_of(own, other)
                && began_before_the_end_of(other, own)
        })?;
        Some(format!(
            "session {} ran here at the same time, with no checkpoints; what it changed during these turns is undone with them",
            other.start.id
        ))
    }

    fn about_a_later_session(&self) -> Option<String> {
        let own = &self.session.record.start;
        let later = past_session::newest_first(&self.session.store).into_iter().find(|other| {
            other.start.time > own.time
                && other.start.workspace == own.workspace
                && other.start.checkpoints.is_some()
        })?;
        Some(format!(
            "\n  if a later session changed them, undo that first: pinfold undo {}",
            later.start.id
        ))
    }

    fn not_done(&self, error: UndoError, timeline: &Timeline, wording: Wording<'_>) -> Refusal {
        let id = self.session.id();
        let (verb, done) =
            if self.what == What::Redo { ("redo", "redone") } else { ("undo", "undone") };
        let words = |error: io::Error| printable(&error.to_string());
        match error {
            UndoError::Conflicts(paths) => Refusal::new(
                format!(
                    "nothing was {done}: these have other changes too or may be your own work, which would be lost{}{}{}",
                    wording.list(&paths),
                    about_branches(&paths),
                    about_company(timeline).map(|it| format!("\n  {it}")).unwrap_or_default()
                ),
                format!(
                    "add --skip-conflicts to {verb} the rest, or --force to drop those changes too, which can be taken back{}",
                    self.about_a_later_session().unwrap_or_default()
                ),
            ),
            UndoError::Unchanged(path) => Refusal::new(
                format!("nothing was undone: those turns did not change {}", wording.show(&path)),
                format!("`pinfold history {id}` lists what they did"),
            ),
            UndoError::NothingToRedo => nothing_to_redo(),
            UndoError::Outdated => Refusal::new(
                format!(
                    "nothing was {done}: files have changed since you were shown what would happen"
                ),
                "try again",
            ),
            UndoError::Failed(error) => Refusal::new(
                format!("nothing was {done}: {}", words(error)),
                "mend that, and try again",
            ),
            UndoError::Interrupted(error) => Refusal::new(
                format!("only a part was {done}: {}", words(error)),
                format!(
                    "mend that, and run `pinfold {verb} {id}` again; it first takes that part back"
                ),
            ),
        }
    }
}

/// The name of a branch's file does not tell most people that their commits are at stake.
fn about_branches(conflicts: &[PathBuf]) -> String {
    let moved = |path: &PathBuf| {
        let branch = printable(path.to_str()?.split_once(".git/refs/heads/")?.1);
        Some(format!(
            "\n  {branch} has moved since, or is checked out or being rebased; --force would take any later commits off it"
        ))
    };
    conflicts.iter().filter_map(moved).take(MOST_ROWS).collect()
}

fn nothing_to_redo() -> Refusal {
    Refusal::new(
        "there is no undo to take back",
        "`pinfold history` marks the turns that are undone",
    )
}
