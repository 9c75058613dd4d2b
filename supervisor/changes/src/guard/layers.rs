//! Keeping the private layers and the host in step.
//!
//! A layer's copy of a file is always meant to be the host's version with the held change to it. So one
//! round has four steps: accept the host's unguarded changes, collect the sessions' changes as held ones,
//! let those pass that may, and write into the layer whatever now differs from what it is meant to be.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use pinfold_sys::Directory;
use pinfold_workspace::autorun::{Inspector, Interest, LAYER_MARKER, Layer, LayerKind};

use super::Author;
use super::check::Check;
use super::hold::new_held;
use super::look::at_path;
use super::passing::route_of;
use super::record::{Held, Known, Stage, file_of};
use crate::Node;
use crate::location::after_move;
use crate::tree::{Scanned, scan};

/// What a session has made of one path in a layer.
pub(super) struct Edit {
    pub(super) path: PathBuf,
    pub(super) was: Option<Known>,
    pub(super) now: Option<Known>,
    spoils_secrets: bool,
}

impl Check<'_> {
    pub(super) fn synchronise_layers(&mut self) {
        for index in 0..self.state.record.layers.len() {
            let layer = self.state.record.layers[index].layer.clone();
            if self.state.run.uses_layer(&layer.path) {
                let synchronised = self.synchronise(index, &layer);
                self.note_fault(synchronised);
            }
        }
    }

    fn synchronise(&mut self, index: usize, layer: &Layer) -> io::Result<()> {
        self.accept_unguarded(layer)?;
        let mut edits =
            if self.is_layer_at_rest(index) { Vec::new() } else { self.find_edits(index)? };
        self.hold_edits(index, &mut edits);
        self.pass_changes(layer)?;
        self.pass_directories(index, &edits)?;
        self.outcome.is_unfinished |= !self.state.refresh_layer(index)?;
        if layer.needs_a_marker() {
            let top = self.state.private_path(&self.state.record.layers[index], &layer.path);
            // It is usually there already. Without it, only `git clean` and its like complain.
            let _ =
                Directory::open(&top).and_then(|top| top.create(LAYER_MARKER.as_ref(), b"", 0o644));
        }
        Ok(())
    }

    /// Whether no session has run since the end of the last one looked at the layer.
    fn is_layer_at_rest(&self, index: usize) -> bool {
        let private = &self.state.record.layers[index];
        self.is_first_of_a_run && self.state.private_path(private, &private.layer.path).exists()
    }

    /// The walk has dealt with the guarded files. Any other is simply what the host has.
    fn accept_unguarded(&mut self, layer: &Layer) -> io::Result<()> {
        if self.routes.nearest(&layer.path).is_some() {
            return Ok(());
        }
        let is_unguarded =
            |check: &Self, path: &Path| layer.covers(path) && check.routes.nearest(path).is_none();
        let mut present = HashSet::new();
        let mut accept = |check: &mut Self, entry: &Scanned<'_>| {
            let known = check.state.look(entry, &[check.state.record.files.get(entry.path)])?;
            check.state.record.files.set(entry.path, known);
            present.insert(entry.path.to_owned());
            if entry.kind().is_dir() {
                check.watch(entry.path, Interest::AnyChange);
            }
            Ok(true)
        };
        at_path(&layer.path, |entry| entry.map_or(Ok(false), |entry| accept(self, entry)))?;
        scan(&layer.path, |entry| {
            let is_skipped = self.routes.contains(entry.path) || !layer.covers(entry.path);
            if is_skipped { Ok(false) } else { accept(self, entry) }
        })?;
        let recorded = self.state.record.files.within(&layer.path).map(|(path, _)| path);
        let gone = recorded.filter(|path| !present.contains(*path) && is_unguarded(self, path));
        for path in gone.map(PathBuf::from).collect::<Vec<_>>() {
            self.state.record.files.remove(&path);
        }
        Ok(())
    }

    /// What differs in the layer from when it was last looked at.
    fn find_edits(&mut self, index: usize) -> io::Result<Vec<Edit>> {
        let state = &*self.state;
        let private = &state.record.layers[index];
        let top = state.private_path(private, &private.layer.path);
        let watched = &mut self.outcome.watched;
        watched.add(&state.layer_directory(private.number), Interest::AnyChange);

        let mut edits = Vec::new();
        let mut present = HashSet::new();
        let mut visit = |entry: &Scanned<'_>| {
            if entry.name == LAYER_MARKER {
                return Ok(false);
            }
            let path = after_move(entry.path, &top, &private.layer.path);
            let was = private.copies.get(&path);
            let now = state.look(entry, &[was])?.filter(|known| known.node != Node::Special);
            let (now, spoils_secrets) = state.unmask(&path, was, now)?;
            if now.as_ref() != was {
                edits.push(Edit { path: path.clone(), was: was.cloned(), now, spoils_secrets });
            }
            // A write through a mount of the file itself tells its directory nothing.
            if entry.kind().is_dir() || entry.path == top {
                watched.add(entry.path, Interest::AnyChange);
            }
            present.insert(path.into_os_string());
            Ok(true)
        };
        let is_there = at_path(&top, |entry| entry.map_or(Ok(false), &mut visit))?;
        scan(&top, visit)?;
        for (path, was) in
            private.copies.iter().filter(|(path, _)| !present.contains(path.as_os_str()))
        {
            let (now, spoils_secrets) = state.unmask(path, Some(was), None)?;
            edits.push(Edit { path: path.into(), was: Some(was.clone()), now, spoils_secrets });
        }
        // No session can remove the top from under its mount. If it is gone all the same, as when the
        // user has cleared the state directory, that is no change to the project.
        let is_broken = private.layer.kind != LayerKind::Directory
            && edits
                .iter()
                .any(|edit| file_of(edit.now.as_ref()).and_then(|it| it.blob()).is_none());
        if !is_there || is_broken {
            self.state.clear_layer(index)?;
            return Ok(Vec::new());
        }
        Ok(edits)
    }

    /// Puts each edit of a file on record as a change that has yet to be judged.
    fn hold_edits(&mut self, index: usize, edits: &mut Vec<Edit>) {
        if edits.is_empty() {
            return;
        }
        let state = &mut *self.state;
        // One that could not be kept, on a full disk, stays in the layer until it can.
        edits.retain(|edit| {
            let is_new = file_of(edit.now.as_ref()) != file_of(edit.was.as_ref());
            !is_new
                || edit
                    .now
                    .as_ref()
                    .and_then(|it| it.node.blob())
                    .is_none_or(|blob| state.store.renew(blob))
        });
        let mut by_path: HashMap<PathBuf, Vec<Held>> = HashMap::new();
        for held in std::mem::take(&mut state.record.held) {
            by_path.entry(held.path.clone()).or_default().push(held);
        }
        for Edit { path, was, now, spoils_secrets } in edits.iter() {
            state.record.layers[index].copies.set(path, now.clone());
            let (was, now) = (file_of(was.as_ref()), file_of(now.as_ref()));
            if was == now {
                continue;
            }
            let others = by_path.entry(path.clone()).or_default();
            let in_effect =
                others.iter().rfind(|held| !held.is_superseded && held.after == was).cloned();
            if in_effect.as_ref().is_some_and(|held| held.stage == Stage::Told) {
                state.run.told.insert(path, was.clone());
            }
            let is_told = state.run.told.get(path) == Some(&now);
            others.retain(|held| held.author != Author::Session || held.after != was);
            for other in others.iter_mut() {
                other.is_superseded = true;
            }
            let before = in_effect.as_ref().map_or(was, |held| held.before.clone());
            if before != now {
                let route = route_of(&self.routes, &state.run.scopes, path);
                others.push(Held {
                    number: state.record.next_number(),
                    stage: if is_told { Stage::Told } else { Stage::Unjudged },
                    changed_since_shown: in_effect.is_some_and(|held| {
                        held.changed_since_shown
                            || matches!(held.stage, Stage::Listed | Stage::Told)
                    }),
                    spoils_secrets: *spoils_secrets,
                    ..new_held(path, before, now, Author::Session, &self.routes, route.as_ref())
                });
            }
        }
        state.record.held = by_path.into_values().flatten().collect();
        state.record.held.sort_unstable_by_key(|held| held.number);
    }
}
