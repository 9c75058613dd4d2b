//! Leaving alone the files that a program has open, and keeping the files of a database in step.

use std::collections::BTreeSet;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};

use pinfold_sys::OpenFiles;

use super::plan::Planner;
use super::{OnConflict, Spared};
use crate::checkpoints::course::Standing;
use crate::checkpoints::listing::Entry;
use crate::checkpoints::trees::are_same;
use crate::git::text_of;

/// SQLite keeps a database's latest changes in these files beside it. One from another time would damage it.
const LOGS: [&str; 2] = ["-journal", "-wal"];

/// SQLite makes this index again from the log, and even a reader writes to it.
const INDEX: &str = "-shm";

const HEADER: &[u8; 16] = b"SQLite format 3\0";

impl Planner<'_> {
    /// A program would go on writing to a file that has been replaced, and lose all of that.
    pub(super) fn spare_open_files(&mut self) -> io::Result<()> {
        let open_files = OpenFiles::default();
        let is_open = |path: &Path| {
            pinfold_sys::open_real_file(path).is_ok_and(|file| open_files.is_being_written(&file))
        };
        for database in self.databases()? {
            let files = files_of(&database);
            if files.iter().any(|file| is_open(file)) {
                self.leave_out_database(&files);
                self.spare(&database, Spared::Open);
            } else {
                self.return_database(&files)?;
            }
        }
        let replaced = self.plan.wanted.keys().filter(|path| self.part_of(path).is_none());
        for path in replaced.filter(|path| is_open(path)).cloned().collect::<Vec<_>>() {
            self.spare(&path, Spared::Open);
        }
        Ok(())
    }

    /// Those with a file that is to go back, and that have or have had a log.
    fn databases(&mut self) -> io::Result<BTreeSet<PathBuf>> {
        let mut databases = BTreeSet::new();
        for (path, course) in &self.choice.courses.files {
            if !self.is_named(path) || course.standing(&self.now(path)?) == Standing::Done {
                continue;
            }
            let database = [LOGS[0], LOGS[1], INDEX].iter().find_map(|end| without(path, end));
            let [database, journal, log, _] = files_of(database.as_ref().unwrap_or(path));
            let has_a_log = self.has_had(&journal)? || self.has_had(&log)?;
            if !has_a_log || self.part_of(path).is_some() || !self.is_a_database(&database)? {
                continue;
            }
            if without(path, INDEX).is_some() && course.first().is_some() {
                self.leave_out_database(std::slice::from_ref(path));
            } else {
                databases.insert(database);
            }
        }
        Ok(databases)
    }

    /// It goes by the file from before the turns if there was one, so that a session cannot have it pass for one.
    fn is_a_database(&self, path: &Path) -> io::Result<bool> {
        let earlier = self.choice.courses.files.get(path).and_then(|it| it.first().as_ref());
        let file = match earlier.and_then(|it| it.item.content()) {
            Some(content) => {
                let mut copy = self.trees.store.nameless_file()?;
                self.trees.store.copy_to(content, &copy)?;
                copy.rewind().map(|()| copy)
            }
            None => pinfold_sys::open_real_file(path),
        };
        let mut start = [0; HEADER.len()];
        Ok(file.and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == *HEADER)
    }

    fn has_had(&self, path: &Path) -> io::Result<bool> {
        let is_a_file = |entry: &Option<Entry>| entry.as_ref().is_some_and(|it| !it.is_directory());
        let course = self.choice.courses.files.get(path);
        Ok(is_a_file(&self.now(path)?) || course.is_some_and(|it| is_a_file(it.first())))
    }

    /// All of its files go back to one checkpoint, or none does.
    fn return_database(&mut self, files: &[PathBuf; 4]) -> io::Result<()> {
        let courses = &self.choice.courses.files;
        let with_data = files.iter().filter(|file| without(file, INDEX).is_none());
        let first = with_data.filter_map(|file| Some(courses.get(file)?.first_step)).min();
        let Some(then) = first.map(|step| self.choice.before[step].tree) else {
            self.leave_out_database(files);
            return Ok(());
        };
        let mut earlier = Vec::new();
        let mut is_changed_since = false;
        let spared = files.iter().filter_map(|file| self.plan.spared.get(file).copied());
        let mut why_not = spared.filter(|why| *why != Spared::ChangedSince).max();
        for file in files {
            let (then, now) = (self.trees.entry_at(then, file)?, self.now(file)?);
            if [&then, &now].into_iter().flatten().any(|it| it.left_out().is_some()) {
                why_not = Some(Spared::NotCovered);
            }
            is_changed_since |= without(file, INDEX).is_none()
                && match courses.get(file) {
                    Some(course) => {
                        course.standing(&now) == Standing::Conflict
                            || !are_same(&then, course.first())
                    }
                    None => !are_same(&then, &now),
                };
            earlier.push(then);
        }
        self.leave_out_database(files);
        if let Some(why) = why_not {
            self.spare(&files[0], why);
        } else if !is_changed_since || self.request.on_conflict == OnConflict::Replace {
            files.iter().zip(earlier).try_for_each(|(file, entry)| self.want(file, entry))?;
        } else if self.is_ignored(&files[0])? {
            self.spare(&files[0], Spared::ChangedSince);
        } else {
            self.note_conflict(&files[0]);
        }
        Ok(())
    }

    fn leave_out_database(&mut self, files: &[PathBuf]) {
        for file in files {
            self.plan.wanted.remove(file);
            self.plan.conflicts.remove(file);
            self.plan.spared.remove(file);
        }
    }
}

/// The database's own file comes first.
fn files_of(database: &Path) -> [PathBuf; 4] {
    ["", LOGS[0], LOGS[1], INDEX].map(|end| {
        let mut path = database.as_os_str().to_owned();
        path.push(end);
        path.into()
    })
}

fn without(path: &Path, end: &str) -> Option<PathBuf> {
    let rest = path.as_os_str().as_encoded_bytes().strip_suffix(end.as_bytes())?;
    Some(text_of(rest).0.into())
}
