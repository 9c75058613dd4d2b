//! A session's limits, and which of them it has reached.

use std::collections::BTreeSet;
use std::sync::Mutex;

use pinfold_policy::Limits;
use pinfold_records::AuditEvent;
use pinfold_sandbox::Limiter;
use pinfold_sys::lock;

use super::{Session, notices};

pub(crate) struct LimitWatch {
    pub(super) asked: Limits,
    /// It is there while the kernel enforces some of them.
    pub(super) limiter: Mutex<Option<Limiter>>,
    pub(super) reached: Mutex<BTreeSet<&'static str>>,
}

impl LimitWatch {
    pub(crate) fn new(asked: Limits, limiter: Option<Limiter>) -> Self {
        Self { asked, limiter: Mutex::new(limiter), reached: Mutex::default() }
    }

    pub(super) fn reached(&self) -> Vec<String> {
        lock(&self.reached).iter().copied().map(String::from).collect()
    }
}

impl Session {
    /// Tells of each limit the first time that it is reached. Blocks.
    pub(super) fn check_limits(&self) {
        for limit in lock(&self.limits.limiter).iter().flat_map(Limiter::reached) {
            let (name, notice) = notices::limit(limit, &self.limits.asked);
            if lock(&self.limits.reached).insert(name) {
                self.records.queue(AuditEvent::Limit { limit: name });
                if let Some(notice) = notice {
                    self.job.tell(notice);
                }
            }
        }
    }
}
