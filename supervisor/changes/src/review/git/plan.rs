//! Deciding what a review's commits, branches and staged files become in the user's repository.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use pinfold_policy::Caller;
use pinfold_policy::os_text::OsText;

use super::Checkout;
use super::references::{
    BRANCHES, Head, Name, References, Update, being_rebased, rebased_in, short,
};
use crate::Git;
use crate::git::IndexChanges;
use crate::git::{Mirror, Runner, shallow};
use crate::review::Review;
use crate::review::overlay::link_files;

/// A branch or a tag of the session's that arrives under another name, since the user's has moved too.
#[derive(Debug)]
pub struct Beside {
    pub name: String,
    pub arrives_as: String,
}

/// A branch or a tag of the user's that the session has removed, or moved off some of its commits.
#[derive(Clone, Debug)]
pub struct Withdrawn {
    pub name: String,
    pub is_removed: bool,
    /// What it names until then.
    pub id: String,
}

pub(in crate::review) struct GitPlan {
    pub(in crate::review) number: usize,
    pub(in crate::review) checkout: Checkout,
    pub(in crate::review) updates: Vec<Update>,
    pub(in crate::review) beside: Vec<Beside>,
    pub(in crate::review) withdrawn: Vec<Withdrawn>,
    /// Where the session left `HEAD`.
    pub(in crate::review) head: Head,
    pub(in crate::review) head_outcome: HeadOutcome,
    pub(super) index: IndexChanges,
    /// The session's new stashes, the oldest first.
    pub(super) stashes: Vec<(String, OsText)>,
    /// The user's repository, and the session's through its mirror.
    pub(in crate::review) host: Runner,
    pub(super) session: Runner,
    pub(super) session_objects: PathBuf,
    pub(super) base: References,
    pub(super) users: References,
    being_rebased: BTreeSet<Name>,
    pub(in crate::review) scratch: tempfile::TempDir,
}

/// What becomes of the user's `HEAD`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::review) enum HeadOutcome {
    /// The session did not move its own.
    Unmoved,
    /// It goes where the session's went, and the files with it.
    Follows,
    /// The user has moved it too. It stays, and what the session committed arrives only in its branch.
    Stays,
}

impl Review {
    /// With `keeps_head`, the user's `HEAD` stays whatever they did. `label` goes into new names.
    pub(in crate::review) fn plan_git(
        &self,
        number: usize,
        caller: &Caller,
        label: &str,
        keeps_head: bool,
    ) -> io::Result<GitPlan> {
        let checkout = self.checkouts[number].clone();
        let git = Git::or_the_systems(self.git.as_ref())?;
        let scratch = tempfile::tempdir_in(&self.directory)?;
        let mirror = self.mirror_session(&checkout, &scratch.path().join("session"))?;
        let session = mirror.runner(&git);
        mirror.keep_needed_boundaries(&git, &shallow::read(&checkout.git.common))?;
        let base_mirror = Mirror::at(&self.git_base(number));
        let base_runner = base_mirror.runner(&git).with("GIT_OBJECT_DIRECTORY", mirror.objects());
        let host = git.in_repository(&checkout.git.own, &checkout.top, caller);

        let (base, theirs, users) = (
            References::read(&base_runner)?,
            References::read(&session)?,
            References::read(&host)?,
        );
        let is_known =
            |id: &String| base.stashes.iter().chain(&users.stashes).any(|(known, _)| known == id);
        let mut being_rebased = being_rebased(&checkout.git.common);
        // The session may have finished a rebase that has stood still since the review began. If it has given the
        // rebase up, the commits that the user has made so far are on no branch, and their `HEAD` must stay.
        let mut has_given_up_a_rebase = false;
        if let Some(branch) = rebased_in(&checkout.git.own).filter(|_| users.head == base.head) {
            let tips = [theirs.head.id.as_ref(), theirs.ids.get(&branch)];
            let mut has_gone_on = false;
            for (so_far, tip) in tips.into_iter().filter_map(|tip| base.head.id.as_ref().zip(tip)) {
                has_gone_on |= is_ancestor(&session, so_far, tip)?;
            }
            has_given_up_a_rebase = !has_gone_on;
            if has_gone_on {
                being_rebased.remove(&branch);
            }
        }
        let mut plan = GitPlan {
            number,
            updates: Vec::new(),
            beside: Vec::new(),
            withdrawn: Vec::new(),
            head: theirs.head.clone(),
            head_outcome: HeadOutcome::Unmoved,
            index: IndexChanges::default(),
            stashes: theirs.stashes.iter().rev().filter(|(id, _)| !is_known(id)).cloned().collect(),
            host,
            session,
            session_objects: mirror.objects(),
            base,
            users,
            being_rebased,
            scratch,
            checkout,
        };
        plan.head_outcome =
            plan.outcome_for_head(&theirs, keeps_head || has_given_up_a_rebase, self)?;
        plan.plan_references(&theirs, label, keeps_head, self)?;
        let staged_in =
            |mirror: &Mirror| pinfold_workspace::git::staged(&mirror.own().join("index"));
        if plan.head_outcome != HeadOutcome::Stays && staged_in(&mirror) != staged_in(&base_mirror)
        {
            plan.index = IndexChanges::between(&base_runner, &plan.session, &plan.host, |path| {
                self.copy_of(&plan.checkout.top.join(path))
                    .and_then(|it| it.symlink_metadata().ok())
                    .map(|it| it.len())
            })?;
        }
        Ok(plan)
    }

    /// The session's objects are linked into the mirror, without the `info` by which they could lead to
    /// another repository's.
    fn mirror_session(&self, checkout: &Checkout, at: &Path) -> io::Result<Mirror> {
        let copy = self.copy_of_git(checkout)?;
        let mirror = Mirror::create(at, Mirror::storage_of(&checkout.git)?)?;
        mirror.copy_references(&copy)?;
        mirror.copy_index(&copy)?;
        let objects = checkout.git.common.join("objects");
        let overlay = self.overlays.iter().position(|overlay| overlay.path == objects);
        let written = overlay.map_or(copy.common.join("objects"), |number| self.upper_of(number));
        link_files(&written, &mirror.objects(), |within| !within.starts_with("info"))?;
        let lower = overlay.map(|number| self.lower_of(number)).filter(|lower| *lower != objects);
        mirror.borrow_objects(
            &lower.iter().chain([&objects]).map(PathBuf::as_path).collect::<Vec<_>>(),
        )?;
        Ok(mirror)
    }
}

fn is_ancestor(git: &Runner, older: &str, newer: &str) -> io::Result<bool> {
    Ok(git.ask(&["merge-base", "--is-ancestor", older, newer])?.is_some())
}

/// What becomes of one reference that the session has changed.
enum RefOutcome {
    Unchanged,
    Moves,
    ArrivesBeside,
}

impl GitPlan {
    fn outcome_for_head(
        &self,
        theirs: &References,
        keeps_head: bool,
        review: &Review,
    ) -> io::Result<HeadOutcome> {
        let (base, users) = (&self.base.head, &self.users.head);
        if theirs.head == *base && !self.checkout.has_unknown_base && !keeps_head {
            return Ok(HeadOutcome::Unmoved);
        }
        // An apply that was cut short may have moved the branch, and not yet `HEAD`.
        let has_their_id =
            users.branch.as_ref().is_some_and(|it| theirs.ids.get(it) == users.id.as_ref());
        let is_unmoved =
            users == base || *users == theirs.head || (users.branch == base.branch && has_their_id);
        let gets_the_branch = match &theirs.head.branch {
            None => true,
            Some(branch) => {
                self.users.ids.get(branch) == theirs.ids.get(branch)
                    && !self.is_in_use_elsewhere(branch, review)
                    || matches!(self.outcome_for(branch, theirs, true, review)?, RefOutcome::Moves)
            }
        };
        let follows =
            is_unmoved && gets_the_branch && !keeps_head && !self.checkout.has_unknown_base;
        Ok(if follows { HeadOutcome::Follows } else { HeadOutcome::Stays })
    }

    /// Whether a work tree outside the review has the branch checked out, or the user is rebasing it.
    fn is_in_use_elsewhere(&self, branch: &Name, review: &Review) -> bool {
        if self.being_rebased.contains(branch) {
            return true;
        }
        self.users.head.branch.as_ref() != Some(branch)
            && self
                .users
                .checked_out
                .get(branch)
                .is_some_and(|tree| !tree.starts_with(review.workspace()))
    }

    fn outcome_for(
        &self,
        name: &Name,
        theirs: &References,
        head_follows: bool,
        review: &Review,
    ) -> io::Result<RefOutcome> {
        let (base, new, old) =
            (self.base.ids.get(name), theirs.ids.get(name), self.users.ids.get(name));
        // A branch that moved under a work tree would make all its files look changed.
        let is_fixed = self.is_in_use_elsewhere(name, review)
            || (!head_follows && self.users.head.branch.as_ref() == Some(name));
        let is_a_tag = name.starts_with(b"refs/tags/");
        let moves = match (old, new) {
            _ if new == base || new == old => return Ok(RefOutcome::Unchanged),
            (_, None) if is_fixed || old != base => return Ok(RefOutcome::Unchanged),
            (_, None) => true,
            (None, Some(_)) => self.users.has_room_for(name),
            _ if old == base => true,
            (Some(old), Some(new)) if !is_a_tag && self.is_ancestor(new, old)? => {
                return Ok(RefOutcome::Unchanged);
            }
            (Some(old), Some(new)) => !is_a_tag && self.is_ancestor(old, new)?,
        };
        Ok(if moves && !is_fixed {
            RefOutcome::Moves
        } else if name.starts_with(b"refs/remotes/") {
            // The next fetch says where the remote's branch is.
            RefOutcome::Unchanged
        } else {
            RefOutcome::ArrivesBeside
        })
    }

    fn is_ancestor(&self, older: &str, newer: &str) -> io::Result<bool> {
        is_ancestor(&self.session, older, newer)
    }

    /// With `keeps_head`, the session's own branch is left to the caller.
    fn plan_references(
        &mut self,
        theirs: &References,
        label: &str,
        keeps_head: bool,
        review: &Review,
    ) -> io::Result<()> {
        let names: BTreeSet<Name> =
            self.base.ids.keys().chain(theirs.ids.keys()).cloned().collect();
        for name in
            names.iter().filter(|name| !keeps_head || theirs.head.branch.as_ref() != Some(name))
        {
            let new = theirs.ids.get(name).cloned();
            match (
                self.outcome_for(name, theirs, self.head_outcome == HeadOutcome::Follows, review)?,
                new,
            ) {
                // With the work on a branch of its own, none of the user's branches loses a commit.
                (RefOutcome::Moves, new) => self.plan_move(name, new, label, !keeps_head)?,
                (RefOutcome::ArrivesBeside, Some(id)) => self.put_beside(name, id, label),
                _ => {}
            }
        }
        let detached = theirs.head.id.clone().filter(|_| theirs.head.branch.is_none());
        if let Some(id) = detached.filter(|_| {
            self.head_outcome == HeadOutcome::Stays && !keeps_head && theirs.head != self.base.head
        }) {
            self.put_beside(&[BRANCHES, b"detached"].concat(), id, label);
        }
        Ok(())
    }

    /// Commits that a reference would no longer lead to are kept under `refs/pinfold/`.
    fn plan_move(
        &mut self,
        name: &Name,
        new: Option<String>,
        label: &str,
        may_withdraw: bool,
    ) -> io::Result<()> {
        let old = self.users.ids.get(name).cloned();
        let is_users_own = name.starts_with(BRANCHES) || name.starts_with(b"refs/tags/");
        if let Some(old) = old.as_ref().filter(|_| is_users_own)
            && !new.as_ref().is_some_and(|new| self.is_ancestor(old, new).unwrap_or(false))
        {
            if !may_withdraw {
                if let Some(new) = new {
                    self.put_beside(name, new, label);
                }
                return Ok(());
            }
            self.withdrawn.push(Withdrawn {
                name: short(name),
                is_removed: new.is_none(),
                id: old.clone(),
            });
            let kept: Name = format!("refs/pinfold/{old}").into();
            let is_merged = self
                .head
                .id
                .as_ref()
                .is_some_and(|head| self.is_ancestor(old, head).unwrap_or(false));
            if !is_merged && self.users.has_room_for(&kept) {
                self.users.ids.insert(kept.clone(), old.clone());
                self.updates.push(Update { name: kept, old: None, new: Some(old.clone()) });
            }
        }
        self.updates.push(Update { name: name.clone(), old, new });
        Ok(())
    }

    fn put_beside(&mut self, name: &[u8], id: String, label: &str) {
        let beside = self.users.name_beside(name, label, &id);
        self.beside.push(Beside { name: short(name), arrives_as: short(&beside) });
        if self.users.ids.insert(beside.clone(), id.clone()).is_none() {
            self.updates.push(Update { name: beside, old: None, new: Some(id) });
        }
    }

    /// Whether `path` keeps a merge or a rebase going that began at a commit which the user has since left.
    pub(in crate::review) fn is_stranded_operation(&self, path: &Path) -> bool {
        let marks =
            ["CHERRY_PICK_HEAD", "MERGE_HEAD", "REVERT_HEAD", "rebase-apply", "rebase-merge"];
        self.head_outcome != HeadOutcome::Follows
            && self.users.head != self.base.head
            && marks.iter().any(|mark| path.starts_with(self.checkout.git.own.join(mark)))
    }

    /// How many things it would change.
    pub(in crate::review) fn count(&self) -> usize {
        let moves_head = self.head_outcome == HeadOutcome::Follows && self.users.head != self.head;
        self.updates.len()
            + self.stashes.len()
            + usize::from(moves_head)
            + usize::from(!self.index.is_empty())
    }

    /// The branch that has the session's last commit, under the name that it arrives with.
    pub(in crate::review) fn branch_of_head(&self) -> Option<String> {
        let name = self.head.branch.as_deref().map_or("detached".into(), short);
        let beside = self.beside.iter().find(|beside| beside.name == name);
        let has_moved =
            self.updates.iter().any(|update| Some(&update.name) == self.head.branch.as_ref());
        beside.map(|beside| beside.arrives_as.clone()).or(has_moved.then_some(name))
    }

    /// Whether a new branch could have this name.
    pub(in crate::review) fn has_room_for(&self, name: &[u8]) -> bool {
        self.users.has_room_for(name)
    }
}
