//! Deciding what each path is to hold after an undo.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::work_trees::OtherTrees;
use super::{Choice, OnConflict, Request, Spared};
use crate::checkpoints::course::{Course, Standing, Version};
use crate::checkpoints::git_parts::Part;
use crate::checkpoints::listing::{Coverage, Entry, Item, Reason};
use crate::checkpoints::log::Author;
use crate::checkpoints::references::{References, Value};
use crate::checkpoints::trees::{Difference, Trees, Wanted, are_same};
use crate::ignored::Ignored;
use crate::node::{TICK, Time, nanoseconds};
use crate::{Blob, FileId};

pub(super) struct Plan {
    /// The checkpoint of what the host has now.
    pub(super) now: Blob,
    pub(super) wanted: Wanted,
    /// Directories that no checkpoint covers and that a turn renamed, each with where it is now.
    pub(super) moves: BTreeMap<PathBuf, PathBuf>,
    pub(super) conflicts: BTreeSet<PathBuf>,
    pub(super) spared: BTreeMap<PathBuf, Spared>,
}

/// A plan while it is being made.
pub(super) struct Planner<'a> {
    pub(super) trees: &'a Trees<'a>,
    pub(super) choice: &'a Choice,
    pub(super) request: &'a Request<'a>,
    pub(super) plan: Plan,
    pub(super) others: OtherTrees,
    /// What each reference is to be, as far as that has been decided.
    pub(super) values: BTreeMap<PathBuf, Value>,
    ignored: Ignored<'a>,
}

/// The inodes that may have been moved from a path that a checkpoint has.
struct Origins {
    /// What the paths held before the chosen changes.
    covered: HashSet<u64>,
    /// What those changes have taken from a path, whoever put it there.
    departed: HashSet<u64>,
}

impl Plan {
    pub(super) fn make(
        trees: &Trees<'_>,
        now: Blob,
        choice: &Choice,
        request: &Request<'_>,
    ) -> io::Result<Self> {
        let plan = Self {
            now,
            wanted: Wanted::new(),
            moves: BTreeMap::new(),
            conflicts: BTreeSet::new(),
            spared: BTreeMap::new(),
        };
        let ignored = Ignored::new(trees.setting.scope.workspace());
        let mut planner = Planner {
            trees,
            choice,
            request,
            plan,
            others: OtherTrees::default(),
            values: BTreeMap::new(),
            ignored,
        };
        let references = References::new(trees);
        planner.find_other_work_trees(&references)?;
        planner.move_directories_back()?;
        planner.return_files()?;
        planner.spare_open_files()?;
        planner.keep_repositories_in_use()?;
        planner.return_references(&references)?;
        planner.keep_shallow_boundaries(&references)?;
        planner.restore_objects()?;
        planner.make_parents()?;
        planner.keep_directories_in_use()?;
        Ok(planner.plan)
    }

    /// What `path` is to hold.
    pub(super) fn entry_at(&self, trees: &Trees<'_>, path: &Path) -> io::Result<Option<Entry>> {
        self.wanted
            .get(path)
            .map_or_else(|| trees.entry_at(self.now, path), |wanted| Ok(wanted.clone()))
    }

    pub(super) fn file_differences(&self, trees: &Trees<'_>) -> io::Result<Vec<Difference>> {
        let mut files = Vec::new();
        for (path, after) in &self.wanted {
            let before = trees.entry_at(self.now, path)?;
            files.push(Difference { path: path.clone(), before, after: after.clone() });
        }
        Ok(files)
    }

    /// What is to happen to the files, and to git's references.
    pub(super) fn differences(
        &self,
        trees: &Trees<'_>,
    ) -> io::Result<(Vec<Difference>, Vec<Difference<Value>>)> {
        let files = self.file_differences(trees)?;
        let references = References::new(trees).differences(
            &files,
            &|path| trees.entry_at(self.now, path),
            &|path| self.entry_at(trees, path),
        )?;
        Ok((files, references))
    }
}

impl Planner<'_> {
    pub(super) fn now(&self, path: &Path) -> io::Result<Option<Entry>> {
        self.trees.entry_at(self.plan.now, path)
    }

    pub(super) fn is_named(&self, path: &Path) -> bool {
        let named = self.request.paths;
        named.is_empty() || named.iter().any(|named| path.starts_with(named))
    }

    pub(super) fn want(&mut self, path: &Path, entry: Option<Entry>) -> io::Result<()> {
        if are_same(&entry, &self.now(path)?) {
            self.plan.wanted.remove(path);
        } else {
            self.plan.wanted.insert(path.into(), entry);
        }
        Ok(())
    }

    pub(super) fn standing<V: Version>(
        &self,
        path: &Path,
        course: &Course<V>,
        now: &V,
    ) -> Standing {
        match course.standing(now) {
            Standing::Safe if self.is_doubted(path) => Standing::Conflict,
            standing => standing,
        }
    }

    pub(super) fn spare(&mut self, path: &Path, why: Spared) {
        self.plan.wanted.remove(path);
        self.plan.spared.insert(path.into(), why);
    }

    /// The path stays as it is. Unless the caller has allowed for that, the undo is refused.
    pub(super) fn note_conflict(&mut self, path: &Path) {
        if self.request.on_conflict == OnConflict::Refuse {
            self.plan.wanted.remove(path);
            self.plan.conflicts.insert(path.into());
        } else {
            self.spare(path, Spared::ChangedSince);
        }
    }

    /// A directory that is left out has no content to restore, but it may only have been renamed.
    fn move_directories_back(&mut self) -> io::Result<()> {
        let courses = &self.choice.courses.files;
        for (path, course) in courses {
            let Some(lost) =
                course.first().as_ref().filter(|it| it.is_directory() && it.left_out().is_some())
            else {
                continue;
            };
            let is_it =
                |entry: &Entry| entry.is_directory() && entry.stamp.inode() == lost.stamp.inode();
            let mut arrivals = courses
                .iter()
                .filter(|(_, it)| it.first().is_none() && it.last().as_ref().is_some_and(is_it));
            if let Some((from, _)) = arrivals.next()
                && self.is_named(path)
                && self.now(path)?.is_none()
                && self.now(from)?.as_ref().is_some_and(is_it)
                // A directory that has only been given the same inode is younger.
                && born_at(from).is_some_and(|born| born <= lost.stamp.changed_at())
            {
                self.plan.moves.insert(path.clone(), from.clone());
                self.plan.wanted.insert(path.clone(), Some(lost.clone()));
                self.plan.wanted.insert(from.clone(), None);
            }
        }
        Ok(())
    }

    fn return_files(&mut self) -> io::Result<()> {
        let courses = &self.choice.courses.files;
        let covered = courses
            .values()
            .filter_map(|it| it.first().as_ref())
            .filter(|it| it.left_out().is_none());
        let origins = Origins {
            covered: covered.map(|entry| entry.stamp.inode()).collect(),
            departed: courses.values().flat_map(Course::departures).collect(),
        };
        for (path, course) in courses {
            let is_moved =
                self.plan.moves.iter().any(|(to, from)| path == to || path.starts_with(from));
            if self.is_named(path) && !is_moved {
                self.return_file(path, course, &origins)?;
            }
        }
        Ok(())
    }

    fn return_file(
        &mut self,
        path: &Path,
        course: &Course<Option<Entry>>,
        origins: &Origins,
    ) -> io::Result<()> {
        let now = self.now(path)?;
        let target = course.first();
        let standing = self.standing(path, course, &now);
        let part = self.part_of(path);
        if standing == Standing::Done || part == Some(Part::Object) {
            return Ok(());
        }
        if (now.is_some() && self.is_foreign(path)) || self.is_a_foreign_operation(path)? {
            let is_told = path.ancestors().any(|outer| self.plan.spared.contains_key(outer));
            if part == Some(Part::Other) && !is_told {
                self.spare(path, Spared::AnotherWorkTrees);
            }
            return Ok(());
        }
        let cannot_be_made =
            target.as_ref().is_some_and(|it| it.left_out().is_some() || it.item == Item::Special);
        // What a turn has made and no checkpoint has, a redo could not bring back.
        let cannot_be_kept = now.as_ref().is_some_and(|it| {
            it.left_out().is_some_and(|why| {
                it.is_directory() || target.is_none() || why == Reason::Unreadable
            })
        });
        if cannot_be_made || cannot_be_kept {
            self.spare(path, Spared::NotCovered);
            return Ok(());
        }
        let file = now.as_ref().filter(|it| it.item.content().is_some());
        if file.is_some_and(|it| self.has_come_from_uncovered(path, it, course, origins))
            && !has_other_names(path)
        {
            self.spare(path, Spared::MovedFromUncovered);
            return Ok(());
        }
        if (standing, part) == (Standing::Conflict, Some(Part::Index))
            && self.request.on_conflict != OnConflict::Replace
            && let Some(merged) = self.merge_index(path, course, &now)
        {
            return self.want(path, Some(merged));
        }
        let is_a_directory =
            |entry: &Option<Entry>| entry.as_ref().is_some_and(Entry::is_directory);
        match (standing, part) {
            (Standing::Safe, _) => self.want(path, target.clone())?,
            // Whether it can go depends only on what it holds.
            _ if is_a_directory(&now) && target.is_none() => self.want(path, None)?,
            // Its mode is the user's.
            _ if is_a_directory(&now) && is_a_directory(target) => {}
            // The references are dealt with by their values.
            (_, Some(Part::Note | Part::Reference | Part::PackedReferences)) => {}
            _ if self.request.on_conflict == OnConflict::Replace => {
                self.want(path, target.clone())?
            }
            // A build that the user has run since must not stand in the way.
            (_, None) if self.is_ignored(path)? => self.spare(path, Spared::ChangedSince),
            _ => self.note_conflict(path),
        }
        Ok(())
    }

    /// A file that is moved keeps its time of birth. Where that is not recorded, every file counts as new.
    fn has_come_from_uncovered(
        &self,
        path: &Path,
        file: &Entry,
        course: &Course<Option<Entry>>,
        origins: &Origins,
    ) -> bool {
        let inode = file.stamp.inode();
        let Some(born) = born_at(path).filter(|_| !origins.covered.contains(&inode)) else {
            return false;
        };
        // The user may also have made it while the session waited for them.
        let has_just_arrived = course.first().is_none()
            && course.standing(&Some(file.clone())) == Standing::Safe
            && !origins.departed.contains(&inode);
        let mut earlier = self.choice.before[..=course.first_step].iter();
        let waited = earlier.rfind(|step| has_just_arrived && step.by == Author::User);
        born < waited.map_or(self.trees.setting.began, |step| step.time) - nanoseconds(TICK)
    }

    pub(super) fn is_ignored(&mut self, path: &Path) -> io::Result<bool> {
        let parent = path
            .parent()
            .map(|parent| self.trees.entry_at(self.choice.start, parent))
            .transpose()?;
        let has_only_tracked_files = matches!(
            parent.flatten(),
            Some(Entry { item: Item::Directory { coverage: Coverage::TrackedFiles, .. }, .. })
        );
        Ok(!has_only_tracked_files
            && self.ignored.around(path, false).is_some_and(|top| top != path))
    }
}

fn born_at(path: &Path) -> Option<Time> {
    FileId::at(path)?.born
}

fn has_other_names(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|status| status.nlink() > 1)
}
