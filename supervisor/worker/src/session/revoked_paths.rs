//! Taking a granted path from a running session.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use pinfold_planner::{Revocation, granted_paths, has_access};
use pinfold_policy::{Access, Content, FsCache, Plan, REVOKED, Refusal};
use pinfold_records::AuditEvent;
use pinfold_sys::lock;
use pinfold_workspace::HostFiles;

use super::Session;
use crate::blocking::blocking;
use crate::grant::Subject;

impl Session {
    /// Returns what the user is told.
    pub(super) async fn remove_path(self: &Arc<Self>, path: &Path) -> Result<Vec<String>, Refusal> {
        let _one_at_a_time = self.state.changing_paths.lock().await;
        let (session, path) = (self.clone(), path.to_owned());
        let notices = blocking(move || session.take_back(&path)).await?;
        // The new masks are watched from then on.
        self.check_now().await;
        Ok(notices)
    }

    /// Blocks.
    fn take_back(&self, path: &Path) -> Result<Vec<String>, Refusal> {
        let (id, name, before) = (&self.records.id, self.caller.show(path), self.plan());
        let fs_cache = FsCache::new(&HostFiles);
        let masked_late = lock(&self.state.masked_late).clone().into_iter();
        let Some(revocation) = Revocation::of(path, &before, masked_late, &fs_cache) else {
            return Ok(Vec::new());
        };
        if revocation.is_gone() {
            Arc::make_mut(&mut lock(&self.plan)).view.retain(|entry| !entry.at.starts_with(path));
            return Ok(vec![format!(
                "{name} is gone; if you renamed it, session {id} keeps it under its new name\n  to stop that, revoke the directory around it, or end the session"
            )]);
        }
        // If it can no longer be planned, it gets back only what it had at its start.
        let others = granted_paths(&before).filter(|(other, _)| other != path);
        let view = self.plan_again(others, None, &fs_cache).map(|(_, spec)| spec.view);
        let replanned = Plan { view: view.unwrap_or_default(), ..Plan::default() };

        let mut is_restored = true;
        if revocation.changes_nothing(&replanned) {
            self.unlist(path);
        } else if self.mount(&revocation.restoring(&self.first_plan, &replanned)).is_err() {
            is_restored = false;
            self.mount(&revocation.covering()).map_err(|error| {
                let cause = format!("cannot take {name} from session {id}: {error}");
                Refusal::new(cause, format!("end it: pinfold stop {id}"))
            })?;
        }
        // Its first plan does not say what it would have had there without a grant from its start.
        let is_from_its_start = granted_paths(&self.first_plan).any(|(it, _)| it == path);
        let may_lack_something = !is_restored || is_from_its_start || revocation.outer().is_some();
        let mut notices =
            Vec::from_iter(self.about_what_is_there(&revocation, path, may_lack_something));
        notices.extend(self.note_grants_lost_with(path, &before));
        Ok(notices)
    }

    fn unlist(&self, path: &Path) {
        let mut plan = lock(&self.plan);
        for entry in Arc::make_mut(&mut plan).view.iter_mut().filter(|entry| entry.at == path) {
            entry.origin = Some(REVOKED);
        }
    }

    fn about_what_is_there(
        &self,
        revocation: &Revocation<'_>,
        path: &Path,
        may_lack_something: bool,
    ) -> Option<String> {
        let (id, name, plan) = (&self.records.id, self.caller.show(path), self.plan());
        if let Some(outer) = revocation.outer().filter(|_| has_access(&plan, path, Access::Read)) {
            let verb = if has_access(&plan, path, Access::Write) { "write" } else { "read" };
            let outer = self.caller.show(&outer.at);
            return Some(format!("session {id} can still {verb} {name}, because it has {outer}"));
        }
        let is_empty = matches!(plan.entry_for(path)?.content, Content::Hidden(_));
        (is_empty && may_lack_something).then(|| {
            format!(
                "session {id} now finds {name} empty\n  if it needs a hook's script or a tool from there, start it again"
            )
        })
    }

    /// Puts on record the grants within `path` that could not be kept. Returns what the user is told.
    fn note_grants_lost_with(&self, path: &Path, before: &Plan) -> Vec<String> {
        let left: Vec<_> = granted_paths(&self.plan()).collect();
        let lost = granted_paths(before).filter(|grant| grant.0 != path && !left.contains(grant));
        let note = |(path, access): (PathBuf, Access)| {
            let (id, name) = (&self.records.id, self.caller.show(&path));
            self.records.queue(AuditEvent::Revoke(Subject::Path(path, access).audited()));
            format!(
                "session {id} has also lost its grant of {name}\n  if it needs that, allow it again"
            )
        };
        lost.map(note).collect()
    }
}
