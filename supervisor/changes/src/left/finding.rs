//! Listing what has been left. Only a directory that the host has too is looked into, so this is quick.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use pinfold_sys::Directory;
use rustix::fs::{Dir, FileType, Stat};

use super::{Left, LeftKind, Listing, PrivateHome};
use crate::node::{Found, change_time, naming, permissions};
use crate::tree::{open_to_scan, stat_reclaiming};

/// A session can make files without end. The search stops after looking at this many.
const MOST_SEEN: usize = 2000;

/// Tools keep their caches and installs under these names in a home, as others do under a name with a dot.
const TOOLS_OWN: [&str; 11] = [
    "Library",
    "R",
    "go",
    "nltk_data",
    "node_modules",
    "perl5",
    "scikit_learn_data",
    "sdk",
    "seaborn-data",
    "snap",
    "tensorflow_datasets",
];

/// Even beside a project, what lies in these is other programs' state.
const SHARED_BY_TOOLS: [&str; 5] = [".cache", ".config", ".local", ".local/share", ".local/state"];

/// A directory that holds this file says that it is a cache.
const CACHE_TAG: &str = "CACHEDIR.TAG";

fn is_a_tools(name: &OsStr) -> bool {
    name.as_bytes().starts_with(b".") || TOOLS_OWN.iter().any(|own| name == *own)
}

impl PrivateHome {
    pub fn list(&self) -> io::Result<Listing> {
        let mut found: BTreeMap<PathBuf, Left> = BTreeMap::new();
        for (tree, source) in self.work_trees() {
            if let Some(Found { stat, .. }) = Found::at(&source)? {
                let left = describe(tree.top.clone(), source, LeftKind::WorkTree(tree.git), &stat);
                found.insert(tree.top, left);
            }
        }
        let trees: Vec<PathBuf> = found.keys().cloned().collect();
        let mut pending =
            VecDeque::from_iter(self.beside_the_project().into_iter().chain([PathBuf::new()]));
        let mut room = MOST_SEEN;
        while let Some(within) = pending.pop_front().filter(|_| room > 0) {
            let at: PathBuf = self.directory.iter().chain(&within).collect();
            let Some(directory) = open_to_scan(&at).map_err(|error| naming(&at, error))? else {
                continue;
            };
            let names = first_names(&directory, room)?;
            room -= names.len();
            for name in names.iter().filter(|name| within != Path::new("") || !is_a_tools(name)) {
                let inner = within.join(name);
                let (path, source) = (self.home.join(&inner), at.join(name));
                let Some(stat) = stat_reclaiming(&directory, &at, name)? else { continue };
                let is_on_the_way = || {
                    let mut points = self.mount_points.iter();
                    points.any(|point| point.starts_with(&inner))
                        || trees.iter().any(|tree| tree.starts_with(&path))
                };
                let kind = match FileType::from_raw_mode(stat.st_mode) {
                    _ if found.contains_key(&path) => continue,
                    FileType::Directory if is_on_the_way() || Directory::open(&path).is_ok() => {
                        pending.push_back(inner);
                        continue;
                    }
                    FileType::Directory if is_worth_keeping(&source)? => LeftKind::Directory,
                    // Where there are no mounts, a copy or a link takes the place of one.
                    _ if is_on_the_way() => continue,
                    FileType::RegularFile if permissions(&stat) & 0o111 == 0 => LeftKind::File,
                    FileType::RegularFile => LeftKind::Program,
                    FileType::Symlink => LeftKind::Link,
                    _ => continue,
                };
                found.insert(path.clone(), describe(path, source, kind, &stat));
            }
        }
        Ok(Listing { left: found.into_values().collect(), has_more: room == 0 })
    }

    /// The directory that holds the project, if the search from the top would pass it over.
    fn beside_the_project(&self) -> Option<PathBuf> {
        let within = self.workspace.parent()?.strip_prefix(&self.home).ok()?;
        let is_shared = SHARED_BY_TOOLS.iter().any(|shared| within == *shared);
        (is_a_tools(within.iter().next()?) && !is_shared).then(|| within.into())
    }
}

fn describe(path: PathBuf, source: PathBuf, kind: LeftKind, stat: &Stat) -> Left {
    let time = UNIX_EPOCH + Duration::from_nanos(change_time(stat).unsigned_abs());
    Left { path, source, kind, time }
}

fn first_names(directory: &Directory, most: usize) -> io::Result<Vec<OsString>> {
    let mut names = Vec::new();
    let mut entries = Dir::read_from(directory)?;
    while names.len() < most
        && let Some(entry) = entries.next().transpose()?
    {
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        names.extend((name != "." && name != "..").then(|| name.to_owned()));
    }
    Ok(names)
}

/// Whether a directory is neither empty nor a cache.
fn is_worth_keeping(source: &Path) -> io::Result<bool> {
    let Some(directory) = open_to_scan(source)? else { return Ok(false) };
    Ok(!first_names(&directory, 1)?.is_empty() && directory.stat(CACHE_TAG.as_ref())?.is_none())
}
