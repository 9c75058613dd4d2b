//! `approvals`, `approve` and `reject`.

use clap::Subcommand;
use pinfold_protocol::{Approve, Failure, ListApprovals, Reject};

use crate::arguments::Output;
use crate::connect::call;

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

pub(crate) fn act(action: ApprovalAction) -> Result<(), Failure> {
    let (done, (settled, _), output) = match action {
        ApprovalAction::Approvals { session, output } => {
            let (listed, _) = call(|context| ListApprovals { context: Some(context), session })?;
            let words: Vec<String> =
                listed.approvals.iter().map(|it| format!("{}  {}", it.id, it.text)).collect();
            output.give(&listed.approvals, &words.join("\n\n"))?;
            return Ok(());
        }
        ApprovalAction::Approve { request, output } => {
            ("approved", call(|context| Approve { context: Some(context), request })?, output)
        }
        ApprovalAction::Reject { request, output } => {
            ("rejected", call(|context| Reject { context: Some(context), request })?, output)
        }
    };
    output.give(
        &settled.approval,
        &format!("{done} {}", settled.approval.text.lines().next().unwrap_or_default()),
    )?;
    Ok(())
}
