//! Tests of the real program that run on Linux and on macOS alike, with no privilege and no set-up.
//!
//! They need `sh`, `git`, `curl`, `perl`, `pgrep` and `python3`.

#![allow(clippy::unwrap_used)]

mod ending;
mod files;
mod launchd;
#[cfg(target_os = "macos")]
mod macos;
mod reach;
mod running;
#[path = "../src/script.rs"]
#[allow(unreachable_pub, reason = "the main harness exports these items")]
mod script;
mod test_home;
