//! Removing sessions that have ended: when asked, when they are old, or when there are too many.

use std::io::ErrorKind;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};
use std::{fs, io};

use pinfold_changes::checkpoints;
use pinfold_changes::review::Review;
use pinfold_policy::{Retention, printable};
use pinfold_protocol::Pruned;
use pinfold_sys::lock;

use super::Store;
use crate::audit_event::AuditEvent;
use crate::id::SessionId;
use crate::log_owner::LogOwner;
use crate::presence::Peer;
use crate::record::{REPOSITORIES, Record};

/// Its time is that of the last sweep, and its text the settings that were used.
const STAMP: &str = "swept";

/// A sweep reads every record, so it waits this long, or for this part of the total to be recorded.
const BETWEEN_SWEEPS: Duration = Duration::from_secs(60 * 60);
const PART: u64 = 16;

/// How many sessions one audit event names.
const BATCH: usize = 1000;

#[derive(Default)]
pub(crate) struct Schedule {
    /// Since the last sweep.
    recorded: AtomicU64,
    turn: Mutex<()>,
}

struct Candidate {
    ended: SystemTime,
    id: SessionId,
    log_owner: LogOwner,
    size: u64,
}

impl Store {
    /// Returns whether it was.
    pub(crate) fn sweep_if_due(&self, retention: &Retention, recorded: u64) -> bool {
        let recorded =
            self.retention.recorded.fetch_add(recorded, Relaxed).saturating_add(recorded);
        let (stamp, settings) =
            (self.directory.join(STAMP), format!("{} {}\n", retention.keep, retention.total));
        let is_fresh = age_of(&stamp).is_some_and(|age| age < BETWEEN_SWEEPS.min(retention.keep.0));
        if is_fresh
            && recorded < retention.total.0 / PART
            && crate::file::read_at_most(&stamp, 256).is_ok_and(|s| s == settings.as_bytes())
        {
            return false;
        }
        self.retention.recorded.store(0, Relaxed);
        // Without it, the next sweep only comes sooner.
        let _ = fs::write(&stamp, settings);
        // The newest stays whatever the settings: its client may be about to ask for it.
        self.remove(retention.keep.0, retention.total.0, 1);
        true
    }

    pub fn prune(&self, older_than: Duration) -> io::Result<Pruned> {
        let mut pruned = self.remove(older_than, u64::MAX, 0);
        let before = self.size_of_checkpoints();
        self.sweep_checkpoints(Duration::MAX, u64::MAX)?;
        pruned.bytes += before.saturating_sub(self.size_of_checkpoints());
        Ok(pruned)
    }

    pub fn size_of_checkpoints(&self) -> u64 {
        checkpoints::disk_use(&self.directory.join(REPOSITORIES))
    }

    /// The checkpoints of a session whose record is gone go in any case.
    pub(crate) fn sweep_checkpoints(&self, keep: Duration, total: u64) -> io::Result<()> {
        let is_on_record =
            |id: &str| SessionId::parse(id).is_some_and(|id| self.home_of(&id).exists());
        checkpoints::sweep(&self.directory.join(REPOSITORIES), keep, total, &is_on_record)
    }

    /// Keeps those that are younger than `keep` and together within `total`, and the `spared` newest.
    fn remove(&self, keep: Duration, total: u64, spared: usize) -> Pruned {
        let _turn = lock(&self.retention.turn);
        let mut pruned = Pruned::default();
        let mut candidates = Vec::new();
        for id in self.all() {
            // First, since a session that has no record yet may have ended by the time of a later look.
            let is_claimed = Peer::of(&self.directory, &id).is_some();
            match self.read(&id) {
                Ok(record) => candidates.extend(Candidate::of(id, record)),
                Err(_) if is_claimed => {}
                // A removal was cut short, and the audit log has it already.
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    if age_of(&self.home_of(&id)).is_some_and(|age| age >= keep) {
                        self.remove_directory(&id, &mut pruned);
                    }
                }
                // A later version may be able to read it.
                Err(error) => pruned.notices.push(format!(
                    "kept session {id}, since its record cannot be read: {error}\n  if you do not need it, remove {}",
                    printable(&self.home_of(&id).to_string_lossy())
                )),
            }
        }
        candidates.sort_unstable_by_key(|candidate| std::cmp::Reverse(candidate.ended));
        let mut sum = 0_u64;
        let kept = candidates.iter().take_while(|candidate| {
            sum = sum.saturating_add(candidate.size);
            sum <= total && candidate.ended.elapsed().unwrap_or_default() < keep
        });
        let to_remove = candidates.get(kept.count().max(spared)..).unwrap_or_default();

        for batch in to_remove
            .chunk_by(|one, other| one.log_owner == other.log_owner)
            .flat_map(|run| run.chunks(BATCH))
        {
            // First, or a transcript would be missing with no reason on record. If the disk is
            // full the event waits, and is written once this has made room.
            let sessions = batch.iter().map(|candidate| candidate.id.to_string()).collect();
            self.auditor.write(batch[0].log_owner, None, AuditEvent::Prune { sessions });
            for Candidate { id, size, .. } in batch {
                if self.remove_directory(id, &mut pruned) {
                    pruned.sessions.push(id.to_string());
                    pruned.bytes += size;
                }
            }
        }
        self.remove_unfinished_reviews(BETWEEN_SWEEPS);
        self.auditor.flush();
        pruned
    }

    /// Returns whether this removed it. Another worker may have done so meanwhile.
    fn remove_directory(&self, id: &SessionId, pruned: &mut Pruned) -> bool {
        let directory = self.home_of(id);
        let Err(error) = fs::remove_dir_all(&directory) else { return true };
        if error.kind() != ErrorKind::NotFound {
            pruned.notices.push(format!(
                "cannot remove {}: {error}\n  mend that, and prune again",
                printable(&directory.to_string_lossy())
            ));
        }
        false
    }
}

impl Candidate {
    /// `None` if the session is running, or its review is waiting.
    fn of(id: SessionId, record: Record) -> Option<Self> {
        if record.review().is_some_and(|review| Review::is_undecided(&review)) {
            return None;
        }
        let ended = humantime::parse_rfc3339(&record.end?.time).ok()?;
        let files = fs::read_dir(&record.directory).ok()?.flatten();
        let size = files.filter_map(|file| file.metadata().ok()).map(|status| status.len()).sum();
        Some(Self { ended, id, log_owner: record.start.audit, size })
    }
}

fn age_of(path: &Path) -> Option<Duration> {
    path.metadata().ok()?.modified().ok()?.elapsed().ok()
}
