//! The audit log: events in a hash chain, kept by root under the daemon, else by the worker.
//!
//! Root links this crate. It treats an event as any JSON object, so that a daemon keeps whatever a
//! later worker reports. `docs/audit.md` has the events and the format.

mod chain;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
#[cfg(target_os = "linux")]
mod journal;
mod log;
#[cfg(target_os = "macos")]
mod unified_log;
mod verify;
pub mod wire;

use std::time::SystemTime;

pub use chain::Record;
pub use log::{Log, Snapshot};
pub use verify::Findings;

#[cfg(target_os = "macos")]
use self::unified_log as journal;

pub type Event = serde_json::Map<String, serde_json::Value>;

/// The present, in UTC. Such times sort as text.
pub fn now() -> String {
    let now = SystemTime::now().max(SystemTime::UNIX_EPOCH);
    humantime::format_rfc3339_micros(now).to_string()
}

/// Returns the digest in hexadecimal.
pub fn sha256(bytes: &[u8]) -> String {
    use sha2::Digest;
    hex::encode(sha2::Sha256::digest(bytes))
}
