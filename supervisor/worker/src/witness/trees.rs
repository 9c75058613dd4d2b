//! Listening to whole trees, since an auto-run file may be made in any directory.
//!
//! Only root may ask fanotify for a whole file system. So each directory is watched by itself, a new one as
//! soon as it is heard of, and what cannot concern an auto-run file is dropped.

use std::collections::{HashMap, VecDeque};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use pinfold_sys::Directory;
use pinfold_workspace::autorun::Listed;
use pinfold_workspace::is_package_directory;
use pinfold_workspace::secret_files::Format;
use rustix::fs::FileType;
use rustix::fs::inotify::ReadFlags;

use super::log::{DirectoryKey, Event};
use super::{DirectoryId, id_of};

/// The kernel's limit is shared by all users. In further directories, a change has no known author.
const MOST_DIRECTORIES: usize = 1 << 15;

/// These hold most of a repository's directories, and nothing that git runs or that an undo removes.
const GITS_DATA: [&str; 3] = ["lfs", "objects", "rr-cache"];

#[derive(Default)]
pub(super) struct Trees {
    listed: Listed,
    /// A top may be replaced, as when a project is cloned again.
    tops: HashMap<PathBuf, DirectoryId>,
    directories: HashMap<DirectoryKey, Place>,
    /// The nearest to the top come first.
    waiting: VecDeque<Place>,
}

#[derive(Clone)]
pub(super) struct Place {
    pub(super) path: PathBuf,
    /// Whether it lies in a tool's own directory, where any name may matter.
    is_a_tools: bool,
}

impl Trees {
    pub(super) fn add(&mut self, tops: &[PathBuf], listed: &Listed) {
        self.listed = self.listed.with(listed);
        for path in tops {
            let Ok(id) = path.symlink_metadata().map(|status| id_of(&status)) else { continue };
            if self.tops.insert(path.clone(), id) != Some(id) {
                self.waiting.push_back(Place { path: path.clone(), is_a_tools: false });
            }
        }
    }

    /// The next directory that is to be watched.
    pub(super) fn next(&mut self) -> Option<Place> {
        self.waiting.pop_front().filter(|_| self.directories.len() < MOST_DIRECTORIES)
    }

    /// `inner` are the directories that were in it once it was watched.
    pub(super) fn note_watched(
        &mut self,
        key: DirectoryKey,
        place: Place,
        inner: &[std::ffi::OsString],
    ) {
        for name in inner {
            self.enter(&place, name);
        }
        self.directories.insert(key, place);
    }

    /// Returns whether the event could concern an auto-run file or a file of secrets.
    pub(super) fn hear(&mut self, event: &Event) -> bool {
        let Some(place) = self.directories.get(&event.directory) else { return true };
        if !event.kinds.contains(ReadFlags::ISDIR) {
            let holds_secrets = || Format::of_path(event.name.as_ref()).is_some();
            return place.is_a_tools || self.is_notable(&event.name) || holds_secrets();
        }
        if event.kinds.intersects(ReadFlags::CREATE | ReadFlags::MOVED_TO) {
            self.enter(&place.clone(), &event.name);
        }
        true
    }

    fn enter(&mut self, place: &Place, name: &OsStr) {
        let is_gits_data = GITS_DATA.iter().any(|data| name == *data)
            && place.path.iter().any(|outer| outer == ".git");
        if !is_gits_data && !is_package_directory(name) && self.waiting.len() < MOST_DIRECTORIES {
            // Claude keeps whole work trees in its directory.
            let is_a_tools = (place.is_a_tools && !place.path.ends_with(".claude/worktrees"))
                || self.is_notable(name);
            self.waiting.push_back(Place { path: place.path.join(name), is_a_tools });
        }
    }

    fn is_notable(&self, name: &OsStr) -> bool {
        name == ".git" || self.listed.may_begin_with(name)
    }
}

pub(super) fn directories_in(path: &Path) -> Vec<std::ffi::OsString> {
    let entries = Directory::open(path).and_then(|it| it.entries()).unwrap_or_default();
    entries
        .into_iter()
        .filter(|(_, kind)| *kind == FileType::Directory)
        .map(|(name, _)| name)
        .collect()
}
