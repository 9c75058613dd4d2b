//! Putting a copy in the place of one file, under each of its names, unless the file changes meanwhile.

use std::ffi::OsString;
use std::fs::{File, FileTimes, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use pinfold_sys::{Directory, OpenFiles, copy_attributes};
use pinfold_workspace::survey::{DRAFT, Linked};
use rustix::fs::{Access, AtFlags};
use rustix::io::Errno;

use crate::Blob;
use crate::node::{is_absent, split};

/// Its drafts are removed when it is dropped. Once it is installed, those are the names of the shared file.
pub(super) struct OwnCopy<'a> {
    names: &'a [&'a Linked],
    original: Metadata,
    /// Each lies beside the name at the same index.
    drafts: Vec<OsString>,
}

impl<'a> OwnCopy<'a> {
    /// `None` if the file needs none after all.
    pub(super) fn make(
        names: &'a [&'a Linked],
        open_files: &OpenFiles,
    ) -> io::Result<Option<Self>> {
        let (parent, name) = split(&names[0].path)?;
        let found = Directory::open(parent).map(|it| (it.open_file(name), it));
        let (file, directory) = match found {
            Err(error) | Ok((Err(error), _)) if is_absent(&error) => return Ok(None),
            found => found?,
        };
        // Its owner could give themselves the permission. Nobody else could.
        let is_own = directory
            .stat(name)?
            .is_some_and(|it| it.st_uid == rustix::process::geteuid().as_raw());
        if !is_own
            && rustix::fs::accessat(&directory, name, Access::WRITE_OK, AtFlags::empty()).is_err()
        {
            return Ok(None);
        }
        let file = file?;
        let original = file.metadata()?;
        if original.ino() != names[0].identity.inode || original.nlink() <= names.len() as u64 {
            return Ok(None);
        }
        // That program's later writes would all go to the other names.
        if open_files.is_being_written(&file) {
            return Err(io::Error::other("a program has it open for writing"));
        }

        let first = draft_name();
        let draft = directory.create_file(&first)?;
        let mut copy = Self { names, original, drafts: vec![first.clone()] };
        copy.fill(&draft, &file)?;
        for other in &names[1..] {
            let draft = draft_name();
            rustix::fs::linkat(&directory, &first, directory_of(other)?, &draft, AtFlags::empty())?;
            copy.drafts.push(draft);
        }
        Ok(Some(copy))
    }

    fn fill(&self, mut draft: &File, mut file: &File) -> io::Result<()> {
        let original = &self.original;
        if original.blocks() * 512 < original.size() {
            // This keeps the holes.
            Blob::copy(file, draft)?;
        } else {
            // The kernel makes this a reflink where the file system has those.
            io::copy(&mut file, &mut draft)?;
        }
        copy_attributes(file, draft);
        // Only root can give a file away. Anyone else's copy is their own, and must not run as them.
        let is_given = fchown(draft, Some(original.uid()), Some(original.gid())).is_ok();
        draft.set_permissions(Permissions::from_mode(
            original.mode() & if is_given { 0o7777 } else { 0o777 },
        ))?;
        draft.set_times(FileTimes::new().set_modified(original.modified()?))
    }

    pub(super) fn names(&self) -> &[&Linked] {
        self.names
    }

    pub(super) fn size(&self) -> u64 {
        self.original.size()
    }

    pub(super) fn install(&self, open_files: &OpenFiles) -> io::Result<()> {
        for (linked, draft) in self.names.iter().zip(&self.drafts) {
            let (parent, name) = split(&linked.path)?;
            let directory = Directory::open(parent)?;
            match directory.exchange(draft, &directory, name) {
                Ok(()) if self.is_unchanged(&parent.join(draft), open_files) => {}
                Ok(()) => {
                    directory.exchange(draft, &directory, name)?;
                    return Err(io::Error::other("it changed while it was being copied"));
                }
                Err(error) if is_absent(&error) => {}
                // NFS cannot exchange two names.
                Err(error)
                    if matches!(
                        Errno::from_io_error(&error),
                        Some(Errno::INVAL | Errno::NOTSUP)
                    ) && self.is_unchanged(&linked.path, open_files) =>
                {
                    rustix::fs::renameat(&directory, draft, &directory, name)?;
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Many copies are made before the first is installed, so a program may also have opened it since.
    fn is_unchanged(&self, path: &Path, open_files: &OpenFiles) -> bool {
        let state = |it: &Metadata| (it.ino(), it.size(), it.mode(), it.mtime(), it.mtime_nsec());
        path.symlink_metadata().is_ok_and(|now| state(&now) == state(&self.original))
            && !pinfold_sys::open_real_file(path)
                .is_ok_and(|file| open_files.is_being_written(&file))
    }
}

impl Drop for OwnCopy<'_> {
    fn drop(&mut self) {
        for (name, draft) in self.names.iter().zip(&self.drafts) {
            // The next launch removes what this leaves.
            let _ = directory_of(name).and_then(|directory| directory.remove(draft));
        }
    }
}

/// Otherwise a power cut could leave empty files in the place of whole ones.
pub(super) fn flush(copies: &[OwnCopy<'_>]) -> io::Result<()> {
    let mut flushed = Vec::new();
    for copy in copies {
        if flushed.contains(&copy.original.dev()) {
            continue;
        }
        let draft = match directory_of(copy.names[0]).and_then(|it| it.open_file(&copy.drafts[0])) {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            opened => opened?,
        };
        flushed.extend(flush_with_its_neighbours(&draft)?.then_some(copy.original.dev()));
    }
    Ok(())
}

/// Returns whether that has flushed its whole file system.
#[cfg(target_os = "linux")]
fn flush_with_its_neighbours(file: &File) -> io::Result<bool> {
    Ok(rustix::fs::syncfs(file).map(|()| true)?)
}

#[cfg(target_os = "macos")]
fn flush_with_its_neighbours(file: &File) -> io::Result<bool> {
    Ok(rustix::fs::fsync(file).map(|()| false)?)
}

fn directory_of(name: &Linked) -> io::Result<Directory> {
    Directory::open(split(&name.path)?.0)
}

fn draft_name() -> OsString {
    static DRAFTS: AtomicU64 = AtomicU64::new(0);
    format!("{DRAFT}{}-{}", std::process::id(), DRAFTS.fetch_add(1, Ordering::Relaxed)).into()
}
