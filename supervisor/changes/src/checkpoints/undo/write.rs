//! Bringing a plan to the host, by way of the guard and the writer.

use std::collections::HashSet;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use pinfold_sys::Directory;
use pinfold_workspace::{Survey, survey};
use rustix::fs::Mode;

use super::plan::Plan;
use super::{Choice, Request, UndoError};
use crate::checkpoints::listing::{Entry, Item};
use crate::checkpoints::log::{Author, Line, Step};
use crate::checkpoints::shelf::Undoing;
use crate::checkpoints::timeline::Timeline;
use crate::checkpoints::trees::{Trees, Wanted, are_same};
use crate::guard::{Applying, Beginning};
use crate::node::{self, Found, Stamp, naming, split};
use crate::{Blob, Change, Node, Placement, Store, WriteError, Writer};

pub(super) fn join_the_guard(timeline: &Timeline, request: &Request<'_>) -> io::Result<Applying> {
    let setting = &timeline.log.setting;
    let survey =
        Survey::of_sites(&setting.scope.extent(), setting.scope.listed(), None, survey::now())?;
    Applying::begin(&Beginning {
        repository: &timeline.shelf.repository,
        id: &format!("undo-{}", node::now()),
        directories: timeline.directories(),
        scope: setting.scope.clone(),
        survey: survey.into(),
        layers: Vec::new(),
        masked: Vec::new(),
        layer_to_make: None,
        git: setting.git.clone(),
        witness: request.witness.clone(),
    })
}

/// Returns the paths whose new content the guard has yet to accept.
pub(super) fn write(
    timeline: &mut Timeline,
    guard: &mut Applying,
    choice: &Choice,
    mut plan: Plan,
) -> Result<HashSet<PathBuf>, UndoError> {
    let trees = timeline.trees();
    let looked_at = plan.now;
    plan.now = cover_what_is_replaced(&trees, &plan)?;
    let (accepted, unaccepted) = sort_by_acceptance(timeline, &trees, choice, &plan)?;
    let changes = screen(&trees, guard, &mut plan, &accepted)?;
    guard.unscreened.extend(plan.moves.keys().cloned());
    let after = trees.edit(plan.now, &plan.wanted)?;
    let Some(sample) = changes.iter().rfind(|it| it.before != it.after).cloned() else {
        return Ok(HashSet::new());
    };

    let Timeline { shelf, log, id } = timeline;
    // The store is about to have the only copy of what is replaced.
    shelf.store.make_durable()?;
    log.add(Line::Step(Step::now(looked_at, Author::User)))?;
    if plan.now != looked_at {
        log.add(Line::Step(Step::now(plan.now, Author::Pinfold)))?;
    }
    let step = Step { follows_accepted: guard.is_alone(), ..Step::now(after, choice.by) };
    let undoing = Undoing { session: id.clone(), step: step.clone(), sample };
    shelf.begin_undoing(&undoing)?;
    let written = Writer::new(&shelf.store, &shelf.directory()).write(changes);
    let refused = match written {
        Ok(()) => {
            shelf
                .store
                .flush()
                .and_then(|()| shelf.end_undoing(Some(undoing)))
                .map_err(UndoError::Interrupted)?;
            log.steps.push(step);
            return Ok(unaccepted);
        }
        Err(WriteError::Interrupted(error)) => return Err(UndoError::Interrupted(error)),
        Err(WriteError::Conflicts(paths)) => UndoError::Conflicts(paths),
        Err(WriteError::Failed(error)) => UndoError::Failed(error),
    };
    shelf.end_undoing(None)?;
    Err(refused)
}

/// Stores each file that is left out and is to be replaced, so that a redo has it. Returns the tree with those.
fn cover_what_is_replaced(trees: &Trees<'_>, plan: &Plan) -> Result<Blob, UndoError> {
    let mut covered = Wanted::new();
    for path in plan.wanted.keys() {
        let now = trees.entry_at(plan.now, path)?;
        let Some(now) = now.filter(|now| now.left_out().is_some() && !now.is_directory()) else {
            continue;
        };
        let found = Found::at(path)?.filter(|found| Stamp::of(&found.stat) == now.stamp);
        let found = found.ok_or_else(|| UndoError::Conflicts(vec![path.clone()]))?;
        let item = Item::of(found.node(|file| trees.store.add(file))?);
        covered.insert(path.clone(), Some(Entry { item, ..now }));
    }
    Ok(if covered.is_empty() { plan.now } else { trees.edit(plan.now, &covered)? })
}

/// The paths that go back to what the guard had accepted there, and the others. A checkpoint may have caught an
/// auto-run file that was held afterwards, and that must not come back unasked.
fn sort_by_acceptance(
    timeline: &Timeline,
    trees: &Trees<'_>,
    choice: &Choice,
    plan: &Plan,
) -> io::Result<(HashSet<PathBuf>, HashSet<PathBuf>)> {
    let first = timeline.log.steps.first().ok_or(ErrorKind::NotFound)?.tree;
    let mut accepted = HashSet::new();
    let mut others = HashSet::new();
    for (path, wanted) in &plan.wanted {
        let original = trees.entry_at(first, path)?;
        let is_old = original
            .as_ref()
            .is_none_or(|it| it.stamp.changed_at() < trees.setting.accepted_before);
        let is_accepted = (is_old && are_same(&original, wanted))
            || (choice.is_start_accepted && are_same(&trees.entry_at(choice.start, path)?, wanted));
        if is_accepted { &mut accepted } else { &mut others }.insert(path.clone());
    }
    Ok((accepted, others))
}

/// Has the guard judge the auto-run files, and leaves in the plan what it lets pass. Returns that as changes.
fn screen(
    trees: &Trees<'_>,
    guard: &mut Applying,
    plan: &mut Plan,
    accepted: &HashSet<PathBuf>,
) -> Result<Vec<Change>, UndoError> {
    let changes = changes_of(trees, plan)?;
    let mut named = Vec::new();
    for change in changes.iter().filter(|change| guard.guards(&change.path)) {
        copy_content(&change.after, trees.store, guard.store())?;
        named.extend(accepted.get(&change.path).cloned());
    }
    let (mut changes, withheld) = guard.screen(changes, &named)?;
    for change in
        changes.iter().filter(|change| guard.guards(&change.path) && !change.is_directory())
    {
        let wanted = plan.wanted.get(&change.path).and_then(|it| it.as_ref()?.item.node());
        if wanted != change.after {
            copy_content(&change.after, guard.store(), trees.store)?;
            let passing = change
                .after
                .clone()
                .map(|node| Entry::unwritten(change.path.as_os_str(), Item::of(node)));
            plan.wanted.insert(change.path.clone(), passing);
        }
    }
    if !withheld.is_empty() {
        for path in &withheld {
            plan.wanted.remove(path);
        }
        let in_the_way = plan.keep_directories_in_use(trees)?;
        if !in_the_way.is_empty() {
            return Err(UndoError::Conflicts(in_the_way));
        }
        changes.retain(|change| {
            plan.wanted.contains_key(&change.path) || change.before == change.after
        });
    }
    Ok(changes)
}

/// It gives the owner back the access that the writer needs. The changes set each mode again.
fn changes_of(trees: &Trees<'_>, plan: &Plan) -> io::Result<Vec<Change>> {
    let mut changes = Vec::new();
    let mut opened: HashSet<&Path> = HashSet::new();
    let moved_away: HashSet<&PathBuf> = plan.moves.values().collect();
    for (path, wanted) in plan.wanted.iter().filter(|(path, _)| !moved_away.contains(path)) {
        let new_ones: Vec<&Path> =
            path.ancestors().take_while(|outer| opened.insert(outer)).collect();
        for outer in new_ones.into_iter().rev() {
            if let Some(Entry { item: Item::Directory { mode, .. }, .. }) =
                trees.entry_at(plan.now, outer)?
                && mode & 0o500 != 0o500
            {
                Directory::reclaim(outer).map_err(|error| naming(outer, error))?;
                let closed = Some(Node::Directory { mode });
                changes.extend(
                    (!plan.wanted.contains_key(outer))
                        .then(|| Change::new(outer.into(), closed.clone(), closed)),
                );
            }
        }
        let mut before = trees.entry_at(plan.now, path)?.and_then(|now| now.item.node());
        if let Some(Node::File { mode, .. }) = &mut before
            && *mode & 0o400 == 0
        {
            let (parent, name) = split(path)?;
            Directory::open(parent)?
                .restore_access(name, Mode::RUSR)
                .map_err(|error| naming(path, error))?;
            *mode |= 0o400;
        }
        changes.push(match plan.moves.get(path) {
            Some(from) => Change {
                placement: Placement::Move { from: from.into() },
                ..Change::new(path.clone(), None, Node::at(from)?)
            },
            None => {
                Change::new(path.clone(), before, wanted.as_ref().and_then(|it| it.item.node()))
            }
        });
    }
    Ok(changes)
}

fn copy_content(node: &Option<Node>, from: &Store, to: &Store) -> io::Result<()> {
    let Some(blob) = node.as_ref().and_then(Node::blob).filter(|blob| !to.contains(*blob)) else {
        return Ok(());
    };
    let copy = to.nameless_file()?;
    from.copy_to(blob, &copy)?;
    to.add(&copy).map(drop)
}
