//! One record of the log, and the head that says where the log ends.

use serde::{Deserialize, Serialize};

use crate::{Event, sha256};

pub(crate) const VERSION: u32 = 1;

const BEFORE_HASH: &str = ",\"hash\":\"";
const AFTER_HASH: &str = "\"}\n";

#[derive(Debug, Serialize, Deserialize)]
pub struct Record {
    pub version: u32,
    /// Counts from 1.
    pub seq: u64,
    /// When the keeper wrote it. This and `uid` are the keeper's word, and the event the worker's.
    pub time: String,
    pub uid: u32,
    pub event: Event,
    /// The hash of the record before.
    pub prev: String,
    /// This is the hash of its line as written, up to this field.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub hash: String,
}

impl Record {
    /// Returns the record that follows `head`, and its line.
    pub(crate) fn after(head: &Head, uid: u32, event: Event) -> (Self, String) {
        let seq = head.seq.saturating_add(1);
        let prev = head.hash.clone();
        let hash = String::new();
        let mut record = Self { version: VERSION, seq, time: crate::now(), uid, event, prev, hash };
        let mut line = serde_json::to_string(&record).unwrap_or_default();
        line.pop();
        record.hash = sha256(line.as_bytes());
        line.extend([BEFORE_HASH, &record.hash, AFTER_HASH]);
        (record, line)
    }

    /// Returns the record on a whole line, and whether its hash is right.
    pub(crate) fn read(line: &[u8]) -> Option<(Self, bool)> {
        let record: Self = serde_json::from_slice(line).ok()?;
        let hashed = line.strip_suffix([BEFORE_HASH, &record.hash, AFTER_HASH].concat().as_bytes());
        let is_intact = hashed.is_some_and(|hashed| sha256(hashed) == record.hash);
        Some((record, is_intact))
    }
}

/// Without it, records could be cut from either end and leave a chain that looks whole.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Head {
    pub(crate) version: u32,
    /// The oldest record that is kept.
    pub(crate) first: u64,
    /// The newest record, its hash, and the hash of its event alone.
    pub(crate) seq: u64,
    pub(crate) hash: String,
    pub(crate) event: String,
    /// The first record of the file that is being written, and that file's size.
    pub(crate) segment: u64,
    pub(crate) size: u64,
}

impl Default for Head {
    fn default() -> Self {
        let hash = "0".repeat(64);
        let event = String::new();
        Self { version: VERSION, first: 1, seq: 0, hash, event, segment: 1, size: 0 }
    }
}

impl Head {
    pub(crate) fn advance(&mut self, record: &Record) {
        (self.seq, self.hash, self.event) =
            (record.seq, record.hash.clone(), digest(&record.event));
    }
}

pub(crate) fn digest(event: &Event) -> String {
    sha256(&serde_json::to_vec(event).unwrap_or_default())
}
