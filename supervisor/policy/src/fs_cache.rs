//! The questions that planning asks about the host's files, and the resolving of paths.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::wildcard;

/// The kernel also gives up after following this many links.
const MOST_LINKS: usize = 40;

/// The host's files. No method follows a link in the last component.
pub trait Files {
    fn status(&self, path: &Path) -> io::Result<Status>;
    fn link_target(&self, path: &Path) -> io::Result<PathBuf>;
    fn list(&self, real: &Path) -> io::Result<Listing>;
    /// Reads a regular file. One that is too large to be configuration is a `FileTooLarge` error.
    fn read(&self, real: &Path) -> io::Result<Vec<u8>>;
}

/// A directory's entries, sorted by name.
pub type Listing = Arc<[(OsString, Kind)]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    Directory,
    File,
    Link,
    Device,
    Fifo,
    Socket,
}

/// Which file it is, whatever its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub device: u64,
    pub inode: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Status {
    pub kind: Kind,
    pub identity: Identity,
    pub mode: u32,
    pub owner: u32,
}

impl Status {
    pub fn is_executable(&self) -> bool {
        self.kind == Kind::File && self.mode & 0o111 != 0
    }
}

/// A path, followed to its end.
#[derive(Clone, Debug)]
pub struct Resolved {
    pub real: PathBuf,
    pub status: Status,
    pub hops: Vec<Hop>,
}

/// A link that was followed on the way.
#[derive(Clone, Debug)]
pub struct Hop {
    pub link: PathBuf,
    /// The whole path as it read at this point: the link, then what was still to be walked.
    pub spelling: PathBuf,
}

/// The host's files as one launch sees them. It asks for each path's status only once.
pub struct FsCache<'a> {
    files: &'a dyn Files,
    seen: RefCell<HashMap<OsString, Result<Status, io::ErrorKind>>>,
}

impl<'a> FsCache<'a> {
    pub fn new(files: &'a dyn Files) -> Self {
        Self { files, seen: RefCell::default() }
    }

    /// Forgets every answer. Call it when pinfold has itself changed the host.
    pub fn invalidate(&self) {
        self.seen.borrow_mut().clear();
    }

    /// The status of `path` itself, even if it is a link.
    pub fn status(&self, path: &Path) -> io::Result<Status> {
        if let Some(known) = self.seen.borrow().get(path.as_os_str()) {
            return Ok((*known)?);
        }
        let status = self.files.status(path).map_err(|error| error.kind());
        self.seen.borrow_mut().insert(path.into(), status);
        Ok(status?)
    }

    /// Follows an absolute path to its end, as `realpath` does.
    pub fn resolve(&self, path: &Path) -> io::Result<Resolved> {
        let mut hops = Vec::new();
        let real = self.walk(path, &mut hops).map_err(|(_, error)| error)?;
        Ok(Resolved { status: self.status(&real)?, real, hops })
    }

    /// Where `path` is, or would be if it were made.
    pub fn locate(&self, path: &Path) -> PathBuf {
        self.walk(path, &mut Vec::new()).unwrap_or_else(|(reached, _)| reached)
    }

    /// The entries of a directory. One that cannot be listed has none.
    pub fn list(&self, path: &Path) -> Listing {
        self.try_list(path).unwrap_or_default()
    }

    pub(crate) fn try_list(&self, path: &Path) -> io::Result<Listing> {
        self.files.list(&self.resolve(path)?.real)
    }

    pub(crate) fn link_target(&self, link: &Path) -> io::Result<PathBuf> {
        self.files.link_target(link)
    }

    pub fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        self.files.read(&self.resolve(path)?.real)
    }

    /// The paths that `pattern` stands for. One `*` in a component matches any part of a name.
    pub fn expand(&self, pattern: &Path) -> Vec<PathBuf> {
        self.expand_within(pattern, &mut { usize::MAX }).unwrap_or_default()
    }

    /// Like [`Self::expand`], but returns `None` if it would look at more names than are left in `budget`.
    pub(crate) fn expand_within(&self, pattern: &Path, budget: &mut usize) -> Option<Vec<PathBuf>> {
        if !pattern.as_os_str().as_bytes().contains(&b'*') || self.status(pattern).is_ok() {
            return Some(vec![pattern.into()]);
        }
        let mut found = vec![PathBuf::new()];
        for part in pattern {
            if !part.as_bytes().contains(&b'*') {
                for path in &mut found {
                    path.push(part);
                }
                continue;
            }
            let mut matches = Vec::new();
            for directory in &found {
                let listing = self.list(directory);
                *budget = budget.checked_sub(listing.len())?;
                let names = listing
                    .iter()
                    .map(|(name, _)| name)
                    .filter(|name| wildcard::matches(part, name));
                matches.extend(names.map(|name| directory.join(name)));
            }
            found = matches;
        }
        found.retain(|path| self.resolve(path).is_ok());
        Some(found)
    }

    /// On failure, also gives the path as far as it was resolved, with the rest appended.
    fn walk(&self, path: &Path, hops: &mut Vec<Hop>) -> Result<PathBuf, (PathBuf, io::Error)> {
        let mut real = PathBuf::from("/");
        let mut path = path.to_owned();
        'path: loop {
            let mut rest = path.components();
            while let Some(component) = rest.next() {
                let name = match component {
                    Component::Normal(name) => name,
                    Component::RootDir => {
                        real.push(component);
                        continue;
                    }
                    Component::ParentDir => {
                        real.pop();
                        continue;
                    }
                    Component::CurDir | Component::Prefix(_) => continue,
                };
                real.push(name);
                let spelling = || {
                    let mut spelling = real.clone();
                    spelling.extend(rest.clone());
                    spelling
                };
                let target = match self.status(&real) {
                    Ok(status) if status.kind != Kind::Link => continue,
                    Ok(_) if hops.len() == MOST_LINKS => Err(io::Error::other("its links loop")),
                    Ok(_) => self.files.link_target(&real),
                    Err(error) => Err(error),
                };
                let target = target.map_err(|error| (spelling(), error))?;
                hops.push(Hop { link: real.clone(), spelling: spelling() });
                real.pop();
                path = target.components().chain(rest).collect();
                continue 'path;
            }
            return Ok(real);
        }
    }
}
