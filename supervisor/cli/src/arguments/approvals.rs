//! The commands for tool calls that wait for approval.

use clap::Subcommand;

use crate::output::Output;

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum ApprovalAction {
    /// List the tool calls that wait for you, with their arguments
    Approvals {
        /// Only this session's
        #[arg(value_name = "ID")]
        session: Option<String>,
        #[command(flatten)]
        output: Output,
    },
    /// Let a waiting tool call through, once
    Approve {
        request: String,
        #[command(flatten)]
        output: Output,
    },
    /// Deny a waiting tool call
    Reject {
        request: String,
        #[command(flatten)]
        output: Output,
    },
}
