//! The commands for held changes.

use std::ffi::OsString;

use clap::{Args, Subcommand};

use crate::output::Output;

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum HeldAction {
    /// List this repository's held changes, and what sessions left in its private home
    Held {
        /// Only these files and directories
        #[arg(value_name = "PATH")]
        paths: Vec<OsString>,
        /// Show each change too
        #[arg(long)]
        diff: bool,
        #[command(flatten)]
        options: HeldOptions,
    },
    /// Make held changes real, or move what was left to its real place
    Keep {
        #[command(flatten)]
        selection: HeldSelection,
        /// On a conflict with your later edits, replace those keys or lines. Move a directory that has auto-run files
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        options: HeldOptions,
    },
    /// Forget held changes, or remove what was left
    Drop {
        #[command(flatten)]
        selection: HeldSelection,
        #[command(flatten)]
        options: HeldOptions,
    },
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub(crate) struct HeldSelection {
    /// These files and directories
    #[arg(value_name = "PATH")]
    pub(crate) paths: Vec<OsString>,
    /// Every held change of this repository
    #[arg(long)]
    pub(crate) all: bool,
}

#[derive(Args)]
pub(crate) struct HeldOptions {
    /// [default: the enclosing git work tree, else the current directory]
    #[arg(long, value_name = "DIR")]
    pub(crate) workspace: Option<OsString>,
    #[command(flatten)]
    pub(crate) output: Output,
}
