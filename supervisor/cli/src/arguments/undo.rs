//! The commands that show what a session did, and take it back.

use std::ffi::OsString;

use clap::{Args, Subcommand};
use pinfold_policy::os_text::OsText;

use crate::output::Output;

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum UndoAction {
    /// Show a session's turns: their commands, the files that they changed and the hosts that they reached
    History {
        #[command(flatten)]
        which: Newest,
        /// Do not shorten commands and lists
        #[arg(long)]
        full: bool,
        #[command(flatten)]
        output: Output,
    },
    /// Show what a session changed, by its checkpoints or in its review
    Diff {
        #[command(flatten)]
        selection: ChangeSelection,
        /// Only what this turn changed
        #[arg(long, value_name = "N")]
        turn: Option<u32>,
        #[command(flatten)]
        output: Output,
    },
    /// Take back what a session changed
    Undo {
        #[command(flatten)]
        selection: ChangeSelection,
        /// Only this turn and the later ones
        #[arg(long, value_name = "N")]
        from: Option<u32>,
        /// Also what counts as yours, because it changed while the agent was waiting
        #[arg(long)]
        include_mine: bool,
        #[command(flatten)]
        options: UndoOptions,
    },
    /// Take back the latest undo
    Redo {
        #[command(flatten)]
        which: Newest,
        #[command(flatten)]
        options: UndoOptions,
    },
}

#[derive(Args)]
pub(crate) struct Newest {
    /// A session's id, the start of it, or its name [default: the newest in this workspace]
    #[arg(value_name = "ID")]
    pub(crate) session: Option<String>,
}

#[derive(Args)]
pub(crate) struct ChangeSelection {
    #[command(flatten)]
    which: Newest,
    /// Only these files and directories. With no ID, put `--` before them
    #[arg(value_name = "PATH")]
    paths: Vec<OsString>,
    #[arg(last = true, hide = true)]
    more_paths: Vec<OsString>,
}

#[derive(Args)]
pub(crate) struct UndoOptions {
    /// Only show what would change
    #[arg(long)]
    pub(crate) dry_run: bool,
    /// Do not ask
    #[arg(short, long)]
    pub(crate) yes: bool,
    /// Leave the files that you have changed too as they are, and do the rest
    #[arg(long)]
    pub(crate) skip_conflicts: bool,
    /// Replace the files that you have changed too; your versions are kept for taking this back
    #[arg(long, conflicts_with = "skip_conflicts")]
    pub(crate) force: bool,
    #[command(flatten)]
    pub(crate) output: Output,
}

impl ChangeSelection {
    /// The session, and the paths.
    pub(crate) fn into_parts(self) -> (Option<String>, Vec<OsText>) {
        (self.which.session, self.paths.into_iter().chain(self.more_paths).map(OsText).collect())
    }
}
