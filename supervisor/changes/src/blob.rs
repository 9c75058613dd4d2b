//! Naming a file's content by its hash, and copying it. Neither holds a large file in memory.

use std::fmt::{self, Display};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::str::FromStr;

use rustix::fs::SeekFrom;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sha2::{Digest, Sha256};

pub(crate) const BLOCK: u64 = 1 << 20;

/// Stands for a file's content.
///
/// Up to one block, the hash is the plain SHA-256. A longer file is hashed as its blocks that are not
/// all zeroes, each after its offset. So a sparse file of any size costs only what it really holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Blob {
    pub(crate) hash: [u8; 32],
    pub size: u64,
}

impl Blob {
    pub(crate) fn of(file: &File) -> io::Result<Self> {
        read_blocks(file, |_, _| Ok(()))
    }

    /// `bytes` must be no longer than a block.
    pub(crate) fn of_small(bytes: &[u8]) -> Self {
        Self { hash: Sha256::digest(bytes).into(), size: bytes.len() as u64 }
    }

    /// Fills the empty file `to`, which must be open for reading too. Returns what it then holds.
    pub(crate) fn copy(from: &File, to: &File) -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        if from.metadata()?.len() > BLOCK && rustix::fs::ioctl_ficlone(to, from).is_ok() {
            return Self::of(to);
        }
        let blob = read_blocks(from, |offset, block| to.write_all_at(block, offset))?;
        if blob.size > BLOCK {
            to.set_len(blob.size)?;
        }
        Ok(blob)
    }
}

/// Reads as much as the file holds now, and gives `visit` each block that counts.
fn read_blocks(
    file: &File,
    mut visit: impl FnMut(u64, &[u8]) -> io::Result<()>,
) -> io::Result<Blob> {
    let size = file.metadata()?.len();
    let mut buffer = vec![0; size.min(BLOCK) as usize];
    if size <= BLOCK {
        let block = fill(file, 0, &mut buffer)?;
        visit(0, block)?;
        return Ok(Blob::of_small(block));
    }
    let mut hash = Sha256::new();
    let mut offset = 0;
    while let Some(start) = next_block_with_data(file, offset).filter(|start| *start < size) {
        let length = (size - start).min(BLOCK) as usize;
        let block = fill(file, start, &mut buffer[..length])?;
        if block.iter().any(|&byte| byte != 0) {
            hash.update(start.to_be_bytes());
            hash.update(block);
            visit(start, block)?;
        }
        offset = start + BLOCK;
    }
    Ok(Blob { hash: hash.finalize().into(), size })
}

fn next_block_with_data(file: &File, offset: u64) -> Option<u64> {
    match rustix::fs::seek(file, SeekFrom::Data(offset)) {
        Ok(data) => Some((data - data % BLOCK).max(offset)),
        Err(rustix::io::Errno::NXIO) => None,
        // The file system cannot tell where its holes are.
        Err(_) => Some(offset),
    }
}

/// Reads until the buffer is full or the file ends.
pub(crate) fn fill<'b>(file: &File, offset: u64, buffer: &'b mut [u8]) -> io::Result<&'b [u8]> {
    let mut filled = 0;
    while filled < buffer.len() {
        match file.read_at(&mut buffer[filled..], offset + filled as u64) {
            Ok(0) => break,
            Ok(count) => filled += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(&buffer[..filled])
}

/// It is also the name of the content in a store.
impl Display for Blob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", hex::encode(self.hash), self.size)
    }
}

impl FromStr for Blob {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (digits, size) = text.split_once('-').ok_or("a hash has no size")?;
        let mut hash = [0; 32];
        hex::decode_to_slice(digits, &mut hash).map_err(|_| "a hash is malformed")?;
        Ok(Self { hash, size: size.parse().map_err(|_| "a size is malformed")? })
    }
}

impl Serialize for Blob {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            (self.hash, self.size).serialize(serializer)
        }
    }
}

impl<'de> Deserialize<'de> for Blob {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
        } else {
            Deserialize::deserialize(deserializer).map(|(hash, size)| Self { hash, size })
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_has_one_name_whether_or_not_its_zeroes_are_holes() {
        let with_byte_at = |offset: u64, is_sparse: bool| {
            let file = tempfile::tempfile().unwrap();
            let size = 3 * BLOCK + 5;
            file.set_len(size).unwrap();
            if !is_sparse {
                file.write_all_at(&vec![0; size as usize], 0).unwrap();
            }
            file.write_all_at(b"x", offset).unwrap();
            let copy = tempfile::tempfile().unwrap();
            assert_eq!(Blob::copy(&file, &copy).unwrap(), Blob::of(&copy).unwrap());
            Blob::of(&file).unwrap()
        };
        assert_eq!(with_byte_at(BLOCK + 7, true), with_byte_at(BLOCK + 7, false));
        assert_ne!(with_byte_at(BLOCK + 7, true), with_byte_at(2 * BLOCK + 7, true));
    }
}
