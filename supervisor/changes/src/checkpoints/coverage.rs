//! What a checkpoint covers: all that git does not ignore, all of git's own files, and of the rest what is
//! small and is no cache.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use ignore::gitignore::Gitignore;
use pinfold_sys::Directory;
use pinfold_workspace::git::{Tracked, pointer_in};
use pinfold_workspace::is_package_directory;
use rustix::fs::FileType;

use super::listing::{Coverage, Reason};

/// An ignored file is small up to this size.
const LARGEST_IGNORED: u64 = 16 << 20;

/// An ignored directory is small with up to so many entries, whose small files have up to so many bytes.
const MOST_IGNORED: (usize, u64) = (1000, 64 << 20);

/// What an undo does for one path grows with its depth, and a session can nest directories without end.
const DEEPEST: usize = 200;

/// What decides on the entries of one directory.
#[derive(Clone)]
pub(super) struct Context {
    coverage: Coverage,
    depth: usize,
    pub(super) is_gits: bool,
    rules: Option<Arc<Rules>>,
    work_tree: Option<Arc<WorkTree>>,
}

/// One directory's rules. Most checkpoints never need them, so they are read when first asked.
struct Rules {
    directory: PathBuf,
    patterns: OnceLock<Option<Gitignore>>,
    outer: Option<Arc<Rules>>,
}

struct WorkTree {
    top: PathBuf,
    tracked: OnceLock<Tracked>,
}

impl Context {
    pub(super) fn of_the_tops() -> Self {
        Self { coverage: Coverage::Whole, depth: 0, is_gits: false, rules: None, work_tree: None }
    }

    /// The one for a directory in this one, before its entries are known.
    pub(super) fn within(&self, coverage: Coverage, is_a_git_directory: bool) -> Self {
        Self {
            coverage,
            depth: self.depth + 1,
            is_gits: self.is_gits || is_a_git_directory,
            ..self.clone()
        }
    }

    /// Takes in what the directory's own entries mean to git.
    pub(super) fn enter(&mut self, directory: &Path, has_entry: impl Fn(&str) -> bool) {
        let is_a_work_tree = has_entry(".git");
        if is_a_work_tree {
            self.rules = None;
            self.work_tree =
                Some(Arc::new(WorkTree { top: directory.into(), tracked: OnceLock::new() }));
        }
        if is_a_work_tree || has_entry(".gitignore") {
            let outer = self.rules.take();
            self.rules = Some(Arc::new(Rules {
                directory: directory.into(),
                patterns: OnceLock::new(),
                outer,
            }));
        }
    }

    pub(super) fn of_directory(&self, path: &Path) -> Result<Coverage, Reason> {
        if self.depth > DEEPEST {
            return Err(Reason::TooDeep);
        }
        if path.ends_with(".git") || !self.ignores(path, true) || is_a_linked_work_tree(path) {
            return Ok(Coverage::Whole);
        }
        let reason = if is_a_cache(path) {
            Reason::IgnoredCache
        } else if self.coverage == Coverage::TrackedFiles || !is_small(path) {
            Reason::IgnoredAndLarge
        } else {
            return Ok(Coverage::SmallFiles);
        };
        let has_tracked_files = self.asks_the_index(path, Tracked::has_files_in);
        if has_tracked_files { Ok(Coverage::TrackedFiles) } else { Err(reason) }
    }

    pub(super) fn covers_file(&self, path: &Path, size: u64) -> bool {
        !self.ignores(path, false)
            || !self.may_leave_out(size)
            || self.asks_the_index(path, |tracked, within| tracked.file(within).is_some())
    }

    /// Most files are covered whatever git thinks of them.
    pub(super) fn may_leave_out(&self, size: u64) -> bool {
        size > LARGEST_IGNORED || self.coverage == Coverage::TrackedFiles
    }

    fn ignores(&self, path: &Path, is_directory: bool) -> bool {
        let mut nearest_first = std::iter::successors(self.rules.as_ref(), |it| it.outer.as_ref());
        let verdict = |rules: &Arc<Rules>| {
            let patterns = rules.patterns.get_or_init(|| crate::ignored::read(&rules.directory));
            let matched = patterns.as_ref()?.matched(path, is_directory);
            (!matched.is_none()).then(|| matched.is_ignore())
        };
        !self.is_gits
            && (self.coverage != Coverage::Whole || nearest_first.find_map(verdict) == Some(true))
    }

    fn asks_the_index(&self, path: &Path, question: impl Fn(&Tracked, &Path) -> bool) -> bool {
        self.work_tree.as_ref().is_some_and(|tree| {
            let tracked = tree.tracked.get_or_init(|| Tracked::read(&index_of(&tree.top)));
            path.strip_prefix(&tree.top).is_ok_and(|within| question(tracked, within))
        })
    }
}

fn index_of(work_tree: &Path) -> PathBuf {
    let git = work_tree.join(".git");
    let pointer = pinfold_sys::read_real(&git, 4096).unwrap_or_default();
    pointer_in(&pointer).map_or(git, |named| work_tree.join(named)).join("index")
}

/// Agents keep their own work trees in an ignored directory.
fn is_a_linked_work_tree(path: &Path) -> bool {
    path.join(".git").symlink_metadata().is_ok_and(|status| status.is_file())
}

/// A tool fills such a directory again by itself, and keeps changing it.
fn is_a_cache(path: &Path) -> bool {
    let is_known = |name: &OsStr| is_package_directory(name) || name == "__pycache__";
    path.file_name().is_some_and(is_known) || path.join("CACHEDIR.TAG").symlink_metadata().is_ok()
}

pub(super) fn is_small(top: &Path) -> bool {
    let mut pending = vec![top.to_owned()];
    let mut count = 0;
    let mut bytes = 0;
    while let Some(path) = pending.pop() {
        let Ok(directory) = Directory::open(&path) else { continue };
        let entries = directory.entries().unwrap_or_default();
        count += entries.len();
        if count > MOST_IGNORED.0 {
            return false;
        }
        for (name, kind) in entries {
            if kind == FileType::Directory {
                pending.extend(Some(path.join(name)).filter(|it| !is_a_linked_work_tree(it)));
            } else if let Ok(Some(stat)) = directory.stat(&name) {
                bytes += Some(stat.st_size as u64).filter(|it| *it <= LARGEST_IGNORED).unwrap_or(0);
            }
        }
    }
    bytes <= MOST_IGNORED.1
}
