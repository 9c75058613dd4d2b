//! Loading and saving the record. With thousands of guarded files, parsing it would be much of a launch.

use std::io;
use std::path::Path;
use std::sync::Mutex;

use pinfold_sys::lock;

use super::record::Record;
use crate::state_file;

/// The record that was last used, if that is still as its file has it.
static LAST: Mutex<Option<Saved>> = Mutex::new(None);

/// A record as its file has it.
#[derive(Default)]
pub(super) struct Saved {
    bytes: Vec<u8>,
    record: Record,
}

impl Saved {
    /// An absent file has an empty record. Returns a copy of it to work on, too.
    pub(super) fn load(path: &Path) -> io::Result<(Self, Record)> {
        let Some(bytes) = state_file::read(path)? else { return Ok(Default::default()) };
        let last = lock(&LAST).take();
        let saved = match last.filter(|last| last.bytes == bytes) {
            Some(last) => last,
            None => Self { record: state_file::parse(path, &bytes)?, bytes },
        };
        let record = saved.record.clone();
        Ok((saved, record))
    }

    /// `None` if `record` is what the file has already.
    pub(super) fn updated(&self, record: &Record) -> io::Result<Option<Self>> {
        if *record == self.record {
            return Ok(None);
        }
        Ok(Some(Self { bytes: serde_json::to_vec(record)?, record: record.clone() }))
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(super) fn keep_for_next_time(self) {
        *lock(&LAST) = Some(self);
    }
}
