//! Remembering what a large file or directory held, for as long as it has not changed.

use std::collections::HashMap;
use std::io;
use std::os::fd::BorrowedFd;
use std::sync::Mutex;
use std::time::{Duration, UNIX_EPOCH};

use pinfold_sys::lock;

const CAPACITY: usize = 2048;

/// File times move in ticks, so a change in the same tick as the last could go unseen. A time
/// with no fraction is taken to come from a file system whose tick is two seconds.
pub const TICK: Duration = Duration::from_millis(20);
const COARSE_TICK: Duration = Duration::from_secs(3);

/// Device and inode.
type Key = (u64, u64);

/// Keyed by the time of the last change, which unlike the time of modification cannot be set.
pub(crate) struct Memo<T>(Mutex<Option<HashMap<Key, (Duration, T)>>>);

impl<T: Clone> Memo<T> {
    pub(crate) const fn new() -> Self {
        Self(Mutex::new(None))
    }

    pub(crate) fn get(
        &self,
        file: BorrowedFd<'_>,
        read: impl FnOnce() -> io::Result<T>,
    ) -> io::Result<T> {
        let stat = rustix::fs::fstat(file)?;
        #[allow(clippy::unnecessary_cast, reason = "the types differ between systems")]
        let key = (stat.st_dev as u64, stat.st_ino as u64);
        let changed = change_time(&stat);
        if let Some((then, value)) = lock(&self.0).get_or_insert_default().get(&key)
            && *then == changed
        {
            return Ok(value.clone());
        }
        let settled = is_settled(changed);
        let value = read()?;
        if settled {
            let mut known = lock(&self.0);
            let known = known.get_or_insert_default();
            if known.len() >= CAPACITY {
                known.clear();
            }
            known.insert(key, (changed, value.clone()));
        }
        Ok(value)
    }
}

/// When a file, or one of its names, last changed, since 1970.
pub(crate) fn change_time(stat: &rustix::fs::Stat) -> Duration {
    Duration::new(stat.st_ctime.max(0) as u64, stat.st_ctime_nsec as u32)
}

/// Whether any further change would have a later time.
pub(crate) fn is_settled(changed: Duration) -> bool {
    let tick = if changed.subsec_nanos() == 0 { COARSE_TICK } else { TICK };
    UNIX_EPOCH.elapsed().is_ok_and(|now| now > changed + tick)
}
