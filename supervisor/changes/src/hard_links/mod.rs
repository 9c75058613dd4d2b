//! Giving a file its own copy, if it has a name that a session can write and another that it cannot.
//!
//! No mount and no Landlock rule can stop a write from showing under a file's other names. A package
//! manager's store and a local clone of a repository are linked in this way.

mod copy;

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use pinfold_policy::{Access, Entry, Role};
use pinfold_sys::{Directory, OpenFiles};
use pinfold_workspace::Survey;
use pinfold_workspace::autorun::{Layer, LayerKind};
use pinfold_workspace::survey::Linked;

use self::copy::OwnCopy;
use crate::node::split;
use crate::state_file;

/// The copies go to the disk together, before any of them takes its file's place. A launch that is killed
/// keeps the batches that it has finished.
const BATCH: usize = 4096;

/// The files that a session could change for others.
pub struct SharedFiles<'a> {
    /// For each, the names that the session can write.
    files: Vec<Vec<&'a Linked>>,
    drafts: &'a [PathBuf],
}

#[derive(Default)]
pub struct Separated {
    pub count: usize,
    pub bytes: u64,
    /// Whether any is not one of git's own. Those never change, so nobody can have relied on their links.
    pub has_project_files: bool,
    /// The names that still lead to a shared file.
    pub failed: Vec<(PathBuf, io::Error)>,
}

impl<'a> SharedFiles<'a> {
    /// For a session that will have these `layers` put into its view.
    pub fn at_launch(survey: &'a Survey, view: &[Entry], layers: &[Layer]) -> Self {
        let entries: HashMap<&Path, &Entry> = view.iter().map(|it| (it.at.as_path(), it)).collect();
        let mut within = Writable { entries: &entries, known: HashMap::new() };
        Self::of(survey, |path| match layers.iter().find(|layer| layer.covers(path)) {
            // The guard replaces the files beneath these, and writes the others in place.
            Some(layer) => {
                (layer.kind != LayerKind::Directory && layer.path == path).then_some(path)
            }
            None if entries.get(path).is_some_and(|entry| writes_to_the_host(entry)) => Some(path),
            None => within.has(path).then_some(Path::new("")),
        })
    }

    /// A file with a mount on it is left alone, and so is one whose names have changed since `settled`, as
    /// git's do while it writes an object.
    pub fn while_running(survey: &'a Survey, view: &[Entry], settled: Duration) -> Self {
        let entries: HashMap<&Path, &Entry> = view.iter().map(|it| (it.at.as_path(), it)).collect();
        let mut within = Writable { entries: &entries, known: HashMap::new() };
        let mut shared = Self::of(survey, |path| within.has(path).then_some(Path::new("")));
        shared.files.retain(|names| names.iter().all(|name| name.changed < settled));
        shared
    }

    /// `group_of` gives `None` for a name that cannot be written. The names of one group may stay linked.
    fn of(survey: &'a Survey, mut group_of: impl FnMut(&'a Path) -> Option<&'a Path>) -> Self {
        let mut by_file: HashMap<(u64, u64, &Path), Vec<&Linked>> = HashMap::new();
        for name in survey.linked() {
            let Some(group) = group_of(&name.path) else { continue };
            let names =
                by_file.entry((name.identity.device, name.identity.inode, group)).or_default();
            // A granted file may have been found within the workspace too.
            if group != name.path || names.is_empty() {
                names.push(name);
            }
        }
        let mut files: Vec<Vec<&Linked>> = by_file.into_values().collect();
        files.retain(|names| names.iter().any(|name| name.names > names.len() as u64));
        files.sort_unstable_by(|one, other| one[0].path.as_os_str().cmp(other[0].path.as_os_str()));
        Self { files, drafts: survey.drafts() }
    }

    /// `lock` is a file that keeps two launches from doing this at once. `progress` is told how many files
    /// are done, and of how many.
    pub fn separate(self, lock: &Path, progress: &dyn Fn(usize, usize)) -> io::Result<Separated> {
        let mut separated = Separated::default();
        if self.files.is_empty() && self.drafts.is_empty() {
            return Ok(separated);
        }
        let lock = state_file::open_lock(lock)?;
        lock.lock()?;
        for draft in self.drafts {
            // It is gone by now, unless the launch that made it was killed.
            let _ = split(draft).and_then(|(parent, name)| Directory::open(parent)?.remove(name));
        }
        for (number, batch) in self.files.chunks(BATCH).enumerate() {
            let mut copies = Vec::new();
            let open_files = OpenFiles::default();
            for (index, names) in batch.iter().enumerate() {
                match OwnCopy::make(names, &open_files) {
                    Ok(copy) => copies.extend(copy),
                    Err(error) if crate::node::is_out_of_space(&error) => return Err(error),
                    Err(error) => separated.note_failure(names, &error),
                }
                progress(number * BATCH + index, self.files.len());
            }
            copy::flush(&copies)?;
            let open_since = OpenFiles::default();
            for copy in copies {
                match copy.install(&open_since) {
                    Ok(()) => {
                        separated.count += 1;
                        separated.bytes += copy.size();
                        separated.has_project_files |=
                            copy.names()[0].path.iter().all(|name| name != ".git");
                    }
                    Err(error) => separated.note_failure(copy.names(), &error),
                }
            }
        }
        Ok(separated)
    }
}

/// Which files a session can write through the directory that holds them.
struct Writable<'e, 'a> {
    entries: &'e HashMap<&'e Path, &'e Entry>,
    known: HashMap<&'a Path, bool>,
}

impl<'a> Writable<'_, 'a> {
    fn has(&mut self, path: &'a Path) -> bool {
        let directory = path.parent().unwrap_or(path);
        let is_writable = self.known.entry(directory).or_insert_with(|| {
            let deciding = directory.ancestors().find_map(|outer| self.entries.get(outer));
            deciding.is_some_and(|entry| writes_to_the_host(entry))
        });
        *is_writable && !self.entries.contains_key(path)
    }
}

impl Separated {
    fn note_failure(&mut self, names: &[&Linked], error: &io::Error) {
        let failure =
            |name: &&Linked| (name.path.clone(), io::Error::new(error.kind(), error.to_string()));
        self.failed.extend(names.iter().map(failure));
    }
}

fn writes_to_the_host(entry: &Entry) -> bool {
    entry.bind().is_some_and(|bind| {
        bind.access == Access::Write
            && bind.source == entry.at
            && bind.layer.is_none()
            && bind.role != Role::Home
    })
}
