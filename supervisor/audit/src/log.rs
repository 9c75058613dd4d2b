//! One user's log on disk: files of records, each named for its first, and a head.
//!
//! A record is written before the head that counts it. So whenever a writer dies, the next finds
//! either a record that the head lacks or a part of one that nobody was promised.

use std::fs::{self, DirBuilder, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::chain::{Head, Record, VERSION, digest};
use crate::{Event, journal};

const HEAD: &str = "head";

/// The head is padded to this and rewritten in place, which needs no free space.
const HEAD_SIZE: usize = 320;

/// Any user can report events, so root keeps only so many files of this size for each.
const SEGMENT_SIZE: u64 = 16 << 20;
const MOST_SEGMENTS: usize = 16;

/// A file passes [`SEGMENT_SIZE`] by one record at most, so pinfold did not write one of this size.
const LARGEST_SEGMENT: u64 = 4 * SEGMENT_SIZE;

#[derive(Debug)]
pub struct Log {
    directory: PathBuf,
    uid: u32,
    segment_size: u64,
}

/// A log as it was at one moment.
#[derive(Debug)]
pub struct Snapshot {
    /// The directory in which the log is kept.
    pub place: String,
    pub(crate) head: Option<Head>,
    /// The files, oldest first, each with the size that it had.
    pub(crate) segments: Vec<(File, u64)>,
}

impl Log {
    pub fn new(directory: PathBuf, uid: u32) -> Self {
        Self { directory, uid, segment_size: SEGMENT_SIZE }
    }

    /// Adds an event, unless it is the last one again: a sender that heard no answer repeats itself.
    pub fn append(&self, event: Event) -> io::Result<()> {
        let head_file = open(&self.directory.join(HEAD)).or_else(|_| {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.directory)?;
            open(&self.directory.join(HEAD))
        })?;
        head_file.lock()?;
        let mut repairs = Vec::new();
        let mut head = match read_head(&head_file)? {
            Some(head) => head,
            None => self.new_head(&head_file, &mut repairs)?,
        };
        let mut segment = open(&self.segment(head.segment))?;
        if self.size_of(head.segment, &segment)? != head.size {
            catch_up(&segment, &mut head, &mut repairs)?;
        }
        if head.size >= self.segment_size {
            segment = self.rotate(&head_file, &mut head)?;
        }
        let is_new = digest(&event) != head.event;
        let written = repairs.into_iter().chain(is_new.then_some(event)).try_for_each(|event| {
            let (record, line) = Record::after(&head, self.uid, event);
            // If a part of a record cannot be cut off here, the next writer does that.
            (segment.write_all_at(line.as_bytes(), head.size))
                .inspect_err(|_| drop(segment.set_len(head.size)))?;
            head.size += line.len() as u64;
            head.advance(&record);
            journal::send(&record, line.trim_end());
            Ok(())
        });
        // If this fails, the next writer catches up.
        let _ = write_head(&head_file, &head);
        written
    }

    pub fn snapshot(&self) -> io::Result<Snapshot> {
        let head_file = absent_is_none(File::open(self.directory.join(HEAD)))?;
        if let Some(head_file) = &head_file {
            head_file.lock_shared()?;
        }
        let head = head_file.as_ref().map(read_head).transpose()?.flatten();
        let open = |first: u64| {
            let file = File::open(self.segment(first))?;
            self.size_of(first, &file).map(|size| (file, size))
        };
        let segments = self.segments()?.into_iter().map(open).collect::<io::Result<_>>()?;
        Ok(Snapshot { place: self.directory.to_string_lossy().into(), head, segments })
    }

    fn segment(&self, first: u64) -> PathBuf {
        self.directory.join(format!("{first:012}.jsonl"))
    }

    /// Returns the size of the segment `first`, which is open as `file`, unless it is too large to read.
    fn size_of(&self, first: u64, file: &File) -> io::Result<u64> {
        let size = file.metadata()?.len();
        if size > LARGEST_SEGMENT {
            let message = format!(
                "{} is larger than {} MiB, so it is damaged: move it out of its directory",
                self.segment(first).display(),
                LARGEST_SEGMENT >> 20
            );
            return Err(io::Error::new(ErrorKind::FileTooLarge, message));
        }
        Ok(size)
    }

    fn segments(&self) -> io::Result<Vec<u64>> {
        let mut firsts = Vec::new();
        for entry in absent_is_none(fs::read_dir(&self.directory))?.into_iter().flatten() {
            let name = entry?.file_name();
            let first = name.to_str().and_then(|name| name.strip_suffix(".jsonl"));
            firsts.extend(first.and_then(|first| first.parse::<u64>().ok()));
        }
        firsts.sort_unstable();
        Ok(firsts)
    }

    /// Makes the head of a new log, or of one whose head is gone. Such a loss is put on record.
    fn new_head(&self, file: &File, repairs: &mut Vec<Event>) -> io::Result<Head> {
        let mut head = Head::default();
        let segments = self.segments()?;
        let Some((&first, &last)) = segments.first().zip(segments.last()) else {
            return write_head(file, &head).map(|()| head);
        };
        head.first = first;
        head.segment = last;
        head.seq = last.saturating_sub(1);
        let segment = File::open(self.segment(last))?;
        let size = self.size_of(last, &segment)?;
        each_line(segment.take(size), |line| {
            if let Some((record, _)) = Record::read(line) {
                head.advance(&record);
            }
        })?;
        repairs.push(repair("head", 0));
        Ok(head)
    }

    fn rotate(&self, head_file: &File, head: &mut Head) -> io::Result<File> {
        let segments = self.segments()?;
        let (old, kept) = segments.split_at(segments.len().saturating_sub(MOST_SEGMENTS - 1));
        head.segment = head.seq.saturating_add(1);
        head.size = 0;
        if !old.is_empty() {
            head.first = kept.first().copied().unwrap_or(head.segment);
        }
        write_head(head_file, head)?;
        for path in old.iter().map(|&first| self.segment(first)) {
            // A reader who kept it open would keep its space.
            open(&path)?.set_len(0).and_then(|()| fs::remove_file(path))?;
        }
        open(&self.segment(head.segment))
    }
}

/// Counts what a writer that died had finished, and cuts off what it had not. The head never moves
/// back, so records that were removed stay missing.
fn catch_up(segment: &File, head: &mut Head, repairs: &mut Vec<Event>) -> io::Result<()> {
    let mut whole = 0;
    let mut torn = 0;
    each_line(segment, |line| {
        if line.ends_with(b"\n") {
            whole += line.len() as u64;
        } else {
            torn += line.len() as u64;
        }
        if let Some((record, true)) = Record::read(line)
            && record.prev == head.hash
        {
            head.advance(&record);
        }
    })?;
    head.size = whole;
    if torn > 0 {
        segment.set_len(whole)?;
        repairs.push(repair("torn", torn));
    }
    Ok(())
}

fn repair(what: &str, bytes: u64) -> Event {
    let event = json!({ "kind": "repair", "time": crate::now(), "what": what, "bytes": bytes });
    event.as_object().cloned().unwrap_or_default()
}

/// Each line comes with its newline, if it has one.
pub(crate) fn each_line(from: impl Read, mut visit: impl FnMut(&[u8])) -> io::Result<()> {
    let mut from = BufReader::new(from);
    let mut line = Vec::new();
    while from.read_until(b'\n', &mut line)? > 0 {
        visit(&line);
        line.clear();
    }
    Ok(())
}

fn open(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)
}

fn absent_is_none<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

fn read_head(file: &File) -> io::Result<Option<Head>> {
    let mut bytes = [0; HEAD_SIZE];
    let length = file.read_at(&mut bytes, 0)?;
    let head: serde_json::Value = serde_json::from_slice(&bytes[..length]).unwrap_or_default();
    if head["version"].as_u64().is_some_and(|version| version > VERSION.into()) {
        return Err(io::Error::other("the audit log is from a later pinfold"));
    }
    Ok(serde_json::from_value(head).ok())
}

fn write_head(file: &File, head: &Head) -> io::Result<()> {
    let line = format!("{:1$}\n", serde_json::to_string(head)?, HEAD_SIZE - 1);
    file.write_all_at(line.as_bytes(), 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn event(number: usize) -> Event {
        json!({ "kind": "grant", "number": number }).as_object().unwrap().clone()
    }

    fn log_of(count: usize) -> (Log, PathBuf, tempfile::TempDir) {
        let directory = tempfile::tempdir().unwrap();
        let log = Log::new(directory.path().into(), 1000);
        for number in 0..count {
            log.append(event(number)).unwrap();
        }
        let file = log.segment(1);
        (log, file, directory)
    }

    fn verify(log: &Log) -> (u64, Vec<String>) {
        let findings = log.snapshot().unwrap().verify(|_| {}).unwrap();
        (findings.records, findings.faults)
    }

    #[test]
    fn a_file_that_is_too_large_is_refused_until_it_is_moved_away() {
        let (log, file, _directory) = log_of(1);
        open(&file).unwrap().set_len(LARGEST_SEGMENT + 1).unwrap();
        assert_eq!(log.snapshot().unwrap_err().kind(), ErrorKind::FileTooLarge);
        assert_eq!(log.append(event(1)).unwrap_err().kind(), ErrorKind::FileTooLarge);

        fs::remove_file(&file).unwrap();
        log.append(event(1)).unwrap();
        let findings = log.snapshot().unwrap().verify(drop).unwrap();
        assert_eq!(findings.faults, ["record 1 is missing from its place"]);
    }

    #[test]
    fn any_changed_byte_is_found() {
        let (log, file, _directory) = log_of(3);
        let original = fs::read(&file).unwrap();
        assert_eq!(verify(&log), (3, Vec::new()));
        for at in 0..original.len() {
            let mut changed = original.clone();
            changed[at] ^= 1;
            fs::write(&file, changed).unwrap();
            assert!(!verify(&log).1.is_empty(), "byte {at}");
        }
    }

    #[test]
    fn removed_or_reordered_records_are_found_even_after_more_are_written() {
        for order in [&[1, 2][..], &[0, 2], &[0, 1], &[], &[1, 0, 2], &[0, 2, 1], &[0, 1, 1, 2]] {
            let (log, file, _directory) = log_of(3);
            let original = fs::read_to_string(&file).unwrap();
            let lines: Vec<_> = original.split_inclusive('\n').collect();
            fs::write(&file, order.iter().map(|&n| lines[n]).collect::<String>()).unwrap();
            assert!(!verify(&log).1.is_empty(), "{order:?}");
            log.append(event(9)).unwrap();
            assert!(!verify(&log).1.is_empty(), "{order:?}");
        }
    }

    #[test]
    fn a_lost_head_is_found_even_after_more_is_written() {
        let (log, _, directory) = log_of(2);
        fs::remove_file(directory.path().join(HEAD)).unwrap();
        assert_eq!(verify(&log).1.len(), 1);
        log.append(event(9)).unwrap();
        assert_eq!((verify(&log).0, verify(&log).1.len()), (4, 1));
    }

    #[test]
    fn a_writer_may_die_at_any_byte() {
        let (log, file, directory) = log_of(1);
        let head = directory.path().join(HEAD);
        let head_before = fs::read(&head).unwrap();
        let before = fs::read(&file).unwrap().len();
        log.append(event(1)).unwrap();
        let after = fs::read(&file).unwrap();
        for length in before..=after.len() {
            fs::write(&head, &head_before).unwrap();
            fs::write(&file, &after[..length]).unwrap();
            assert_eq!(verify(&log).1, [""; 0], "{length}");
            // The sender heard nothing, and sends it again.
            log.append(event(1)).unwrap();
            let repairs = u64::from(length != before && length != after.len());
            assert_eq!(verify(&log), (2 + repairs, Vec::new()), "{length}");
        }
    }

    #[test]
    fn the_oldest_files_go_and_the_rest_verify() {
        let (mut log, _, _directory) = log_of(0);
        log.segment_size = 500;
        log.append(event(100)).unwrap();
        let kept_open = log.snapshot().unwrap();
        for number in 1..100 {
            log.append(event(number)).unwrap();
        }
        assert_eq!(kept_open.segments[0].0.metadata().unwrap().len(), 0);
        let segments = log.segments().unwrap();
        assert_eq!(segments.len(), MOST_SEGMENTS);
        assert_eq!(verify(&log), (101 - segments[0], Vec::new()));
        fs::remove_file(log.segment(segments[0])).unwrap();
        assert_eq!(verify(&log).1.len(), 1);
    }
}
