//! What is left of a review once its work has been taken as a branch: the files that a branch cannot hold.
//!
//! The rest must not be offered again, since it would conflict with the user's merge of that branch.

use std::collections::HashSet;
use std::io;
use std::path::PathBuf;

use pinfold_policy::Caller;
use pinfold_policy::os_text::OsText;
use serde::{Deserialize, Serialize};

use super::Review;
use super::differences::{Difference, Differences, keep_with_directories};
use crate::{Git, state_file};

const FILE: &str = "remainder.v1.json";

#[derive(Serialize, Deserialize)]
struct Remainder {
    /// The id of the branch's last commit.
    tip: String,
    paths: Vec<OsText>,
}

impl Review {
    pub(super) fn note_remainder(&self, tip: String, left: &[&Difference]) -> io::Result<()> {
        let paths = left.iter().map(|it| self.name(&it.path).into()).collect();
        state_file::save(&self.directory.join(FILE), &Remainder { tip, paths })
    }

    /// A further session builds on all of the work.
    pub(super) fn forget_remainder(&self) -> io::Result<()> {
        state_file::remove(&self.directory.join(FILE))
    }

    /// Takes out what is on the branch, unless the user has deleted that without merging it.
    pub(super) fn keep_the_remainder(
        &self,
        differences: &mut Differences,
        caller: &Caller,
    ) -> io::Result<()> {
        let Some(Remainder { tip, paths }) = state_file::load(&self.directory.join(FILE))? else {
            return Ok(());
        };
        if self.is_on_a_branch(&tip, caller)? {
            let paths: HashSet<PathBuf> =
                paths.iter().map(|it| self.workspace().join(&it.0)).collect();
            keep_with_directories(&mut differences.files, |it| paths.contains(&it.path));
            differences.checkouts.remove(&0);
        }
        Ok(())
    }

    fn is_on_a_branch(&self, commit: &str, caller: &Caller) -> io::Result<bool> {
        let Some(checkout) = self.checkouts.first() else { return Ok(false) };
        let git = Git::or_the_systems(self.git.as_ref())?;
        let host = git.in_repository(&checkout.git.own, &checkout.top, caller);
        // Git fails if it no longer has the commit.
        let listed = host.run(&["for-each-ref", "--count=1", "--contains", commit, "refs/heads"]);
        Ok(listed.is_ok_and(|branches| !branches.is_empty()))
    }
}
