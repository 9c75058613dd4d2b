//! The store on a disk that fills up.

use std::cell::Cell;

use super::*;
use crate::{Entry, Reader, Stream, log};

struct SmallDisk<'a> {
    file: &'a File,
    room: &'a Cell<u64>,
    can_cut: bool,
}

impl Disk for SmallDisk<'_> {
    fn put(&mut self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        match self.room.get().saturating_sub(offset).min(bytes.len() as u64) {
            0 => Err(ErrorKind::StorageFull.into()),
            count => self.file.write_at(&bytes[..count as usize], offset),
        }
    }

    fn cut(&mut self, size: u64) -> io::Result<()> {
        if self.can_cut { self.file.set_len(size) } else { Err(ErrorKind::Other.into()) }
    }
}

fn output(text: &str) -> Entry {
    Entry::Data(Stream::Output, text.into())
}

/// Records "one" and "two" on a disk of `room` bytes, then "three" after it was cleared.
fn record(room: u64, can_cut: bool) -> (Vec<Entry>, u64) {
    let file = tempfile::tempfile().unwrap();
    let room = Cell::new(room);
    let disk = SmallDisk { file: &file, room: &room, can_cut };
    let mut store = Store::create(disk, Format::Log, log::header().as_bytes(), u64::MAX).unwrap();
    let mut follower = Reader::new(file.try_clone().unwrap()).unwrap();
    store.add(Duration::ZERO, Event::Data(Stream::Output, b"one"));
    store.add(Duration::ZERO, Event::Data(Stream::Output, b"two"));
    store.flush();
    store.flush();
    let mut entries: Vec<_> = std::iter::from_fn(|| follower.read().unwrap()).collect();

    room.set(u64::MAX);
    store.add(Duration::ZERO, Event::Data(Stream::Output, b"three"));
    let troubled = store.trouble().is_some();
    let seal = store.finish();
    assert_eq!(troubled, seal.dropped > 0);
    assert_eq!(Seal { dropped: 0, ..seal.clone() }, Seal::of(&file).unwrap());
    entries.extend(std::iter::from_fn(|| follower.read().unwrap()));
    (entries, seal.dropped)
}

#[test]
fn a_disk_that_fills_at_any_byte_leaves_a_gap_and_recording_resumes() {
    let header = log::header().len() as u64;
    let entry = "out 0.000000 3\none\n".len() as u64;
    for room in 0..=2 * entry {
        let expected = match room / entry {
            0 => (vec![Entry::Gap(6), output("three")], 6),
            1 => (vec![output("one"), Entry::Gap(3), output("three")], 3),
            _ => (vec![output("one"), output("two"), output("three")], 0),
        };
        assert_eq!(record(header + room, true), expected, "{room}");
    }
}

#[test]
fn a_torn_entry_that_cannot_be_cut_off_is_the_last_and_is_sealed() {
    assert_eq!(record(40, false), (vec![output("one")], 3));
}
