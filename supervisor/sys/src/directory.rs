//! File access that follows no link, for places that a session can write.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags, RawMode, RenameFlags, Stat};
use rustix::io::Errno;

/// A FIFO must not block the reader, nor a terminal adopt it.
const READ: OFlags = OFlags::RDONLY.union(OFlags::NONBLOCK).union(OFlags::NOCTTY);

/// Opens a regular file to read, by a path that holds no link.
pub fn open_real_file(path: &Path) -> io::Result<File> {
    regular(open_real(path, READ)?)
}

/// The content of a regular file of at most `limit` bytes, by a path that holds no link.
pub fn read_real(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    read_limited(open_real_file(path)?, limit)
}

fn regular(opened: OwnedFd) -> io::Result<File> {
    match FileType::from_raw_mode(fs::fstat(&opened)?.st_mode) {
        FileType::RegularFile => Ok(opened.into()),
        _ => Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not a regular file")),
    }
}

/// Reads to the end, or fails with `FileTooLarge` as soon as it has seen more than `limit` bytes.
pub fn read_limited(file: File, limit: u64) -> io::Result<Vec<u8>> {
    let mut content = Vec::with_capacity(4096);
    file.take(limit + 1).read_to_end(&mut content)?;
    if content.len() as u64 > limit {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    Ok(content)
}

/// Opens `path`, and fails if any of its components is a symbolic link.
pub fn open_real(path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    let flags = flags | OFlags::CLOEXEC;
    #[cfg(target_os = "linux")]
    let opened = fs::openat2(CWD, path, flags, Mode::empty(), fs::ResolveFlags::NO_SYMLINKS);
    #[cfg(target_os = "macos")]
    let opened = {
        let no_links = OFlags::from_bits_retain(libc::O_NOFOLLOW_ANY as u32);
        fs::openat(CWD, path, flags | no_links, Mode::empty())
    };
    Ok(opened?)
}

/// An open directory. Every method takes the name of one entry and follows no link.
#[derive(Debug)]
pub struct Directory(OwnedFd);

impl Directory {
    /// Opens a directory by a path that holds no link.
    pub fn open(real: &Path) -> io::Result<Self> {
        open_real(real, OFlags::RDONLY | OFlags::DIRECTORY).map(Self)
    }

    /// Like [`Self::open`], but gives the owner back any access that was taken away: a session
    /// must not be able to hide or lock in a change with `chmod`.
    pub fn reclaim(real: &Path) -> io::Result<Self> {
        let directory = match (Self::open(real), real.parent(), real.file_name()) {
            (Err(error), Some(parent), Some(name))
                if error.kind() == io::ErrorKind::PermissionDenied =>
            {
                Self::reclaim(parent)?.restore_access(name, Mode::RWXU)?;
                Self::open(real)?
            }
            (opened, ..) => opened?,
        };
        let stat = fs::fstat(&directory)?;
        let mode = Mode::from_raw_mode(stat.st_mode);
        if !mode.contains(Mode::RWXU) && stat.st_uid == rustix::process::geteuid().as_raw() {
            directory.insist(&[], || fs::fchmod(&directory, mode | Mode::RWXU))?;
        }
        Ok(directory)
    }

    /// Adds `bits` to an entry's mode.
    pub fn restore_access(&self, name: &OsStr, bits: Mode) -> io::Result<()> {
        let stat = self.stat(name)?.ok_or(Errno::NOENT)?;
        let mode = (Mode::from_raw_mode(stat.st_mode) | bits).as_raw_mode();
        let mode = nix::sys::stat::Mode::from_bits_truncate(mode);
        let change = || {
            nix::sys::stat::fchmodat(
                self,
                name,
                mode,
                nix::sys::stat::FchmodatFlags::NoFollowSymlink,
            )
            .map_err(|error| Errno::from_raw_os_error(error as i32))
        };
        Ok(self.insist(&[name], change)?)
    }

    /// The entry's status, or `None` if there is none of that name.
    pub fn stat(&self, name: &OsStr) -> io::Result<Option<Stat>> {
        match fs::statat(self, name, AtFlags::SYMLINK_NOFOLLOW) {
            Ok(stat) => Ok(Some(stat)),
            Err(Errno::NOENT | Errno::NAMETOOLONG) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Every entry, with its type.
    pub fn entries(&self) -> io::Result<Vec<(OsString, FileType)>> {
        let mut entries = Vec::new();
        for entry in fs::Dir::read_from(self)? {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            if name == "." || name == ".." {
                continue;
            }
            let kind = match entry.file_type() {
                FileType::Unknown => self.stat(name)?.map(|s| FileType::from_raw_mode(s.st_mode)),
                known => Some(known),
            };
            entries.extend(kind.map(|kind| (name.to_owned(), kind)));
        }
        Ok(entries)
    }

    /// The content of a regular file of at most `limit` bytes.
    pub fn read(&self, name: &OsStr, limit: u64) -> io::Result<Vec<u8>> {
        read_limited(self.open_file(name)?, limit)
    }

    /// Opens a regular file to read.
    pub fn open_file(&self, name: &OsStr) -> io::Result<File> {
        let flags = READ | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        regular(fs::openat(self, name, flags, Mode::empty())?)
    }

    pub fn read_link(&self, name: &OsStr) -> io::Result<PathBuf> {
        let target = fs::readlinkat(self, name, Vec::new())?;
        Ok(OsString::from_vec(target.into_bytes()).into())
    }

    /// Makes an empty file that only its owner can use. It is an error if the name is taken.
    pub fn create_file(&self, name: &OsStr) -> io::Result<File> {
        let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        Ok(self.insist(&[], || fs::openat(self, name, flags, Mode::RUSR | Mode::WUSR))?.into())
    }

    /// Makes a new file with exactly this mode. It is an error if the name is taken.
    pub fn create(&self, name: &OsStr, content: &[u8], mode: u32) -> io::Result<()> {
        let mut file = self.create_file(name)?;
        file.write_all(content)
            .and_then(|()| Ok(fs::fchmod(&file, Mode::from_raw_mode(mode as RawMode))?))
            .inspect_err(|_| drop(self.remove(name)))
    }

    /// Puts a file in the place of whatever file or link has this name, in one step.
    pub fn replace(&self, name: &OsStr, content: &[u8], mode: u32) -> io::Result<()> {
        static DRAFTS: AtomicU64 = AtomicU64::new(0);
        let number = DRAFTS.fetch_add(1, Ordering::Relaxed);
        let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let draft = OsString::from(format!(".pinfold-draft-{now:x}-{number}"));
        self.create(&draft, content, mode)?;
        let renamed = self.insist(&[name], || fs::renameat(self, &draft, self, name));
        Ok(renamed.inspect_err(|_| drop(self.remove(&draft)))?)
    }

    pub fn create_directory(&self, name: &OsStr, mode: u32) -> io::Result<()> {
        Ok(self.insist(&[], || fs::mkdirat(self, name, Mode::from_raw_mode(mode as RawMode)))?)
    }

    pub fn create_link(&self, name: &OsStr, target: &Path) -> io::Result<()> {
        Ok(self.insist(&[], || fs::symlinkat(target, self, name))?)
    }

    /// Renames an entry to `to` in the directory `target`. It is an error if that is taken.
    pub fn rename(&self, from: &OsStr, target: &Self, to: &OsStr) -> io::Result<()> {
        let rename = || fs::renameat_with(self, from, target, to, RenameFlags::NOREPLACE);
        match self.insist(&[from], || target.insist(&[], rename)) {
            // NFS takes no flags.
            Err(Errno::INVAL | Errno::NOTSUP) if target.stat(to)?.is_some() => {
                Err(Errno::EXIST.into())
            }
            Err(Errno::INVAL | Errno::NOTSUP) => Ok(fs::renameat(self, from, target, to)?),
            renamed => Ok(renamed?),
        }
    }

    /// Swaps an entry with `other` in the directory `target`, in one step, where the file system can.
    pub fn exchange(&self, one: &OsStr, target: &Self, other: &OsStr) -> io::Result<()> {
        let exchange = || fs::renameat_with(self, one, target, other, RenameFlags::EXCHANGE);
        Ok(self.insist(&[one], || target.insist(&[other], exchange))?)
    }

    /// Removes an empty directory.
    pub fn remove_directory(&self, name: &OsStr) -> io::Result<()> {
        Ok(self.insist(&[name], || fs::unlinkat(self, name, AtFlags::REMOVEDIR))?)
    }

    /// The path that it has now, even if it has been renamed since it was opened.
    pub fn path(&self) -> io::Result<PathBuf> {
        #[cfg(target_os = "linux")]
        return std::fs::read_link(format!(
            "/proc/self/fd/{}",
            std::os::fd::AsRawFd::as_raw_fd(&self.0)
        ));
        #[cfg(target_os = "macos")]
        return Ok(OsString::from_vec(fs::getpath(self)?.into_bytes()).into());
    }

    /// Removes anything but a directory.
    pub fn remove(&self, name: &OsStr) -> io::Result<()> {
        Ok(self.insist(&[name], || fs::unlinkat(self, name, AtFlags::empty()))?)
    }

    /// On macOS a session can lock a file or a directory with `chflags`. So if `change` is not
    /// permitted, this directory and `entries` are unlocked, and it is tried again.
    #[cfg_attr(target_os = "linux", expect(unused_variables))]
    fn insist<T>(
        &self,
        entries: &[&OsStr],
        change: impl Fn() -> Result<T, Errno>,
    ) -> Result<T, Errno> {
        match change() {
            #[cfg(target_os = "macos")]
            Err(Errno::PERM) => {
                for name in entries.iter().chain([&OsStr::new(".")]) {
                    // If an entry stays locked, the second try reports it.
                    let _ = crate::macos::unlock(self.as_fd(), name);
                }
                change()
            }
            changed => changed,
        }
    }
}

impl AsFd for Directory {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
