//! Making a session's layers, and putting them into its view.

use std::io;
use std::path::{Path, PathBuf};

use pinfold_policy::os_text::OsText;
use pinfold_policy::{Access, Bind, Content, Entry, Files, Origin, Role, SUPPLIED};
use pinfold_sys::Directory;
use pinfold_workspace::HostFiles;
use pinfold_workspace::autorun::{Layer, LayerKind};
use pinfold_workspace::secret_files::MASKED;

use super::record::PrivateLayer;
use super::run::Seal;
use super::state::State;
use super::{Beginning, MountPoints};
use crate::node::{naming, split};
use crate::path_map::PathMap;
use crate::tree::remove_tree;
use crate::writer::remove_directory;
use crate::{FileId, state_file};

const PRIVATE: Origin = Origin::Automatic("a private copy, since it runs outside");

/// One layer of a session.
#[derive(Debug)]
pub struct Mount {
    pub(crate) layer: Layer,
    /// Where the copy is, in pinfold's state.
    pub(crate) source: PathBuf,
}

impl State {
    /// Removes the workspace's layers that it no longer has, and what dead sessions left in the others.
    pub(super) fn tidy_layers(&mut self, beginning: &Beginning<'_>) -> io::Result<()> {
        let is_outdated = |layer: &Layer| {
            let is_here = beginning.layers.iter().any(|wanted| wanted.path == layer.path);
            let is_gone = !layer.path.parent().is_some_and(Path::exists);
            // A layer may have to cover the whole directory of such a file next time.
            let is_unwanted = !is_here && layer.kind != LayerKind::Directory;
            (is_here && !beginning.layers.contains(layer))
                || is_gone
                || (is_unwanted && beginning.scope.exposes(&layer.path))
        };
        let layers = std::mem::take(&mut self.record.layers);
        for mut private in layers {
            if is_outdated(&private.layer) {
                remove_tree(&self.layer_directory(private.number))?;
                continue;
            }
            if private.layer.kind == LayerKind::GitConfig {
                let config = self.private_path(&private, &private.layer.path);
                state_file::remove(&config.with_added_extension("lock"))?;
            }
            private.new_directories = PathMap::default();
            self.record.layers.push(private);
        }
        Ok(())
    }

    /// Sees to it that each layer is on record and has something to be mounted on. Returns the seals of a
    /// session that mounts them all.
    pub(super) fn prepare_layers(
        &mut self,
        beginning: &Beginning<'_>,
    ) -> io::Result<PathMap<Seal>> {
        let mut seals = PathMap::default();
        for layer in &beginning.layers {
            let known = self.record.layers.iter().find(|private| private.layer.path == layer.path);
            if known.is_some_and(|private| private.layer.kind != layer.kind) {
                // A running session has it as another kind of file. This one's changes are compared.
                continue;
            }
            let is_known = known.is_some();
            if layer.kind == LayerKind::Directory {
                // Held hooks must go on running inside, though the host has no directory for them.
                let is_held = self
                    .record
                    .held
                    .iter()
                    .any(|it| it.path != layer.path && it.path.starts_with(&layer.path));
                let is_needed = is_held || beginning.layer_to_make.as_ref() == Some(&layer.path);
                let has_mount_point =
                    layer.path.exists() || (is_needed && self.make_mount_point(&layer.path));
                if !has_mount_point {
                    continue;
                }
                if let Some(shared) =
                    layer.shared_directory().filter(|it| it.symlink_metadata().is_err())
                {
                    self.make_mount_point(&shared);
                }
            } else if let Some((witness, parent)) =
                beginning.witness.as_ref().zip(layer.path.parent())
            {
                witness.watch(parent);
            }
            if !is_known {
                let number = self.record.next_number();
                // A worker may have been killed before it had put this number on record.
                remove_tree(&self.layer_directory(number))?;
                self.record.layers.push(PrivateLayer {
                    layer: layer.clone(),
                    number,
                    copies: PathMap::default(),
                    new_directories: PathMap::default(),
                    removed_directories: PathMap::default(),
                });
            }
            seals.insert(
                &layer.path,
                Seal { mounted_on: FileId::at(&layer.path), was_broken: false },
            );
        }
        Ok(seals)
    }

    /// A file that has no accepted version, as when a running session has made it, has no copy to mount.
    /// The newest session then has the host's file, and its changes are compared.
    pub(super) fn leave_out_empty_layers(&mut self) {
        let Some(session) = self.run.sessions.last_mut() else { return };
        for private in &self.record.layers {
            if !private.copies.contains(&private.layer.path) {
                session.seals.remove(&private.layer.path);
            }
        }
    }

    /// Makes an empty directory, which git does not show, until the last session ends. Returns whether
    /// that was possible.
    fn make_mount_point(&mut self, path: &Path) -> bool {
        let made = split(path)
            .and_then(|(parent, name)| Directory::open(parent)?.create_directory(name, 0o755));
        if made.is_ok() {
            self.run.mount_points.insert(path, ());
        }
        self.written.push(path.into());
        made.is_ok()
    }

    pub(super) fn remove_mount_points(&mut self) {
        if !self.run.sessions.is_empty() {
            return;
        }
        for (path, ()) in std::mem::take(&mut self.run.mount_points).iter().rev() {
            // One that is no longer empty is the project's now.
            if remove_directory(path).is_ok() {
                self.record.files.remove(path);
            }
        }
    }

    pub(super) fn mounts_of(&self, id: &str) -> Vec<Mount> {
        let session = self.run.sessions.iter().find(|session| session.id == id);
        let own = self
            .record
            .layers
            .iter()
            .filter(|it| session.is_some_and(|s| s.seals.contains(&it.layer.path)));
        own.map(|private| Mount {
            layer: private.layer.clone(),
            source: self.private_path(private, &private.layer.path),
        })
        .collect()
    }

    pub(super) fn mount_points(&self) -> MountPoints {
        let paths = self.record.layers.iter().map(|private| &private.layer.path);
        paths.map(|path| (path.clone(), FileId::at(path))).collect()
    }

    /// Notes which mounts had dropped when `points` were seen. The session `remounted` has had them put back.
    pub(super) fn update_seals(&mut self, points: &MountPoints, remounted: Option<&String>) {
        for session in &mut self.run.sessions {
            for (path, point) in points.iter() {
                if let Some(seal) =
                    session.seals.get_mut(path).filter(|seal| seal.mounted_on != *point)
                {
                    let mounted_on = point.filter(|_| remounted == Some(&session.id));
                    *seal = Seal { mounted_on, was_broken: true };
                }
            }
        }
    }
}

/// Covers the host's files in `view` with the layers' copies. Of the masked files, the session may change
/// those that are `editable`.
pub fn add_mounts(mounts: &[Mount], editable: &[&Path], view: &mut Vec<Entry>) -> io::Result<()> {
    for (number, Mount { layer, source }) in mounts.iter().enumerate() {
        let shared =
            layer.shared_directory().filter(|it| it.symlink_metadata().is_ok_and(|it| it.is_dir()));
        // The copies have stand-ins already, and unlike a mask they can be changed.
        let is_a_mask = |entry: &Entry| {
            entry.origin == Some(MASKED)
                && matches!(entry.content, Content::Text(_))
                && layer.covers(&entry.at)
                && editable.contains(&entry.at.as_path())
        };
        let origin = Some(if view.iter().any(is_a_mask) { MASKED } else { PRIVATE });
        view.retain(|entry| !is_a_mask(entry));
        // A grant of one of these files would go round the layer.
        view.retain(|entry| {
            !layer.covers(&entry.at) || entry.bind().is_none_or(|it| it.access == Access::Read)
        });
        if layer.kind == LayerKind::GitConfig {
            let (directory, name) = split(source)?;
            let inside = Path::new(SUPPLIED).join(format!("repository-{number}"));
            let link = Content::Link(inside.join(name).as_path().into());
            view.push(Entry { at: layer.path.clone(), content: link, origin });
            view.push(writable(&inside, directory, Role::Layer, Vec::new())?);
            continue;
        }
        let pins = take_pins(&layer.path, view);
        view.push(Entry { origin, ..writable(&layer.path, source, Role::Layer, pins)? });
        if let Some(shared) = shared.filter(|shared| view.iter().all(|entry| entry.at != *shared)) {
            let pins = take_pins(&shared, view);
            view.push(writable(&shared, &shared, Role::Personal, pins)?);
        }
        view.sort_by(|one, other| one.at.cmp(&other.at));
    }
    view.sort_by(|one, other| one.at.cmp(&other.at));
    Ok(())
}

/// Takes the pins that lie beneath `path` from the entry that encloses it. They now belong to a new one.
fn take_pins(path: &Path, view: &mut [Entry]) -> Vec<OsText> {
    let outer = view
        .iter_mut()
        .filter(|entry| path.starts_with(&entry.at))
        .max_by_key(|it| it.at.as_os_str().len());
    let Some(Entry { at, content: Content::Host(outer), .. }) = outer else { return Vec::new() };
    let mut taken = Vec::new();
    outer.pins.retain(|pin| match at.join(&pin.0).strip_prefix(path) {
        Ok(within) if within != "" => {
            taken.push(within.into());
            false
        }
        _ => true,
    });
    taken
}

fn writable(at: &Path, source: &Path, role: Role, pins: Vec<OsText>) -> io::Result<Entry> {
    let status = HostFiles.status(source).map_err(|error| naming(source, error))?;
    let bind = Bind {
        source: source.into(),
        identity: status.identity,
        kind: status.kind,
        access: Access::Write,
        role,
        pins,
        layer: None,
    };
    Ok(Entry { at: at.into(), content: Content::Host(bind), origin: Some(PRIVATE) })
}
