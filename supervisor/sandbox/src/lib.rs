//! Turns a [`Plan`](pinfold_policy::Plan) into a confined process.
//!
//! A back end, `linux` or `macos`, provides the [`Launcher`] and the steps that confine an init.
//! What the init does from then on is the same on both, as is [`Init`], the worker's handle on it.

mod channel;
mod error;
mod handle;
mod init;
mod job;
#[cfg(back_end = "linux")]
mod linux;
#[cfg(back_end = "macos")]
mod macos;
mod streams;

use std::fs::File;
use std::os::fd::OwnedFd;
use std::path::PathBuf;

pub use error::{LaunchError, Step};
pub use handle::{Init, Preparing};
#[cfg(back_end = "linux")]
use linux as platform;
#[cfg(back_end = "macos")]
use macos as platform;
use pinfold_policy::Enforced;
pub use platform::{HeadStart, Launcher, Limiter};
use serde::{Deserialize, Serialize};

/// It is also so on Linux, in the build for tests that has stand-ins for macOS's calls.
pub const IS_MACOS_BACK_END: bool = cfg!(back_end = "macos");

/// A command that is confined, and waits for [`Init::go`].
#[derive(Debug)]
pub struct Ready {
    pub init: Init,
    pub enforced: Enforced,
    /// `None` if there is none of that name.
    pub program: Option<Program>,
    pub ends: Ends,
    /// The plan's listeners, less any for IPv6 that the kernel could not give.
    pub listeners: Vec<OwnedFd>,
}

/// A command's program, as the session finds it.
#[derive(Debug)]
pub struct Program {
    pub path: PathBuf,
    /// `None` if it can be executed but not read.
    pub file: Option<File>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Memory,
    Pids,
    Cpus,
}

/// Why a running session did not get further mounts.
#[derive(Debug, Serialize, Deserialize)]
pub enum GraftError {
    NothingChanged(String),
    /// It may have some of them, and no plan says which.
    Unfinished(String),
}

/// The worker's ends of the session's streams.
#[derive(Debug, Default)]
pub struct Ends {
    pub stdin: Option<OwnedFd>,
    /// The command's own end of that pipe, to see how much it left unread.
    pub unread: Option<OwnedFd>,
    pub stdout: Option<OwnedFd>,
    pub stderr: Option<OwnedFd>,
    pub terminal: Option<OwnedFd>,
}

/// What the worker can tell a session's init to do.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Order {
    Signal(i32),
    /// Continues the command, in the foreground of its terminal or not.
    Resume {
        foreground: bool,
    },
    /// Asks every process of the session to end.
    Terminate,
}

/// What a session's init reports.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Event {
    /// The command was stopped by this signal.
    Stopped(i32),
    /// SIGINT has ended the command. Its status follows.
    Interrupted,
    /// After [`Order::Terminate`], the command has ended with this status, and others have yet to.
    Leaving(u8),
    /// The command has ended with this status, as a shell would give it. If an init says so, it
    /// is the only process left.
    Exited(u8),
}
