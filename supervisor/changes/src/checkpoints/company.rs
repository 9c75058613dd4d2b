//! Telling a session's changes from those of other sessions that were at work at the same time.
//!
//! The kernel does not say which session wrote a file, so each takes for its own whatever changes during its turns.
//! A change that two of them have taken counts as made by both, and an undo asks what to do with it. The exception
//! is a turn that did nothing but edit the file, which settles whose the change is.

use std::collections::HashMap;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::course::{StepChanges, Version};
use super::listing::Entry;
use super::log::{self, Author, Line, Log};
use super::references::{References, Value};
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
    pub(super) fn share_with_company(&self, changes: &mut [StepChanges]) -> io::Result<()> {
        for other in self.company() {
            let directory = shelf::session_directory(&self.shelf.repository, other);
            let Some(mut other) = Log::read(&directory)? else { continue };
            other.setting.follow_renames(&[self.workspace().into()]);
            let claims = self.claims_in(&other)?;
            // A turn that is still open will take whatever has changed since its session's last checkpoint.
            let is_open = other.steps_at_the_end.is_none() && other.next.turn().is_some();
            let open_since = other.steps.last().filter(|_| is_open).map(|step| step.time);
            for (step, during) in changes.iter_mut().zip(self.log.intervals()) {
                let may_be_claimed = |path: &Path| {
                    open_since.is_some_and(|since| since < during.end) && other.setting.covers(path)
                };
                let judge =
                    Judge { own: &self.log, during: &during, may_be_claimed: &may_be_claimed };
                judge.correct(&mut step.files, &claims.files);
                judge.correct(&mut step.references, &claims.references);
            }
        }
        Ok(())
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
}

impl Judge<'_> {
    fn correct<V: Version>(
        &self,
        changes: &mut [(Difference<V>, Author)],
        claims: &HashMap<PathBuf, Vec<Claim<V>>>,
    ) {
        for (change, author) in changes {
            if let Author::Turn(turn) = *author {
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
