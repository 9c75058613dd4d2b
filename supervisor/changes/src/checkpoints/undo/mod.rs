//! Taking turns back, and taking that back again.
//!
//! Both begin with a checkpoint of what the host has now, so that they lose nothing. The `plan` says what each
//! path is to hold, `git`, `references` and `work_trees` keep a repository whole, and `write` brings the result to the host.

mod bare;
mod directories;
mod git;
mod in_use;
mod index;
mod plan;
mod references;
mod work_trees;
mod write;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sha2::{Digest, Sha256};

use self::plan::Plan;
use super::course::{Courses, Role, StepChanges};
use super::git_parts::Part;
use super::log::{Author, Step};
use super::look::{Manner, Occasion};
use super::report::{Detail, Report};
use super::timeline::Timeline;
use super::trees::Trees;
use crate::Blob;
use crate::guard::{self, Witness};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum What {
    /// This turn and all later ones.
    From(u32),
    /// The latest undo that has not been redone.
    Redo,
}

/// What is done about a file that someone else has changed too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnConflict {
    Refuse,
    Skip,
    Replace,
}

pub struct Request<'a> {
    pub what: What,
    /// Only what lies under these is changed. With none, all is.
    pub paths: &'a [PathBuf],
    pub on_conflict: OnConflict,
    /// Whether to take back what counts as the user's too, as far as it was done while the session ran.
    pub includes_the_users: bool,
    pub is_a_dry_run: bool,
    /// If given, it must be the [`Outcome::digest`], as a dry run gave it.
    pub expected: Option<&'a str>,
    pub witness: Option<Arc<dyn Witness>>,
    /// It is asked once it is known what is to change, and before anything does.
    pub permit: &'a dyn Fn(&Report) -> io::Result<()>,
}

#[derive(Default)]
pub struct Outcome {
    /// What happens to the host's files.
    pub report: Report,
    /// Only a dry run returns with any that would refuse it.
    pub conflicts: Vec<PathBuf>,
    pub spared: Vec<(PathBuf, Spared)>,
    /// It stands for all of the above.
    pub digest: String,
    /// What became of auto-run files.
    pub guard: guard::Report,
}

/// Why a path stays as it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Spared {
    ChangedSince,
    NotCovered,
    MovedFromUncovered,
    AnotherWorkTrees,
    LeftBeside,
    Open,
}

#[derive(Debug)]
pub enum UndoError {
    Conflicts(Vec<PathBuf>),
    /// This path was named, and the turns did not change it.
    Unchanged(PathBuf),
    NothingToRedo,
    /// It would now do something else than the dry run showed.
    Outdated,
    /// For each of the above and for this, nothing was changed.
    Failed(io::Error),
    /// Some of it is on the host. Opening the checkpoints again takes that back.
    Interrupted(io::Error),
}

impl From<io::Error> for UndoError {
    fn from(error: io::Error) -> Self {
        Self::Failed(error)
    }
}

impl Spared {
    pub fn words(self) -> &'static str {
        match self {
            Self::ChangedSince => "it has been changed since",
            Self::NotCovered => "no checkpoint covers it",
            Self::MovedFromUncovered => "it was moved here from where no checkpoint covers",
            Self::AnotherWorkTrees => "another work tree uses it",
            Self::Open => "a program has it open for writing; stop that, and try again",
            Self::LeftBeside => "its work tree is beside the project; see `pinfold held`",
        }
    }
}

/// The changes that are to be taken back.
struct Choice {
    courses: Courses,
    /// The checkpoint before each of the steps that the courses count.
    before: Vec<Step>,
    /// The checkpoint before the first of them, and whether the guard had accepted all of it.
    start: Blob,
    is_start_accepted: bool,
    /// Whose the undo's own changes are.
    by: Author,
}

impl Timeline {
    pub fn undo(&mut self, request: &Request<'_>) -> Result<Outcome, UndoError> {
        if !self.workspace().is_dir() {
            let gone = "the project is no longer there; run this from where it is now";
            return Err(crate::node::naming(self.workspace(), io::Error::other(gone)).into());
        }
        // From here on no session can start, so none changes what is looked at.
        let mut guard =
            (!request.is_a_dry_run).then(|| write::join_the_guard(self, request)).transpose()?;
        let planned = self.plan(request);
        let Some(mut applying) = guard.take() else { return planned.map(|(outcome, ..)| outcome) };
        let mut written = None;
        let done = planned.and_then(|(outcome, choice, plan)| {
            if !outcome.conflicts.is_empty() {
                return Err(UndoError::Conflicts(outcome.conflicts));
            }
            if request.expected.is_some_and(|expected| expected != outcome.digest) {
                return Err(UndoError::Outdated);
            }
            if !outcome.report.is_empty() {
                (request.permit)(&outcome.report)?;
                written = Some(write::write(self, &mut applying, &choice, plan)?);
            }
            Ok(outcome)
        });
        let guard = applying.finish(written.as_ref());
        let outcome = done?;
        let guard = guard
            .unwrap_or_else(|error| guard::Report { faults: vec![error], ..Default::default() });
        Ok(Outcome { guard, ..outcome })
    }

    fn plan(&self, request: &Request<'_>) -> Result<(Outcome, Choice, Plan), UndoError> {
        let now = self.look(Occasion::BeforeUndoing, u64::MAX, Manner::default())?;
        let mut changes = self.changes(&self.trees())?;
        let mut setting = self.log.setting.clone();
        setting.bare = bare::find(self, &changes, now, request.includes_the_users)?;
        let trees = Trees::new(&self.shelf.store, &setting);
        if !setting.bare.is_empty() {
            // Their references were taken for plain files.
            changes = self.changes(&trees)?;
        }
        let choice = self.choose(request, &changes)?;
        let is_changed = |named: &&PathBuf| {
            let Courses { files, references } = &choice.courses;
            files.keys().chain(references.keys()).any(|path| path.starts_with(named))
        };
        if let Some(named) = request.paths.iter().find(|named| !is_changed(named)) {
            return Err(UndoError::Unchanged(named.clone()));
        }
        let plan = Plan::make(&trees, now, &choice, request)?;
        let (files, references) = plan.differences(&trees)?;

        let mut digest = Sha256::new();
        // New tables of references get other names each time, so their values stand for them.
        let is_left_out = |path: &Path| {
            let place = setting.place_of(path);
            place.is_some_and(|it| {
                matches!(it.part, Part::Note | Part::Index) || it.is_of_the_tables(path)
            })
        };
        for file in files.iter().filter(|it| !is_left_out(&it.path)) {
            let [before, after] = [&file.before, &file.after].map(|it| it.as_ref()?.item.node());
            digest.update(format!("{:?}", (&file.path, before, after)));
        }
        digest.update(format!("{references:?}"));
        let outcome = Outcome {
            report: Report::of(&trees, &files, &references, Detail::Lines),
            conflicts: plan.conflicts.iter().cloned().collect(),
            spared: plan.spared.clone().into_iter().collect(),
            digest: hex::encode(&digest.finalize()[..16]),
            guard: guard::Report::default(),
        };
        Ok((outcome, choice, plan))
    }

    /// `changes` has those of each step but the first.
    fn choose(&self, request: &Request<'_>, changes: &[StepChanges]) -> Result<Choice, UndoError> {
        let steps = &self.log.steps;
        let What::From(from) = request.what else {
            let undo = self
                .log
                .standing_undos()
                .pop()
                .filter(|it| *it > 0)
                .ok_or(UndoError::NothingToRedo)?;
            return Ok(Choice {
                courses: Courses::of(&changes[undo - 1..undo], |_, _| Role::Chosen),
                before: steps[undo - 1..undo].into(),
                start: steps[undo - 1].tree,
                is_start_accepted: steps[undo].follows_accepted,
                by: Author::Redo,
            });
        };
        let turn_of = |step: &StepChanges| step.files.iter().find_map(|(_, author)| author.turn());
        let is_earlier = |step: &StepChanges| turn_of(step).is_some_and(|turn| turn < from);
        let users =
            changes.iter().rposition(is_earlier).map_or(0, |last| last + 1)..self.while_it_ran();
        let is_chosen = |author: Author, step| {
            author.turn() >= Some(from)
                || (request.includes_the_users && author == Author::User && users.contains(&step))
        };
        let role = |author: Author, step| match author {
            _ if is_chosen(author, step) => Role::Chosen,
            Author::Turn(_) | Author::Both(_) => Role::Earlier,
            Author::Undo { .. } => Role::Undo,
            Author::Redo => Role::Redo,
            Author::User | Author::Pinfold => Role::Other,
        };
        let has_chosen =
            |step: &usize| changes[*step].files.iter().any(|(_, by)| is_chosen(*by, *step));
        let first = (0..changes.len()).find(has_chosen);
        let last_turn = changes.iter().filter_map(turn_of).max().unwrap_or(from);
        Ok(Choice {
            courses: Courses::of(changes, role),
            before: steps.clone(),
            start: first.map_or_else(|| self.last_tree(), |first| Ok(steps[first].tree))?,
            is_start_accepted: false,
            by: Author::Undo { turns: (from, last_turn), is_whole: request.paths.is_empty() },
        })
    }
}
