//! Keeping a repository whole through an undo.
//!
//! Objects are only ever restored, since the user's later work, or another work tree's, may rest on those that a
//! turn added.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use pinfold_workspace::autorun::Repository;

use super::Spared;
use super::plan::Planner;
use crate::checkpoints::course::Courses;
use crate::checkpoints::git_parts::{Part, Place};
use crate::checkpoints::listing::{Entry, Item};
use crate::checkpoints::references::{References, Value};
use crate::checkpoints::trees::Difference;
use crate::git::{Mirror, ids_in, shallow};
use crate::node::split;
use crate::{Blob, Git};

impl Planner<'_> {
    /// In a repository that the turns have made, everything goes like any other file.
    pub(super) fn part_of(&self, path: &Path) -> Option<Part> {
        let place = self.trees.setting.place_of(path)?;
        Some(if self.is_new(place.directory) { Part::Other } else { place.part })
    }

    pub(super) fn is_new(&self, git_directory: &Path) -> bool {
        let is_new = |path: &Path| {
            self.choice.courses.files.get(path).is_some_and(|it| it.first().is_none())
        };
        // A bare repository may have been made in a directory that was there already.
        let is_bare = self.trees.setting.bare.iter().any(|it| it == git_directory);
        is_new(git_directory) || (is_bare && is_new(&git_directory.join("HEAD")))
    }

    /// A repository that the turns have made goes whole, or stays whole if the user has worked in it since.
    pub(super) fn keep_repositories_in_use(&mut self) -> io::Result<()> {
        let places = self.plan.wanted.keys().filter_map(|path| self.trees.setting.place_of(path));
        let new: BTreeSet<PathBuf> =
            places.filter(|it| self.is_new(it.directory)).map(|it| it.directory.into()).collect();
        if new.is_empty() {
            return Ok(());
        }
        self.keep_directories_in_use()?;
        for directory in new {
            if !self.plan.wanted.contains_key(&directory) && self.is_named(&directory) {
                self.plan.wanted.retain(|path, _| !path.starts_with(&directory));
                self.plan.conflicts.retain(|path| !path.starts_with(&directory));
                self.plan.spared.retain(|path, _| !path.starts_with(&directory));
                self.spare(&directory, Spared::ChangedSince);
            }
        }
        Ok(())
    }

    /// The commits that a turn has fetched into a shallow clone stay. If the user has put a reference on one since, it
    /// must also stay on the list of those whose parents are missing.
    pub(super) fn keep_shallow_boundaries(
        &mut self,
        references: &References<'_>,
    ) -> io::Result<()> {
        let is_the_list = |path: &&PathBuf| {
            let place = self.trees.setting.place_of(path);
            place.is_some_and(|it| {
                **path == it.directory.join(shallow::FILE) && !self.is_new(it.directory)
            })
        };
        let lists: Vec<PathBuf> = self.plan.wanted.keys().filter(is_the_list).cloned().collect();
        for list in lists {
            let directory = split(&list)?.0;
            let ids = |entry: Option<Entry>| {
                let text =
                    self.trees.content(entry.as_ref(), shallow::LARGEST)?.unwrap_or_default();
                io::Result::Ok(ids_in(&text).collect::<BTreeSet<_>>())
            };
            let (mut wanted, now) =
                (ids(self.plan.entry_at(self.trees, &list)?)?, ids(self.now(&list)?)?);
            if now.is_subset(&wanted) || !self.keeps_a_later_reference(directory, references)? {
                continue;
            }
            let scratch = self.trees.store.scratch_directory()?;
            let repository = Repository { own: directory.into(), common: directory.into() };
            let mirror = Mirror::create(scratch.path(), Mirror::storage_of(&repository)?)?;
            mirror.borrow_objects(&[&directory.join("objects")])?;
            let git = mirror.runner(&Git::or_the_systems(self.trees.setting.git.as_ref())?);
            let needed = shallow::needed(&git, now.difference(&wanted), scratch.path())?;
            if !needed.is_empty() {
                wanted.extend(needed);
                self.want(&list, Some(self.new_file(&list, &shallow::text_of(&wanted))?))?;
            }
        }
        Ok(())
    }

    /// Whether a reference in `directory` will be otherwise than before the turns.
    fn keeps_a_later_reference(
        &self,
        directory: &Path,
        references: &References<'_>,
    ) -> io::Result<bool> {
        let at_the_start = |path: &Path| self.trees.entry_at(self.choice.start, path);
        let files = self.trees.differences(self.choice.start, self.plan.now)?;
        let moved = references.differences(&files, &at_the_start, &|path| self.now(path))?;
        let stays = |it: &Difference<Value>| self.values.get(&it.path) != Some(&it.before);
        Ok(moved.iter().any(|it| it.path.starts_with(directory) && stays(it)))
    }

    pub(super) fn new_file(&self, path: &Path, content: &[u8]) -> io::Result<Entry> {
        Ok(Entry::unwritten(
            path.as_os_str(),
            Item::File { mode: 0o644, blob: self.trees.store.add_bytes(content)? },
        ))
    }

    /// Whoever has removed an object since, a reference or an index that goes back may need it.
    pub(super) fn restore_objects(&mut self) -> io::Result<()> {
        let places = self.plan.wanted.keys().filter_map(|path| self.trees.setting.place_of(path));
        let going_back: BTreeSet<PathBuf> = places
            .filter(|place| place.part != Part::Note)
            .map(|place| place.repository.into())
            .collect();
        for tree in self.checkpoints_that_git_returns_to() {
            self.restore_objects_of(tree, &going_back)?;
        }
        Ok(())
    }

    /// The user may have committed between two turns, so each of git's files can go back to another checkpoint. The
    /// earliest comes last.
    fn checkpoints_that_git_returns_to(&self) -> Vec<Blob> {
        let Courses { files, references } = &self.choice.courses;
        let is_gits = |path: &Path| self.part_of(path).is_some_and(|part| part != Part::Note);
        let files = files.iter().filter(|(path, course)| course.first().is_some() && is_gits(path));
        let mut steps: BTreeSet<usize> = files.map(|(_, course)| course.first_step).collect();
        steps.extend(references.values().filter(|it| it.first().is_some()).map(|it| it.first_step));
        let trees = steps.into_iter().rev().map(|step| self.choice.before[step].tree);
        trees.filter(|tree| *tree != self.choice.start).chain([self.choice.start]).collect()
    }

    fn restore_objects_of(&mut self, tree: Blob, going_back: &BTreeSet<PathBuf>) -> io::Result<()> {
        for Difference { path, before, after } in self.trees.differences(tree, self.plan.now)? {
            let place =
                self.trees.setting.place_of(&path).filter(|place| place.part == Part::Object);
            let Some(Place { repository, .. }) =
                place.filter(|_| before.as_ref().is_some_and(|it| it.left_out().is_none()))
            else {
                continue;
            };
            let is_needed = after.is_none() && going_back.contains(repository);
            // No checkpoint of the session's own looks into a pack again.
            let is_a_damaged_pack = path.extension().is_some_and(|it| it == "pack")
                && after.as_ref().is_some_and(|it| {
                    it.item.content() != before.as_ref().and_then(|it| it.item.content())
                });
            let is_the_turns = self.choice.courses.files.contains_key(&path);
            if is_needed || (self.is_named(&path) && (is_the_turns || is_a_damaged_pack)) {
                self.want(&path, before)?;
            }
        }
        Ok(())
    }
}
