//! The commands that the worker runs outside to get a session's credentials, and runs again to renew them.
//!
//! The planner has checked each against what its session can write at the start. Each is checked again when that
//! session is granted more.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};

use pinfold_planner::HostCommand;
use pinfold_policy::{Caller, FsCache};
use pinfold_sys::lock;

use super::host_command::Runnable;
use crate::worker::Worker;

#[derive(Clone)]
pub(super) struct RepeatedCommand {
    command: Arc<Mutex<HostCommand>>,
    worker: Weak<Worker>,
}

impl RepeatedCommand {
    /// Blocks.
    pub(super) fn run_with<T>(
        &self,
        run: impl FnOnce(&Runnable) -> io::Result<T>,
    ) -> io::Result<T> {
        // A grant to its own session waits for this lock, and so for the command's end.
        let command = lock(&self.command);
        let worker =
            self.worker.upgrade().ok_or_else(|| io::Error::other("the worker has ended"))?;
        run(&Runnable::beside(&worker.sessions, &command)?)
    }
}

/// All of one session's.
pub(crate) struct RepeatedCommands {
    commands: Vec<Arc<Mutex<HostCommand>>>,
    worker: Weak<Worker>,
}

impl RepeatedCommands {
    pub(super) fn new(worker: &Arc<Worker>) -> Self {
        Self { commands: Vec::new(), worker: Arc::downgrade(worker) }
    }

    pub(super) fn add(&mut self, command: &HostCommand) -> RepeatedCommand {
        let command = Arc::new(Mutex::new(command.clone()));
        self.commands.push(command.clone());
        RepeatedCommand { command, worker: self.worker.clone() }
    }

    /// Takes the real paths `roots` out of every command's variables, for good. The error is a path there that one
    /// of them needs, and then none has changed. Blocks.
    pub(crate) fn keep_from(
        &self,
        roots: &[PathBuf],
        caller: &Caller,
        fs_cache: &FsCache<'_>,
    ) -> Result<(), PathBuf> {
        let checked = self.commands.iter().map(|it| lock(it).kept_from(roots, caller, fs_cache));
        let checked: Vec<HostCommand> = checked.collect::<Result<_, _>>()?;
        for (command, checked) in self.commands.iter().zip(checked) {
            *lock(command) = checked;
        }
        Ok(())
    }
}
