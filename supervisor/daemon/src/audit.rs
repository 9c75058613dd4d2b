//! Keeping the audit log of the events that workers report.

use std::collections::HashMap;
use std::io;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use pinfold_sys::{RateLimiter, peer};

use crate::admission::is_subordinate;

/// A user has one worker, and it has one connection. The rest are for old ones and for readers.
const MOST_CONNECTIONS: usize = 8;

/// A user is slowed to about 2 MB a second, after a burst of eight seconds' worth.
const FOR_A_BYTE: Duration = Duration::from_nanos(500);
const BURST: Duration = Duration::from_secs(8);

/// What a request costs besides its bytes, in bytes.
const OVERHEAD: u32 = 256;

pub(crate) struct Audit {
    logs: PathBuf,
    rate_limiter: Arc<RateLimiter>,
    /// Each of a user's connections holds a reference.
    connections: HashMap<u32, Arc<()>>,
}

impl Audit {
    pub(crate) fn new(logs: PathBuf) -> Self {
        Self { logs, rate_limiter: Arc::new(RateLimiter::new(BURST)), connections: HashMap::new() }
    }

    pub(crate) fn admit(&mut self, worker: UnixStream) -> io::Result<()> {
        let uid = peer::ids(&worker)?.0;
        if is_subordinate(uid) {
            return Ok(());
        }
        self.connections.retain(|_, counted| Arc::strong_count(counted) > 1);
        let counted = self.connections.entry(uid).or_default().clone();
        if Arc::strong_count(&counted) > MOST_CONNECTIONS + 1 {
            return Ok(());
        }
        let logs = self.logs.clone();
        let rate_limiter = self.rate_limiter.clone();
        let serve = move || {
            let wait = |bytes: usize| {
                std::thread::sleep(rate_limiter.charge(uid, FOR_A_BYTE * (bytes as u32 + OVERHEAD)))
            };
            (pinfold_audit::wire::serve(&worker, &logs, wait), counted)
        };
        std::thread::Builder::new().spawn(serve).map(drop)
    }
}
