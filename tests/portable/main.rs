//! Tests of the real program that run on Linux and on macOS alike, with no privilege and no set-up.
//!
//! They need `sh`, `git`, `curl`, `perl`, `pgrep` and `python3`. `tests/macos-stand-in` also runs them on
//! the back end for macOS, with stand-ins for its calls.

#![allow(clippy::unwrap_used)]

#[cfg(any(target_os = "macos", feature = "macos-stand-in"))]
mod claude;
mod ending;
mod files;
mod launchd;
#[cfg(target_os = "macos")]
mod macos;
#[cfg(any(target_os = "macos", feature = "macos-stand-in"))]
mod process_model;
mod reach;
mod running;
#[path = "../src/script.rs"]
#[allow(unreachable_pub, reason = "the main harness exports these items")]
mod script;
mod test_home;
mod work;
