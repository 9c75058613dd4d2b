//! The command, when it is the profile's agent.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use pinfold_policy::os_text::OsText;
use pinfold_policy::profile::Profile;
use pinfold_policy::{FsCache, Origin, Refusal, Resolved, SUPPLIED, Variables, View, program};
use pinfold_protocol::Failure;

/// Returns the agent's program, if it is installed, and the command as it is to be run.
pub(crate) fn resolve(
    profile: &Profile,
    command: &[OsText],
    view: &View<'_>,
) -> Result<(Option<Resolved>, Vec<OsString>), Failure> {
    let command: Vec<OsString> = command.iter().map(|word| word.0.clone()).collect();
    let agent = profile.agent();
    let Some(name) = &agent.program else { return Ok((None, command)) };
    let is_agent = |(typed, _): &(&OsString, _)| {
        Path::new(typed).file_name().is_some_and(|typed| typed == &**name)
    };
    let Some((typed, arguments)) = command.split_first().filter(is_agent) else {
        // Another command may go on to start it.
        return Ok((program::find(Path::new(name), &agent, view).unwrap_or_default(), command));
    };
    let found =
        program::find(Path::new(typed), &agent, view)?.ok_or_else(|| Failure::CannotExecute {
            status: 127,
            cause: format!("{name} is not installed in any of the profile's program directories"),
            fix: format!(
                "install it, or link to it from ~/.local/bin; `pinfold profile show {}` lists them",
                profile.name
            ),
        })?;
    // It is run by its real path, and so not through its wrapper on PATH.
    let first = profile.last(|file| file.arguments.get(name)).into_iter().flat_map(|(all, _)| all);
    let first = first.map(OsString::from).collect();
    let command = [vec![found.real.clone().into()], first, arguments.into()].concat();
    Ok((Some(found), command))
}

/// Makes the agent's name lead to the agent in the session too, if a directory on PATH is in the private home.
/// An earlier session may have installed a program of that name there.
pub(crate) fn keep_first_on_path(
    profile: &Profile,
    program: &Resolved,
    view: &mut View<'_>,
    variables: &mut Variables,
) {
    let is_private = |directory: PathBuf| {
        let real = view.fs_cache.locate(&directory);
        real.starts_with(&view.caller.home) && !view.shows(&real)
    };
    let name = profile.agent().program.filter(|name| !name.contains('/'));
    let Some((name, real)) = name.zip(program.real.to_str()) else { return };
    if !view.caller.search_path().any(is_private) {
        return;
    }
    let directory = Path::new(SUPPLIED).join("agent");
    let script = format!("#!/bin/sh\nexec '{}' \"$@\"\n", real.replace('\'', r"'\''"));
    view.supply(&directory.join(name), script, &Origin::Automatic("the profile's agent"));
    let path = variables.entry("PATH".into()).or_default();
    *path = [directory.as_os_str(), path].join(OsStr::new(":"));
}

/// Pinfold's own program, for what it does inside a session.
pub(crate) fn own_program(fs_cache: &FsCache<'_>) -> Result<Resolved, Refusal> {
    let own = pinfold_sys::process::own_program().and_then(|path| fs_cache.resolve(&path));
    own.map_err(|error| {
        Refusal::new(format!("cannot find pinfold's own program: {error}"), "install it again")
    })
}
