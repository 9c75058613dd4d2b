//! Settling with the guard of auto-run files, while a session runs and at its end. This blocks.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use pinfold_changes::after_move;
use pinfold_changes::guard::{Author, HeldChange, Report};
use pinfold_policy::Refusal;
use pinfold_records::{AuditEvent, Grant};
use pinfold_sys::lock;

use super::Session;
use crate::held::{self, Wording};

impl Session {
    /// Gives `work` the wording for where the workspace is now, since it may have been renamed.
    pub(crate) fn with_wording<T>(&self, work: impl FnOnce(Wording<'_>) -> T) -> T {
        work(Wording { caller: &self.caller, workspace: &self.workspace_now() })
    }

    /// Where the host has what the session sees at `path`, since the workspace may have been renamed.
    pub(super) fn path_on_the_host(&self, path: &Path) -> PathBuf {
        self.with_wording(|now| after_move(path, &self.workspace, now.workspace))
    }

    /// The reverse of [`Self::path_on_the_host`].
    pub(super) fn path_inside(&self, path: &Path) -> PathBuf {
        self.with_wording(|now| after_move(path, now.workspace, &self.workspace))
    }

    /// The session's processes must all be gone.
    pub(super) fn end_guard(&self) -> Report {
        let mut report = self
            .guard
            .end()
            .unwrap_or_else(|error| Report { faults: vec![error], ..Report::default() });
        report.held.retain(|change| !self.take_as_the_agents_answers(change));
        self.audit_holds(&report.held);
        report
    }

    /// A "don't ask again" is remembered for later sessions, and needs no second question.
    fn take_as_the_agents_answers(&self, change: &HeldChange) -> bool {
        // With nobody there, no person gave these answers.
        let Some(agent) = self.agent.filter(|_| self.job.was_attended()) else { return false };
        if !change.path.iter().any(|name| name == agent.settings_directory()) {
            return false;
        }
        let contents = change.contents();
        let Some(answers) =
            contents.and_then(|(before, after)| agent.answers_in(&change.path, &before, &after))
        else {
            return false;
        };
        let remembered = self
            .repo_state
            .update(|remembered| agent.merge_answers(&mut remembered.agent_answers, &answers));
        // Answers with no known author may have been given to an agent outside, and are not ours to drop.
        remembered.is_ok()
            && change.author == Author::Session
            && self
                .guard
                .held_changes()
                .and_then(|mut held| held.drop(&HashSet::from([change.number])))
                .is_ok()
    }

    /// Each is audited once, though a check and the end both report it.
    pub(super) fn audit_holds(&self, changes: &[HeldChange]) {
        let mut audited = lock(&self.state.audited_holds);
        let new: Vec<_> =
            changes.iter().filter(|change| audited.insert(change.number)).cloned().collect();
        for event in held::events(&new, |text| self.records.redact(text)) {
            self.records.queue(event);
        }
    }

    /// Makes real what the user has just consented to. Returns a notice if older changes to the same files stay held.
    pub(crate) fn keep(&self, group: &[HeldChange]) -> Result<Option<String>, Refusal> {
        let mut held = self.guard.held_changes().map_err(|error| self.repo_state.refusal(error))?;
        for (path, _) in held::audited(group) {
            self.records.write_or_refuse(AuditEvent::Grant(Grant::Change {
                path: self.records.redact(&path.to_string_lossy()),
            }))?;
        }
        let numbers = group.iter().map(|change| change.number).collect();
        held.keep(&numbers, false).map_err(|error| self.with_wording(|it| it.not_kept(error)))?;
        Ok(self.with_wording(|wording| wording.older(&held.older_than(group))))
    }

    /// Notes the user's no to a question about `group`. Blocks.
    pub(crate) fn decline_changes(&self, group: &[HeldChange]) -> std::io::Result<()> {
        self.guard.held_changes()?.decline(&group.iter().map(|change| change.number).collect())
    }
}
