//! `pinfold profile trust` lets a project's own profile loosen its sessions.

use std::ffi::OsString;

use pinfold_policy::os_text::OsText;
use pinfold_protocol::{Failure, TrustProject};

use crate::connect::call;
use crate::output::{Output, say_all};

pub(super) fn run(
    workspace: Option<OsString>,
    revoke: bool,
    output: &Output,
) -> Result<(), Failure> {
    let (trusted, _) = call(|context| TrustProject {
        context: Some(context),
        workspace: workspace.map(OsText),
        revoke,
    })?;
    say_all(&trusted.notices);
    let outcome = match &trusted.loosens[..] {
        _ if revoke => "is no longer trusted, and can only tighten".into(),
        [] => "is trusted until it changes, though it only tightens".into(),
        keys => format!("is trusted until it changes, so these apply too: {}", keys.join(", ")),
    };
    output.print(&trusted, &format!("{} {outcome}", trusted.path.0.display()))?;
    Ok(())
}
