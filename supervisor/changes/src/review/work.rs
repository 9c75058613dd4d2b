//! Finding all that applying a review would do, without changing anything of the user's.

use std::io;
use std::path::{Path, PathBuf};

use pinfold_policy::Caller;
use pinfold_workspace::autorun::{Format, LARGEST_JUDGED, OnConflict};

use super::Review;
use super::base::Base;
use super::differences::{Difference, find_obstacles, keep_named, leave_out};
use super::git::{GitPlan, HeadOutcome};
use crate::git::shallow;
use crate::{Blob, Node, state_file};

/// All that applying would do.
#[derive(Default)]
pub(super) struct Work {
    pub(super) files: Vec<Difference>,
    /// Files that the session committed, and that the work tree does not get since its `HEAD` stays.
    pub(super) left_to_branches: Vec<Difference>,
    /// Files that the session committed there and then changed again. The work tree gets them whole.
    pub(super) changed_after_a_commit: Vec<PathBuf>,
    pub(super) plans: Vec<GitPlan>,
    /// Whether the session has left a merge or a rebase unfinished, which the user could not finish where they are now.
    pub(super) has_a_stranded_operation: bool,
}

impl Work {
    fn leave_committed_files_to_branches(&mut self) -> io::Result<()> {
        for plan in self.plans.iter().filter(|plan| plan.head_outcome == HeadOutcome::Stays) {
            let committed = plan.committed()?;
            for it in &self.files {
                if plan.is_left_to_the_branch(
                    &committed,
                    &it.path,
                    it.after.as_ref(),
                    &it.source,
                )? {
                    self.left_to_branches.push(it.clone());
                } else if committed.contains_key(&it.path) {
                    self.changed_after_a_commit.push(it.path.clone());
                }
            }
        }
        leave_out(
            &mut self.files,
            &self.left_to_branches.iter().map(|it| it.path.clone()).collect(),
        );
        Ok(())
    }
}

impl Review {
    /// Whether there is nothing to apply.
    pub fn is_empty(&self, caller: &Caller) -> io::Result<bool> {
        let mut work = self.find_changes(&self.load_base()?, &[], caller, "review")?;
        if work.plans.iter().any(|plan| plan.count() > 0) {
            return Ok(false);
        }
        work.leave_committed_files_to_branches()?;
        Ok(work.files.is_empty())
    }

    pub(super) fn find_work(
        &self,
        base: &Base,
        paths: &[PathBuf],
        caller: &Caller,
        label: &str,
    ) -> io::Result<Work> {
        let mut work = self.find_changes(base, paths, caller, label)?;
        let mut arriving = work.files.iter().filter(|it| it.after.is_some());
        work.has_a_stranded_operation =
            arriving.any(|it| work.plans.iter().any(|plan| plan.is_stranded_operation(&it.path)));
        work.leave_committed_files_to_branches()?;
        work.plans.retain(|plan| plan.count() > 0);
        find_obstacles(&mut work.files);
        Ok(work)
    }

    fn find_changes(
        &self,
        base: &Base,
        paths: &[PathBuf],
        caller: &Caller,
        label: &str,
    ) -> io::Result<Work> {
        let mut differences = self.differences(base)?;
        self.keep_the_remainder(&mut differences, caller)?;
        let mut work = Work { files: differences.files, ..Work::default() };
        if !paths.is_empty() {
            keep_named(&mut work.files, paths);
        }
        self.merge_configurations(&mut work.files)?;
        work.files.retain(|it| !self.cuts_history_short(it));
        let is_asked_for = |number: &usize| {
            paths.is_empty() || paths.iter().any(|path| self.names_git(*number, path))
        };
        for number in differences.checkouts.into_iter().filter(is_asked_for) {
            work.plans.push(self.plan_git(number, caller, label, false)?);
        }
        Ok(work)
    }

    /// Whether it adds to a list of a shallow clone's last commits. The commits bring what they need of that.
    fn cuts_history_short(&self, difference: &Difference) -> bool {
        let mut commons = self.checkouts.iter().map(|it| &it.git.common);
        let common = commons.find(|common| difference.path == common.join(shallow::FILE));
        common.zip(difference.source.parent()).is_some_and(|(users, theirs)| {
            difference.after.is_some() && !shallow::read(theirs).is_subset(&shallow::read(users))
        })
    }

    /// Whether naming `path` asks for a checkout's commits.
    pub(super) fn names_git(&self, number: usize, path: &Path) -> bool {
        self.checkouts[number].top.join(".git").starts_with(path)
    }

    /// Git's configuration changes at every push and new branch, so it is merged key by key.
    fn merge_configurations(&self, files: &mut Vec<Difference>) -> io::Result<()> {
        for (number, checkout) in self.checkouts.iter().enumerate() {
            let path = checkout.git.common.join("config");
            let Some(index) = files.iter().position(|it| it.path == path) else { continue };
            let difference = &mut files[index];
            let read = |path: &Path| pinfold_sys::read_real(path, LARGEST_JUDGED).ok();
            let versions = (read(&self.base_config(number)), read(&path), read(&difference.source));
            let ((Some(base), Some(ours), Some(theirs)), Some(Node::File { mode, .. })) =
                (versions, &difference.before)
            else {
                continue;
            };
            let Some(merged) = Format::GitConfig.merge(&base, &ours, &theirs, OnConflict::Fail)
            else {
                continue;
            };
            if merged == ours {
                files.remove(index);
                continue;
            }
            let source = self.directory.join(format!("merged-config-{number}"));
            state_file::write(&source, &merged)?;
            difference.after =
                Some(Node::File { mode: *mode, blob: Blob::of(&std::fs::File::open(&source)?)? });
            difference.source = source;
            difference.conflicts = false;
        }
        Ok(())
    }
}
