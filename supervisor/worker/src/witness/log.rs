//! What has happened to each entry of the watched directories, and when.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::time::{SystemTime, UNIX_EPOCH};

use pinfold_changes::guard::{Activity, Writers};
use rustix::fs::inotify::ReadFlags;

/// A session can make names without end. Beyond these, the log starts afresh.
const MOST_ENTRIES: usize = 1 << 15;

const REPLACING: ReadFlags =
    ReadFlags::MOVED_TO.union(ReadFlags::MOVED_FROM).union(ReadFlags::DELETE);
const PLACING: ReadFlags = REPLACING.union(ReadFlags::CREATE);

/// What the kernel's events call a directory.
pub(super) type DirectoryKey = Vec<u8>;

#[derive(Clone)]
pub(super) struct Event {
    pub(super) directory: DirectoryKey,
    pub(super) name: OsString,
    /// Fanotify may merge several events of one process.
    pub(super) kinds: ReadFlags,
    /// `None` if the kernel does not say.
    pub(super) is_by_a_session: Option<bool>,
}

/// Events are numbered from 1, so 0 stands for "never".
#[derive(Default)]
pub(super) struct EventLog {
    entries: HashMap<(DirectoryKey, OsString), Entry>,
    position: u64,
    lost_at: u64,
}

#[derive(Clone, Copy, Default)]
struct Entry {
    by_a_session: Latest,
    by_the_user: Latest,
    /// The last of those that was surely not the worker's.
    confirmed: Latest,
    changed_at: i64,
    placed_at: i64,
    /// The last two times that it was renamed or removed, the later one first.
    replaced: [u64; 2],
    /// When it was last made or written.
    written: u64,
}

#[derive(Clone, Copy, Default)]
struct Latest {
    change: u64,
    placement: u64,
}

impl EventLog {
    pub(super) fn position(&self) -> u64 {
        self.position
    }

    pub(super) fn note_loss(&mut self) {
        self.entries.clear();
        self.position += 1;
        self.lost_at = self.position;
    }

    pub(super) fn add(&mut self, event: Event) {
        if self.entries.len() >= MOST_ENTRIES {
            self.note_loss();
        }
        self.position += 1;
        let entry = self.entries.entry((event.directory, event.name)).or_default();
        let is_placing = event.kinds.intersects(PLACING);
        if let Some(is_by_a_session) = event.is_by_a_session {
            let latest =
                if is_by_a_session { &mut entry.by_a_session } else { &mut entry.by_the_user };
            latest.change = self.position;
            if is_placing {
                latest.placement = self.position;
            }
        }
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        entry.changed_at = now.as_nanos().try_into().unwrap_or(i64::MAX);
        if is_placing {
            entry.placed_at = entry.changed_at;
        }
        if event.kinds.intersects(REPLACING) {
            entry.replaced = [self.position, entry.replaced[0]];
        }
        if event.kinds.intersects(ReadFlags::CREATE | ReadFlags::MODIFY) {
            entry.written = self.position;
        }
    }

    pub(super) fn confirm_users_events(&mut self, directory: DirectoryKey, name: &OsStr) {
        if let Some(entry) = self.entries.get_mut(&(directory, name.into())) {
            entry.confirmed = entry.by_the_user;
        }
    }

    /// The kernel takes the worker for the user, since neither is in a session.
    pub(super) fn forget_users_events(&mut self, directory: DirectoryKey, name: &OsStr) {
        if let Some(entry) = self.entries.get_mut(&(directory, name.into())) {
            entry.by_the_user = entry.confirmed;
        }
    }

    /// `None` if events after `since` were lost.
    pub(super) fn activity(
        &self,
        directory: DirectoryKey,
        name: &OsStr,
        since: Option<u64>,
    ) -> Option<Activity> {
        if since.is_some_and(|since| since < self.lost_at) {
            return None;
        }
        let since = since.unwrap_or(0);
        let Entry {
            by_a_session,
            by_the_user,
            changed_at,
            placed_at,
            replaced: [last, earlier],
            written,
            ..
        } = self.entries.get(&(directory, name.into())).copied().unwrap_or_default();
        Some(Activity {
            changed_by: Writers {
                session: by_a_session.change > since,
                user: by_the_user.change > since,
            },
            placed_by: Writers {
                session: by_a_session.placement > since,
                user: by_the_user.placement > since,
            },
            changed_at,
            placed_at,
            is_replaced_once: last > since && earlier <= since && written < last,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn log_of(events: &[(ReadFlags, Option<bool>)]) -> EventLog {
        let mut log = EventLog::default();
        for &(kinds, is_by_a_session) in events {
            log.add(Event { directory: vec![1], name: "f".into(), kinds, is_by_a_session });
        }
        log
    }

    fn since(log: &EventLog, position: u64) -> Option<Activity> {
        log.activity(vec![1], "f".as_ref(), Some(position))
    }

    #[test]
    fn only_later_writers_count() {
        let log = log_of(&[(ReadFlags::MODIFY, Some(true)), (ReadFlags::MODIFY, Some(false))]);
        let writers = |position| since(&log, position).map(|activity| activity.changed_by);
        assert_eq!(writers(0), Some(Writers { session: true, user: true }));
        assert_eq!(writers(1), Some(Writers { session: false, user: true }));
        assert_eq!(writers(2), Some(Writers::default()));
    }

    #[test]
    fn a_save_counts_only_if_nothing_was_written_after_it() {
        let is_a_save = |kinds: &[ReadFlags]| {
            let events: Vec<_> = kinds.iter().map(|&kind| (kind, None)).collect();
            since(&log_of(&events), 0).is_some_and(|activity| activity.is_replaced_once)
        };
        assert!(is_a_save(&[ReadFlags::MOVED_TO]));
        assert!(is_a_save(&[ReadFlags::MODIFY, ReadFlags::MOVED_TO, ReadFlags::ATTRIB]));
        assert!(!is_a_save(&[ReadFlags::MOVED_TO, ReadFlags::MODIFY]));
        assert!(!is_a_save(&[ReadFlags::MOVED_TO, ReadFlags::MOVED_TO]));
        assert!(!is_a_save(&[ReadFlags::MOVED_TO | ReadFlags::MODIFY]));
    }

    #[test]
    fn lost_events_leave_no_answer() {
        let mut log = log_of(&[(ReadFlags::MODIFY, Some(false))]);
        log.note_loss();
        assert_eq!(since(&log, 0), None);
        assert_eq!(since(&log, log.position()), Some(Activity::default()));
    }
}
