//! The times at which a session was not at work. Where the kernel does not say who wrote a file, one that was
//! written in such a pause is taken for the user's, as it is for undo.

use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use pinfold_workspace::TICK;

use super::Session;

/// No real model answers sooner than this.
const TO_SAVE_A_FILE: Duration = Duration::from_millis(500);

/// A survey that only may be needed adds at most a tenth to a pause.
const PAUSE_FOR_EACH_SURVEY: u32 = 10;

/// Times count from the Unix epoch.
#[derive(Default)]
pub(super) struct Pauses {
    ended: Vec<Range<Duration>>,
    since: Option<Duration>,
}

impl Pauses {
    pub(super) fn begin(&mut self, now: Duration) {
        self.since.get_or_insert(now);
    }

    /// Returns its length, if one had begun. It counts as ending a tick early: the clock that stamps files is behind, and
    /// what the session writes next must not seem to be from the pause.
    pub(super) fn end(&mut self, now: Duration) -> Option<Duration> {
        let since = self.since.take()?;
        self.add(since..now.saturating_sub(TICK));
        Some(now.saturating_sub(since))
    }

    /// Adds a pause with no such margin, so the caller has the tree surveyed before the session goes on.
    pub(super) fn add(&mut self, pause: Range<Duration>) {
        self.ended.push(pause);
    }

    pub(super) fn forget_before(&mut self, time: Duration) {
        self.ended.retain(|pause| pause.end >= time);
    }

    /// Whether the file was last written in a pause, or came to its place in one with a directory above it.
    pub(super) fn has_changed_in_one(&self, file: &Path, workspace: &Path) -> bool {
        let mut above = file.ancestors().skip(1).take_while(|it| !workspace.starts_with(it));
        // A rename changes a directory's status and not its content. A new entry changes both.
        let was_moved = |directory| {
            Times::of(directory)
                .is_some_and(|it| it.status != it.content && self.contains(it.status))
        };
        Times::of(file).is_some_and(|it| self.contains(it.status)) || above.any(was_moved)
    }

    fn contains(&self, time: Duration) -> bool {
        self.since.is_some_and(|since| since <= time)
            || self.ended.iter().any(|pause| pause.contains(&time))
    }
}

/// Decides whether the tree is surveyed at the end of a pause, which delays the agent's next tool.
#[derive(Default)]
pub(super) struct PauseSurveys {
    /// How often the user had written to the session by the end of the last pause.
    writes: u64,
    last_took: Duration,
}

impl PauseSurveys {
    /// Checkpoints find a new file of secrets by themselves, except in a directory that they leave out. So with them, a
    /// survey is made only if the user has spoken, or if it adds little to the pause.
    pub(super) fn is_due(&mut self, pause: Duration, writes: u64, has_checkpoints: bool) -> bool {
        let has_spoken = std::mem::replace(&mut self.writes, writes) != writes;
        let is_cheap = self.last_took * PAUSE_FOR_EACH_SURVEY <= pause;
        // One slow survey must not put off all later ones.
        self.last_took -= self.last_took / 4;
        has_spoken || (pause >= TO_SAVE_A_FILE && (is_cheap || !has_checkpoints))
    }

    pub(super) async fn make(&mut self, session: &Session) {
        let began = Instant::now();
        session.survey_now().await;
        self.last_took = began.elapsed();
    }
}

/// When a file's status and its content last changed. No program can choose the first.
struct Times {
    status: Duration,
    content: Duration,
}

impl Times {
    fn of(path: &Path) -> Option<Self> {
        let file = path.symlink_metadata().ok()?;
        let time = |seconds: i64, nanos: i64| Duration::new(seconds.max(0) as u64, nanos as u32);
        Some(Self {
            status: time(file.ctime(), file.ctime_nsec()),
            content: time(file.mtime(), file.mtime_nsec()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_counts_until_a_look_has_begun_after_it() {
        let at = Duration::from_millis;
        let covered =
            |pauses: &Pauses| [999, 1000, 1900, 1990, 3000].map(|it| pauses.contains(at(it)));
        let mut pauses = Pauses::default();
        pauses.begin(at(1000));
        pauses.begin(at(1500));
        assert_eq!(covered(&pauses), [false, true, true, true, true]);
        assert_eq!([pauses.end(at(2000)), pauses.end(at(2500))], [Some(at(1000)), None]);
        pauses.forget_before(at(1975));
        assert_eq!(covered(&pauses), [false, true, true, false, false]);
        pauses.forget_before(at(2001));
        assert_eq!(covered(&pauses), [false; 5]);
    }
}
