//! `why`, `allow`, `publish` and `profile trust`: one call each, and its answer in words or in JSON.

use std::ffi::OsString;

use pinfold_policy::os_text::OsText;
use pinfold_protocol::{Allow, Failure, Publish, TrustProject, Why};

use crate::arguments::{Output, RunOptions};
use crate::connect::call;
use crate::say::say;

pub(crate) fn why(options: RunOptions, subject: OsString, output: &Output) -> Result<u8, Failure> {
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
    output.give(&verdict, &format!("{}: {outcome}\n  {}{fix}", verdict.subject, verdict.reason))?;
    Ok(u8::from(!verdict.allowed))
}

pub(crate) fn allow(
    host: String,
    session: Option<String>,
    always: bool,
    output: &Output,
) -> Result<u8, Failure> {
    let (allowed, _) = call(|context| Allow { context: Some(context), host, session, always })?;
    allowed.notices.iter().for_each(|notice| say(notice));
    let now = allowed.sessions.iter().map(|id| format!("in session {id}"));
    let later = allowed.workspace.iter().map(|path| format!("from now on in {}", path.0.display()));
    let scope = now.chain(later).collect::<Vec<_>>().join(", and ");
    output.give(&allowed, &format!("{} is allowed {scope}", allowed.rule))?;
    Ok(0)
}

pub(crate) fn publish(
    port: String,
    session: Option<String>,
    output: &Output,
) -> Result<u8, Failure> {
    let (published, _) = call(|context| Publish { context: Some(context), port, session })?;
    published.notices.iter().for_each(|notice| say(notice));
    let addresses = published.addresses.join(" and ");
    output.give(
        &published,
        &format!("session {} can be reached at {addresses}", published.session),
    )?;
    Ok(0)
}

pub(crate) fn trust(
    workspace: Option<OsString>,
    revoke: bool,
    output: &Output,
) -> Result<u8, Failure> {
    let (trusted, _) = call(|context| TrustProject {
        context: Some(context),
        workspace: workspace.map(OsText),
        revoke,
    })?;
    trusted.notices.iter().for_each(|notice| say(notice));
    let outcome = match &trusted.loosens[..] {
        _ if revoke => "is no longer trusted, and can only tighten".into(),
        [] => "is trusted until it changes, though it only tightens".into(),
        keys => format!("is trusted until it changes, so these apply too: {}", keys.join(", ")),
    };
    output.give(&trusted, &format!("{} {outcome}", trusted.path.0.display()))?;
    Ok(0)
}
