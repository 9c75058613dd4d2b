//! The commands for the tool calls, hosts and paths that wait for approval.

use clap::Subcommand;

use super::Lasting;
use crate::output::Output;

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum ApprovalAction {
    /// List the tool calls, hosts and paths that wait for your answer
    Approvals {
        /// Only this session's
        #[arg(value_name = "ID")]
        session: Option<String>,
        #[command(flatten)]
        output: Output,
    },
    /// Let a waiting tool call through once, or grant a waiting host or path
    Approve {
        request: String,
        #[command(flatten)]
        lasting: Lasting,
        #[command(flatten)]
        output: Output,
    },
    /// Deny a waiting request
    Reject {
        request: String,
        #[command(flatten)]
        output: Output,
    },
}
