//! `pinfold reject` denies a waiting tool call.

use pinfold_protocol::{Failure, Reject};

use crate::connect::call;
use crate::output::Output;

pub(super) fn run(request: String, output: &Output) -> Result<(), Failure> {
    let (settled, _) = call(|context| Reject { context: Some(context), request })?;
    let first_line = settled.approval.text.lines().next().unwrap_or_default();
    output.print(&settled.approval, &format!("rejected {first_line}"))?;
    Ok(())
}
