//! `pinfold approve` lets a waiting tool call through, or grants a waiting host or path.

use pinfold_protocol::{Approve, Failure};

use crate::arguments::Lasting;
use crate::connect::call;
use crate::output::Output;

pub(super) fn run(
    request: String,
    &Lasting { always, everywhere }: &Lasting,
    output: &Output,
) -> Result<(), Failure> {
    let (settled, _) =
        call(|context| Approve { context: Some(context), request, always, everywhere })?;
    output.print(
        &settled.approval,
        &format!("approved {}", super::approvals::name_of(&settled.approval)),
    )?;
    Ok(())
}
