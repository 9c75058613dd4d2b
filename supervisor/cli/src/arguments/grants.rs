//! The commands that give sessions more than they started with, and take it back.

use std::ffi::OsString;

use clap::{ArgGroup, Args, Subcommand};
use pinfold_policy::Refusal;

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
        /// People type a revoke as they typed its grant. It takes back all access either way.
        #[arg(long = "read", alias = "write", hide = true)]
        _access: bool,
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
    read: Vec<OsString>,
    /// A file or a directory to read and write
    #[arg(long, value_name = "PATH")]
    write: Vec<OsString>,
}

impl GrantSubject {
    /// The path to read and the path to write. Of an option that is repeated, clap would keep only the last.
    pub(crate) fn paths(&self) -> Result<(Option<OsString>, Option<OsString>), Refusal> {
        if self.read.len() + self.write.len() > 1 {
            return Err(Refusal::new("a grant is for one path", "run the command once for each"));
        }
        Ok((self.read.first().cloned(), self.write.first().cloned()))
    }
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
