//! A session's part in the guard of auto-run files: joining it, and settling with it at the end.
//! This blocks.

use std::collections::HashSet;
use std::io;

use pinfold_changes::guard::{Author, Beginning, Guard, HeldChange, Report, add_mounts};
use pinfold_claude::permissions;
use pinfold_policy::{FsCache, Refusal};

use super::Session;
use crate::audit::{Grant, What};
use crate::blueprint::{Blueprint, Site};
use crate::held::{self, Wording};
use crate::records::{SessionId, Store};
use crate::repository::Memory;
use crate::{Worker, lock};

/// Holds what lost sessions have left. Returns whether that has changed the workspace.
pub(super) fn recover(worker: &Worker, site: &Site, store: &Store) -> Result<bool, Refusal> {
    let report = Guard::recover(&site.repository.directory, &site.workspace.directories());
    let mut report = report.map_err(|error| site.repository.refusal(error))?;
    let fault = std::mem::take(&mut report.faults).pop();
    tell_the_next_session(worker, site, store, &report)?;
    if let Some(error) = fault {
        return Err(Refusal::new(
            format!(
                "cannot check what an earlier session did to the files that run outside: {error}"
            ),
            "mend that, and try again",
        ));
    }
    Ok(!report.held.is_empty())
}

/// Records the session's auto-run files. With `has_layers`, its view gets private copies of them.
pub(super) fn begin(
    worker: &Worker,
    id: &SessionId,
    site: &Site,
    blueprint: &mut Blueprint,
    has_layers: bool,
    fs_cache: &FsCache<'_>,
) -> io::Result<Guard> {
    let Site { workspace, repository, .. } = site;
    let scope = blueprint.scope(site, fs_cache);
    let Blueprint { view, profile, git, runs_claude, .. } = blueprint;
    let (guard, mounts) = Guard::begin(Beginning {
        repository: &repository.directory,
        id: id.as_str(),
        directories: workspace.directories(),
        scope,
        layers: if has_layers { workspace.layers(view, profile, fs_cache) } else { Vec::new() },
        // Claude saves its user's answers there, and only a layer shows that it was Claude.
        layer_to_make: runs_claude.then(|| workspace.root().join(".claude")),
        git: git.clone(),
        witness: worker.witness(),
    })?;
    match add_mounts(&mounts, view) {
        Ok(()) => Ok(guard),
        Err(error) => guard.end().and(Err(error)),
    }
}

/// For a session that did not start. What is held here, another session made.
pub(super) fn abandon(worker: &Worker, site: &Site, store: &Store, guard: &Guard) {
    // If this fails the session counts as lost, and the next launch settles it.
    if let Ok(report) = guard.end() {
        let _ = tell_the_next_session(worker, site, store, &report);
    }
}

/// Records holds that belong to no running session. The next one that starts here tells of them.
fn tell_the_next_session(
    worker: &Worker,
    site: &Site,
    store: &Store,
    report: &Report,
) -> Result<(), Refusal> {
    let troubles =
        Wording { caller: &site.caller, workspace: site.workspace.root() }.troubles(report);
    if troubles.is_empty() && report.held.is_empty() {
        return Ok(());
    }
    for event in held::events(&report.held, held::redact) {
        store.auditor.report(worker.keeper, None, event);
    }
    let note = |memory: &mut Memory| {
        memory.untold.extend(troubles.iter().map(|notice| held::redact(notice)));
        memory.has_untold_holds |= !report.held.is_empty();
    };
    site.repository.remember(note).map_err(|error| site.repository.refusal(error))
}

/// What earlier sessions had nobody to tell. A change that has been kept or dropped since is left out.
pub(super) fn take_untold(site: &Site, memory: Memory, guard: &Guard) -> Vec<String> {
    if memory.untold.is_empty() && !memory.has_untold_holds {
        return Vec::new();
    }
    let take = |memory: &mut Memory| {
        memory.has_untold_holds = false;
        std::mem::take(&mut memory.untold)
    };
    // If they cannot be crossed off, they are told again next time.
    let mut notices = site.repository.remember(take).unwrap_or(memory.untold);
    if memory.has_untold_holds {
        match guard.held_changes().and_then(|mut held| held.list()) {
            Ok(changes) => notices.extend(
                Wording { caller: &site.caller, workspace: site.workspace.root() }.held(&changes),
            ),
            Err(error) => notices.push(held::unchecked(&error)),
        }
    }
    notices
}

impl Session {
    /// Gives `work` the wording for where the workspace is now, since it may have been renamed.
    pub(super) fn with_wording<T>(&self, work: impl FnOnce(Wording<'_>) -> T) -> T {
        let workspace = self.guard.workspace().unwrap_or_else(|| self.workspace.clone());
        work(Wording { caller: &self.caller, workspace: &workspace })
    }

    /// The session's processes must all be gone.
    pub(super) fn end_guard(&self) -> Report {
        let mut report = self
            .guard
            .end()
            .unwrap_or_else(|error| Report { faults: vec![error], ..Report::default() });
        report.held.retain(|change| !self.take_as_claudes_answers(change));
        self.audit_holds(&report.held);
        report
    }

    /// A "don't ask again" is remembered for later sessions, and needs no second question.
    fn take_as_claudes_answers(&self, change: &HeldChange) -> bool {
        // With nobody there, no person gave these answers.
        if !self.is_claude
            || !self.job.was_attended()
            || !permissions::is_answers_file(&change.path)
        {
            return false;
        }
        let Some(answers) =
            change.contents().and_then(|(before, after)| permissions::added(&before, &after))
        else {
            return false;
        };
        let remembered = self
            .repository
            .remember(|memory| permissions::merge(&mut memory.claude_answers, &answers));
        // Answers with no known author may have been given to a Claude outside, and are not ours to drop.
        remembered.is_ok()
            && change.author == Author::Session
            && self
                .guard
                .held_changes()
                .and_then(|mut held| held.drop(&HashSet::from([change.number])))
                .is_ok()
    }

    /// Each is audited once, though a patrol and the end both report it.
    pub(super) fn audit_holds(&self, changes: &[HeldChange]) {
        let mut audited = lock(&self.audited_holds);
        let new: Vec<_> =
            changes.iter().filter(|change| audited.insert(change.number)).cloned().collect();
        for event in held::events(&new, |text| self.ledger.redact(text)) {
            self.ledger.report(event);
        }
    }

    /// Makes real what the user has just consented to.
    pub(super) fn keep(&self, group: &[HeldChange]) -> Result<(), Refusal> {
        let mut held = self.guard.held_changes().map_err(|error| self.repository.refusal(error))?;
        for (path, _) in held::audited(group) {
            self.ledger.commit(What::Grant(Grant::Change {
                path: self.ledger.redact(&path.to_string_lossy()),
            }))?;
        }
        let numbers = group.iter().map(|change| change.number).collect();
        held.keep(&numbers, false)
            .map(drop)
            .map_err(|error| self.with_wording(|wording| wording.not_kept(error)))
    }
}
