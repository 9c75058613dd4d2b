//! Telling Claude that it is confined, so that it asks and does not guess.

use std::ffi::OsString;

const FLAG: &str = "--append-system-prompt";

const WITH_MOUNTS: &str = "You run in a Pinfold sandbox. You can change the workspace, a private home and /tmp, and \
    read system files and toolchains. Other paths look absent,";
const WITHOUT_MOUNTS: &str = "You run in a Pinfold sandbox. You can change the workspace, a private home and \
    $TMPDIR, but not /tmp, and read system files and toolchains. Other paths give a permission error, a program \
    that ignores HTTP_PROXY has no network,";
const CONFINED: &str = " only allowed hosts can be reached, and there is no \
    sudo or Docker. Do not work round that. Changes to files that run by themselves, such as git hooks and .claude \
    settings, reach the user's project only if the user keeps them.";
const CAN_ASK: &str = " If you need a path outside the project, run `pinfold ask --read PATH --reason WHY`, or \
    with --write. It waits for the user's answer, and exits with 0 once the path is there. The user is asked about a \
    new host by itself; if one is refused, `pinfold ask HOST --reason WHY` asks for it. Take a no for an answer.";
const CANNOT_ASK: &str =
    " For a host or a path, the user can run `pinfold allow` in another terminal.";
const FIXED: &str = " For a host, the user can run `pinfold allow` in another terminal. For a path, they must start \
    the session again with --read or --write.";
const ON_MACOS: &str = " Files that run by themselves are mostly read-only, and files with secrets, such as .env, \
    cannot be read. To listen on a port, as many tests do, the session must be started with `--with localhost`.";
const GOVERNED: &str = " A manifest decides each tool call. The project's CLAUDE.md is not loaded: read it if it exists.";
const REVIEWED: &str =
    " The workspace is a private copy, whose changes the user will review afterwards.";
const MASKED: &str = " The secrets in files such as .env are hidden from you: you see `pinfold-stand-in` in \
    their place, and a service will reject that. The user's files are intact, so leave the stand-ins as they are. \
    Such a file, and the directories above it, cannot be renamed or removed. If the work needs the real values, the \
    user can run `pinfold allow --read FILE`.";

#[derive(Clone, Copy)]
pub(crate) struct Briefing {
    pub(crate) has_mounts: bool,
    pub(crate) can_ask: bool,
    pub(crate) has_manifest: bool,
    pub(crate) is_reviewed: bool,
    pub(crate) has_masked_files: bool,
}

impl Briefing {
    /// Claude takes only the last of its kind, so the caller's own gets it too. It takes none beside a file.
    pub(crate) fn add_to(self, mut arguments: Vec<OsString>) -> Vec<OsString> {
        let parts = [
            (self.has_mounts, WITH_MOUNTS),
            (!self.has_mounts, WITHOUT_MOUNTS),
            (true, CONFINED),
            (self.has_mounts && self.can_ask, CAN_ASK),
            (self.has_mounts && !self.can_ask, CANNOT_ASK),
            (!self.has_mounts, FIXED),
            (cfg!(target_os = "macos"), ON_MACOS),
            (self.has_manifest, GOVERNED),
            (self.is_reviewed, REVIEWED),
            (self.has_mounts && self.has_masked_files, MASKED),
        ];
        let text: String =
            parts.into_iter().filter(|(is_so, _)| *is_so).map(|(_, part)| part).collect();
        let (mut is_value, mut is_given) = (false, false);
        for argument in arguments.iter_mut().take_while(|argument| *argument != "--") {
            let rest = argument.to_string_lossy().strip_prefix(FLAG).map(String::from);
            if is_value || rest.as_ref().is_some_and(|rest| rest.starts_with('=')) {
                argument.push(format!("\n\n{text}"));
            }
            (is_value, is_given) = (rest.as_deref() == Some(""), is_given || rest.is_some());
        }
        (!is_given).then(|| format!("{FLAG}={text}").into()).into_iter().chain(arguments).collect()
    }
}
