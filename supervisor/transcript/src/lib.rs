//! Records a session's input and output, redacted before they touch the disk, and reads them back.
//!
//! Each stream passes through its own `redaction`. The `writer` gives what comes out its time, has
//! it encoded as a `cast` or a `log`, and hands it to the `store`, which keeps the file whole.

mod cast;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod log;
mod reader;
mod redaction;
mod seal;
mod store;
mod writer;

use std::time::Duration;

pub use reader::Reader;
pub use redaction::{Secrets, redact, redact_command};
pub use seal::Seal;
pub use writer::Writer;

/// Of both formats. Raise it when an earlier release would misread a file.
const VERSION: u64 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Input,
    Output,
    Error,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Entry {
    Data(Stream, Vec<u8>),
    /// Rows and columns.
    Resize(u16, u16),
    /// So many bytes were not recorded here.
    Gap(u64),
}

/// An [`Entry`] on its way to the file.
#[derive(Clone, Copy)]
enum Event<'a> {
    Data(Stream, &'a [u8]),
    Resize(u16, u16),
    Gap(u64),
}

/// What a format makes of the bytes at the start of an entry.
enum Decoded {
    /// The entry comes with the number of bytes that it takes in the file.
    Whole(Entry, usize),
    Torn,
    Damaged,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// asciicast v2, for a session on a terminal.
    Cast,
    /// This format is for a session on pipes.
    Log,
}

impl Format {
    pub fn extension(self) -> &'static str {
        match self {
            Self::Cast => "cast",
            Self::Log => "log",
        }
    }

    fn encode(self, at: Duration, event: Event, out: &mut Vec<u8>) {
        match self {
            Self::Cast => cast::encode(at, event, out),
            Self::Log => log::encode(at, event, out),
        }
    }

    fn decode(self, bytes: &[u8]) -> Decoded {
        match self {
            Self::Cast => cast::decode(bytes),
            Self::Log => log::decode(bytes),
        }
    }
}

fn seconds(at: Duration) -> String {
    format!("{}.{:06}", at.as_secs(), at.subsec_micros())
}

/// Both formats write a size as `COLUMNSxROWS`.
fn parse_resize(size: &str) -> Option<Entry> {
    let (columns, rows) = size.split_once('x')?;
    Some(Entry::Resize(rows.parse().ok()?, columns.parse().ok()?))
}
