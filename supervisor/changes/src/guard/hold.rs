//! Taking changes off the host. Each is on record as held before the earlier content comes back.

use std::io;
use std::path::{Path, PathBuf};

use pinfold_workspace::autorun::{Reach, Route, Rule};

use super::Author;
use super::check::{Check, Occasion};
use super::record::{Held, Known, Record, Stage, file_of};
use crate::node::{self, TICK, is_out_of_space, naming, nanoseconds};
use crate::path_map::PathMap;
use crate::tree::scan;
use crate::writer::remove_directory;
use crate::{Change, FileId, Node, WriteError};

/// A change that is to be taken off the host.
pub(super) struct Hold {
    pub(super) found: Option<Node>,
    /// The accepted version, with whatever part of the change passes.
    pub(super) replacement: Option<Node>,
    pub(super) author: Author,
    pub(super) route: Route,
}

impl Check<'_> {
    pub(super) fn queue_hold(&mut self, path: &Path, hold: Hold) {
        // A directory that stands where a file is to come back must be emptied first.
        if hold.found.is_none() {
            let route = Route { rule: Rule::Exact, ..hold.route.clone() };
            let scanned = scan(path, |entry| {
                if let Some(found) = file_of(self.state.look(entry, &[])?.as_ref()) {
                    let inner = Hold {
                        found: Some(found),
                        replacement: None,
                        author: hold.author,
                        route: route.clone(),
                    };
                    self.to_hold.insert(entry.path, inner);
                }
                Ok(true)
            });
            self.note_fault(scanned);
        }
        self.to_hold.insert(path, hold);
    }

    pub(super) fn hold_all(&mut self) {
        let mut changes = Vec::new();
        for (path, hold) in std::mem::take(&mut self.to_hold).iter() {
            if let Some(blob) = hold.found.as_ref().and_then(Node::blob)
                && !self.state.store.renew(blob)
                && let Err(error) = self.state.store.add_by_link(path, blob)
            {
                let error = io::Error::new(error.kind(), "there is no room to keep the change");
                self.outcome.faults.push(naming(path, error));
                continue;
            }
            let held = new_held(
                path,
                hold.replacement.clone(),
                hold.found.clone(),
                hold.author,
                &self.routes,
                Some(&hold.route),
            );
            self.outcome.held.push(self.state.record.add_held(held));
            changes.push(Change::new(path.into(), hold.found.clone(), hold.replacement.clone()));
        }
        if !changes.is_empty()
            && let Err(error) = self.state.save()
        {
            return self.outcome.faults.push(error);
        }
        for path in std::mem::take(&mut self.to_restore) {
            let node = file_of(self.state.record.files.get(&path));
            changes.push(Change::new(path, None, node));
        }
        // Removals come first. They make room, and clear the way where a link or a directory was put.
        let (removals, others): (Vec<_>, Vec<_>) =
            changes.into_iter().partition(|it| it.after.is_none());
        let removed: Vec<PathBuf> = removals.iter().map(|change| change.path.clone()).collect();
        for batch in [removals, others] {
            // One path that keeps changing must not shield the others.
            if self.state.write_host(batch.clone()).is_err() {
                for change in batch {
                    self.put_back(change);
                }
            }
        }
        for path in removed {
            self.remove_new_parents(&path);
        }
    }

    fn put_back(&mut self, change: Change) {
        let path = change.path.clone();
        match self.state.write_host(vec![change.clone()]) {
            Ok(()) => {}
            Err(WriteError::Conflicts(_)) => {
                self.outcome.is_unfinished = true;
                if self.occasion != Occasion::Periodic {
                    self.outcome.faults.push(naming(&path, io::Error::other("it keeps changing")));
                }
            }
            Err(WriteError::Failed(error)) if is_out_of_space(&error) && change.after.is_some() => {
                self.put_back_when_there_is_room(change)
            }
            Err(WriteError::Failed(error) | WriteError::Interrupted(error)) => {
                self.outcome.faults.push(error)
            }
        }
    }

    /// The change must not stay live, and removing it may free the room that the earlier content needs.
    fn put_back_when_there_is_room(&mut self, Change { path, before, after, .. }: Change) {
        if before.is_some()
            && let Err(error) = self.state.write_host(vec![Change::new(path.clone(), before, None)])
        {
            return self.outcome.faults.push(io::Error::other(error));
        }
        if self.state.write_host(vec![Change::new(path.clone(), None, after.clone())]).is_err() {
            let known = after.map(|node| Known { awaits_room: true, ..Known::unread(node) });
            self.state.record.files.set(&path, known);
            self.outcome.awaiting_room.push(path);
        }
    }

    /// Removes the directories that were made only for a file that is now held.
    fn remove_new_parents(&mut self, path: &Path) {
        let began = self.state.run.began - nanoseconds(TICK);
        for directory in path.ancestors().skip(1) {
            let is_new =
                FileId::at(directory).and_then(|id| id.born).is_some_and(|born| born >= began);
            // An urgent hold comes while git is at work, perhaps in that very directory.
            let is_in_use = self.occasion == Occasion::Periodic
                || self.state.run.uses_layer(directory)
                || self.state.run.scopes.iter().any(|scope| scope.workspace() == directory);
            if !is_new || is_in_use || remove_directory(directory).is_err() {
                return;
            }
            self.state.record.files.remove(directory);
        }
    }
}

/// A held change that has no number yet. `route` is `None` for a file that is not guarded.
pub(super) fn new_held(
    path: &Path,
    before: Option<Node>,
    after: Option<Node>,
    author: Author,
    routes: &PathMap<Route>,
    route: Option<&Route>,
) -> Held {
    Held {
        number: 0,
        path: path.into(),
        before,
        after,
        format: route.map_or(&Rule::Exact, |route| &route.rule).format(path),
        group: group_of(path, routes),
        author,
        time: node::now(),
        stage: Stage::Untold,
        is_superseded: false,
        was_declined: false,
        changed_since_shown: false,
        spoils_secrets: false,
        named_by: match route.map(|route| &route.reach) {
            Some(Reach::Named(file)) => Some(file.into()),
            _ => None,
        },
    }
}

/// The outermost guarded directory that holds `path`. Among skills, it is the one skill.
fn group_of(path: &Path, routes: &PathMap<Route>) -> PathBuf {
    let outermost = path.ancestors().filter(|outer| routes.contains(outer)).last().unwrap_or(path);
    let skill = path.ancestors().find(|inner| {
        inner
            .parent()
            .is_some_and(|parent| parent.ends_with("skills") && parent.starts_with(outermost))
    });
    skill.unwrap_or(outermost).into()
}

impl Record {
    /// Returns the change's number. A session's new change replaces its own older one. One that may be the
    /// user's is never replaced, and neither is one that they were told is waiting: the new one may not be built on it.
    pub(super) fn add_held(&mut self, mut held: Held) -> u64 {
        held.number = self.next_number();
        let is_the_same = |older: &&Held| older.path == held.path && older.after == held.after;
        held.was_declined |= self.held.iter().filter(is_the_same).any(|older| older.was_declined);
        self.held.retain(|older| {
            let is_replaced = older.author == Author::Session
                && held.author == Author::Session
                && older.stage != Stage::Told;
            older.path != held.path || !(is_replaced || older.after == held.after)
        });
        self.held.push(held);
        self.last_number
    }
}
