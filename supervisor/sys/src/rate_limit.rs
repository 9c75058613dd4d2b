//! Holding each user to a rate, so that one who floods a service delays no other.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::lock;

/// For each user, the moment until which their work so far would have taken at the steady rate.
#[derive(Debug)]
pub struct RateLimiter {
    /// How far ahead of that rate a user may be.
    burst: Duration,
    due: Mutex<HashMap<u32, Instant>>,
}

impl RateLimiter {
    pub fn new(burst: Duration) -> Self {
        Self { burst, due: Mutex::default() }
    }

    /// Returns how long the user must now wait.
    pub fn charge(&self, uid: u32, cost: Duration) -> Duration {
        let mut all = lock(&self.due);
        let now = Instant::now();
        if !all.contains_key(&uid) {
            all.retain(|_, due| *due > now);
        }
        let due = all.entry(uid).or_insert(now);
        *due = now.max(*due) + cost;
        due.saturating_duration_since(now + self.burst)
    }

    /// Charges a user who is within their share. Returns whether they are.
    pub fn admits(&self, uid: u32, cost: Duration) -> bool {
        let is_within = self.charge(uid, Duration::ZERO).is_zero();
        self.charge(uid, cost * is_within.into());
        is_within
    }
}
