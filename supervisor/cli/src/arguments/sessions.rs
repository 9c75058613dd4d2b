//! The commands that act on sessions once they have started.

use std::ffi::OsString;

use clap::{Args, Subcommand};
use pinfold_policy::Span;

use crate::detach_key::DetachKey;
use crate::output::Output;

#[derive(Args)]
pub(crate) struct Which {
    /// A session's id, the start of it, or its name
    #[arg(value_name = "ID")]
    pub(crate) session: String,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum SessionAction {
    /// List the running sessions
    Ps {
        /// Those that have ended too
        #[arg(short, long)]
        all: bool,
        #[command(flatten)]
        output: Output,
    },
    /// Show a session's state, what it was given, and what was enforced
    Inspect {
        #[command(flatten)]
        which: Which,
        #[command(flatten)]
        output: Output,
    },
    /// Print a session's output, from its redacted transcript
    Logs(Logs),
    /// Join a running session
    Attach {
        #[command(flatten)]
        which: Which,
        /// This key, then d, leaves the session running [default: ctrl-]]
        #[arg(long, value_name = "ctrl-KEY|none")]
        detach_key: Option<DetachKey>,
    },
    /// Type a line into a session
    Send {
        #[command(flatten)]
        which: Which,
        /// [default: standard input, as it is]
        #[arg(allow_hyphen_values = true)]
        text: Option<String>,
        /// Do not press Enter after it
        #[arg(long)]
        no_enter: bool,
        /// End the session's input
        #[arg(long)]
        close: bool,
    },
    /// Run another command in a session, confined with it
    Exec {
        #[command(flatten)]
        which: Which,
        #[arg(required = true, trailing_var_arg = true)]
        command: Vec<OsString>,
    },
    /// Wait for a session to end, and exit with its status
    Wait {
        #[command(flatten)]
        which: Which,
        #[command(flatten)]
        output: Output,
    },
    /// End a session: SIGTERM, then SIGKILL
    Stop {
        #[command(flatten)]
        which: Which,
        /// The time between the two [default: 5s]
        #[arg(long, value_name = "DURATION")]
        grace: Option<Span>,
        #[command(flatten)]
        output: Output,
    },
    /// Remove the sessions that have ended, with their transcripts
    Prune {
        /// Only those that ended at least this long ago
        #[arg(long, value_name = "DURATION")]
        older_than: Option<Span>,
        /// Also remove the private homes and grants of projects that are gone
        #[arg(long)]
        homes: bool,
        #[command(flatten)]
        output: Output,
    },
}

#[derive(Args)]
pub(crate) struct Logs {
    #[command(flatten)]
    pub(crate) which: Which,
    /// Go on until the session ends
    #[arg(short, long)]
    pub(crate) follow: bool,
    /// Keep escape sequences and binary data
    #[arg(long)]
    pub(crate) raw: bool,
    /// Print the input instead
    #[arg(long)]
    pub(crate) input: bool,
    /// Print the transcript's file; that of a terminal is for `asciinema play`
    #[arg(long, conflicts_with_all = ["raw", "input", "json"])]
    pub(crate) file: bool,
    /// That of the Nth command that `pinfold exec` ran
    #[arg(long, value_name = "N")]
    pub(crate) exec: Option<u32>,
    /// Print a line of JSON for each piece of input and output
    #[arg(long, conflicts_with_all = ["raw", "input"])]
    pub(crate) json: bool,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum AuditAction {
    /// Look for a changed, removed or reordered record, and for a changed transcript
    Verify {
        #[command(flatten)]
        whose: Whose,
        #[command(flatten)]
        output: Output,
    },
    /// Print the records, or those of one session
    Show {
        #[arg(value_name = "ID")]
        session: Option<String>,
        #[command(flatten)]
        whose: Whose,
        #[command(flatten)]
        output: Output,
    },
    /// Print events as they happen, or those of one session
    Watch {
        #[arg(value_name = "ID")]
        session: Option<String>,
        #[command(flatten)]
        output: Output,
    },
}

#[derive(Args)]
pub(crate) struct Whose {
    /// For root: the log that pinfoldd keeps for this user
    #[arg(long, value_name = "NAME|UID")]
    pub(crate) user: Option<String>,
}
