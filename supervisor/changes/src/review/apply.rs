//! Making a review's changes on the host, or discarding them.
//!
//! Git's objects go first, and git locks the references. Then the writer changes the files, all or none,
//! and only then do the references move.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pinfold_policy::Caller;
use pinfold_workspace::{Survey, survey};
use serde::{Deserialize, Serialize};

use super::base::{Base, Original};
use super::differences::{Difference, leave_out};
use super::git::{GitPlan, HeadOutcome};
use super::work::Work;
use super::{Beside, Decided, Review, Withdrawn};
use crate::git::{Mirror, shallow};
use crate::guard::{Applying, Beginning, Guard, Report, Witness};
use crate::writer::Recovered;
use crate::{Node, Store, WriteError, Writer, state_file};

pub struct Request<'a> {
    /// Only what lies under these is applied. With none, all is.
    pub paths: &'a [PathBuf],
    /// If given, the work becomes this new branch, and no file is changed.
    pub branch: Option<&'a str>,
    /// The review's name or id, for a branch that must arrive beside the user's.
    pub label: &'a str,
    pub caller: &'a Caller,
    pub witness: Option<Arc<dyn Witness>>,
    /// It is asked once it is known how many changes can be made, and before any is.
    pub permit: &'a dyn Fn(usize) -> io::Result<()>,
}

#[derive(Default)]
pub struct Applied {
    pub changes: usize,
    pub beside: Vec<Beside>,
    pub withdrawn: Vec<Withdrawn>,
    /// The session's branch, if the user's `HEAD` has moved too and so did not follow it.
    pub unfollowed: Option<String>,
    /// With `unfollowed`, the files that the session committed and then changed again. They are applied whole.
    pub changed_after_a_commit: Vec<PathBuf>,
    /// With a branch, the files and ignored directories that it could not take.
    pub left_out: Vec<PathBuf>,
    /// The masked files whose edits were left out, if their session could not say so.
    pub masked_left_out: Vec<PathBuf>,
    /// With a branch, the auto-run files that it changes.
    pub auto_run: Vec<PathBuf>,
    /// Whether its commits have made a shallow clone of a repository that was none.
    pub has_made_a_shallow_clone: bool,
    /// What became of auto-run files.
    pub report: Report,
    /// Set if nothing is left to apply.
    pub decided: Option<Decided>,
}

#[derive(Debug)]
pub enum ApplyError {
    /// Nothing was changed.
    Conflicts(Vec<PathBuf>),
    /// This path was named and has no change. Nothing was changed.
    Unchanged(PathBuf),
    /// The session is in the middle of a merge or the like, and the user has left where that began. Nothing was changed.
    StrandedOperation,
    /// The branch cannot be made, for this reason. Nothing was changed.
    Branch(&'static str),
    /// Nothing was changed.
    Failed(io::Error),
    /// Some of it is on the host. It must be applied again, and cannot be discarded.
    Unfinished(io::Error),
}

impl From<io::Error> for ApplyError {
    fn from(error: io::Error) -> Self {
        Self::Failed(error)
    }
}

/// How far an apply has come. There is none on record between applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Progress {
    /// The writer's journal says more.
    Begun,
    /// That version wrote no journal, so its apply cannot be rolled back.
    CutShortByVersion1,
}

impl Progress {
    const FILE: &str = "applying.v2.json";

    pub(super) fn load(review: &Path) -> io::Result<Option<Self>> {
        state_file::load(&review.join(Self::FILE))
    }

    pub(super) fn save(self, review: &Path) -> io::Result<()> {
        state_file::save(&review.join(Self::FILE), &self)
    }

    fn clear(review: &Path) -> io::Result<()> {
        state_file::remove(&review.join(Self::FILE))
    }
}

impl Review {
    /// Whether an apply was cut short, and has yet to be finished or rolled back.
    pub fn is_half_applied(&self) -> io::Result<bool> {
        Ok(Progress::load(&self.directory)?.is_some())
    }

    /// Takes back an apply that was cut short, if that is possible. Returns the paths that stay as they
    /// are because the user has changed them since, or `None` if the apply must be finished instead.
    pub fn roll_back(&self) -> io::Result<Option<Vec<PathBuf>>> {
        if !self.is_half_applied()? {
            return Ok(Some(Vec::new()));
        }
        let store = Store::at(self.repository.join("store"));
        match Writer::new(&store, &self.directory).recover()? {
            Recovered::RolledBack(left)
                if Progress::load(&self.directory)? == Some(Progress::Begun) =>
            {
                Progress::clear(&self.directory).map(|()| Some(left))
            }
            _ => Ok(None),
        }
    }

    /// The review is held to the same rules as a session. A change to an auto-run file is held, unless it
    /// is harmless or that very file is among the request's paths.
    pub fn apply(&self, request: &Request<'_>) -> Result<Applied, ApplyError> {
        if !self.workspace().is_dir() {
            let gone = "its project is no longer there; run this from where the project is now";
            return Err(crate::node::naming(self.workspace(), io::Error::other(gone)).into());
        }
        let was_unfinished = self.roll_back()?.is_none();
        if was_unfinished && request.branch.is_some() {
            return Err(ApplyError::Branch(
                "an earlier apply has changed the work tree, and must be finished",
            ));
        }
        // Its last session may have been lost before it could do this.
        self.unmask()?;
        let mut base = self.load_base()?;
        let directories: Vec<PathBuf> = self.trees.iter().map(|tree| tree.path.clone()).collect();
        let lost = Guard::recover(&self.repository, &directories)?;
        let id = format!("apply-{}", crate::node::now());
        let survey =
            Survey::of_sites(&self.scope.extent(), self.scope.listed(), None, survey::now())?;
        let mut guard = Applying::begin(&Beginning {
            repository: &self.repository,
            id: &id,
            directories: directories[..1].into(),
            scope: self.scope.clone(),
            survey: survey.into(),
            layers: Vec::new(),
            masked: Vec::new(),
            layer_to_make: None,
            git: self.git.clone(),
            witness: request.witness.clone(),
        })?;

        let shallow_clones =
            || self.checkouts.iter().filter(|it| !shallow::read(&it.git.common).is_empty()).count();
        let shallow_before = shallow_clones();
        let mut written = None;
        let applied = match request.branch {
            Some(branch) => self.apply_as_branch(&base, branch, request),
            None => self.apply_to_work_tree(
                &mut base,
                request,
                was_unfinished,
                &mut guard,
                &mut written,
            ),
        };
        let report = guard.finish(written.as_ref());
        let mut applied = applied?;
        applied.report = report.map_err(ApplyError::Unfinished)?;
        applied.report.held.extend(lost.held);
        applied.has_made_a_shallow_clone = shallow_clones() > shallow_before;
        applied.masked_left_out = self.left_out().map_err(ApplyError::Unfinished)?;
        Progress::clear(&self.directory).map_err(ApplyError::Unfinished)?;
        let is_all = request.paths.is_empty() && applied.left_out.is_empty();
        if is_all || (request.branch.is_none() && self.is_empty(request.caller)?) {
            applied.decided = Some(Self::close(&self.directory)?);
        } else {
            self.forget_left_out()?;
        }
        Ok(applied)
    }

    /// `written` is set to the changed paths as soon as the files are on the host.
    fn apply_to_work_tree(
        &self,
        base: &mut Base,
        request: &Request<'_>,
        was_unfinished: bool,
        guard: &mut Applying,
        written: &mut Option<HashSet<PathBuf>>,
    ) -> Result<Applied, ApplyError> {
        let Work { mut files, plans, changed_after_a_commit, has_a_stranded_operation, .. } =
            self.find_work(base, request.paths, request.caller, request.label)?;
        let has_change = |path: &PathBuf| {
            files.iter().any(|it| it.path.starts_with(path))
                || plans.iter().any(|it| self.names_git(it.number, path))
        };
        if let Some(path) = request.paths.iter().find(|path| !was_unfinished && !has_change(path)) {
            return Err(ApplyError::Unchanged(path.clone()));
        }
        if has_a_stranded_operation && !was_unfinished {
            return Err(ApplyError::StrandedOperation);
        }
        let conflicts: Vec<PathBuf> =
            files.iter().filter(|it| it.conflicts).map(|it| it.path.clone()).collect();
        if !conflicts.is_empty() {
            return Err(ApplyError::Conflicts(conflicts));
        }
        let changes = files.len() + plans.iter().map(GitPlan::count).sum::<usize>();
        (request.permit)(changes)?;

        let all = files.clone();
        let (mut to_write, withheld) =
            guard.screen(files.iter().map(Difference::to_change).collect(), request.paths)?;
        leave_out(&mut files, &withheld.into_iter().collect());
        let kept: HashSet<&Path> =
            files.iter().flat_map(|it| [it.path.as_path(), it.origin.as_path()]).collect();
        to_write.retain(|change| kept.contains(change.path.as_path()));

        plans.iter().try_for_each(GitPlan::import_objects)?;
        let prepared = plans.iter().map(GitPlan::prepare).collect::<io::Result<Vec<_>>>()?;
        if !was_unfinished {
            Progress::Begun.save(&self.directory)?;
        }
        let refused = match Writer::new(guard.store(), &self.directory).write(to_write) {
            Ok(()) => None,
            Err(WriteError::Interrupted(error)) => return Err(ApplyError::Unfinished(error)),
            Err(WriteError::Conflicts(paths)) => Some(ApplyError::Conflicts(paths)),
            Err(WriteError::Failed(error)) => Some(ApplyError::Failed(error)),
        };
        if let Some(refused) = refused {
            if !was_unfinished {
                Progress::clear(&self.directory)?;
            }
            return Err(refused);
        }
        *written = Some(kept.into_iter().map(PathBuf::from).collect());

        for (plan, prepared) in plans.iter().zip(prepared) {
            plan.complete(prepared).map_err(ApplyError::Unfinished)?;
        }
        if !request.paths.is_empty() {
            self.note_applied(base, &all, &plans).map_err(ApplyError::Unfinished)?;
        }
        let unfollowed = plans
            .iter()
            .find(|plan| plan.head_outcome == HeadOutcome::Stays)
            .and_then(GitPlan::branch_of_head);
        let withdrawn = plans.iter().flat_map(|plan| plan.withdrawn.clone()).collect();
        let beside = plans.into_iter().flat_map(|plan| plan.beside).collect();
        Ok(Applied {
            changes,
            beside,
            withdrawn,
            unfollowed,
            changed_after_a_commit,
            ..Applied::default()
        })
    }

    /// After a part has been applied, the rest is counted from that.
    fn note_applied(
        &self,
        base: &mut Base,
        files: &[Difference],
        plans: &[GitPlan],
    ) -> io::Result<()> {
        for difference in files {
            let Some((copy, place)) =
                self.copy_of(&difference.path).zip(self.place_of(&difference.path))
            else {
                continue;
            };
            let is_in_an_overlay = difference.is_move
                || self.overlays.iter().any(|it| difference.origin.starts_with(&it.path));
            if !is_in_an_overlay {
                base.set(place, Node::at(&copy)?.map(|node| Original::new(node, None)));
            }
        }
        for plan in plans {
            let storage = Mirror::storage_of(&plan.checkout.git)?;
            self.save_git_base(plan.number, &self.copy_of_git(&plan.checkout)?, storage)?;
        }
        base.save(&self.directory)
    }
}
