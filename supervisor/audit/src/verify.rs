//! Reading a log from end to end, and checking its chain on the way.

use std::io::{self, Read};

use crate::Snapshot;
use crate::chain::{Head, Record, VERSION};
use crate::log::each_line;

/// A log with more is ruined, and one more line would not help its reader.
const MOST_FAULTS: usize = 100;

#[derive(Debug, Default)]
pub struct Findings {
    pub records: u64,
    /// Whether no record has been dropped for its age.
    pub is_from_the_start: bool,
    pub faults: Vec<String>,
}

struct Walk {
    findings: Findings,
    /// The number that the next record should have, and the hash that it should name.
    next: Option<u64>,
    prev: Option<String>,
    newest: u64,
}

impl Snapshot {
    /// Gives each record that can be read to `visit`, in the order of the files.
    pub fn verify(self, mut visit: impl FnMut(Record)) -> io::Result<Findings> {
        let head = self.head.as_ref();
        let is_from_the_start = head.is_none_or(|head| head.first == 1);
        let findings = Findings { is_from_the_start, ..Findings::default() };
        let mut walk = Walk { findings, next: None, prev: None, newest: 0 };
        for (index, (file, size)) in self.segments.iter().enumerate() {
            each_line(file.take(*size), |line| match Record::read(line) {
                // A writer died here. Had the record been promised, the head would count it.
                _ if !line.ends_with(b"\n") && index + 1 == self.segments.len() => {}
                Some((record, is_intact)) => {
                    walk.check(&record, is_intact, head);
                    visit(record);
                }
                None => walk.unreadable(),
            })?;
        }
        match head {
            Some(head) if head.seq > walk.newest => walk.missing(walk.newest + 1, head.seq),
            None if !self.segments.is_empty() => walk.fault("the head is gone or damaged".into()),
            _ => {}
        }
        Ok(walk.findings)
    }
}

impl Walk {
    fn check(&mut self, record: &Record, is_intact: bool, head: Option<&Head>) {
        let seq = record.seq;
        self.findings.records += 1;
        let next = self.next.unwrap_or(head.map_or(seq, |head| head.first.min(seq)));
        if !is_intact {
            self.fault(format!("record {next} was changed"));
            return self.skip(next);
        }
        if record.version != VERSION {
            self.fault(format!("record {seq} is from a later pinfold"));
        } else if seq <= self.newest {
            self.fault(format!("record {seq} is out of order: it comes after {}", self.newest));
        } else if seq > next {
            self.missing(next, seq - 1);
        } else if self.prev.as_ref().is_some_and(|prev| *prev != record.prev) {
            self.fault(format!("record {} was changed: the next names another hash", seq - 1));
        } else if head.is_some_and(|head| head.seq == seq && head.hash != record.hash) {
            self.fault(format!("record {seq} was changed: the head names another hash"));
        } else if record.event.get("what").is_some_and(|what| what == "head") {
            self.fault(format!("the head was gone before record {seq}, so records may be too"));
        }
        if seq > self.newest {
            self.newest = seq;
            self.next = Some(seq.saturating_add(1));
            self.prev = Some(record.hash.clone());
        }
    }

    fn unreadable(&mut self) {
        let next = self.next.unwrap_or(1);
        self.fault(format!("record {next} was changed, and cannot be read"));
        self.skip(next);
    }

    /// Nothing that a changed record says can be relied on, not even its number.
    fn skip(&mut self, seq: u64) {
        self.newest = seq;
        self.next = Some(seq.saturating_add(1));
        self.prev = None;
    }

    fn missing(&mut self, first: u64, last: u64) {
        if first == last {
            self.fault(format!("record {first} is missing from its place"));
        } else {
            self.fault(format!("records {first} to {last} are missing from their place"));
        }
    }

    fn fault(&mut self, fault: String) {
        if self.findings.faults.len() < MOST_FAULTS {
            self.findings.faults.push(fault);
        }
    }
}
