//! Writing into a layer what it is meant to hold: the host's files, with the held changes to them.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::io;
use std::path::PathBuf;

use pinfold_workspace::autorun::{LayerKind, OnConflict};

use super::host::is_text_on_both_sides;
use super::look::DIRECTORY;
use super::record::{Known, file_of};
use super::state::State;
use crate::change::with_directories;
use crate::path_map::PathMap;
use crate::tree::remove_tree;
use crate::writer::remove_directory;
use crate::{Change, Node, Placement, WriteError};

impl State {
    /// Returns whether all is written. A path that a session is changing at this moment is left for later.
    pub(super) fn refresh_layer(&mut self, index: usize) -> io::Result<bool> {
        let (wanted, rebased) = self.wanted_in_layer(index)?;
        let private = &self.record.layers[index];
        let is_one_file = private.layer.kind != LayerKind::Directory;
        let mut changes: BTreeMap<PathBuf, (Change, Option<Known>)> = BTreeMap::new();
        let mut unwanted_directories = Vec::new();
        let unwanted = private.copies.iter().filter(|(path, _)| !wanted.contains(path));
        let differing = wanted
            .iter()
            .map(|(path, node)| (path, Some(node)))
            .chain(unwanted.map(|(path, _)| (path, None)));
        for (path, node) in differing {
            let copy = private.copies.get(path);
            if copy.map(|known| &known.node) == node
                && copy.is_none_or(|copy| self.is_masked_as_needed(path, copy))
            {
                continue;
            }
            if node.is_none() && file_of(copy).is_none() {
                unwanted_directories.push(path.to_owned());
                continue;
            }
            // A mount of the file may be waiting for the host's to come back.
            if is_one_file && node.and_then(Node::blob).is_none() {
                continue;
            }
            let wanted = node.map(|node| self.copy_for(path, node.clone())).transpose()?;
            let before = copy.map(Known::on_disk).filter(|node| !node.is_directory());
            let after = wanted.as_ref().map(Known::on_disk);
            let mut change = Change::new(self.private_path(private, path), before, after);
            if private.layer.kind == LayerKind::File && is_text_on_both_sides(&change) {
                change.placement = Placement::InPlace;
            }
            change.is_git_config = private.layer.kind == LayerKind::GitConfig;
            changes.insert(path.into(), (change, wanted));
        }

        let count = changes.len();
        let written = self.write_copies(index, changes)?;
        let is_complete = written == count;
        for path in unwanted_directories.iter().rev() {
            if remove_directory(&self.private_path(&self.record.layers[index], path)).is_ok() {
                self.record.layers[index].copies.remove(path);
            }
        }
        // A held change now starts from the host's version, if the layer has come to do so.
        let copies = &self.record.layers[index].copies;
        self.record.held.retain_mut(|held| {
            let Some((host, merged)) = rebased.get(&held.number) else { return true };
            if file_of(copies.get(&held.path)) == *merged {
                (held.before, held.after) = (host.clone(), merged.clone());
            }
            held.before != held.after
        });
        Ok(is_complete)
    }

    /// Also returns, for each held change that applies, the host's version and the two merged.
    fn wanted_in_layer(&self, index: usize) -> io::Result<(PathMap<Node>, Rebased)> {
        let private = &self.record.layers[index];
        let layer = &private.layer;
        let shared = layer.shared_directory();
        let on_host = self.record.files.within(&layer.path).filter(|(path, known)| {
            known.node != Node::Special
                && !shared.as_ref().is_some_and(|shared| path.starts_with(shared))
                && !private.removed_directories.contains(path)
        });
        let mut wanted: PathMap<Node> =
            on_host.map(|(path, known)| (path.into(), known.node.clone())).collect();

        if layer.kind == LayerKind::Directory {
            // These may be the user's, as after a switch of branch that dropped the mount. A session that did
            // not see them could commit their removal.
            for (path, pending) in
                self.run.pending.beneath(&layer.path).filter(|(path, _)| layer.covers(path))
            {
                wanted.set(
                    path,
                    file_of(pending.known.as_ref()).filter(|node| *node != Node::Special),
                );
            }
        }

        let mut newest = HashMap::new();
        for held in self.record.held.iter().filter(|it| !it.is_superseded && layer.covers(&it.path))
        {
            newest.insert(&held.path, held);
        }
        let mut rebased = Rebased::new();
        for held in newest.into_values().filter(|held| held.after != Some(Node::Special)) {
            let host = file_of(self.record.files.get(&held.path));
            let versions = [held.before.as_ref(), host.as_ref(), held.after.as_ref()];
            // Where the two conflict, the user's version is the one that sessions see.
            let Some(merged) = self.merge(held.format, versions, OnConflict::Fail)? else {
                continue;
            };
            if layer.kind == LayerKind::Directory && held.path == layer.path {
                continue;
            }
            wanted.set(&held.path, merged.clone());
            rebased.insert(held.number, (host, merged));
        }
        if layer.kind == LayerKind::Directory {
            let arriving = self
                .record
                .held
                .iter()
                .filter(|it| rebased.contains_key(&it.number) && wanted.contains(&it.path));
            let mut needed: Vec<PathBuf> =
                arriving.filter_map(|held| held.path.parent().map(PathBuf::from)).collect();
            needed.extend(shared.into_iter().chain([layer.path.clone()]));
            needed.extend(private.new_directories.iter().map(|(path, ())| path.to_owned()));
            for directory in
                needed.iter().flat_map(|it| it.ancestors()).filter(|it| it.starts_with(&layer.path))
            {
                if directory == layer.path || !wanted.contains(directory) {
                    wanted.insert(directory, DIRECTORY);
                }
            }
        }
        Ok((wanted, rebased))
    }

    /// Returns how many of the changes were made. Each is keyed by the host's path, and has what the copy
    /// then is.
    fn write_copies(
        &mut self,
        index: usize,
        mut changes: BTreeMap<PathBuf, (Change, Option<Known>)>,
    ) -> io::Result<usize> {
        let private = &self.record.layers[index];
        if changes.is_empty() {
            return Ok(0);
        }
        fs::create_dir_all(self.layer_directory(private.number))?;
        let write = |changes: &BTreeMap<PathBuf, (Change, _)>| {
            // A copy may have stayed the same, while the secret that it stands for has changed.
            let all = changes.values().map(|(change, _)| change).filter(|it| it.before != it.after);
            self.writer().for_copies().write(with_directories(all.cloned().collect())?)
        };
        let mut written = write(&changes);
        if let Err(WriteError::Conflicts(busy)) = &written {
            changes.retain(|_, (change, _)| {
                !busy
                    .iter()
                    .any(|path| change.path.starts_with(path) || path.starts_with(&change.path))
            });
            written = write(&changes);
        }
        match written {
            Ok(()) => {}
            Err(WriteError::Conflicts(_)) => return Ok(0),
            Err(WriteError::Failed(error) | WriteError::Interrupted(error)) => return Err(error),
        }
        let count = changes.len();
        for (path, (_, copy)) in changes {
            self.record.layers[index].copies.set(&path, copy);
        }
        Ok(count)
    }

    /// Empties a layer, so that it is filled anew.
    pub(super) fn clear_layer(&mut self, index: usize) -> io::Result<()> {
        let private = &self.record.layers[index];
        let top = self.private_path(private, &private.layer.path);
        if top.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            remove_tree(&top)?;
        } else {
            crate::state_file::remove(&top)?;
        }
        self.record.layers[index].copies = PathMap::default();
        Ok(())
    }
}

/// By the number of a held change: the host's version, and that with the change.
type Rebased = HashMap<u64, (Option<Node>, Option<Node>)>;
