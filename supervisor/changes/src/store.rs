//! File contents in the state directory, each kept once and named by its [`Blob`].

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use rustix::fs::{AtFlags, CWD};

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
}

impl Store {
    /// The directory is made when something is first added.
    pub fn at(directory: PathBuf) -> Self {
        Self { directory, added: Arc::default() }
    }

    /// Keeps what the file holds now.
    pub fn add(&self, file: &File) -> io::Result<Blob> {
        let blob = Blob::of(file)?;
        if self.renew(blob) {
            return Ok(blob);
        }
        let draft = self.draft()?;
        // The file may have changed meanwhile, so the name comes from the copy.
        let blob = Blob::copy(file, draft.as_file())?;
        self.publish(draft, blob)
    }

    pub fn add_bytes(&self, bytes: &[u8]) -> io::Result<Blob> {
        let mut draft = self.draft()?;
        draft.write_all(bytes)?;
        let blob = Blob::of(draft.as_file())?;
        self.publish(draft, blob)
    }

    /// Keeps a file by giving it a second name, which needs no room on a full disk. Its first name must
    /// be removed next, or a later write would change the store too.
    pub(crate) fn add_by_link(&self, path: &Path, blob: Blob) -> io::Result<()> {
        let found = Found::at(path)?.ok_or(ErrorKind::NotFound)?;
        let kept = self.path(blob);
        Ok(rustix::fs::linkat(&found.directory, found.name, CWD, kept, AtFlags::empty())?)
    }

    pub fn open(&self, blob: Blob) -> io::Result<File> {
        File::open(self.path(blob)).map_err(|error| naming(&self.path(blob), error))
    }

    /// The whole content, after checking that it is what its name says.
    pub fn read(&self, blob: Blob) -> io::Result<Vec<u8>> {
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
        for entry in fs::read_dir(&self.directory)? {
            let entry = entry?;
            match entry.file_name().to_str().and_then(|name| name.parse::<Blob>().ok()) {
                Some(blob) if referenced.contains(&blob) => {}
                Some(blob) => unreferenced.push((entry.metadata()?.modified()?, blob)),
                // It is the draft of a worker that was killed.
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
