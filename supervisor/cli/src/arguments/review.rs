//! The commands for the changes of a `--review` session.

use std::ffi::OsString;

use clap::{Args, Subcommand};

use super::Which;
use crate::output::Output;

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum ReviewAction {
    /// Make a --review session's changes real
    Apply {
        #[command(flatten)]
        selection: ReviewSelection,
        /// Take the work as this new branch, and leave your files as they are
        #[arg(long, value_name = "NAME", conflicts_with = "paths")]
        branch: Option<String>,
    },
    /// Drop a --review session's changes
    Discard {
        #[command(flatten)]
        which: Which,
        #[command(flatten)]
        output: Output,
    },
}

#[derive(Args)]
pub(crate) struct ReviewSelection {
    #[command(flatten)]
    pub(crate) which: Which,
    /// Only these files and directories
    #[arg(value_name = "PATH")]
    pub(crate) paths: Vec<OsString>,
    #[command(flatten)]
    pub(crate) output: Output,
}
