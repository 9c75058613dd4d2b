//! The harness of the black-box tests and the benchmarks.

mod model;
mod other_models;
mod pty;
mod script;
mod server;
mod test_host;
pub mod timing;
mod user;

pub use model::Model;
pub use other_models::OtherModel;
pub use pty::Pty;
pub use script::{Done, SECRET, happens_within, scaled, wait_until};
pub use server::{Authority, Reply, Request, Server};
pub use test_host::{Daemon, FAR, NEAR, TestHost, world};
pub use user::{GUARD_LOOKS, User};

/// A Python program that floods what its argument names.
pub const FLOOD: &str = include_str!("flood.py");

/// A command that prints the process id of each of this user's launchers, and so one line for each worker.
/// A launcher's child has the same name until it first runs, so only a worker's children count.
pub const LAUNCHERS: &str = "pgrep -x pinfold-launch -P $(pgrep -d, -u $UID -x pinfold)";

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

#[track_caller]
pub fn assert_lacks(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(!text.contains(part), "{part:?} is in:\n{text}");
    }
}
