//! Where git believes a repository's linked work trees to be, whether or not they are there.

use std::path::{Path, PathBuf};

use pinfold_sys::Directory;
use rustix::fs::{Dir, FileType};

use super::{as_path, path_in};
use crate::without_dots;

/// A session can make directories without end.
const MOST: usize = 1024;

/// The kernel takes no longer path.
pub const LONGEST_POINTER: u64 = 4200;

#[derive(Clone, Debug)]
pub struct Registered {
    /// Its directory under `worktrees`.
    pub git: PathBuf,
    pub top: PathBuf,
}

/// `common` is the repository's real git directory. No link is followed.
pub fn registered(common: &Path) -> Vec<Registered> {
    let all = common.join("worktrees");
    let Some(entries) = Directory::open(&all).ok().and_then(|it| Dir::read_from(it).ok()) else {
        return Vec::new();
    };
    let read = |entry: rustix::fs::DirEntry| {
        let name = as_path(entry.file_name().to_bytes()).file_name()?;
        let git = Some(all.join(name)).filter(|_| entry.file_type() != FileType::RegularFile)?;
        let pointer = pinfold_sys::read_real(&git.join("gitdir"), LONGEST_POINTER).ok()?;
        let dot_git = without_dots(&git.join(path_in(&pointer)));
        let top = dot_git.parent().filter(|_| dot_git.ends_with(".git"))?.into();
        Some(Registered { git, top })
    };
    entries.map_while(Result::ok).take(MOST).filter_map(read).collect()
}
