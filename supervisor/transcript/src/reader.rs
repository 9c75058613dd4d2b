//! Reads a transcript of either format, which may still be growing.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;

use crate::{Decoded, Entry, Format, VERSION, cast, log};

/// This is more than the most data that the writer puts in an entry, with JSON making six bytes of each.
pub(crate) const LONGEST_ENTRY: usize = 1 << 20;

/// This is large enough that the system call costs little beside the copy.
const BLOCK: usize = 128 << 10;

pub struct Reader {
    file: File,
    /// The format is unknown until the header is whole.
    format: Option<Format>,
    buffer: Vec<u8>,
    /// Where the next entry starts in the buffer.
    start: usize,
    /// Where it starts in the file.
    offset: u64,
}

impl Reader {
    /// Tells the format from the header. A file whose header is not whole has no entries yet.
    pub fn new(file: File) -> io::Result<Self> {
        let mut reader = Self { file, format: None, buffer: Vec::new(), start: 0, offset: 0 };
        reader.read_header()?;
        Ok(reader)
    }

    /// Returns `None` at the end of what is whole. A later call reads on if the file has grown.
    pub fn read(&mut self) -> io::Result<Option<Entry>> {
        if self.format.is_none() {
            self.read_header()?;
        }
        let Some(format) = self.format else { return Ok(None) };
        let mut fresh = false;
        loop {
            let rest = &self.buffer[self.start..];
            match format.decode(rest) {
                Decoded::Whole(entry, length) => {
                    self.start += length;
                    self.offset += length as u64;
                    return Ok(Some(entry));
                }
                // The writer may have cut a torn entry off since, and put another in its place.
                _ if !fresh => {
                    self.buffer.clear();
                    self.start = 0;
                    fresh = true;
                }
                Decoded::Torn if rest.len() < LONGEST_ENTRY => {
                    let next = self.offset + rest.len() as u64;
                    if read_block(&self.file, next, &mut self.buffer)? == 0 {
                        return Ok(None);
                    }
                }
                _ => {
                    let offset = self.offset;
                    return Err(invalid(format!("the transcript is damaged at byte {offset}")));
                }
            }
        }
    }

    fn read_header(&mut self) -> io::Result<()> {
        let foreign = || invalid("the file is not a pinfold transcript".into());
        self.buffer.clear();
        read_block(&self.file, 0, &mut self.buffer)?;
        let bytes = &self.buffer[..];
        let Some(end) = memchr::memchr(b'\n', bytes) else {
            let begun = bytes.starts_with(b"{")
                || bytes.iter().zip(log::NAME.bytes()).all(|(a, b)| *a == b);
            return if begun && bytes.len() < BLOCK { Ok(()) } else { Err(foreign()) };
        };
        let (format, version) = match (log::version(&bytes[..end]), cast::version(&bytes[..end])) {
            (Some(version @ 1..), _) => (Format::Log, version),
            (_, Some(version @ 1..)) => (Format::Cast, version),
            _ => return Err(foreign()),
        };
        if version > VERSION {
            return Err(invalid(format!(
                "the transcript has format version {version}, and this pinfold reads up to \
                 version {VERSION}: use a later release"
            )));
        }
        (self.format, self.start, self.offset) = (Some(format), end + 1, end as u64 + 1);
        Ok(())
    }
}

fn invalid(message: String) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, message)
}

/// Appends to `buffer` what one read at `offset` gives, and says how much that was.
pub(crate) fn read_block(file: &File, offset: u64, buffer: &mut Vec<u8>) -> io::Result<usize> {
    let mut block = vec![0; BLOCK];
    loop {
        match file.read_at(&mut block, offset) {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            result => return result.inspect(|&count| buffer.extend_from_slice(&block[..count])),
        }
    }
}
