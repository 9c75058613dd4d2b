//! `pinfold reject` denies a waiting request.

use pinfold_protocol::{Failure, Reject};

use crate::connect::call;
use crate::output::Output;

pub(super) fn run(request: String, output: &Output) -> Result<(), Failure> {
    let (settled, _) = call(|context| Reject { context: Some(context), request })?;
    output.print(
        &settled.approval,
        &format!("rejected {}", super::approvals::name_of(&settled.approval)),
    )?;
    Ok(())
}
