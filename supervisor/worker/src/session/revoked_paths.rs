//! Taking a granted path from a running session.

use std::path::Path;
use std::sync::Arc;

use pinfold_planner::{Revocation, granted_paths};
use pinfold_policy::{Entry, Refusal};
use pinfold_sys::lock;

use super::Session;
use crate::blocking::blocking;

impl Session {
    /// Returns what the user is told.
    pub(super) async fn remove_path(self: &Arc<Self>, path: &Path) -> Result<Vec<String>, Refusal> {
        let _one_at_a_time = self.state.changing_paths.lock().await;
        let (session, path) = (self.clone(), path.to_owned());
        blocking(move || session.take_back(&path)).await
    }

    /// Blocks.
    fn take_back(&self, path: &Path) -> Result<Vec<String>, Refusal> {
        let (id, name, plan) = (&self.records.id, self.caller.show(path), self.plan());
        let Some(revocation) = Revocation::of(path, &plan) else { return Ok(Vec::new()) };
        // Its first plan does not say what it would have had there without such a grant.
        let is_from_its_start = granted_paths(&self.first_plan).any(|(first, _)| first == path);
        if !is_from_its_start && self.restore(&revocation) {
            return Ok(Vec::new());
        }
        self.mount(&revocation.covering()).map_err(|error| {
            let cause = format!("cannot take {name} from session {id}: {error}");
            Refusal::new(cause, format!("end it: pinfold stop {id}"))
        })?;
        lock(&self.state.revoked_covers).push(revocation.cover());
        let notice = format!(
            "session {id} now finds {name} empty\n  if it needs a hook's script or a tool from there, start it again"
        );
        Ok(vec![notice])
    }

    /// Returns whether the session again has just what it had there at its start.
    fn restore(&self, revocation: &Revocation<'_>) -> bool {
        let covers = lock(&self.state.revoked_covers).clone();
        let is_uncovered =
            |entry: &&Entry| !covers.iter().any(|cover| entry.at.starts_with(&cover.at));
        let earlier: Vec<&Entry> =
            self.first_plan.view.iter().filter(is_uncovered).chain(&covers).collect();
        self.mount(&revocation.restoring(&earlier)).is_ok()
    }
}
