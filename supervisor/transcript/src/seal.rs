//! The digest by which a later change to a transcript shows.

use std::fs::File;
use std::io;

use aws_lc_rs::digest::{Context, SHA256};
use serde::{Deserialize, Serialize};

use crate::reader::read_block;

/// The digest and size of a transcript's file, as it is on disk.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seal {
    /// This is in lowercase hex.
    pub sha256: String,
    pub size: u64,
    /// Bytes of input and output that are not in the file.
    pub dropped: u64,
}

impl Seal {
    /// Hashes the whole file, and leaves it and its position unchanged. `dropped` is 0.
    ///
    /// It stops at the length that the file has now, so a writer cannot keep it reading.
    pub fn of(file: &File) -> io::Result<Self> {
        let length = file.metadata()?.len();
        let mut hasher = Context::new(&SHA256);
        let mut size = 0;
        let mut block = Vec::new();
        while size < length && read_block(file, size, &mut block)? > 0 {
            hasher.update(&block);
            size += block.len() as u64;
            block.clear();
        }
        Ok(Self::new(hasher, size, 0))
    }

    pub(crate) fn new(hasher: Context, size: u64, dropped: u64) -> Self {
        let sha256 = hex::encode(hasher.finish());
        Self { sha256, size, dropped }
    }
}
