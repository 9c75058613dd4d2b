//! `pinfold approve` lets a waiting tool call through.

use pinfold_protocol::{Approve, Failure};

use crate::connect::call;
use crate::output::Output;

pub(super) fn run(request: String, output: &Output) -> Result<(), Failure> {
    let (settled, _) = call(|context| Approve { context: Some(context), request })?;
    let first_line = settled.approval.text.lines().next().unwrap_or_default();
    output.print(&settled.approval, &format!("approved {first_line}"))?;
    Ok(())
}
