//! Going through a whole tree that a session may have written.
//!
//! No link is followed. Where the owner has lost the permission to read, it is given back, so that a
//! session cannot hide a change with `chmod`.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::path::Path;

use pinfold_sys::Directory;
use rustix::fs::{FileType, Mode, Stat};

use crate::node::{is_absent, naming, permissions};

/// One entry that a scan has come to.
pub(crate) struct Scanned<'a> {
    pub(crate) path: &'a Path,
    pub(crate) directory: &'a Directory,
    pub(crate) name: &'a OsStr,
    pub(crate) stat: &'a Stat,
}

impl Scanned<'_> {
    pub(crate) fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.stat.st_mode)
    }
}

/// Visits all that lies beneath `top`, each directory before its entries. For a directory, `visit` says
/// whether to enter it. If `top` is no directory, nothing lies beneath it.
///
/// It goes on after an error, and returns the first, so that one bad entry hides no other.
pub(crate) fn scan(
    top: &Path,
    mut visit: impl FnMut(&Scanned<'_>) -> io::Result<bool>,
) -> io::Result<()> {
    let mut pending = vec![top.to_owned()];
    let mut outcome = Ok(());
    while let Some(path) = pending.pop() {
        let listed = open_to_scan(&path).and_then(|directory| match directory {
            Some(directory) => Ok(Some((directory.entries()?, directory))),
            None => Ok(None),
        });
        let (entries, directory) = match listed {
            Ok(Some(listed)) => listed,
            Ok(None) => continue,
            Err(error) => {
                outcome = outcome.and(Err(naming(&path, error)));
                continue;
            }
        };
        for (name, _) in entries {
            let inner = path.join(&name);
            let enters = stat_reclaiming(&directory, &path, &name).and_then(|stat| {
                let Some(stat) = stat else { return Ok(false) };
                let entry =
                    Scanned { path: &inner, directory: &directory, name: &name, stat: &stat };
                Ok(visit(&entry)? && entry.kind().is_dir())
            });
            match enters {
                Ok(enters) => pending.extend(enters.then_some(inner)),
                Err(error) => outcome = outcome.and(Err(naming(&inner, error))),
            }
        }
    }
    outcome
}

/// `None` if it is gone, or another user's and closed to this one, or too deep for a path to name.
pub(crate) fn open_to_scan(path: &Path) -> io::Result<Option<Directory>> {
    let opened = match Directory::open(path) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Directory::reclaim(path),
        opened => opened,
    };
    match opened {
        Err(error) if is_absent(&error) => Ok(None),
        Err(error)
            if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::InvalidFilename) =>
        {
            Ok(None)
        }
        opened => opened.map(Some),
    }
}

/// The status of an entry of the directory at `path`, after its owner has got back the right to read it.
pub(crate) fn stat_reclaiming(
    directory: &Directory,
    path: &Path,
    name: &OsStr,
) -> io::Result<Option<Stat>> {
    let stat = match directory.stat(name) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            Directory::reclaim(path)?.stat(name)
        }
        stat => stat,
    };
    let Some(stat) = stat? else { return Ok(None) };
    let needed = match FileType::from_raw_mode(stat.st_mode) {
        FileType::Directory => 0o500,
        FileType::RegularFile => 0o400,
        _ => 0,
    };
    if permissions(&stat) & needed == needed || stat.st_uid != rustix::process::geteuid().as_raw() {
        return Ok(Some(stat));
    }
    directory.restore_access(name, Mode::from_raw_mode(needed as _))?;
    directory.stat(name)
}

/// Removes a tree of pinfold's, whatever a session did to its modes.
pub fn remove_tree(top: &Path) -> io::Result<()> {
    match std::fs::remove_dir_all(top) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            let mut pending = vec![top.to_owned()];
            while let Some(path) = pending.pop() {
                let entries = Directory::reclaim(&path)?.entries()?;
                let inner = entries.into_iter().filter(|(_, kind)| *kind == FileType::Directory);
                pending.extend(inner.map(|(name, _)| path.join(name)));
            }
            std::fs::remove_dir_all(top)
        }
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}
