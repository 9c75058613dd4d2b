//! Mount points. None is reached through a link, and none is made in a directory of the host's.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

/// Enough to outlast another session that is making the same point. One that fights on wins only
/// a refusal.
const ATTEMPTS: usize = 8;

#[derive(Clone, Copy)]
pub(super) enum Shape<'a> {
    Directory,
    File,
    Link(&'a Path),
    /// Whatever link is there, or else a new one with this target.
    AnyLink(&'a Path),
}

/// Opens what is already at `path` under `start`, even if it is itself a link.
pub(super) fn find(start: BorrowedFd<'_>, path: &Path) -> io::Result<OwnedFd> {
    Ok(open(start, path.as_os_str(), ResolveFlags::empty())?)
}

/// Makes `path` under `start` into `shape`. In the private home, an earlier session may have left
/// anything in the way.
pub(super) fn make(start: BorrowedFd<'_>, path: &Path, shape: Shape<'_>) -> io::Result<OwnedFd> {
    let mut names = path.iter();
    let last = names.next_back().ok_or(io::ErrorKind::AlreadyExists)?;
    let mut directory: Option<OwnedFd> = None;
    for name in names {
        let parent = directory.as_ref().map_or(start, AsFd::as_fd);
        directory = Some(make_one(parent, name, Shape::Directory)?);
    }
    make_one(directory.as_ref().map_or(start, AsFd::as_fd), last, shape)
}

fn make_one(parent: BorrowedFd<'_>, name: &OsStr, shape: Shape<'_>) -> io::Result<OwnedFd> {
    for _ in 0..ATTEMPTS {
        let step = match open(parent, name, ResolveFlags::NO_XDEV) {
            Ok(found) if fits(&found, shape)? => return Ok(found),
            Ok(found) => clear(parent, name, &found),
            Err(Errno::NOENT) => match shape {
                Shape::Directory => fs::mkdirat(parent, name, 0o755.into()),
                Shape::File => fs::mknodat(parent, name, FileType::RegularFile, 0o644.into(), 0),
                Shape::Link(target) | Shape::AnyLink(target) => fs::symlinkat(target, parent, name),
            },
            Err(error) => Err(error),
        };
        match step {
            Ok(()) | Err(Errno::EXIST | Errno::NOENT) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Err(io::Error::other("another session keeps changing it"))
}

fn fits(found: &OwnedFd, shape: Shape<'_>) -> io::Result<bool> {
    let fits = has_shape(found, shape)?;
    let is_closed =
        || fs::fstat(found).map(|it| !Mode::from_raw_mode(it.st_mode).contains(Mode::RWXU));
    if fits && matches!(shape, Shape::Directory) && is_closed()? {
        // `fchmod` refuses a descriptor that is only a path.
        fs::chmod(format!("/proc/self/fd/{}", found.as_raw_fd()), 0o755.into())?;
    }
    Ok(fits)
}

pub(super) fn has_shape(found: &OwnedFd, shape: Shape<'_>) -> io::Result<bool> {
    Ok(match (FileType::from_raw_mode(fs::fstat(found)?.st_mode), shape) {
        (FileType::Directory, Shape::Directory) | (FileType::RegularFile, Shape::File) => true,
        (FileType::Symlink, Shape::AnyLink(_)) => true,
        (FileType::Symlink, Shape::Link(target)) => {
            fs::readlinkat(found, "", Vec::new())?.as_bytes() == target.as_os_str().as_bytes()
        }
        _ => false,
    })
}

/// A link is removed. Anything else may be someone's work, and is moved aside.
fn clear(parent: BorrowedFd<'_>, name: &OsStr, found: &OwnedFd) -> Result<(), Errno> {
    let found = fs::fstat(found)?;
    if FileType::from_raw_mode(found.st_mode) == FileType::Symlink {
        return fs::unlinkat(parent, name, AtFlags::empty());
    }
    let mut aside = OsString::from(name);
    aside.push(format!(".pinfold-moved-{}-{}", found.st_ctime, found.st_ctime_nsec));
    fs::renameat(parent, name, parent, aside)
}

fn open(start: BorrowedFd<'_>, path: &OsStr, more: ResolveFlags) -> Result<OwnedFd, Errno> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    fs::openat2(
        start,
        path,
        flags,
        Mode::empty(),
        ResolveFlags::NO_SYMLINKS | ResolveFlags::BENEATH | more,
    )
}
