//! One user's worker: it launches their sessions, and stays with each to its end.
//!
//! Imports point one way: `serve` → `rpc` → `methods` → `launch` → `session` → `gate` → `approvals` → `job`.

mod activity;
mod agents;
mod approvals;
mod attach;
mod blocking;
mod call_error;
mod connection;
mod diagnostics;
mod gate;
mod grant;
mod held;
mod host_command;
mod inherited_limits;
mod job;
mod launch;
mod lookup;
mod methods;
mod progress;
mod registry;
mod replacement;
mod reservations;
mod rpc;
mod serve;
mod services;
mod session;
mod shutdown;
mod start;
mod table;
mod turns;
mod watcher;
#[cfg(all(target_os = "linux", not(feature = "macos-stand-in")))]
mod witness;
mod worker;

pub use agents::AGENTS;
pub use start::{Start, run};
#[cfg(any(test, fuzzing))]
pub use {approvals::fuzz::ASK, gate::fuzz::GATE, job::fuzz::SCREEN};
