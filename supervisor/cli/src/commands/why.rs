//! `pinfold why` says whether a session could reach a path or a host.

use std::ffi::OsString;

use pinfold_policy::os_text::OsText;
use pinfold_protocol::{Failure, Why};

use crate::arguments::RunOptions;
use crate::connect::call;
use crate::output::Output;

pub(super) fn run(options: RunOptions, subject: OsString, output: &Output) -> Result<u8, Failure> {
    let (verdict, _) = call(|context| Why {
        context: Some(context),
        options: options.into(),
        subject: OsText(subject),
    })?;
    let (outcome, further) = match (verdict.allowed, verdict.access.as_deref()) {
        (true, Some("read")) => ("allowed, read-only", "to write it"),
        (true, Some(_)) => ("allowed, to read and write", ""),
        (true, None) => ("allowed", ""),
        (false, _) => ("not allowed", "to allow it"),
    };
    let fix = verdict.fix.as_ref().map(|fix| format!("\n  {further}: {fix}")).unwrap_or_default();
    output
        .print(&verdict, &format!("{}: {outcome}\n  {}{fix}", verdict.subject, verdict.reason))?;
    Ok(u8::from(!verdict.allowed))
}
