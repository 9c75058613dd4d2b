//! Keeping a repository whole through an undo.
//!
//! Its references go back by their values. Objects are only ever restored, since the user's later work, or
//! another work tree's, may rest on those that a turn added.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use pinfold_sys::Directory;
use pinfold_workspace::git::{path_in, pointer_in};

use super::plan::Planner;
use super::{OnConflict, Spared};
use crate::Blob;
use crate::checkpoints::course::{Courses, Standing};
use crate::checkpoints::git_parts::{Part, Place};
use crate::checkpoints::listing::{Entry, Item};
use crate::checkpoints::references::{self, LARGEST_PACKED, PACKED, References, Value};
use crate::checkpoints::trees::Difference;

impl Planner<'_> {
    /// In a repository that the turns have made, everything goes like any other file.
    pub(super) fn part_of(&self, path: &Path) -> Option<Part> {
        let place = self.trees.setting.place_of(path)?;
        Some(if self.is_new(place.directory) { Part::Other } else { place.part })
    }

    fn is_new(&self, git_directory: &Path) -> bool {
        self.choice.courses.files.get(git_directory).is_some_and(|course| course.first().is_none())
    }

    /// A session can write the branches of other work trees, and nothing shows whether it was the one who did.
    pub(super) fn find_other_work_trees(&mut self) {
        let scope = &self.trees.setting.scope;
        let Some(repository) = &scope.repository else { return };
        let read = |path: PathBuf| pinfold_sys::read_real(&path, 4096).unwrap_or_default();
        let all = repository.common.join("worktrees");
        let names = Directory::open(&all).and_then(|it| it.entries()).unwrap_or_default();
        let is_elsewhere = |git: &PathBuf| {
            let pointer = git.join(path_in(&read(git.join("gitdir"))));
            let Ok(pointer) = pointer.canonicalize() else { return false };
            // A session can write git's side of this link, and not the work tree's.
            let named = pointer_in(&read(pointer.clone())).map(|it| pointer.with_file_name(it));
            !pointer.parent().is_some_and(|top| scope.exposes(top))
                && named.and_then(|it| it.canonicalize().ok()).as_ref() == Some(git)
        };
        let mut others: Vec<PathBuf> =
            names.into_iter().map(|(name, _)| all.join(name)).filter(is_elsewhere).collect();
        self.foreign.clone_from(&others);
        if repository.own != repository.common {
            self.foreign.extend(
                ["HEAD", "index", "logs/HEAD", "ORIG_HEAD"].map(|it| repository.common.join(it)),
            );
            others.push(repository.common.clone());
        }
        for head in others.into_iter().map(|git| read(git.join("HEAD"))) {
            if let Some(branch) =
                head.trim_ascii_end().strip_prefix(b"ref: ").and_then(references::name_in)
            {
                self.foreign.extend([
                    repository.common.join(branch),
                    repository.common.join("logs").join(branch),
                ]);
            }
        }
    }

    pub(super) fn is_foreign(&self, path: &Path) -> bool {
        self.foreign.iter().any(|foreign| path.starts_with(foreign))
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

    /// The files have been put back as far as nobody has touched them since. This mends each value that is
    /// then not the right one, as when git has packed the references meanwhile.
    pub(super) fn return_references(&mut self) -> io::Result<()> {
        let references = References::new(self.trees);
        let mut paths = references.touched_by(&self.plan.differences(self.trees)?.0)?;
        paths.extend(self.choice.courses.references.keys().cloned());
        let mut to_unpack: BTreeMap<PathBuf, BTreeSet<PathBuf>> = BTreeMap::new();
        for path in paths {
            let place = self.trees.setting.place_of(&path);
            let Some(Place { directory, .. }) = place.filter(|it| !self.is_new(it.directory))
            else {
                continue;
            };
            let now = references.value(&path, &|path| self.now(path))?;
            let right = self.right_value(&path, now, &references)?;
            if right == references.value(&path, &|path| self.plan.entry_at(self.trees, path))? {
                continue;
            }
            let loose = right
                .as_ref()
                .map(|value| self.new_file(&path, &[value, &b"\n"[..]].concat()))
                .transpose()?;
            if loose.is_some()
                || !self.plan.entry_at(self.trees, &path)?.is_some_and(|it| it.is_directory())
            {
                self.want(&path, loose)?;
            }
            if right.is_none() {
                let name = path.strip_prefix(directory).unwrap_or(&path);
                to_unpack.entry(directory.join(PACKED)).or_default().insert(name.into());
            }
        }
        for (packed, names) in to_unpack {
            let entry = self.plan.entry_at(self.trees, &packed)?;
            let text = self.trees.content(entry.as_ref(), LARGEST_PACKED)?.unwrap_or_default();
            let rest = references::without(&text, &names);
            if rest != text {
                self.want(&packed, Some(self.new_file(&packed, &rest)?))?;
            }
        }
        Ok(())
    }

    fn right_value(
        &mut self,
        path: &Path,
        now: Value,
        references: &References<'_>,
    ) -> io::Result<Value> {
        let Some(course) = self.choice.courses.references.get(path).filter(|_| self.is_named(path))
        else {
            return Ok(now);
        };
        let is_a_remotes = path.ancestors().any(|outer| outer.ends_with("refs/remotes"));
        let then = self.choice.before[course.first_step].tree;
        match course.standing(&now) {
            Standing::Done => {}
            _ if self.is_foreign(path) && now.is_some() => {
                self.plan.spared.insert(path.into(), Spared::AnotherWorkTrees);
            }
            Standing::Safe if !self.is_checked_out_since(then, path, references)? => {
                return Ok(course.first().clone());
            }
            // A later fetch knows better.
            Standing::Conflict if is_a_remotes => {}
            _ if self.request.on_conflict == OnConflict::Replace => {
                return Ok(course.first().clone());
            }
            _ => self.note_conflict(path),
        }
        Ok(now)
    }

    /// Whether a `HEAD` will name the branch at `path` that did not in the checkpoint `then`. The user has switched to
    /// it, and their files would no longer be those of its commit.
    fn is_checked_out_since(
        &self,
        then: Blob,
        path: &Path,
        references: &References<'_>,
    ) -> io::Result<bool> {
        let Some(Place { directory, .. }) = self.trees.setting.place_of(path) else {
            return Ok(false);
        };
        let work_trees = directory.join("worktrees");
        let mut heads = vec![directory.join("HEAD")];
        if let Some(listing) = self.now(&work_trees)?.and_then(|entry| entry.listing()) {
            let entries = self.trees.entries(listing)?;
            heads.extend(entries.iter().map(|entry| work_trees.join(&entry.name.0).join("HEAD")));
        }
        let names_it = |value: Value| {
            let name =
                value.as_ref().and_then(|it| references::name_in(it.strip_prefix(b"ref: ")?));
            name.is_some_and(|name| directory.join(name) == path)
        };
        for head in heads {
            // The turns themselves may have left the branch, and the undo returns to it.
            let course = self.choice.courses.references.get(&head);
            if !course.is_some_and(|course| names_it(course.first().clone()))
                && names_it(references.value(&head, &|path| self.plan.entry_at(self.trees, path))?)
                && !names_it(references.value(&head, &|path| self.trees.entry_at(then, path))?)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn new_file(&self, path: &Path, content: &[u8]) -> io::Result<Entry> {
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
