//! What is left of a review once its work has been taken as a branch: the files that a branch cannot hold.
//!
//! The rest must not be offered again, since it would conflict with the user's merge of that branch.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use pinfold_policy::os_text::OsText;

use super::Review;
use super::differences::{Differences, keep_with_directories};
use crate::state_file;

const FILE: &str = "remainder.v1.json";

impl Review {
    pub(super) fn note_remainder<'p>(
        &self,
        paths: impl Iterator<Item = &'p Path>,
    ) -> io::Result<()> {
        let names: Vec<OsText> = paths.map(|path| self.name(path).into()).collect();
        state_file::save(&self.directory.join(FILE), &names)
    }

    /// A further session builds on all of the work.
    pub(super) fn forget_remainder(&self) -> io::Result<()> {
        state_file::remove(&self.directory.join(FILE))
    }

    pub(super) fn keep_the_remainder(&self, differences: &mut Differences) -> io::Result<()> {
        let Some(names) = state_file::load::<Vec<OsText>>(&self.directory.join(FILE))? else {
            return Ok(());
        };
        let paths: HashSet<PathBuf> = names.iter().map(|it| self.workspace().join(&it.0)).collect();
        // Directories are not on the list, and a nested repository needs even its empty ones.
        keep_with_directories(&mut differences.files, |it| {
            let is_beyond_a_branch = it.ignored.is_some() || self.is_gits(&it.path);
            paths.contains(&it.path) || (is_beyond_a_branch && !it.is_of_a_file())
        });
        differences.checkouts.remove(&0);
        Ok(())
    }
}
