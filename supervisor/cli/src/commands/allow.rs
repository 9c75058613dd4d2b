//! `pinfold allow` lets sessions reach a further host or path, and `pinfold revoke` takes that back.

use std::ffi::OsString;
use std::path::Path;

use pinfold_policy::os_text::OsText;
use pinfold_protocol::{Allow, Extent, Failure, Granted, ListGrants, Revoke};

use crate::arguments::{AllowOptions, Lasting};
use crate::connect::call;
use crate::output::{Output, say, say_all, table};

pub(super) fn run(options: AllowOptions) -> Result<(), Failure> {
    let AllowOptions { subject, session, lasting: Lasting { always, everywhere }, output, .. } =
        options;
    if options.list {
        return list(&output);
    }
    let (read, write) = subject.paths()?;
    let verb = match (&read, &write) {
        (Some(_), _) => "can be read",
        (_, Some(_)) => "can be written",
        _ => "is allowed",
    };
    let also_a_file = subject.host.clone().filter(|host| Path::new(host).exists());
    let (read, write) = (read.map(OsText), write.map(OsText));
    let (allowed, _) = call(|context| Allow {
        context: Some(context),
        workspace: None,
        host: subject.host,
        read,
        write,
        session,
        always,
        everywhere,
    })?;
    say_all(&allowed.notices);
    if let Some(name) = also_a_file {
        say(&format!(
            "{name} was taken for a host\n  if you meant the path, revoke it, and name the path with --read or --write"
        ));
    }
    let now = allowed.sessions.iter().map(|id| format!("in session {id}"));
    let later = allowed.workspace.iter().map(|path| format!("from now on in {}", path.0.display()));
    let later = later.chain(everywhere.then(|| "from now on in every project".into()));
    let scope = now.chain(later).collect::<Vec<_>>().join(", and ");
    Ok(output.print(&allowed, &format!("{} {verb} {scope}", allowed.rule))?)
}

pub(super) fn revoke(subject: OsString, output: &Output) -> Result<(), Failure> {
    let (revoked, _) = call(|context| Revoke {
        context: Some(context),
        workspace: None,
        subject: OsText(subject),
    })?;
    say_all(&revoked.notices);
    let line = |it: &Granted| match it.extent {
        Extent::Everywhere => format!("{} has lost its grant for all projects", it.id.0.display()),
        _ => format!("{} is no longer allowed {}", it.id.0.display(), reach_of(it)),
    };
    Ok(output
        .print(&revoked.grants, &revoked.grants.iter().map(line).collect::<Vec<_>>().join("\n"))?)
}

fn list(output: &Output) -> Result<(), Failure> {
    let (listed, _) = call(|context| ListGrants { context: Some(context), workspace: None })?;
    if listed.grants.is_empty() && !output.json {
        say("nothing has been allowed here beyond what the profiles give");
        return Ok(());
    }
    let row = |it: &Granted| [it.kind.clone(), it.id.0.display().to_string(), reach_of(it)];
    Ok(output.print(&listed.grants, table(listed.grants.iter().map(row)).trim_end())?)
}

fn reach_of(grant: &Granted) -> String {
    match grant.extent {
        Extent::Session => format!("in session {}", grant.session.as_deref().unwrap_or_default()),
        Extent::Project => "in this project".into(),
        Extent::Everywhere => "in every project".into(),
    }
}
