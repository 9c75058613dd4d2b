//! Telling a session's changes from those of other sessions that were at work at the same time.
//!
//! The kernel does not say which session wrote a file, so each takes for its own whatever changes during its turns.
//! A change that two of them have taken counts as made by both, and an undo asks what to do with it. Two things
//! settle whose it is: a turn that did nothing but edit the file, and a work tree that only one of them works in.

use std::collections::HashMap;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use pinfold_workspace::autorun::Repository;

use super::course::{StepChanges, Version};
use super::git_parts::{Part, operation_of};
use super::listing::Entry;
use super::log::{self, Author, Line, Log};
use super::references::{References, Value, branch_in};
use super::setting::Setting;
use super::shelf;
use super::timeline::Timeline;
use super::trees::{Difference, Trees};
use crate::node::Time;

/// What one other session has taken for its own.
#[derive(Default)]
struct Claims {
    files: HashMap<PathBuf, Vec<Claim<Option<Entry>>>>,
    references: HashMap<PathBuf, Vec<Claim<Value>>>,
}

struct Claim<V> {
    /// From the checkpoint before the change to the one after.
    during: Range<Time>,
    before: V,
    after: V,
    is_an_edit: bool,
}

impl Timeline {
    /// Notes in both logs that the session `other` runs beside this one.
    pub(super) fn meet(&mut self, other: &str) -> io::Result<()> {
        let directory = shelf::session_directory(&self.shelf.repository, other);
        // One that has not begun its log will find this one itself.
        if let Ok(Some(_)) = Log::read(&directory) {
            self.log.add(Line::Company(other.into()))?;
            // It may be abandoning its start just now.
            let _ = log::append(&directory.join(log::FILE), &Line::Company(self.id.clone()));
        }
        Ok(())
    }

    /// The other sessions with checkpoints that have run in the repository at the same time.
    pub fn company(&self) -> impl Iterator<Item = &str> {
        self.log.company.iter().map(String::as_str)
    }

    /// Corrects the authors in `changes`, which has those of each step but the first.
    pub(super) fn share_with_company(
        &self,
        references: &References<'_>,
        changes: &mut [StepChanges],
    ) -> io::Result<()> {
        for other in self.company() {
            let directory = shelf::session_directory(&self.shelf.repository, other);
            // If its checkpoints are gone or damaged, nothing shows what it did.
            let Ok(Some(mut other)) = Log::read(&directory) else { continue };
            other.setting.follow_renames(&[self.workspace().into()]);
            let claims = self.claims_in(&other)?;
            // A turn that is still open will take whatever has changed since its session's last checkpoint.
            let is_open = other.steps_at_the_end.is_none() && other.next.turn().is_some();
            let open_since = other.steps.last().filter(|_| is_open).map(|step| step.time);
            let is_in_another_tree = !self.workspace().starts_with(other.setting.scope.workspace());
            for (number, during) in self.log.intervals().enumerate() {
                let step = &mut changes[number];
                let has_moved_any = is_in_another_tree && !step.references.is_empty();
                let branches =
                    if has_moved_any { self.own_branches(references, number)? } else { Vec::new() };
                let is_its_own = |path: &Path| {
                    is_in_another_tree
                        && (branches.iter().any(|it| it == path)
                            || is_of_its_tree(path, &self.log.setting, &other.setting))
                };
                let may_be_claimed = |path: &Path| {
                    open_since.is_some_and(|since| since < during.end) && other.setting.covers(path)
                };
                let judge = Judge {
                    own: &self.log,
                    during: &during,
                    may_be_claimed: &may_be_claimed,
                    is_its_own: &is_its_own,
                };
                judge.correct(&mut step.files, &claims.files);
                judge.correct(&mut step.references, &claims.references);
            }
        }
        Ok(())
    }

    /// The paths of the branches that the workspace had checked out, before and after the step with this number.
    fn own_branches(&self, references: &References<'_>, number: usize) -> io::Result<Vec<PathBuf>> {
        let Some(Repository { own, common }) = &self.log.setting.scope.repository else {
            return Ok(Vec::new());
        };
        let trees = self.trees();
        let mut branches = Vec::new();
        for step in &self.log.steps[number..=number + 1] {
            let head =
                references.value(&own.join("HEAD"), &|path| trees.entry_at(step.tree, path))?;
            branches.extend(branch_in(&head).map(|branch| common.join(branch)));
        }
        Ok(branches)
    }

    fn claims_in(&self, other: &Log) -> io::Result<Claims> {
        let trees = Trees::new(&self.shelf.store, &other.setting);
        let references = References::new(&trees);
        let last = self.log.steps.get(self.while_it_ran()).map_or(0, |step| step.time);
        let while_it_ran = self.log.setting.began..last;
        let mut claims = Claims::default();
        for (pair, during) in other.steps.windows(2).zip(other.intervals()) {
            if overlap(&during, &while_it_ran) {
                let step = StepChanges::of(&references, &trees, pair[0].tree, &pair[1])?;
                add_claims(&mut claims.files, step.files, other, &during);
                add_claims(&mut claims.references, step.references, other, &during);
            }
        }
        Ok(claims)
    }
}

/// Whether `path` belongs to the work tree of the session with the setting `own`, and not to that of `other`.
fn is_of_its_tree(path: &Path, own: &Setting, other: &Setting) -> bool {
    let (Some(place), Some(repository)) = (own.place_of(path), &own.scope.repository) else {
        return path.starts_with(own.scope.workspace())
            && !path.starts_with(other.scope.workspace());
    };
    if repository.own != repository.common {
        return path.starts_with(&repository.own);
    }
    let is_of_one_tree = place.part == Part::Index
        || path == place.directory.join("HEAD")
        || operation_of(place, path).is_some();
    path.starts_with(repository.own.join("modules"))
        || (place.directory == repository.own && is_of_one_tree)
}

fn add_claims<V>(
    claims: &mut HashMap<PathBuf, Vec<Claim<V>>>,
    changes: Vec<(Difference<V>, Author)>,
    log: &Log,
    during: &Range<Time>,
) {
    for (Difference { path, before, after }, author) in changes {
        if let Some(turn) = author.turn() {
            let is_an_edit = log.has_edited(turn, &path);
            let claim = Claim { during: during.clone(), before, after, is_an_edit };
            claims.entry(path).or_default().push(claim);
        }
    }
}

/// Decides whose the changes of one step are, as far as one other session is concerned.
struct Judge<'a> {
    own: &'a Log,
    during: &'a Range<Time>,
    /// Whether the other session has yet to say if it claims a path.
    may_be_claimed: &'a dyn Fn(&Path) -> bool,
    /// Whether a path belongs to this session's work tree, which lies outside the other's workspace.
    is_its_own: &'a dyn Fn(&Path) -> bool,
}

impl Judge<'_> {
    fn correct<V: Version>(
        &self,
        changes: &mut [(Difference<V>, Author)],
        claims: &HashMap<PathBuf, Vec<Claim<V>>>,
    ) {
        for (change, author) in changes {
            if let Author::Turn(turn) = *author
                && !(self.is_its_own)(&change.path)
            {
                let all = claims.get(&change.path).into_iter().flatten();
                let rivals: Vec<_> = all.filter(|it| overlap(&it.during, self.during)).collect();
                *author = self.author_of(change, turn, &rivals);
            }
        }
    }

    fn author_of<V: Version>(
        &self,
        change: &Difference<V>,
        turn: u32,
        rivals: &[&Claim<V>],
    ) -> Author {
        let is_an_edit = self.own.has_edited(turn, &change.path);
        let is_disputed = if is_an_edit {
            rivals.iter().any(|rival| rival.is_an_edit)
        } else {
            !rivals.is_empty() || (self.may_be_claimed)(&change.path)
        };
        if !is_disputed {
            Author::Turn(turn)
        } else if !is_an_edit && is_made_of_edits(change, rivals) {
            Author::User
        } else {
            Author::Both(turn)
        }
    }
}

/// Whether `claims` are edits that lead from the change's start to its end, with nothing in between.
fn is_made_of_edits<V: Version>(change: &Difference<V>, claims: &[&Claim<V>]) -> bool {
    let end = claims.iter().try_fold(&change.before, |version, claim| {
        (claim.is_an_edit && claim.before.is(version)).then_some(&claim.after)
    });
    end.is_some_and(|end| end.is(&change.after))
}

fn overlap(one: &Range<Time>, other: &Range<Time>) -> bool {
    one.start < other.end && other.start < one.end
}
