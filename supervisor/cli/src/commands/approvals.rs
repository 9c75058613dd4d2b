//! `pinfold approvals` lists the tool calls that wait for an answer.

use pinfold_protocol::{Failure, ListApprovals};

use crate::connect::call;
use crate::output::Output;

pub(super) fn run(session: Option<String>, output: &Output) -> Result<(), Failure> {
    let (listed, _) = call(|context| ListApprovals { context: Some(context), session })?;
    let entries: Vec<String> =
        listed.approvals.iter().map(|it| format!("{}  {}", it.id, it.text)).collect();
    output.print(&listed.approvals, &entries.join("\n\n"))?;
    Ok(())
}
