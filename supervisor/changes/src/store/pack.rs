//! Many small contents in one file, since making a file for each would take longer than copying the tree.
//!
//! The data file is the contents, one after another. The index has the data file's number, and then 48 bytes
//! for each content: its hash, its size and its offset. Numbers are eight bytes, the least significant first.
//! Both only grow, until [`Pack::keep_only`] writes them anew under the next number.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use crate::{Blob, state_file};

const INDEX: &str = "pack-index.v1";
const HEADER: usize = 8;
const RECORD: usize = 48;

/// So much is gathered for one write.
const BATCH: usize = 1 << 20;

/// The pack is written anew once this part of it is unused.
const WORTH_REWRITING: u64 = 8;

#[derive(Debug)]
pub(super) struct Pack {
    directory: PathBuf,
    number: u64,
    data: File,
    index: File,
    state: RwLock<State>,
}

#[derive(Debug)]
struct State {
    offsets: HashMap<Blob, u64>,
    data_length: u64,
    index_length: u64,
    /// What is to follow in each of the two files.
    unwritten_data: Vec<u8>,
    unwritten_records: Vec<u8>,
}

impl Pack {
    pub(super) fn open(directory: &Path) -> io::Result<Self> {
        let bytes = state_file::read(&directory.join(INDEX))?.unwrap_or_default();
        let (header, records) = bytes.split_first_chunk().unwrap_or((&[0; HEADER], &[]));
        let number = u64::from_le_bytes(*header);
        let data = state_file::open_lock(&directory.join(data_name(number)))?;
        let data_length = data.metadata()?.len();

        // After a power cut, the index may be ahead of the data.
        let mut offsets = HashMap::with_capacity(records.len() / RECORD);
        let mut index_length = HEADER as u64;
        for (blob, offset) in records.chunks_exact(RECORD).filter_map(parse_record) {
            if offset.saturating_add(blob.size) > data_length {
                break;
            }
            offsets.insert(blob, offset);
            index_length += RECORD as u64;
        }
        let index = state_file::open_lock(&directory.join(INDEX))?;
        // A part of a header counts as pack 0 here, and must not name another pack once it is filled up.
        if (1..HEADER).contains(&bytes.len()) {
            index.set_len(0)?;
        }
        if index_length != bytes.len() as u64 {
            index.set_len(index_length)?;
        }
        let state = State {
            offsets,
            data_length,
            index_length,
            unwritten_data: Vec::new(),
            unwritten_records: Vec::new(),
        };
        Ok(Self { directory: directory.into(), number, data, index, state: state.into() })
    }

    /// Whether it knows just what its files hold, which others may have changed.
    pub(super) fn is_current(&self) -> bool {
        let state = self.to_read();
        let describe = |index: fs::Metadata| (index.ino(), index.len());
        let own = self.index.metadata().ok().map(describe);
        state.unwritten_records.is_empty()
            && own.is_some_and(|(_, length)| length == state.index_length)
            && own == self.directory.join(INDEX).metadata().ok().map(describe)
    }

    pub(super) fn has_file(&self, name: &OsStr) -> bool {
        name == INDEX || *name == *data_name(self.number)
    }

    pub(super) fn contains(&self, blob: Blob) -> bool {
        self.to_read().offsets.contains_key(&blob)
    }

    /// Returns whether it is new.
    pub(super) fn add(&self, blob: Blob, bytes: &[u8]) -> io::Result<bool> {
        let mut state = self.to_write();
        if state.offsets.contains_key(&blob) {
            return Ok(false);
        }
        let offset = state.data_length + state.unwritten_data.len() as u64;
        state.offsets.insert(blob, offset);
        state.unwritten_data.extend(bytes);
        state.unwritten_records.extend(record(blob, offset));
        if state.unwritten_data.len() >= BATCH {
            self.write_out(&mut state)?;
        }
        Ok(true)
    }

    pub(super) fn flush(&self) -> io::Result<()> {
        self.write_out(&mut self.to_write())
    }

    fn write_out(&self, state: &mut State) -> io::Result<()> {
        self.data.write_all_at(&state.unwritten_data, state.data_length)?;
        state.data_length += state.unwritten_data.len() as u64;
        state.unwritten_data.clear();
        self.index.write_all_at(&state.unwritten_records, state.index_length)?;
        state.index_length += state.unwritten_records.len() as u64;
        state.unwritten_records.clear();
        Ok(())
    }

    /// The content, after checking that it is what its name says.
    pub(super) fn read(&self, blob: Blob) -> io::Result<Vec<u8>> {
        let bytes = self.read_unchecked(blob)?;
        if Blob::of_small(&bytes) != blob {
            return Err(io::Error::other("some content in it is damaged"));
        }
        Ok(bytes)
    }

    fn read_unchecked(&self, blob: Blob) -> io::Result<Vec<u8>> {
        let state = self.to_read();
        let missing = || io::Error::new(ErrorKind::NotFound, "some content is missing from it");
        let offset = *state.offsets.get(&blob).ok_or_else(missing)?;
        if let Some(within) = offset.checked_sub(state.data_length) {
            return Ok(state.unwritten_data[within as usize..][..blob.size as usize].into());
        }
        let mut bytes = vec![0; blob.size as usize];
        self.data.read_exact_at(&mut bytes, offset).map(|()| bytes)
    }

    /// The pack must not be used afterwards.
    pub(super) fn keep_only(&self, referenced: &HashSet<Blob>) -> io::Result<()> {
        self.flush()?;
        let state = self.to_read();
        let mut kept: Vec<(u64, Blob)> = (state.offsets.iter())
            .filter(|(blob, _)| referenced.contains(blob))
            .map(|(blob, offset)| (*offset, *blob))
            .collect();
        let unused = state.data_length.saturating_sub(kept.iter().map(|(_, it)| it.size).sum());
        if unused <= state.data_length / WORTH_REWRITING {
            return Ok(());
        }
        drop(state);
        kept.sort_unstable_by_key(|(offset, _)| *offset);

        let number = self.number + 1;
        let path = self.directory.join(data_name(number));
        // Half a copy must not stay on a disk that it has filled.
        self.rewrite(&kept, number, &path).inspect_err(|_| drop(fs::remove_file(&path)))?;
        fs::remove_file(self.directory.join(data_name(self.number)))
    }

    fn rewrite(&self, kept: &[(u64, Blob)], number: u64, path: &Path) -> io::Result<()> {
        let mut data = BufWriter::with_capacity(BATCH, File::create(path)?);
        let mut index = Vec::from(number.to_le_bytes());
        let mut offset = 0;
        for &(_, blob) in kept {
            data.write_all(&self.read_unchecked(blob)?)?;
            index.extend(record(blob, offset));
            offset += blob.size;
        }
        data.into_inner()?.sync_data()?;
        state_file::write(&self.directory.join(INDEX), &index)
    }

    fn to_read(&self) -> RwLockReadGuard<'_, State> {
        self.state.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn to_write(&self) -> RwLockWriteGuard<'_, State> {
        self.state.write().unwrap_or_else(PoisonError::into_inner)
    }
}

fn data_name(number: u64) -> String {
    format!("pack-{number}.v1")
}

fn record(blob: Blob, offset: u64) -> impl Iterator<Item = u8> {
    blob.hash.into_iter().chain(blob.size.to_le_bytes()).chain(offset.to_le_bytes())
}

fn parse_record(record: &[u8]) -> Option<(Blob, u64)> {
    let (hash, numbers) = record.split_first_chunk()?;
    let size = u64::from_le_bytes(*numbers.first_chunk()?);
    Some((Blob { hash: *hash, size }, u64::from_le_bytes(*numbers.last_chunk()?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(pack: &Pack, bytes: &[u8]) -> Blob {
        let blob = Blob::of_small(bytes);
        pack.add(blob, bytes).and_then(|_| pack.flush()).unwrap();
        blob
    }

    #[test]
    fn content_that_a_power_cut_took_is_not_claimed_to_be_there() {
        let directory = tempfile::tempdir().unwrap();
        let pack = Pack::open(directory.path()).unwrap();
        let [kept, lost] = [b"kept", b"lost"].map(|bytes| add(&pack, bytes));
        pack.data.set_len(6).unwrap();

        let later = add(&Pack::open(directory.path()).unwrap(), b"in its place");
        let pack = Pack::open(directory.path()).unwrap();
        assert!(!pack.contains(lost));
        assert_eq!(pack.read(kept).unwrap(), b"kept");
        assert_eq!(pack.read(later).unwrap(), b"in its place");
    }

    #[test]
    fn content_that_is_added_after_a_torn_header_is_found_again() {
        let directory = tempfile::tempdir().unwrap();
        fs::write(directory.path().join(INDEX), [3, 0]).unwrap();
        let later = add(&Pack::open(directory.path()).unwrap(), b"later");
        assert_eq!(Pack::open(directory.path()).unwrap().read(later).unwrap(), b"later");
    }

    #[test]
    fn it_is_current_until_another_adds_to_it_or_writes_it_anew() {
        let directory = tempfile::tempdir().unwrap();
        let open = || Pack::open(directory.path()).unwrap();
        let pack = open();
        let kept = add(&pack, b"kept");
        assert!(pack.is_current());
        add(&open(), b"unused");
        assert!(!pack.is_current());

        let pack = open();
        fs::hard_link(directory.path().join(INDEX), directory.path().join("backup")).unwrap();
        open().keep_only(&[kept].into()).unwrap();
        add(&open(), b"as many records as before");
        assert!(!pack.is_current());
    }

    #[test]
    fn rewriting_keeps_exactly_what_is_referenced() {
        let directory = tempfile::tempdir().unwrap();
        let pack = Pack::open(directory.path()).unwrap();
        let [unused, used] = [&b"unused"[..], b"used"].map(|bytes| add(&pack, bytes));
        pack.keep_only(&[used].into()).unwrap();

        let pack = Pack::open(directory.path()).unwrap();
        assert!(!pack.contains(unused));
        assert_eq!(pack.read(used).unwrap(), b"used");
        assert_eq!(pack.data.metadata().unwrap().len(), 4);
    }
}
