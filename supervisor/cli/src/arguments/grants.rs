//! The commands that give sessions more than they started with, and take it back.

use std::ffi::OsString;

use clap::{ArgGroup, Args, Subcommand};

use crate::output::Output;

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum GrantAction {
    /// Let this workspace's running sessions reach a host or a path
    Allow(AllowOptions),
    /// Take back a host or a path that was allowed
    Revoke {
        #[arg(value_name = "HOST|PATH")]
        subject: OsString,
        #[command(flatten)]
        output: Output,
    },
    /// Inside a session: ask its user for a host or a path, and wait for the answer
    Ask {
        #[command(flatten)]
        subject: GrantSubject,
        /// Why it is needed; the user is shown this
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
        #[command(flatten)]
        output: Output,
    },
}

#[derive(Args)]
#[command(group(ArgGroup::new("subject").required(true).args(["host", "read", "write"])))]
pub(crate) struct GrantSubject {
    #[arg(value_name = "HOST[:PORT]")]
    pub(crate) host: Option<String>,
    /// A file or a directory to read
    #[arg(long, value_name = "PATH")]
    pub(crate) read: Option<OsString>,
    /// A file or a directory to read and write
    #[arg(long, value_name = "PATH")]
    pub(crate) write: Option<OsString>,
}

#[derive(Args)]
pub(crate) struct AllowOptions {
    #[command(flatten)]
    pub(crate) subject: GrantSubject,
    /// List what has been allowed everywhere, in this workspace, and in its running sessions
    #[arg(long, group = "subject", conflicts_with_all = ["session", "always", "everywhere"])]
    pub(crate) list: bool,
    /// Only this session
    #[arg(long, value_name = "ID")]
    pub(crate) session: Option<String>,
    #[command(flatten)]
    pub(crate) lasting: Lasting,
    #[command(flatten)]
    pub(crate) output: Output,
}

#[derive(Args)]
pub(crate) struct Lasting {
    /// Also in every later session of this workspace
    #[arg(long)]
    pub(crate) always: bool,
    /// Also in every later session, in any workspace
    #[arg(long)]
    pub(crate) everywhere: bool,
}
