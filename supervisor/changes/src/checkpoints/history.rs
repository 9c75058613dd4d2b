//! What a session has changed: turn by turn, and in all.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::course::{Courses, Role, StepChanges, net};
use super::git_parts::Part;
use super::listing::Reason;
use super::log::Author;
use super::losses::Losses;
use super::report::{Detail, Report};
use super::timeline::Timeline;
use super::trees::Trees;

#[derive(Default)]
pub struct History {
    /// Only those turns are here that have a checkpoint. Number 0 has what the user did before them.
    pub turns: BTreeMap<u32, TurnChanges>,
    /// What no checkpoint covers. A directory's path ends with a slash.
    pub left_out: Vec<(PathBuf, Reason)>,
}

pub struct TurnChanges {
    /// When its first change was found.
    pub time: SystemTime,
    pub own: Report,
    /// What counts as the user's, from this turn's start to the next one's.
    pub users: Report,
    pub is_undone: bool,
}

impl Timeline {
    /// How many of the steps after the first were taken while the session ran.
    pub(super) fn while_it_ran(&self) -> usize {
        self.log.steps_at_the_end.unwrap_or(self.log.steps.len()).saturating_sub(1)
    }

    /// `starts` says when each turn began, in order. It places the user's changes after turns that changed nothing.
    pub fn history(&self, starts: &[(u32, SystemTime)]) -> io::Result<History> {
        let time_of = |step: usize| {
            UNIX_EPOCH + Duration::from_nanos(self.log.steps[step + 1].time.unsigned_abs())
        };
        let latest_begun = |step| {
            let begun = starts.partition_point(|(_, start)| *start < time_of(step));
            starts[..begun].last().map(|(turn, _)| *turn)
        };
        let trees = self.trees();
        let changes = self.changes(&trees)?;
        let mut history = History { left_out: self.left_out()?, ..History::default() };
        for (turn, steps) in steps_of_turns(&changes[..self.while_it_ran()], latest_begun) {
            let report = |is_chosen: &dyn Fn(Author) -> bool| {
                let role = |author, _| if is_chosen(author) { Role::Chosen } else { Role::Other };
                net_report(&trees, &Courses::of(&changes[steps.clone()], role), &[], Detail::Lines)
            };
            let own = report(&|author| author.turn() == Some(turn));
            let users = report(&|author| author == Author::User);
            let time = time_of(steps.start);
            history.turns.insert(turn, TurnChanges { time, own, users, is_undone: false });
        }
        for number in self.log.standing_undos() {
            if let Author::Undo { turns: (first, last), is_whole: true } = self.log.steps[number].by
            {
                let undone =
                    history.turns.iter_mut().filter(|(turn, _)| (first..=last).contains(turn));
                undone.for_each(|(_, changes)| changes.is_undone = !changes.own.is_empty());
            }
        }
        Ok(history)
    }

    /// The last turn that has changed anything.
    pub fn last_turn(&self) -> io::Result<Option<u32>> {
        Ok(steps_of_turns(&self.changes(&self.trees())?, |_| None)
            .into_keys()
            .next_back()
            .filter(|turn| *turn > 0))
    }

    /// What the first checkpoint or the last leaves out.
    pub fn left_out(&self) -> io::Result<Vec<(PathBuf, Reason)>> {
        let trees = self.trees();
        let mut left_out = BTreeMap::new();
        for step in
            self.log.steps.first().into_iter().chain(self.log.steps.get(1..).and_then(<[_]>::last))
        {
            for (path, entry) in trees.left_out(step.tree)? {
                let path = if entry.is_directory() { path.join("") } else { path };
                left_out.extend(entry.left_out().map(|reason| (path, reason)));
            }
        }
        Ok(left_out.into_iter().collect())
    }

    /// What one turn has changed under `paths`, or all of them anywhere.
    pub fn diff(&self, turn: Option<u32>, paths: &[PathBuf], detail: Detail) -> io::Result<Report> {
        let trees = self.trees();
        let changes = self.changes(&trees)?;
        let steps = match turn {
            Some(turn) => steps_of_turns(&changes, |_| None).remove(&turn).unwrap_or_default(),
            None => 0..changes.len(),
        };
        let role = |author: Author, _| match author.turn() {
            Some(own) if turn.is_none_or(|turn| turn == own) => Role::Chosen,
            _ => Role::Other,
        };
        Ok(net_report(&trees, &Courses::of(&changes[steps], role), paths, detail))
    }

    /// What all of the turns have changed, but for those that have been undone, and what only the checkpoints
    /// still have.
    pub fn summary(&self) -> io::Result<(Report, Losses)> {
        let trees = self.trees();
        let role = |author: Author, _| {
            if author == Author::User || author == Author::Pinfold {
                Role::Other
            } else {
                Role::Chosen
            }
        };
        let courses = Courses::of(&self.changes(&trees)?, role);
        Ok((net_report(&trees, &courses, &[], Detail::Names), Losses::of(self, &trees, &courses)?))
    }
}

/// For each turn, the steps from its first change up to the next turn's. `latest_begun` gives a step's
/// turn, if that is known in another way.
fn steps_of_turns(
    changes: &[StepChanges],
    latest_begun: impl Fn(usize) -> Option<u32>,
) -> BTreeMap<u32, Range<usize>> {
    let mut turns: BTreeMap<u32, Range<usize>> = BTreeMap::new();
    for (number, step) in changes.iter().enumerate() {
        let latest = turns.keys().next_back().copied().max(latest_begun(number));
        let own = step.files.iter().find_map(|(_, author)| author.turn());
        turns.entry(own.or(latest).unwrap_or(0)).or_insert(number..number).end = number + 1;
    }
    turns
}

fn net_report(trees: &Trees<'_>, courses: &Courses, paths: &[PathBuf], detail: Detail) -> Report {
    let is_wanted =
        |path: &PathBuf| paths.is_empty() || paths.iter().any(|it| path.starts_with(it));
    let mut files = net(&courses.files);
    let mut references = net(&courses.references);
    files.retain(|it| is_wanted(&it.path));
    references.retain(|it| is_wanted(&it.path));
    // A further object changes nothing by itself, and the kernel is not asked who wrote one.
    let is_an_object =
        |path: &Path| trees.setting.place_of(path).is_some_and(|it| it.part == Part::Object);
    files.retain(|it| it.before.is_some() || !is_an_object(&it.path));
    Report::of(trees, &files, &references, detail)
}
