//! When a repository's sessions have run. A file that was last changed at any other time is the user's.

use std::fs::File;
use std::io::{self, Write};

use super::state::State;
use crate::node::{self, TICK, Time, nanoseconds};
use crate::state_file;

/// It has a line for each run, with the times at which that began and ended.
const FILE: &str = "past-runs.v2.txt";

/// Past this size, the older half of the runs is counted as one.
const LARGEST: u64 = 1 << 20;

impl State {
    pub(super) fn note_past_run(&self) -> io::Result<()> {
        let path = self.directory.join(FILE);
        let mut file = File::options().append(true).create(true).open(&path)?;
        // The line end comes first, so that a torn line spoils no other.
        file.write_all(format!("\n{} {}", self.run.began, node::now()).as_bytes())?;
        if file.metadata()?.len() <= LARGEST {
            return Ok(());
        }
        let runs = self.past_runs()?;
        let (older, newer) = runs.split_at(runs.len() / 2);
        let joined = older.first().zip(older.last()).map(|(first, last)| (first.0, last.1));
        let lines: String =
            joined.iter().chain(newer).map(|(began, ended)| format!("\n{began} {ended}")).collect();
        state_file::write(&path, lines.as_bytes())
    }

    /// If the list cannot be read, any time may have been.
    pub(super) fn was_during_a_run(&self, time: Time) -> bool {
        let covers =
            |(began, ended): &(Time, Time)| (began - nanoseconds(TICK)..=*ended).contains(&time);
        self.known_runs
            .get_or_init(|| self.past_runs().ok())
            .as_ref()
            .is_none_or(|runs| runs.iter().any(covers))
    }

    fn past_runs(&self) -> io::Result<Vec<(Time, Time)>> {
        let bytes = state_file::read(&self.directory.join(FILE))?.unwrap_or_default();
        let parse = |line: &str| {
            let (began, ended) = line.split_once(' ')?;
            began.parse().ok().zip(ended.parse().ok())
        };
        Ok(String::from_utf8_lossy(&bytes).lines().filter_map(parse).collect())
    }
}
