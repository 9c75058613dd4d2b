//! Giving a session a private version of its workspace, and saying at its end what it did there.

use std::fs::File;
use std::io;
use std::path::PathBuf;

use pinfold_changes::guard::HeldChanges;
use pinfold_changes::review::{Decided, Review, Taking};
use pinfold_planner::{RequestContext, SessionSpec};
use pinfold_policy::{Command, Entry, FsCache, Plan, Refusal};
use pinfold_records::{SessionId, Store};
use pinfold_sandbox::Preparing;

use super::Session;
use crate::activity::Activity;
use crate::diagnostics::OrLog;
use crate::progress;
use crate::services::Services;

/// A session's hold on its review. Nobody else can use or decide the review meanwhile.
pub(crate) struct ReviewCopy {
    directory: PathBuf,
    _in_use: File,
    /// Until its first session has started, a review is removed when this is dropped.
    is_unused: bool,
}

/// The session that began the review which is waiting under `name` in this workspace.
pub(crate) fn waiting_review(
    store: &Store,
    name: &str,
    context: &RequestContext,
) -> Option<SessionId> {
    let root = context.workspace.root();
    let waiting = store.waiting_reviews(name, root);
    waiting.iter().find(|(_, review)| review.workspace() == root)?.0.review_id()
}

impl ReviewCopy {
    /// Makes a new private version, and aims `view` at it.
    pub(crate) fn take(
        services: &Services,
        directory: PathBuf,
        context: &RequestContext,
        spec: &SessionSpec,
        view: &mut Vec<Entry>,
        fs_cache: &FsCache<'_>,
    ) -> Result<Self, Refusal> {
        let launcher = services.launcher()?;
        let can_mount = |entry: Entry| {
            let command = Command { directory: "/".into(), ..Command::default() };
            let plan = Plan { command, view: vec![entry], allow_reduced: true, ..Plan::default() };
            // Root's session owns its files only through a map, which an overlay does not take.
            context.caller.account.uid != 0
                && launcher.prepare(&plan, launcher.head_start()).and_then(Preparing::ready).is_ok()
        };
        let progress = progress::reporter(services, &context.caller, "review");
        let trees = context.workspace.directories();
        let held = HeldChanges::open(&context.repo_state.directory, &trees)
            .and_then(|mut held| held.list());
        let taking = Taking {
            trees,
            repository: &context.repo_state.directory,
            scope: spec.scope(view, context, fs_cache),
            git: spec.git.clone(),
            held: &held.map_err(|error| context.repo_state.refusal(error))?,
            view,
            can_mount: &can_mount,
            progress: &progress,
        };
        let failed = |error: io::Error| {
            Refusal::new(
                format!("cannot copy the workspace for review: {error}"),
                "free some space in pinfold's state directory, or run without --review",
            )
        };
        let review = Review::take(&directory, &taking).map_err(failed)?;
        let in_use = Review::lock_for_session(&directory)
            .and_then(|lock| lock.ok_or(io::ErrorKind::ResourceBusy.into()));
        let open = Self { directory, _in_use: in_use.map_err(failed)?, is_unused: true };
        review
            .redirect(view)
            .and_then(|()| review.mask(&spec.secret_files, view))
            .map_err(failed)?;
        Ok(open)
    }

    /// Aims `view` at the private version that the session `first` began.
    pub(crate) fn resume(
        store: &Store,
        first: &SessionId,
        context: &RequestContext,
        spec: &SessionSpec,
        view: &mut Vec<Entry>,
        fs_cache: &FsCache<'_>,
    ) -> Result<Self, Refusal> {
        let directory = store.review_of(first);
        let refuse = |why: &dyn std::fmt::Display, fix: &str| {
            Refusal::new(format!("cannot continue the review {first}: {why}"), fix)
        };
        let failed =
            |error: io::Error| refuse(&error, "choose another name, to start a new review");
        let in_use = Review::lock_for_session(&directory).map_err(failed)?;
        let in_use = in_use.ok_or_else(|| {
            refuse(&"it is in use", "wait for its session, or choose another name")
        })?;
        let review = Review::open(&directory, context.workspace.root()).map_err(failed)?;
        let mut review = review.ok_or_else(|| refuse(&"it has just been decided", "try again"))?;
        if review.is_half_applied().map_err(failed)? {
            return Err(refuse(
                &"it is half applied",
                &format!("finish that first: pinfold apply {first}"),
            ));
        }
        review.continue_with(&spec.scope(view, context, fs_cache)).map_err(failed)?;
        review
            .redirect(view)
            .and_then(|()| review.mask(&spec.secret_files, view))
            .map_err(failed)?;
        Ok(Self { directory, _in_use: in_use, is_unused: false })
    }

    pub(crate) fn note_started(&mut self) {
        self.is_unused = false;
    }

    /// Returns what the user is told. A review with no changes is decided here. Blocks.
    pub(super) fn conclude(self, session: &Session) -> String {
        let review =
            session.with_wording(|wording| Review::open(&self.directory, wording.workspace));
        let review = review.or_log("open a review").flatten();
        let unmasked = review.as_ref().map_or(Ok(()), |review| unmask(review, session));
        if let Err(error) = &unmasked {
            session.job.tell(format!(
                "cannot bring the changes to masked files into the review yet: {error}\n  `pinfold apply` tries again"
            ));
        }
        if unmasked.is_ok()
            && review.and_then(|review| review.is_empty(&session.caller).or_log("read a review"))
                == Some(true)
            && let Some(decided) = Review::close(&self.directory).or_log("close an empty review")
        {
            remove_in_the_background(decided, &session.services.activity);
            return "the session changed nothing, so there is nothing to review".into();
        }
        let start = session.record().start;
        let id = start.name.unwrap_or(start.id);
        format!(
            "the session's changes wait for your review\n  pinfold diff {id}\n  pinfold apply {id}, or pinfold discard {id}"
        )
    }
}

/// It also tells of the edits that an earlier session left out, if that was lost.
fn unmask(review: &Review, session: &Session) -> io::Result<()> {
    review.unmask()?;
    let left_out = review.left_out()?;
    if left_out.is_empty() {
        return Ok(());
    }
    session.job.tell(session.with_wording(|wording| wording.left_out_of_review(&left_out)));
    review.forget_left_out()
}

impl Drop for ReviewCopy {
    fn drop(&mut self) {
        if self.is_unused {
            // A sweep removes whatever this leaves.
            let _ = Review::close(&self.directory).and_then(Decided::remove);
        }
    }
}

/// Nobody should have to wait while a large tree is removed. If this is cut short, a sweep finishes it.
pub(crate) fn remove_in_the_background(decided: Decided, activity: &Activity) {
    let busy = activity.begin();
    tokio::task::spawn_blocking(move || {
        decided.remove().or_log("remove a decided review");
        drop(busy);
    });
}
