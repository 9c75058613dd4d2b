//! What is at a path. No link is ever followed.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use pinfold_policy::os_text::OsText;
use pinfold_sys::Directory;
use rustix::fs::{FileType, Stat};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use crate::Blob;

pub(crate) use pinfold_workspace::TICK;

/// A time with no fraction is taken to come from a file system whose tick is two seconds.
const COARSE_TICK: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Node {
    Directory {
        mode: u32,
    },
    File {
        mode: u32,
        blob: Blob,
    },
    Link(OsText),
    /// A FIFO, a socket, a device, or a file that cannot be read. It can be removed, but not made again.
    Special,
}

impl Node {
    pub fn is_directory(&self) -> bool {
        matches!(self, Self::Directory { .. })
    }

    pub(crate) fn blob(&self) -> Option<Blob> {
        if let Self::File { blob, .. } = self { Some(*blob) } else { None }
    }

    /// `None` if nothing is there, or if the way there is not all directories.
    pub fn at(path: &Path) -> io::Result<Option<Self>> {
        Found::at(path)?.map(|found| found.node(Blob::of)).transpose()
    }

    /// The entry `name`, whose status is `stat`. `read` hashes a regular file, and may keep its content.
    pub(crate) fn read(
        directory: &Directory,
        name: &OsStr,
        stat: &Stat,
        read: impl FnOnce(&File) -> io::Result<Blob>,
    ) -> io::Result<Self> {
        let mode = permissions(stat);
        Ok(match FileType::from_raw_mode(stat.st_mode) {
            FileType::Directory => Self::Directory { mode },
            FileType::Symlink => Self::Link(OsText(directory.read_link(name)?.into())),
            FileType::RegularFile => match directory.open_file(name) {
                Err(error) if error.kind() == ErrorKind::PermissionDenied => Self::Special,
                opened => Self::File { mode, blob: read(&opened?)? },
            },
            _ => Self::Special,
        })
    }
}

/// A directory's entry that has been looked at, and not yet read.
pub(crate) struct Found<'p> {
    pub(crate) directory: Directory,
    pub(crate) name: &'p OsStr,
    pub(crate) stat: Stat,
}

impl<'p> Found<'p> {
    pub(crate) fn at(path: &'p Path) -> io::Result<Option<Self>> {
        let (parent, name) = split(path)?;
        let directory = match Directory::open(parent) {
            Err(error) if is_absent(&error) => return Ok(None),
            opened => opened?,
        };
        Ok(directory.stat(name)?.map(|stat| Self { directory, name, stat }))
    }

    pub(crate) fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.stat.st_mode)
    }

    pub(crate) fn node(&self, read: impl FnOnce(&File) -> io::Result<Blob>) -> io::Result<Node> {
        Node::read(&self.directory, self.name, &self.stat, read)
    }
}

/// Whether an error says only that there is no such path, short of following a link.
pub(crate) fn is_absent(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP))
}

/// A moment, in nanoseconds since 1970.
pub(crate) type Time = i64;

pub(crate) fn now() -> Time {
    nanoseconds(UNIX_EPOCH.elapsed().unwrap_or_default())
}

pub(crate) fn nanoseconds(duration: Duration) -> Time {
    duration.as_nanos().try_into().unwrap_or(Time::MAX)
}

/// When a file, or one of its names, last changed. Unlike the time of modification, it cannot be set.
#[allow(clippy::unnecessary_cast, reason = "the types differ between systems")]
pub(crate) fn change_time(stat: &Stat) -> Time {
    (stat.st_ctime as i64).saturating_mul(1_000_000_000).saturating_add(stat.st_ctime_nsec as i64)
}

#[allow(clippy::useless_conversion, reason = "the type differs between systems")]
pub(crate) fn permissions(stat: &Stat) -> u32 {
    u32::from(stat.st_mode) & 0o777
}

/// A file's inode and change time. While they stay the same, the file need not be read again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Stamp(u64, Time);

impl Stamp {
    pub(crate) fn of(stat: &Stat) -> Self {
        Self(stat.st_ino, change_time(stat))
    }

    /// One that no file has, for an entry that is yet to be written.
    pub(crate) fn unwritten() -> Self {
        Self(0, now())
    }

    pub(crate) fn inode(self) -> u64 {
        self.0
    }

    pub(crate) fn changed_at(self) -> Time {
        self.1
    }

    /// `None` while a further change could fall in the same tick, and so go unseen.
    pub(crate) fn if_settled(self) -> Option<Self> {
        (now() > self.settles_at()).then_some(self)
    }

    /// Whether its change was made before `time`. The clock that stamps files may be some milliseconds behind.
    pub(crate) fn is_from_before(self, time: Time) -> bool {
        let is_in_whole_seconds = self.1 % 1_000_000_000 == 0;
        (if is_in_whole_seconds { self.settles_at() } else { self.1 }) < time
    }

    pub(crate) fn settles_at(self) -> Time {
        let tick = if self.1 % 1_000_000_000 == 0 { COARSE_TICK } else { TICK };
        self.1.saturating_add(nanoseconds(tick))
    }
}

pub(crate) fn split(path: &Path) -> io::Result<(&Path, &OsStr)> {
    path.parent().zip(path.file_name()).ok_or_else(|| ErrorKind::InvalidInput.into())
}

/// The same error, with the path that it is about.
pub(crate) fn naming(path: &Path, error: io::Error) -> io::Error {
    let path = pinfold_policy::printable(&path.to_string_lossy());
    io::Error::new(error.kind(), format!("{path:.300}: {error}"))
}

pub(crate) fn is_out_of_space(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
}
