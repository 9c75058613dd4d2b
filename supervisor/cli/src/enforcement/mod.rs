//! Agents that run outside any session: the hook that reports or refuses them, and finding them.

pub(crate) mod codex;
pub(crate) mod coverage;
pub(crate) mod hook;
mod processes;

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use pinfold_claude::enforcement as claude;
use serde::Serialize;

/// The first argument of the hook. The mode and the agent follow. Fleets keep these words in their settings, so they
/// never change.
pub(crate) const HOOK: &str = "enforce-hook";

const DEBIANS_STAFF: u32 = 50;

/// The modes are in order, with the strictest last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Mode {
    /// Do nothing about it
    Off,
    /// Record it in the audit log
    Report,
    /// Record it, and let it run no prompt and no tool
    Refuse,
}

impl Mode {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Off => "off",
            Self::Report => "report",
            Self::Refuse => "refuse",
        }
    }

    /// The mode of a hook with these words, and its program. `None` if it is not ours.
    fn of_hook(words: &[String]) -> Option<(Self, PathBuf)> {
        let [program, first, mode, ..] = words else { return None };
        Some((Self::from_str(mode, false).ok().filter(|_| first == HOOK)?, program.into()))
    }
}

/// What Claude's managed settings on this machine come to.
pub(crate) struct Installed {
    pub(crate) mode: Mode,
    /// The file with the hook, and the program that it runs.
    pub(crate) hook: Option<(PathBuf, PathBuf)>,
    /// The file that turns every hook off.
    pub(crate) disabled_by: Option<PathBuf>,
}

impl Installed {
    pub(crate) fn read() -> Self {
        let mut installed = Self { mode: Mode::Off, hook: None, disabled_by: None };
        for path in claude::managed_files() {
            let file = std::fs::read(&path).unwrap_or_default();
            for (mode, program) in
                claude::prompt_hooks(&file).iter().filter_map(|it| Mode::of_hook(it))
            {
                if mode > installed.mode {
                    installed.mode = mode;
                    installed.hook = Some((path.clone(), program));
                }
            }
            if let Some(disables) = claude::disables_hooks(&file) {
                installed.disabled_by = disables.then_some(path);
            }
        }
        installed
    }
}

pub(crate) const READ: u32 = 0o004;
pub(crate) const RUN: u32 = 0o001;

/// Every user must have this `right` to `path`, and none may be able to replace it. Returns the file or the
/// directory on the way for which that is not so.
pub(crate) fn unsound_part(path: &Path, right: u32) -> Option<&Path> {
    path.ancestors().find(|part| {
        let needed = if *part == path { right } else { RUN };
        !part.metadata().is_ok_and(|found| {
            // Debian gives /usr/local to the group staff, whose members it takes for root.
            let is_trusted_group =
                found.gid() == 0 || (cfg!(target_os = "linux") && found.gid() == DEBIANS_STAFF);
            let forbidden = if is_trusted_group { 0o002 } else { 0o022 };
            found.uid() == 0 && found.mode() & (forbidden | needed) == needed
        })
    })
}

/// Where the daemon takes audit events. No variable of the user's can send them elsewhere.
fn audit_socket() -> PathBuf {
    Path::new(pinfold_protocol::socket::DAEMON).with_file_name("audit")
}

pub(crate) fn is_the_daemon_listening() -> bool {
    pinfold_audit::wire::Keeper::connect(&audit_socket()).is_ok()
}
