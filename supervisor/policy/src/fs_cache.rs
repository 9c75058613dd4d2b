//! The questions that planning asks about the host's files, and the resolving of paths.
//!
//! A real path has no link, and spells each name as its directory stores it. So two real paths can be
//! compared as bytes, even on a file system that ignores case.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{letter_case, wildcard};

/// The kernel also gives up after following this many links.
const MOST_LINKS: usize = 40;

/// macOS has the users' files here, and shows them again at the top through firmlinks.
const DATA_VOLUME: &str = "/System/Volumes/Data/";

/// The host's files. No method follows a link in the last component.
pub trait Files {
    fn status(&self, path: &Path) -> io::Result<Status>;
    fn link_target(&self, path: &Path) -> io::Result<PathBuf>;
    fn list(&self, real: &Path) -> io::Result<Listing>;
    /// Reads a regular file. One that is too large to be configuration is a `FileTooLarge` error.
    fn read(&self, real: &Path) -> io::Result<Vec<u8>>;

    /// Reads at most `limit` bytes of a regular file of any size.
    fn read_start(&self, real: &Path, limit: u64) -> io::Result<Vec<u8>> {
        let mut content = self.read(real)?;
        content.truncate(limit.try_into().unwrap_or(usize::MAX));
        Ok(content)
    }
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
    /// For a name in a real directory: its kind, and its real path if that is spelt otherwise.
    steps: RefCell<HashMap<OsString, (Kind, Option<PathBuf>)>>,
    /// For each real directory that has been tried, whether it ignores case.
    ignores_case: RefCell<HashMap<OsString, bool>>,
}

impl<'a> FsCache<'a> {
    pub fn new(files: &'a dyn Files) -> Self {
        Self {
            files,
            seen: RefCell::default(),
            steps: RefCell::default(),
            ignores_case: RefCell::default(),
        }
    }

    /// Forgets every answer. Call it when pinfold has itself changed the host.
    pub fn invalidate(&self) {
        self.seen.borrow_mut().clear();
        self.steps.borrow_mut().clear();
        self.ignores_case.borrow_mut().clear();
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

    /// Whether a link on the way to `path`, or the place where it is or would be, lies in one of the `roots`.
    pub fn leads_into(&self, roots: &[PathBuf], path: &Path) -> bool {
        let mut hops = Vec::new();
        let end = self.walk(path, &mut hops).unwrap_or_else(|(reached, _)| reached);
        let mut places = hops.iter().map(|hop| &hop.link).chain([&end]);
        places.any(|place| roots.iter().any(|root| place.starts_with(root)))
    }

    /// The entries of a directory. One that cannot be listed has none.
    pub fn list(&self, path: &Path) -> Listing {
        self.try_list(path).unwrap_or_default()
    }

    /// Like [`Self::list`], but faster, for a path that is known to be real.
    pub(crate) fn list_real(&self, real: &Path) -> Listing {
        self.try_list_real(real).unwrap_or_default()
    }

    pub(crate) fn try_list_real(&self, real: &Path) -> io::Result<Listing> {
        self.files.list(real)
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

    pub fn read_start(&self, real: &Path, limit: u64) -> io::Result<Vec<u8>> {
        self.files.read_start(real, limit)
    }

    /// The paths that `pattern` stands for. One `*` in a component matches any part of a name.
    /// If a path has just that name, it stands for that alone.
    pub fn expand(&self, pattern: &Path) -> Vec<PathBuf> {
        if pattern.as_os_str().as_bytes().contains(&b'*') && self.status(pattern).is_ok() {
            return vec![pattern.into()];
        }
        self.expand_wholly(pattern)
    }

    /// For a rule that restricts, which nobody must be able to turn off by making a path with the pattern for its name.
    pub(crate) fn expand_wholly(&self, pattern: &Path) -> Vec<PathBuf> {
        self.expand_within(pattern, &mut { usize::MAX }).unwrap_or_default()
    }

    /// Like [`Self::expand_wholly`], but returns `None` if it would look at more names than are left in `budget`.
    pub(crate) fn expand_within(&self, pattern: &Path, budget: &mut usize) -> Option<Vec<PathBuf>> {
        if !pattern.as_os_str().as_bytes().contains(&b'*') {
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
                    .filter(|name| self.matches(directory, &listing, part, name));
                matches.extend(names.map(|name| directory.join(name)));
            }
            found = matches;
        }
        // A directory may be entered and not listed.
        if !found.iter().any(|path| path == pattern) {
            found.push(pattern.into());
        }
        found.retain(|path| self.resolve(path).is_ok());
        Some(found)
    }

    /// Whether `pattern` matches `name` by the rules of the directory that lists it.
    fn matches(&self, directory: &Path, listing: &Listing, pattern: &OsStr, name: &OsStr) -> bool {
        wildcard::matches(pattern, name)
            || letter_case::as_in_pattern(pattern, name).is_some_and(|other| {
                !has_name(listing, &other) && self.status(&directory.join(other)).is_ok()
            })
    }

    /// Respells the last name of `path`, whose directory is real, as it is stored. Returns its kind.
    fn step(&self, path: &mut PathBuf) -> io::Result<Kind> {
        let known = self.steps.borrow().get(path.as_os_str()).cloned();
        let (kind, stored) = match known {
            Some(known) => known,
            None => {
                let status = self.status(path)?;
                let stored = self.stored_spelling(path, status.identity);
                let firmlink = self.firmlink(stored.as_ref().unwrap_or(path), status.identity);
                let step = (status.kind, firmlink.or(stored));
                self.steps.borrow_mut().insert(path.clone().into(), step.clone());
                step
            }
        };
        if let Some(stored) = stored {
            *path = stored;
        }
        Ok(kind)
    }

    /// The path under which its directory lists the file at `path`, if that is another.
    fn stored_spelling(&self, path: &Path, identity: Identity) -> Option<PathBuf> {
        let directory = path.parent()?;
        let name = path.file_name()?;
        // APFS ignores how an accent is encoded even where it heeds case.
        if name.is_ascii() && !self.may_ignore_case(directory, name) {
            return None;
        }
        let is_same = |other: &PathBuf| self.status(other).is_ok_and(|it| it.identity == identity);
        let Ok(listing) = self.files.list(directory) else {
            // Nothing tells the stored spelling, so all spellings agree on the one in lower case. No file
            // has inode 0, which stands for one that is only imagined.
            let lower = directory.join(letter_case::folded(name));
            return Some(lower).filter(|lower| identity.inode != 0 && is_same(lower));
        };
        if has_name(&listing, name) {
            return None;
        }
        // The name comes first, since some file systems give each spelling an inode of its own.
        let folded = letter_case::folded(name);
        let names = || listing.iter().map(|(stored, _)| stored);
        match names().find(|stored| letter_case::folded(stored) == folded) {
            Some(stored) => Some(directory.join(stored)),
            None => names().map(|stored| directory.join(stored)).find(is_same),
        }
    }

    /// Tries another spelling of `name`, which exists, once for each directory.
    fn may_ignore_case(&self, directory: &Path, name: &OsStr) -> bool {
        if let Some(known) = self.ignores_case.borrow().get(directory.as_os_str()) {
            return *known;
        }
        let Some(swapped) = letter_case::swapped(name) else { return false };
        let is_found = self.files.status(&directory.join(swapped)).is_ok();
        self.ignores_case.borrow_mut().insert(directory.into(), is_found);
        is_found
    }

    fn firmlink(&self, path: &Path, identity: Identity) -> Option<PathBuf> {
        let within = path.as_os_str().as_bytes().strip_prefix(DATA_VOLUME.as_bytes())?;
        let usual = Path::new("/").join(OsStr::from_bytes(within));
        self.status(&usual).is_ok_and(|it| it.identity == identity).then_some(usual)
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
                let kind = self.step(&mut real);
                let spelling = || {
                    let mut spelling = real.clone();
                    spelling.extend(rest.clone());
                    spelling
                };
                let target = match kind {
                    Ok(kind) if kind != Kind::Link => continue,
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

fn has_name(listing: &Listing, name: &OsStr) -> bool {
    listing.binary_search_by(|(listed, _)| listed.as_os_str().cmp(name)).is_ok()
}
