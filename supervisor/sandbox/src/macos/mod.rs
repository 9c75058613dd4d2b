//! The macOS back end: Seatbelt.
//!
//! The `launcher` is forked from the worker before that has a thread or a credential. For each
//! session it forks a `reaper`, which forks the init and stays outside. `confine` is the whole of
//! what the init does before the command starts.

mod confine;
mod launcher;
mod members;
mod process_tree;
mod reaper;
#[cfg_attr(feature = "macos-stand-in", path = "stand_ins.rs")]
mod system;

pub use launcher::{HeadStart, Launcher};
use pinfold_policy::Limits;
pub(crate) use process_tree::{Process, ProcessTree, fork_exec_helper};
pub(crate) use system::{Children, seal_descriptors};

use crate::{Init, LaunchError, Limit, Step};

/// There is never one. The kernel counts memory and processor time by process, and processes by
/// user, so it cannot hold a session to any of them.
#[derive(Debug)]
pub enum Limiter {}

impl Limiter {
    pub fn impose(_init: &Init, _session: &str, _limits: &Limits) -> Result<Self, LaunchError> {
        Err(Step::Limits.failed("macOS has no limit for a tree of processes"))
    }

    pub fn reached(&self) -> Vec<Limit> {
        match *self {}
    }
}
