//! Keeping track of the directories that have auto-run files, however deep they lie.
//!
//! They are looked for when a session begins and when one ends. In between, only the known ones are checked.

use std::io;
use std::time::Duration;

use pinfold_workspace::Survey;
use pinfold_workspace::autorun::Scope;

use super::state::State;
use crate::node::TICK;

impl State {
    pub(super) fn note_sites(&mut self, scope: &Scope, survey: &Survey) {
        for site in scope.sites_in(survey) {
            self.run.sites.insert(&site, ());
        }
    }

    /// Looks again through all that the running sessions can write. What has not changed since the
    /// `earlier` survey is not listed again.
    pub(super) fn find_sites(&mut self, earlier: Option<&Survey>) -> io::Result<()> {
        // Version 1 did not record deep files, so the user's own would all look new.
        if self.run.is_from_version_1 {
            return Ok(());
        }
        let began = Duration::from_nanos(self.run.began.unsigned_abs()).saturating_sub(TICK);
        for scope in self.run.scopes.clone().iter().map(Scope::current) {
            let survey = Survey::of_sites(&scope.extent(), scope.listed(), earlier, began)?;
            self.note_sites(&scope, &survey);
        }
        Ok(())
    }
}
