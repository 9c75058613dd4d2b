//! The commands that the worker runs outside to get a session's credentials, and runs again to renew them.
//!
//! The planner has checked each against what its session can write at the start. Each is checked again when that
//! session is granted more.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use pinfold_planner::HostCommand;
use pinfold_policy::FsCache;
use pinfold_sys::lock;

use super::Runnable;
use crate::services::Services;

pub(crate) struct RepeatedCommand {
    command: Arc<Mutex<HostCommand>>,
    services: Arc<Services>,
}

impl RepeatedCommand {
    /// Blocks.
    pub(crate) fn run_with<T>(
        &self,
        run: impl FnOnce(&Runnable) -> io::Result<T>,
    ) -> io::Result<T> {
        // A grant to its own session waits for this lock, and so for the command's end.
        let command = lock(&self.command);
        run(&Runnable::check(&command, &self.services.stores)?)
    }
}

/// All of one session's.
pub(crate) struct RepeatedCommands {
    commands: Vec<Arc<Mutex<HostCommand>>>,
    services: Arc<Services>,
}

impl RepeatedCommands {
    pub(crate) fn new(services: Arc<Services>) -> Self {
        Self { commands: Vec::new(), services }
    }

    pub(crate) fn add(&mut self, command: &HostCommand) -> RepeatedCommand {
        let command = Arc::new(Mutex::new(command.clone()));
        self.commands.push(command.clone());
        RepeatedCommand { command, services: self.services.clone() }
    }

    /// Takes the real paths `roots` out of every command's variables. The error is a path there that one of them
    /// needs, and then none has changed. Blocks until none is running.
    pub(crate) fn exclude(&self, roots: &[PathBuf], fs_cache: &FsCache<'_>) -> Result<(), PathBuf> {
        let checked = self.commands.iter().map(|it| lock(it).checked_against(roots, fs_cache));
        let checked: Vec<HostCommand> = checked.collect::<Result<_, _>>()?;
        for (command, checked) in self.commands.iter().zip(checked) {
            *lock(command) = checked;
        }
        Ok(())
    }
}
