//! File contents in the state directory, each kept once and named by its [`Blob`].
//!
//! Each is a file of its own, except that a store for whole trees keeps the small ones in a `pack`.

#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod pack;

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use rustix::fs::{AtFlags, CWD};

use self::pack::Pack;
use crate::blob::{BLOCK, fill};
use crate::node::{Found, naming};
use crate::{Blob, state_file};

/// Content that nothing refers to any more, such as what the writer replaced, is kept for this long.
const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// Past this much of such content, the oldest goes sooner.
const MOST_UNREFERENCED: u64 = 256 << 20;

#[derive(Clone, Debug)]
pub struct Store {
    directory: PathBuf,
    /// How many bytes have been added through this value.
    added: Arc<AtomicU64>,
    pack: Option<Arc<Pack>>,
}

impl Store {
    /// The directory is made when something is first added.
    pub fn at(directory: PathBuf) -> Self {
        Self { directory, added: Arc::default(), pack: None }
    }

    /// The caller sees to it that nobody else has it open. What is added lasts only after [`Self::flush`].
    pub(crate) fn with_pack(directory: PathBuf) -> io::Result<Self> {
        fs::create_dir_all(&directory)?;
        let pack = Pack::open(&directory).map_err(|error| naming(&directory, error))?;
        Ok(Self { pack: Some(pack.into()), ..Self::at(directory) })
    }

    /// Like [`Self::with_pack`] for the same store, without reading the pack's index again. `None` if others have
    /// changed the pack meanwhile.
    pub(crate) fn again(self) -> Option<Self> {
        self.pack.as_ref()?.is_current().then(|| Self { added: Arc::default(), ..self })
    }

    /// Keeps what the file holds now.
    pub fn add(&self, file: &File) -> io::Result<Blob> {
        if self.pack.is_some()
            && let size @ ..=BLOCK = file.metadata()?.len()
        {
            return self.add_bytes(fill(file, 0, &mut vec![0; size as usize])?);
        }
        let blob = Blob::of(file)?;
        if self.renew(blob) { Ok(blob) } else { self.add_copy(file) }
    }

    /// Like [`Self::add`] for a large file, which is read only once and is copied even if it is here.
    pub(crate) fn add_copy(&self, file: &File) -> io::Result<Blob> {
        #[cfg(target_os = "macos")]
        if let Ok(draft) = self.clone_of(file) {
            let blob = Blob::of(draft.as_file())?;
            return if self.pack_for(blob.size).is_some() {
                self.add(draft.as_file())
            } else {
                self.publish(draft, blob)
            };
        }
        let draft = self.draft()?;
        // The file may have changed meanwhile, so the name comes from the copy.
        let blob = Blob::copy(file, draft.as_file())?;
        if self.pack_for(blob.size).is_some() {
            return self.add(draft.as_file());
        }
        self.publish(draft, blob)
    }

    pub fn add_bytes(&self, bytes: &[u8]) -> io::Result<Blob> {
        if let Some(pack) = self.pack_for(bytes.len() as u64) {
            let blob = Blob::of_small(bytes);
            if pack.add(blob, bytes)? {
                self.added.fetch_add(blob.size, Relaxed);
            }
            return Ok(blob);
        }
        let mut draft = self.draft()?;
        draft.write_all(bytes)?;
        let blob = Blob::of(draft.as_file())?;
        self.publish(draft, blob)
    }

    pub(crate) fn flush(&self) -> io::Result<()> {
        self.pack.as_deref().map_or(Ok(()), Pack::flush)
    }

    /// Returns once all that has been added would outlast a power cut.
    pub(crate) fn make_durable(&self) -> io::Result<()> {
        self.flush()?;
        for entry in fs::read_dir(&self.directory)? {
            File::open(entry?.path())?.sync_data()?;
        }
        File::open(&self.directory)?.sync_all()
    }

    /// An empty file beside the contents, which goes with the value.
    pub(crate) fn nameless_file(&self) -> io::Result<File> {
        Ok(self.draft()?.into_file())
    }

    /// An empty directory beside the store, which goes with the value.
    pub(crate) fn scratch_directory(&self) -> io::Result<tempfile::TempDir> {
        tempfile::tempdir_in(crate::node::split(&self.directory)?.0)
    }

    pub(crate) fn contains(&self, blob: Blob) -> bool {
        match self.pack_for(blob.size) {
            Some(pack) => pack.contains(blob),
            None => self.path(blob).metadata().is_ok_and(|status| status.len() == blob.size),
        }
    }

    /// The sizes of the contents that are files of their own.
    pub(crate) fn large_sizes(&self) -> io::Result<HashSet<u64>> {
        Ok(self.own_files()?.into_iter().filter_map(|(_, blob)| Some(blob?.size)).collect())
    }

    /// Fills the empty file `to`, which must be open for reading too. Returns what it then holds.
    pub(crate) fn copy_to(&self, blob: Blob, to: &File) -> io::Result<Blob> {
        if self.pack_for(blob.size).is_some() {
            return to.write_all_at(&self.read(blob)?, 0).map(|()| blob);
        }
        Blob::copy(&self.open(blob)?, to)
    }

    /// Keeps a file by giving it a second name, which needs no room on a full disk. Its first name must
    /// be removed next, or a later write would change the store too.
    pub(crate) fn add_by_link(&self, path: &Path, blob: Blob) -> io::Result<()> {
        let found = Found::at(path)?.ok_or(ErrorKind::NotFound)?;
        let kept = self.path(blob);
        Ok(rustix::fs::linkat(&found.directory, found.name, CWD, kept, AtFlags::empty())?)
    }

    /// It is not for a store with a pack.
    pub fn open(&self, blob: Blob) -> io::Result<File> {
        File::open(self.path(blob)).map_err(|error| naming(&self.path(blob), error))
    }

    /// The whole content, after checking that it is what its name says.
    pub fn read(&self, blob: Blob) -> io::Result<Vec<u8>> {
        if let Some(pack) = self.pack_for(blob.size) {
            return pack.read(blob).map_err(|error| naming(&self.directory, error));
        }
        let mut file = self.open(blob)?;
        let size = file.metadata()?.len();
        state_file::check_size(&self.path(blob), size)?;
        if size != blob.size || Blob::of(&file)? != blob {
            return Err(naming(&self.path(blob), io::Error::other("it is damaged")));
        }
        let mut bytes = Vec::new();
        file.rewind()?;
        file.take(size).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    pub(crate) fn added(&self) -> u64 {
        self.added.load(Relaxed)
    }

    /// Removes old content that is not in `referenced`. Nothing may be added meanwhile.
    pub(crate) fn sweep(&self, referenced: &HashSet<Blob>) -> io::Result<()> {
        let mut unreferenced = Vec::new();
        for (entry, blob) in self.own_files()? {
            match blob {
                Some(blob) if referenced.contains(&blob) => {}
                Some(blob) => unreferenced.push((entry.metadata()?.modified()?, blob)),
                None => fs::remove_file(entry.path())?,
            }
        }
        unreferenced.sort_unstable_by_key(|(used, _)| std::cmp::Reverse(*used));
        let mut total = 0_u64;
        for (used, blob) in unreferenced {
            let is_recent = used.elapsed().unwrap_or_default() < KEPT_FOR;
            if is_recent && total.saturating_add(blob.size) <= MOST_UNREFERENCED {
                total += blob.size;
            } else {
                fs::remove_file(self.path(blob))?;
            }
        }
        Ok(())
    }

    /// Removes all that is not in `referenced`, however new.
    pub(crate) fn keep_only(self, referenced: &HashSet<Blob>) -> io::Result<()> {
        for (entry, blob) in self.own_files()? {
            if !blob.is_some_and(|blob| referenced.contains(&blob)) {
                fs::remove_file(entry.path())?;
            }
        }
        self.pack.map_or(Ok(()), |pack| pack.keep_only(referenced))
    }

    /// All but the pack. A file that is no content is the draft of a worker that was killed.
    fn own_files(&self) -> io::Result<Vec<(fs::DirEntry, Option<Blob>)>> {
        let mut files = Vec::new();
        for entry in fs::read_dir(&self.directory)? {
            let entry = entry?;
            let name = entry.file_name();
            if !self.pack.as_ref().is_some_and(|pack| pack.has_file(&name)) {
                files.push((entry, name.to_str().and_then(|name| name.parse().ok())));
            }
        }
        Ok(files)
    }

    fn pack_for(&self, size: u64) -> Option<&Pack> {
        self.pack.as_deref().filter(|_| size <= BLOCK)
    }

    fn path(&self, blob: Blob) -> PathBuf {
        self.directory.join(blob.to_string())
    }

    /// Marks content as used now. Returns whether it is here. A power cut can leave a file short.
    pub(crate) fn renew(&self, blob: Blob) -> bool {
        File::open(self.path(blob)).is_ok_and(|kept| {
            kept.metadata().is_ok_and(|status| status.len() == blob.size)
                && kept.set_modified(SystemTime::now()).is_ok()
        })
    }

    fn draft(&self) -> io::Result<tempfile::NamedTempFile> {
        let make =
            |directory: &Path| tempfile::Builder::new().prefix("draft").tempfile_in(directory);
        match make(&self.directory) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                fs::create_dir_all(&self.directory)?;
                make(&self.directory)
            }
            made => made,
        }
    }

    /// It fails on another volume, and on any but APFS.
    #[cfg(target_os = "macos")]
    fn clone_of(&self, file: &File) -> io::Result<tempfile::NamedTempFile> {
        use std::os::macos::fs::MetadataExt;

        use nix::sys::stat::FileFlag;
        use rustix::fs::{CWD, CloneFlags};

        // The content of a compressed file would go with its flag.
        if file.metadata()?.st_flags() != 0 {
            return Err(ErrorKind::Unsupported.into());
        }
        tempfile::Builder::new().prefix("draft").make_in(&self.directory, |path| {
            rustix::fs::fclonefileat(file, CWD, path, CloneFlags::NOOWNERCOPY)?;
            let open = || {
                // A session may have locked the file just now. Its clone could then never be removed.
                nix::unistd::chflags(path, FileFlag::empty())?;
                rustix::fs::chmod(path, 0o600.into())?;
                let clone = File::options().read(true).write(true).open(path)?;
                // A sweep goes by this time.
                clone.set_modified(SystemTime::now()).map(|()| clone)
            };
            open().inspect_err(|_| drop(fs::remove_file(path)))
        })
    }

    fn publish(&self, draft: tempfile::NamedTempFile, blob: Blob) -> io::Result<Blob> {
        draft.persist(self.path(blob))?;
        self.added.fetch_add(blob.size, Relaxed);
        Ok(blob)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sweep_removes_only_old_content_that_nothing_refers_to() {
        let directory = tempfile::tempdir().unwrap();
        let store = Store::at(directory.path().join("store"));
        let [referenced, old, recent] = [b"1", b"2", b"3"].map(|it| store.add_bytes(it).unwrap());
        for blob in [referenced, old] {
            store.open(blob).unwrap().set_modified(SystemTime::now() - 2 * KEPT_FOR).unwrap();
        }
        store.sweep(&[referenced].into()).unwrap();
        assert_eq!(store.read(referenced).unwrap(), b"1");
        assert_eq!(store.read(recent).unwrap(), b"3");
        assert!(store.read(old).is_err());
    }
}
