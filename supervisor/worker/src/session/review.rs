//! Giving a session a private version of its workspace, and saying at its end what it did there.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use pinfold_changes::guard::HeldChanges;
use pinfold_changes::review::{Decided, Review, Taking};
use pinfold_policy::{Caller, Command, Entry, FsCache, Plan, Refusal};
use pinfold_sandbox::{Launcher, Preparing};
use serde_json::json;

use crate::blueprint::{Blueprint, Site};
use crate::records::{Record, SessionId, Store, remove_in_the_background};
use crate::{Worker, lock};

const BETWEEN_REPORTS: Duration = Duration::from_millis(100);

/// A session's hold on its review. Nobody else can use or decide the review meanwhile.
pub(super) struct OpenReview {
    directory: PathBuf,
    _in_use: File,
    /// Until its first session has started, a review is removed when this is dropped.
    is_unused: bool,
}

/// The session that began the review which is waiting under `name` in this workspace.
pub(super) fn waiting(store: &Store, name: &str, site: &Site) -> Option<SessionId> {
    let root = site.workspace.root();
    let waiting = store.waiting_reviews(name, root);
    waiting.iter().find(|(_, review)| review.workspace() == root)?.0.review_id()
}

impl OpenReview {
    /// Makes a new private version, and aims the blueprint's view at it.
    pub(super) fn take(
        worker: &Worker,
        launcher: &Launcher,
        directory: PathBuf,
        site: &Site,
        blueprint: &mut Blueprint,
        fs_cache: &FsCache<'_>,
    ) -> Result<Self, Refusal> {
        let can_mount = |entry: Entry| {
            let command = Command { directory: "/".into(), ..Command::default() };
            let plan = Plan { command, view: vec![entry], allow_reduced: true, ..Plan::default() };
            // Root's session owns its files only through a map, which an overlay does not take.
            site.caller.account.uid != 0
                && launcher.prepare(&plan, launcher.head_start()).and_then(Preparing::ready).is_ok()
        };
        let reported = Mutex::new(Instant::now());
        let progress = |done: usize, total: usize| {
            let mut reported = lock(&reported);
            if reported.elapsed() > BETWEEN_REPORTS {
                *reported = Instant::now();
                let event = json!({ "kind": "progress", "time": pinfold_audit::now(), "directory": site.caller.directory.to_string_lossy(), "done": done, "total": total });
                // This fails only when nobody is watching.
                let _ =
                    worker.events.send(Arc::new(event.as_object().cloned().unwrap_or_default()));
            }
        };
        let trees = site.workspace.directories();
        let held =
            HeldChanges::open(&site.repository.directory, &trees).and_then(|mut held| held.list());
        let taking = Taking {
            trees,
            repository: &site.repository.directory,
            scope: blueprint.scope(site, fs_cache),
            git: blueprint.git.clone(),
            held: &held.map_err(|error| site.repository.refusal(error))?,
            view: &blueprint.view,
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
        review.redirect(&mut blueprint.view).map_err(failed)?;
        Ok(open)
    }

    /// Aims the blueprint's view at the private version that the session `first` began.
    pub(super) fn resume(
        store: &Store,
        first: &SessionId,
        site: &Site,
        blueprint: &mut Blueprint,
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
        let review = Review::open(&directory, site.workspace.root()).map_err(failed)?;
        let mut review = review.ok_or_else(|| refuse(&"it has just been decided", "try again"))?;
        if review.is_half_applied().map_err(failed)? {
            return Err(refuse(
                &"it is half applied",
                &format!("finish that first: pinfold apply {first}"),
            ));
        }
        review.widen(&blueprint.scope(site, fs_cache)).map_err(failed)?;
        review.redirect(&mut blueprint.view).map_err(failed)?;
        blueprint.notices.push(format!(
            "this session continues the review {first}, so its changes will wait too\n  it does not see what you have changed since that began"
        ));
        Ok(Self { directory, _in_use: in_use, is_unused: false })
    }

    pub(super) fn note_started(&mut self) {
        self.is_unused = false;
    }

    /// Returns what the user is told. A review with no changes is decided here. Blocks.
    pub(super) fn conclude(
        self,
        worker: &Worker,
        record: &Record,
        workspace: &Path,
        caller: &Caller,
    ) -> String {
        let review = Review::open(&self.directory, workspace).ok().flatten();
        if review.is_some_and(|review| review.is_empty(caller).unwrap_or(false))
            && let Ok(decided) = Review::close(&self.directory)
        {
            remove_in_the_background(decided, worker.business.begin());
            return "the session changed nothing, so there is nothing to review".into();
        }
        let id = record.start.name.as_ref().unwrap_or(&record.start.id);
        format!(
            "the session's changes wait for your review\n  pinfold diff {id}\n  pinfold apply {id}, or pinfold discard {id}"
        )
    }
}

impl Drop for OpenReview {
    fn drop(&mut self) {
        if self.is_unused {
            // A sweep removes whatever this leaves.
            let _ = Review::close(&self.directory).and_then(Decided::remove);
        }
    }
}
