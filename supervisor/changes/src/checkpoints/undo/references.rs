//! Returning git's references to their earlier values, in whichever form git keeps them by now.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use pinfold_workspace::git::refs::TABLE_LIST;

use super::plan::Planner;
use super::{OnConflict, Spared};
use crate::checkpoints::course::Standing;
use crate::checkpoints::git_parts::Place;
use crate::checkpoints::listing::{Entry, Item};
use crate::checkpoints::references::{
    self, LARGEST_PACKED, PACKED, References, STASH, STASH_LOG, Value,
};
use crate::checkpoints::reftable::{self, Tables};

impl Planner<'_> {
    /// The files have been put back as far as nobody has touched them since. This mends each value that is
    /// then not the right one, as when git has packed the references meanwhile.
    pub(super) fn return_references(&mut self, references: &References<'_>) -> io::Result<()> {
        // A list of tables that has gone back means nothing without them.
        let is_a_table = |path: &PathBuf| {
            self.trees.setting.place_of(path).is_some_and(|it| it.is_of_the_tables(path))
        };
        if self.choice.courses.files.keys().any(is_a_table) {
            self.restore_objects()?;
        }
        let mut paths = references.touched_by(
            &self.plan.file_differences(self.trees)?,
            &|path| self.now(path),
            &|path| self.plan.entry_at(self.trees, path),
        )?;
        paths.extend(self.choice.courses.references.keys().cloned());
        let mut by_directory: BTreeMap<&Path, Vec<&Path>> = BTreeMap::new();
        // A `HEAD` comes before the branches that it could name.
        let (heads, others): (Vec<_>, Vec<_>) = paths.iter().partition(|it| it.ends_with("HEAD"));
        for path in heads.into_iter().chain(others) {
            let place = self.trees.setting.place_of(path);
            let Some(Place { directory, .. }) = place.filter(|it| !self.is_new(it.directory))
            else {
                continue;
            };
            let now = references.value(path, &|path| self.now(path))?;
            let right = self.right_value(path, now, references)?;
            self.values.insert(path.clone(), right);
            by_directory.entry(directory).or_default().push(path);
        }
        for (directory, paths) in by_directory {
            let planned = |path: &Path| self.plan.entry_at(self.trees, path);
            if references.tables(directory, &planned)?.is_none() {
                self.mend_files(directory, &paths, references)?;
            } else if !self.wrong_values(&paths, references, &planned)?.is_empty() {
                self.mend_tables(directory, &paths, references)?;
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
        let standing = self.standing(path, course, &now);
        if standing == Standing::Done {
            return Ok(now);
        }
        let is_a_remotes = path.ancestors().any(|outer| outer.ends_with("refs/remotes"));
        let then = self.choice.before[course.first_step].tree;
        let taken_up_by = self.work_tree_taking_up(path, then, references)?;
        let is_made_for_a_tree = course.first().is_none()
            && path.ancestors().any(|outer| outer.ends_with("refs/heads"))
            && taken_up_by.as_ref().is_some_and(|git| self.is_foreign(git) && self.is_new(git));
        let is_free = taken_up_by.is_none() && !self.would_share_a_branch(path, course.first());
        match standing {
            _ if now.is_some() && (self.is_foreign(path) || is_made_for_a_tree) => {
                self.plan.spared.insert(path.into(), Spared::AnotherWorkTrees);
            }
            Standing::Safe if is_free => return Ok(course.first().clone()),
            // A later fetch knows better.
            Standing::Conflict if is_a_remotes => {}
            _ if self.request.on_conflict == OnConflict::Replace => {
                return Ok(course.first().clone());
            }
            _ => self.note_conflict(path),
        }
        Ok(now)
    }

    /// The right values of those of `paths` that have another in the state which `lookup` gives.
    fn wrong_values(
        &self,
        paths: &[&Path],
        references: &References<'_>,
        lookup: references::Lookup<'_>,
    ) -> io::Result<BTreeMap<PathBuf, Value>> {
        let mut wrong = BTreeMap::new();
        for path in paths {
            if self.values[*path] != references.value(path, lookup)? {
                wrong.insert(path.to_path_buf(), self.values[*path].clone());
            }
        }
        Ok(wrong)
    }

    /// A reference's own file counts before its line in `packed-refs`.
    fn mend_files(
        &mut self,
        directory: &Path,
        paths: &[&Path],
        references: &References<'_>,
    ) -> io::Result<()> {
        let mut removed = BTreeSet::new();
        for (path, right) in
            self.wrong_values(paths, references, &|path| self.plan.entry_at(self.trees, path))?
        {
            let loose =
                right.as_ref().map(|value| self.new_file(&path, &[value, &b"\n"[..]].concat()));
            let loose = loose.transpose()?;
            if loose.is_some()
                || !self.plan.entry_at(self.trees, &path)?.is_some_and(|it| it.is_directory())
            {
                self.want(&path, loose)?;
            }
            if right.is_none() {
                removed.extend(path.strip_prefix(directory).map(PathBuf::from));
            }
        }
        if removed.is_empty() {
            return Ok(());
        }
        let packed = directory.join(PACKED);
        let entry = self.plan.entry_at(self.trees, &packed)?;
        let text = self.trees.content(entry.as_ref(), LARGEST_PACKED)?.unwrap_or_default();
        let rest = references::without(&text, &removed);
        if rest != text {
            self.want(&packed, Some(self.new_file(&packed, &rest)?))?;
        }
        Ok(())
    }

    /// The tables as they are now get the right values. If that cannot be done, their list is a conflict.
    fn mend_tables(
        &mut self,
        directory: &Path,
        paths: &[&Path],
        references: &References<'_>,
    ) -> io::Result<()> {
        let list = directory.join(TABLE_LIST);
        match self.mended_tables(directory, paths, references)? {
            Some(Tables { files, .. }) => {
                for (name, blob) in files {
                    let path = directory.join(reftable::DIRECTORY).join(name);
                    let now = self.now(&path)?.filter(|it| it.item.content() == Some(blob));
                    let new = Entry::unwritten(path.as_os_str(), Item::File { mode: 0o644, blob });
                    self.want(&path, now.or(Some(new)))?;
                }
            }
            None => match self.choice.courses.files.get(&list) {
                Some(course) if self.request.on_conflict == OnConflict::Replace => {
                    self.want(&list, course.first().clone())?;
                }
                _ => self.note_conflict(&list),
            },
        }
        Ok(())
    }

    fn mended_tables(
        &self,
        directory: &Path,
        paths: &[&Path],
        references: &References<'_>,
    ) -> io::Result<Option<Tables>> {
        let now = |path: &Path| self.now(path);
        let wrong = self.wrong_values(paths, references, &now)?;
        // The older stashes are entries of a log, which no command of git's can put back as they were.
        if [STASH, STASH_LOG].iter().any(|name| wrong.contains_key(&directory.join(name))) {
            return Ok(None);
        }
        let by_name =
            |(path, value): (PathBuf, _)| Some((path.strip_prefix(directory).ok()?.into(), value));
        let values = wrong.into_iter().filter_map(by_name).collect();
        let Some(tables) = references.tables(directory, &now)? else { return Ok(None) };
        let restored = self.plan.wanted.iter().filter_map(|(path, entry)| {
            // The files under `info` could lead git to other directories.
            let within =
                path.strip_prefix(&tables.objects).ok().filter(|it| !it.starts_with("info"))?;
            Some((within, entry.as_ref()?.item.content()?))
        });
        Ok(tables.with_values(self.trees, &values, &restored.collect::<Vec<_>>()).ok())
    }
}
