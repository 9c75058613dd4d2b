//! Notices that a repository's user gets when they first hold, and not at each start.

use std::collections::BTreeSet;

use pinfold_records::{Remembered, RepoState};

use crate::diagnostics::OrLog;

/// Beyond this many, those that no longer hold are forgotten.
const MOST_REMEMBERED: usize = 256;

/// Returns those of `notices` that the user has not had, and remembers them.
pub(super) fn untold(
    notices: &BTreeSet<String>,
    repo_state: &RepoState,
    remembered: &Remembered,
) -> Vec<String> {
    let new: Vec<String> = notices.difference(&remembered.told).cloned().collect();
    if !new.is_empty() {
        let note = |remembered: &mut Remembered| {
            if remembered.told.len() >= MOST_REMEMBERED {
                remembered.told.clear();
            }
            remembered.told.extend(notices.iter().cloned());
        };
        repo_state.update(note).or_log("remember which notices were given");
    }
    new
}
