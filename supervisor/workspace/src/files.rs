//! The real host, as planning sees it.

use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::unistd::{Group, User, getegid, geteuid};
use pinfold_policy::{Account, Files, Identity, Kind, Listing, Status};
use pinfold_sys::Directory;
use rustix::fs::{FileType, RawMode};

use crate::memo::Memo;

/// No configuration is this large.
const LARGEST_FILE: u64 = 16 << 20;

static LISTINGS: Memo<Listing> = Memo::new();

pub struct HostFiles;

impl Files for HostFiles {
    fn status(&self, path: &Path) -> io::Result<Status> {
        let found = path.symlink_metadata()?;
        Ok(Status {
            kind: kind(FileType::from_raw_mode(found.mode() as RawMode)),
            identity: Identity { device: found.dev(), inode: found.ino() },
            mode: found.mode() & 0o7777,
            owner: found.uid(),
        })
    }

    fn link_target(&self, path: &Path) -> io::Result<PathBuf> {
        path.read_link()
    }

    fn list(&self, real: &Path) -> io::Result<Listing> {
        let directory = Directory::open(real)?;
        LISTINGS.get(directory.as_fd(), || {
            let mut entries = directory.entries()?;
            entries.sort_unstable_by(|one, other| one.0.cmp(&other.0));
            Ok(entries.into_iter().map(|(name, file_type)| (name, kind(file_type))).collect())
        })
    }

    fn read(&self, real: &Path) -> io::Result<Vec<u8>> {
        pinfold_sys::read_real(real, LARGEST_FILE)
    }

    fn read_start(&self, real: &Path, limit: u64) -> io::Result<Vec<u8>> {
        let mut content = Vec::with_capacity(8192);
        pinfold_sys::open_real_file(real)?.take(limit).read_to_end(&mut content)?;
        Ok(content)
    }
}

fn kind(file_type: FileType) -> Kind {
    match file_type {
        FileType::Directory => Kind::Directory,
        FileType::RegularFile => Kind::File,
        FileType::Symlink => Kind::Link,
        FileType::Fifo => Kind::Fifo,
        FileType::Socket => Kind::Socket,
        _ => Kind::Device,
    }
}

/// This process's account.
pub fn account() -> Account {
    let user = User::from_uid(geteuid()).ok().flatten();
    Account {
        uid: geteuid().as_raw(),
        gid: getegid().as_raw(),
        group: Group::from_gid(getegid()).ok().flatten().map(|group| group.name),
        name: user.as_ref().map(|user| user.name.clone()),
        home: user.as_ref().map(|user| user.dir.clone()),
        shell: user.map_or_else(|| "/bin/sh".into(), |user| user.shell),
    }
}
