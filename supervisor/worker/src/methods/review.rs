//! `diff`, `apply` and `discard`.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use pinfold_changes::review::{self, ApplyError, Request, Review};
use pinfold_policy::os_text::OsText;
use pinfold_policy::{Caller, FsCache, Refusal, printable};
use pinfold_protocol::{Applied, Apply, Bulk, Commit, Context, Diff, Discard, Discarded, GetDiff};
use pinfold_records::{AuditEvent, Auditor, LogOwner, SessionId};
use pinfold_workspace::HostFiles;

use super::history;
use super::past_session::{PastSession, file_change};
use crate::blocking::blocking;
use crate::call_error::CallError;
use crate::held::{self, Wording};
use crate::lookup::{self, Found};
use crate::session::{beside_sessions, remove_in_the_background};
use crate::worker::Worker;

/// A review session, and who asks about it.
struct OpenReview {
    id: String,
    name: Option<String>,
    directory: PathBuf,
    caller: Caller,
    auditor: Arc<Auditor>,
    log_owner: LogOwner,
    worker: Arc<Worker>,
}

impl OpenReview {
    async fn find(
        worker: &Arc<Worker>,
        context: Option<Context>,
        wanted: &str,
    ) -> Result<Self, CallError> {
        let is_direct = |id| {
            Refusal::new(
                format!("session {id} changed its workspace directly"),
                "start one with --review",
            )
        };
        Ok(Self::look_up(worker, context, wanted, true).await?.map_err(is_direct)?)
    }

    /// If the session is no review, this gives its id instead.
    async fn look_up(
        worker: &Arc<Worker>,
        context: Option<Context>,
        wanted: &str,
        must_have_ended: bool,
    ) -> Result<Result<Self, String>, CallError> {
        let (finder, given, name) = (worker.clone(), context.clone(), wanted.to_owned());
        let (store, caller, waiting) = blocking(move || {
            let store = finder.services.store(given.as_ref())?;
            let caller = finder
                .services
                .caller(&finder.services.context(given, None), &FsCache::new(&HostFiles))?;
            // A name may be in use in several projects, and by later sessions that were not reviews.
            let mut waiting = store.waiting_reviews(&name, &caller.directory);
            waiting.sort_by_key(|(_, review)| !caller.directory.starts_with(review.workspace()));
            let waiting = waiting.into_iter().next().map(|(record, _)| record.start.id);
            Ok::<_, Refusal>((store, caller, waiting))
        })
        .await?;
        let found = lookup::find(worker, context, waiting.as_deref().unwrap_or(wanted)).await?;
        if must_have_ended && matches!(found, Found::Running(_)) {
            return Err(Refusal::new(
                "that session is still running",
                format!("wait for it, or end it: pinfold stop {wanted}"),
            )
            .into());
        }
        let record = found.record();
        let Some(directory) = record.review() else { return Ok(Err(record.start.id)) };
        Ok(Ok(Self {
            id: record.start.id,
            name: record.start.name,
            directory,
            caller,
            auditor: store.auditor.clone(),
            log_owner: record.start.audit,
            worker: worker.clone(),
        }))
    }

    /// `None` once it has been decided.
    fn open(&self) -> Result<Option<Review>, Refusal> {
        Review::open(&self.directory, &self.caller.directory)
            .map_err(|error| self.unreadable(error))
    }

    fn lock(&self) -> Result<Vec<File>, Refusal> {
        Review::lock(&self.directory).map_err(|error| self.unreadable(error))?.ok_or_else(|| {
            Refusal::new(
                "a session is working in that review",
                "wait for it, or end it; `pinfold ps` lists it",
            )
        })
    }

    fn unreadable(&self, error: io::Error) -> Refusal {
        Refusal::new(
            format!("cannot read the review: {error}"),
            format!("its files are in {}", self.caller.show(&self.directory)),
        )
    }

    fn locate(&self, review: &Review, paths: &[OsText]) -> Vec<PathBuf> {
        super::locate(&self.caller, review.workspace(), paths)
    }

    fn audit(&self, what: AuditEvent) -> Result<(), Refusal> {
        self.auditor.write_or_refuse(self.log_owner, SessionId::parse(&self.id).as_ref(), what)
    }

    fn diff(&self, paths: &[OsText]) -> Result<Diff, Refusal> {
        let Some(review) = self.open()? else { return Ok(Diff::default()) };
        // What a lost session did to masked files would otherwise be applied without having been shown.
        if review.has_masked_copies()
            && let Some(_turn) =
                Review::lock(&self.directory).map_err(|error| self.unreadable(error))?
        {
            review.unmask().map_err(|error| self.unreadable(error))?;
        }
        let overview = review
            .overview(&self.locate(&review, paths), &self.caller)
            .map_err(|error| self.unreadable(error))?;
        let mut diff = Diff::default();
        for (top, changes) in overview.bulk {
            diff.bulk.push(Bulk { id: review.name(&top).into(), changes });
        }
        for commit in overview.commits {
            diff.commits
                .push(Commit { id: commit.id, what: format!("commit: {}", commit.subject) });
        }
        for review::Withdrawn { name, is_removed, id } in overview.withdrawn {
            let does = if is_removed { "removes" } else { "rewrites" };
            diff.commits.push(Commit { id, what: format!("{does} your {name}") });
        }
        for shown in overview.files {
            diff.patch += &shown.patch;
            diff.files.push(file_change(&shown, review.workspace()));
        }
        Ok(diff)
    }

    fn apply(&self, paths: &[OsText], branch: Option<&str>) -> Result<Applied, Refusal> {
        if branch.is_some() && !paths.is_empty() {
            return Err(Refusal::new(
                "a branch takes all of the work",
                "give `branch` or `paths`, and not both",
            ));
        }
        let _turn = self.lock()?;
        let Some(review) = self.open()? else {
            let notices = vec!["that review has been applied or discarded already".into()];
            return Ok(Applied { changes: 0, decided: true, notices });
        };
        let wording = Wording { caller: &self.caller, workspace: review.workspace() };
        let request = Request {
            paths: &self.locate(&review, paths),
            branch,
            label: self.name.as_deref().unwrap_or(&self.id),
            caller: &self.caller,
            witness: self.worker.services.witness(),
            permit: &|changes| self.audit(AuditEvent::Apply { changes }).map_err(io::Error::other),
        };
        let applied = review.apply(&request).map_err(|error| self.not_applied(error, wording))?;
        for event in held::events(&applied.report.held, held::redact) {
            self.auditor.write(self.log_owner, SessionId::parse(&self.id).as_ref(), event);
        }
        let notices = notices(&applied, request.label, wording);
        let decided = applied.decided.is_some();
        if let Some(review) = applied.decided {
            remove_in_the_background(review, &self.worker.services.activity);
        }
        Ok(Applied { changes: applied.changes, decided, notices })
    }

    fn not_applied(&self, error: ApplyError, wording: Wording<'_>) -> Refusal {
        let id = self.name.as_deref().unwrap_or(&self.id);
        match error {
            ApplyError::Conflicts(paths) => Refusal::new(
                format!("nothing was applied: you have changed these too{}", wording.list(&paths)),
                format!(
                    "take the work as a branch, and merge that: pinfold apply {id} --branch NAME\n  or set your own changes aside, or name the paths to take: pinfold apply {id} PATH..."
                ),
            ),
            ApplyError::Unchanged(path) => Refusal::new(
                format!("nothing was applied: there is no change at {}", wording.show(&path)),
                format!("`pinfold diff {id}` lists them"),
            ),
            ApplyError::StrandedOperation => Refusal::new(
                "nothing was applied: the session left a merge, a rebase or a cherry-pick unfinished, and you have committed or switched branch since",
                format!(
                    "go back to where it began, or finish or abort it inside: pinfold run --name {id} -- bash\n  or name the files to take: pinfold apply {id} PATH..."
                ),
            ),
            ApplyError::Branch(why) => Refusal::new(
                format!("cannot make the branch: {why}"),
                format!("choose another name, or leave out --branch: pinfold apply {id}"),
            ),
            ApplyError::Failed(error) => Refusal::new(
                format!("nothing was applied: {error}"),
                format!("mend that, and try again: pinfold apply {id}"),
            ),
            ApplyError::Unfinished(error) => Refusal::new(
                format!("only a part of the review is applied: {error}"),
                format!("mend that, and finish with: pinfold apply {id}"),
            ),
        }
    }

    fn discard(&self) -> Result<Discarded, Refusal> {
        let _turn = self.lock()?;
        // One that cannot be read can still be discarded.
        let notices = match self.open() {
            Ok(Some(review)) => self.roll_back(&review)?,
            _ => Vec::new(),
        };
        if Review::is_undecided(&self.directory) {
            self.audit(AuditEvent::Discard {})?;
        }
        let decided = Review::close(&self.directory).map_err(|error| {
            Refusal::new(
                format!("cannot remove the review: {error}"),
                format!("remove {} yourself", self.caller.show(&self.directory)),
            )
        })?;
        remove_in_the_background(decided, &self.worker.services.activity);
        Ok(Discarded { notices })
    }

    /// Takes back an apply that was cut short. Returns what the user should be told.
    fn roll_back(&self, review: &Review) -> Result<Vec<String>, Refusal> {
        let finish = format!("finish it: pinfold apply {}", self.id);
        let failed = |error| {
            Refusal::new(format!("cannot take back an apply that was cut short: {error}"), &finish)
        };
        if !review.is_half_applied().map_err(failed)? {
            return Ok(Vec::new());
        }
        let left = review.roll_back().map_err(failed)?;
        let left = left.ok_or_else(|| {
            Refusal::new(
                "this review is half applied, and may hold the only copy of some files",
                &finish,
            )
        })?;
        let mut notice = String::from("took back an apply that was cut short");
        if !left.is_empty() {
            let wording = Wording { caller: &self.caller, workspace: review.workspace() };
            notice += &format!(
                ", except in these files, which you have changed since{}",
                wording.list(&left)
            );
        }
        Ok(vec![notice])
    }
}

fn notices(applied: &review::Applied, id: &str, wording: Wording<'_>) -> Vec<String> {
    let mut notices = wording.report(&applied.report);
    if !applied.masked_left_out.is_empty() {
        notices.push(wording.left_out_of_review(&applied.masked_left_out));
    }
    for review::Beside { name, arrives_as } in &applied.beside {
        let (name, arrives_as) = (printable(name), printable(arrives_as));
        notices.push(format!("your {name} has moved too, so the session's is now {arrives_as}"));
    }
    for review::Withdrawn { name, is_removed, id } in &applied.withdrawn {
        let done = if *is_removed { "removed" } else { "rewritten" };
        notices.push(format!(
            "your {} was {done}, as in the session; it was at {id:.12}, which is kept",
            printable(name)
        ));
    }
    if applied.has_made_a_shallow_clone {
        notices.push("your repository is now a shallow clone, since a commit of the session's lacks a parent\n  `git log` stops at the commits in .git/shallow".into());
    }
    if let Some(branch) = &applied.unfollowed {
        notices.push(format!(
            "you have committed or switched branch meanwhile, so you stay where you are\n  the session's commits are on {}, for you to merge",
            printable(branch)
        ));
    }
    if !applied.changed_after_a_commit.is_empty() {
        notices.push(format!(
            "the session changed these again after its commits, so your files have both changes now{}\n  git merges only once they are set aside: `git add` them, and use `git merge --autostash`",
            wording.list(&applied.changed_after_a_commit)
        ));
    }
    if !applied.auto_run.is_empty() {
        notices.push(format!(
            "the branch changes files that run by themselves; read them before you check it out{}",
            wording.list(&applied.auto_run)
        ));
    }
    if !applied.left_out.is_empty() {
        notices.push(format!(
            "a branch cannot hold the changes to these, such as ignored files{}\n  `pinfold apply {id}` takes only these now, and `pinfold discard {id}` drops them",
            wording.list(&applied.left_out)
        ));
    }
    notices
}

pub(super) async fn diff(worker: &Arc<Worker>, request: GetDiff) -> Result<Diff, CallError> {
    let wanted = match request.session.clone() {
        Some(wanted) => wanted,
        None => PastSession::newest(worker, request.context.clone()).await?,
    };
    let review = match OpenReview::look_up(worker, request.context.clone(), &wanted, false).await? {
        Ok(review) => review,
        Err(id) => {
            let session = PastSession::find(worker, request.context.clone(), Some(id)).await?;
            return Ok(blocking(move || history::diff(&session, &request)).await?);
        }
    };
    if request.turn.is_some() {
        return Err(
            Refusal::new("a review is one change, and has no turns", "leave out --turn").into()
        );
    }
    let diff = blocking(move || review.diff(&request.paths)).await?;
    Ok(if request.brief { Diff { patch: String::new(), ..diff } } else { diff })
}

pub(super) async fn apply(worker: &Arc<Worker>, request: Apply) -> Result<Applied, CallError> {
    let review = OpenReview::find(worker, request.context, &request.session).await?;
    let (opened, review) = blocking(move || (review.open(), review)).await;
    let repository = opened.ok().flatten().map(|it| it.repository_state().to_owned());
    let applying = blocking(move || review.apply(&request.paths, request.branch.as_deref()));
    Ok(beside_sessions(worker.sessions.running(), repository.as_deref(), applying).await?)
}

pub(super) async fn discard(
    worker: &Arc<Worker>,
    request: Discard,
) -> Result<Discarded, CallError> {
    let review = OpenReview::find(worker, request.context, &request.session).await?;
    Ok(blocking(move || review.discard()).await?)
}
