//! Where a session's checkpoints are taken. It follows a rename, and grows with a later grant.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use pinfold_policy::os_text::OsText;
use pinfold_workspace::autorun::Scope;
use serde::{Deserialize, Serialize};

use super::git_parts::{self, Place};
use crate::node::{self, Time};
use crate::{Git, Location, after_move};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Setting {
    pub(super) began: Time,
    /// The guard had accepted every auto-run file that was last changed before this.
    pub(super) accepted_before: Time,
    /// The directories and files that the session can write. A checkpoint knows each by its number.
    tops: Vec<Location>,
    /// What lies in those and is read-only or hidden.
    sealed: Vec<OsText>,
    /// Empty directories of the guard's, which come and go with the sessions.
    mount_points: Vec<OsText>,
    pub(super) scope: Scope,
    pub(super) git: Option<Git>,
    /// The bare repositories besides the workspace's own, as far as an undo has looked for them.
    #[serde(skip)]
    pub(super) bare: Vec<PathBuf>,
}

impl Setting {
    pub(super) fn new(
        scope: &Scope,
        git: Option<Git>,
        accepted_before: Time,
        mount_points: &[PathBuf],
    ) -> Self {
        let mut extent = scope.extent();
        extent.tops.sort();
        extent.tops.dedup();
        Self {
            began: node::now(),
            accepted_before,
            tops: extent.tops.iter().map(|top| Location::of(top)).collect(),
            sealed: extent.skipped.iter().map(OsText::from).collect(),
            mount_points: mount_points.iter().map(OsText::from).collect(),
            scope: scope.clone(),
            git,
            bare: Vec::new(),
        }
    }

    /// The tops that it has keep their numbers.
    pub(super) fn widened(&self, scope: &Scope) -> Self {
        let extent = scope.extent();
        let mut tops = self.tops.clone();
        for top in &extent.tops {
            if tops.iter().all(|known| known.path != *top) {
                tops.push(Location::of(top));
            }
        }
        let sealed = extent.skipped.iter().map(OsText::from).collect();
        Self { tops, sealed, scope: scope.clone(), ..self.clone() }
    }

    pub(super) fn covers(&self, path: &Path) -> bool {
        self.scope.exposes(path)
    }

    /// A top that has left its place is looked for at and above each of `hints`.
    pub(super) fn follow_renames(&mut self, hints: &[PathBuf]) {
        for number in 0..self.tops.len() {
            let from = self.tops[number].path.clone();
            let Some(to) = self.tops[number].moved_to(hints).filter(|to| to.is_dir()) else {
                continue;
            };
            let moved = |path: &Path| after_move(path, &from, &to);
            self.scope.relocate(&moved);
            for top in &mut self.tops {
                top.path = moved(&top.path);
            }
            for path in self.sealed.iter_mut().chain(&mut self.mount_points) {
                path.0 = moved(Path::new(&path.0)).into();
            }
        }
    }

    /// Each with its name in a checkpoint. The names are in order.
    pub(super) fn tops(&self) -> impl Iterator<Item = (OsString, &Path)> {
        let numbered = self.tops.iter().enumerate();
        numbered.map(|(number, top)| (format!("{number:05}").into(), top.path.as_path()))
    }

    pub(super) fn top_named(&self, name: &OsStr) -> Option<&Path> {
        Some(&self.tops.get(name.to_str()?.parse::<usize>().ok()?)?.path)
    }

    /// The names that lead to `path` in a checkpoint.
    pub(super) fn way_to(&self, path: &Path) -> Option<Vec<OsString>> {
        let around = self.tops().filter(|(_, top)| path.starts_with(top));
        let (name, top) = around.max_by_key(|(_, top)| top.as_os_str().len())?;
        Some(
            [name]
                .into_iter()
                .chain(path.strip_prefix(top).ok()?.iter().map(OsString::from))
                .collect(),
        )
    }

    /// A name for `path` that still holds after its top has been renamed.
    pub(super) fn lasting_name(&self, path: &Path) -> PathBuf {
        self.way_to(path).map_or_else(|| path.into(), PathBuf::from_iter)
    }

    /// Where the path with that name is now.
    pub(super) fn path_named(&self, lasting_name: &Path) -> PathBuf {
        let mut names = lasting_name.iter();
        match names.next().and_then(|top| self.top_named(top)) {
            Some(top) => top.iter().chain(names).collect(),
            None => lasting_name.into(),
        }
    }

    /// What the walk of one top must pass over.
    pub(super) fn exceptions(&self) -> impl Iterator<Item = &Path> {
        self.tops().map(|(_, top)| top).chain(self.sealed.iter().map(|path| Path::new(&path.0)))
    }

    pub(super) fn is_a_mount_point(&self, path: &Path) -> bool {
        self.mount_points.iter().any(|point| point.0 == path)
    }

    /// Whether `path` is a git directory, or lies in one.
    pub(super) fn is_a_git_directory(&self, path: &Path) -> bool {
        path.ancestors().any(|outer| self.is_a_repository_for(outer, path))
    }

    pub(super) fn place_of<'p>(&self, path: &'p Path) -> Option<Place<'p>> {
        let outermost =
            path.ancestors().skip(1).filter(|it| self.is_a_repository_for(it, path)).last();
        git_parts::place_of(path, outermost?)
    }

    /// A work tree may lie in a bare repository, and its files are still its own.
    fn is_a_repository_for(&self, outer: &Path, path: &Path) -> bool {
        let workspace = self.scope.workspace();
        let holds_its_work_tree =
            || outer != workspace && workspace.starts_with(outer) && path.starts_with(workspace);
        let is_bare = self.common() == Some(outer) || self.bare.iter().any(|it| it == outer);
        (outer.ends_with(".git") || is_bare) && !holds_its_work_tree()
    }

    fn common(&self) -> Option<&Path> {
        self.scope.repository.as_ref().map(|repository| repository.common.as_path())
    }
}
