//! `pinfold approvals` lists the tool calls, hosts and paths that wait for an answer.

use pinfold_protocol::{Approval, Failure, ListApprovals};

use crate::connect::call;
use crate::output::Output;

pub(super) fn run(session: Option<String>, output: &Output) -> Result<(), Failure> {
    let (listed, _) = call(|context| ListApprovals { context: Some(context), session })?;
    let entries: Vec<String> =
        listed.approvals.iter().map(|it| format!("{}  {}", it.id, it.text)).collect();
    output.print(&listed.approvals, &entries.join("\n\n"))?;
    Ok(())
}

/// A few words for a request that has been answered.
pub(super) fn name_of(approval: &Approval) -> String {
    let Approval { tool, action, arguments, text, .. } = approval;
    let subject = arguments.get("hosts").or(arguments.get("path")).filter(|_| tool == "pinfold");
    match subject {
        Some(subject) => format!("{action}: {}", subject.to_string().replace(['"', '[', ']'], "")),
        None => text.lines().next().unwrap_or_default().into(),
    }
}
