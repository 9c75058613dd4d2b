//! The command, when it is the profile's agent.

use std::ffi::OsString;
use std::path::Path;

use pinfold_policy::os_text::OsText;
use pinfold_policy::profile::Profile;
use pinfold_policy::{FsCache, Refusal, Resolved, View, program};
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

/// Pinfold's own program, for what it does inside a session. After an upgrade, the new one is at the old one's path.
pub(crate) fn own_program(fs_cache: &FsCache<'_>) -> Result<Resolved, Refusal> {
    let own = std::env::current_exe().and_then(|path| {
        fs_cache.resolve(Path::new(path.to_string_lossy().trim_end_matches(" (deleted)")))
    });
    own.map_err(|error| {
        Refusal::new(format!("cannot find pinfold's own program: {error}"), "install it again")
    })
}
