//! Giving a file its own copy, if it has a name that a session can write and another that it cannot.
//!
//! No mount and no Landlock rule can stop a write from showing under a file's other names. A package
//! manager's store and a local clone of a repository are linked in this way.

mod copy;

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use pinfold_policy::{Access, Entry, Role};
use pinfold_sys::Directory;
use pinfold_workspace::Survey;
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
    pub fn find(survey: &'a Survey, view: &[Entry]) -> Self {
        let entries: HashMap<&Path, &Entry> = view.iter().map(|it| (it.at.as_path(), it)).collect();
        let mut is_writable_within: HashMap<&Path, bool> = HashMap::new();
        let mut by_file: HashMap<(u64, u64), Vec<&Linked>> = HashMap::new();
        for name in survey.linked().iter().filter(|it| !entries.contains_key(it.path.as_path())) {
            let directory = name.path.parent().unwrap_or(&name.path);
            let is_writable = is_writable_within.entry(directory).or_insert_with(|| {
                let deciding = directory.ancestors().find_map(|outer| entries.get(outer));
                deciding.is_some_and(|entry| writes_to_the_host(entry))
            });
            if *is_writable {
                by_file.entry((name.identity.device, name.identity.inode)).or_default().push(name);
            }
        }
        let mut files: Vec<Vec<&Linked>> = by_file.into_values().collect();
        files.retain(|names| names.iter().any(|name| name.names > names.len() as u64));
        files.sort_unstable_by(|one, other| one[0].path.as_os_str().cmp(other[0].path.as_os_str()));
        Self { files, drafts: survey.drafts() }
    }

    /// Leaves out the files whose names may still be coming and going, as git's do while it writes an object.
    pub fn unchanged_since(mut self, time: std::time::Duration) -> Self {
        self.files.retain(|names| names.iter().all(|name| name.changed < time));
        self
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
            for (index, names) in batch.iter().enumerate() {
                match OwnCopy::make(names) {
                    Ok(copy) => copies.extend(copy),
                    Err(error) if crate::node::is_out_of_space(&error) => return Err(error),
                    Err(error) => separated.note_failure(names, &error),
                }
                progress(number * BATCH + index, self.files.len());
            }
            copy::flush(&copies)?;
            for copy in copies {
                match copy.install() {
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
