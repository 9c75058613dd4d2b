//! Running the user's own git, to read objects and to move references as git would.
//!
//! It is never run on a configuration that a session has written. What a session wrote, it reads through
//! a [`Mirror`]. In the user's repository it runs no hook.

#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod history;
mod index;
mod limits;
mod mirror;
mod objects;
pub(crate) mod shallow;
mod unsigned;

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use pinfold_policy::os_text::{self, OsText};
use pinfold_policy::{Caller, View, printable};
use serde::{Deserialize, Serialize};

pub(crate) use self::history::{Ancestry, History};
pub(crate) use self::index::IndexChanges;
use self::limits::output_of;
pub(crate) use self::mirror::{Mirror, copy_if_present};
pub(crate) use self::objects::is_same_as_blob;
pub use self::unsigned::{NotSigned, Written};

/// While a branch is rebased, `HEAD` is detached, and one of these files in the git directory names the branch.
pub(crate) const REBASED_BRANCH: [&str; 2] = ["rebase-merge/head-name", "rebase-apply/head-name"];

/// Where git is looked for if the caller's PATH has none that is safe to run.
const SYSTEM_DIRECTORIES: [&str; 3] = ["/usr/local/bin", "/opt/homebrew/bin", "/usr/bin"];

/// The caller's variables that say where their configuration is, and who they are.
const PERSONAL_VARIABLES: [&str; 9] = [
    "HOME",
    "XDG_CONFIG_HOME",
    "GIT_CONFIG_GLOBAL",
    "GIT_AUTHOR_NAME",
    "GIT_AUTHOR_EMAIL",
    "GIT_COMMITTER_NAME",
    "GIT_COMMITTER_EMAIL",
    "EMAIL",
    "TZ",
];

/// A git that no session could have replaced.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Git {
    #[serde(with = "os_text")]
    program: PathBuf,
}

impl Git {
    /// The one that the caller would run, passing over those that the session with `view` could write.
    pub fn find(view: &View<'_>) -> Option<Self> {
        let named = view.caller.variable("PATH").into_iter().flat_map(std::env::split_paths);
        let directories =
            named.filter(|it| it.is_absolute()).chain(SYSTEM_DIRECTORIES.map(PathBuf::from));
        directories.map(|directory| directory.join("git")).find_map(|program| {
            let found = view.fs_cache.resolve(&program).ok()?;
            (found.status.is_executable() && !view.is_tainted(&found)).then_some(Self { program })
        })
    }

    pub fn program(&self) -> &Path {
        &self.program
    }

    /// `earlier` if it is still installed, else the system's.
    pub(crate) fn or_the_systems(earlier: Option<&Self>) -> io::Result<Self> {
        let earlier = earlier.map(|git| git.program.clone());
        let system = SYSTEM_DIRECTORIES.map(|directory| Path::new(directory).join("git"));
        let program = earlier.into_iter().chain(system).find(|program| program.is_file());
        program
            .map(|program| Self { program })
            .ok_or_else(|| io::Error::other("git is not installed"))
    }

    /// For the user's own repository, with their own settings. `top` is its work tree.
    pub(crate) fn in_repository(
        &self,
        git_directory: &Path,
        top: &Path,
        caller: &Caller,
    ) -> Runner {
        let personal = PERSONAL_VARIABLES
            .iter()
            .filter_map(|name| Some((OsString::from(name), caller.variable(name)?.to_owned())));
        let mut runner = self.runner(git_directory, top);
        runner.variables.extend(personal);
        runner.with("GIT_WORK_TREE", top)
    }

    fn runner(&self, git_directory: &Path, current: &Path) -> Runner {
        let beside = self.program.parent().map(PathBuf::from).into_iter();
        let search = beside.chain(SYSTEM_DIRECTORIES.map(PathBuf::from)).chain(["/bin".into()]);
        Runner { program: self.program.clone(), current: current.into(), variables: Vec::new() }
            .with("PATH", std::env::join_paths(search).unwrap_or_default())
            .with("GIT_DIR", git_directory)
            .with("GIT_NO_REPLACE_OBJECTS", "1")
            .with("GIT_LITERAL_PATHSPECS", "1")
            .with("GIT_NO_LAZY_FETCH", "1")
            .with("GIT_TERMINAL_PROMPT", "0")
    }
}

/// Runs git's commands in one repository.
#[derive(Clone)]
pub(crate) struct Runner {
    program: PathBuf,
    current: PathBuf,
    variables: Vec<(OsString, OsString)>,
}

impl Runner {
    pub(crate) fn with(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name.into(), value.as_ref().into()));
        self
    }

    pub(crate) fn command(&self, arguments: &[impl AsRef<OsStr>]) -> Command {
        let mut command = Command::new(&self.program);
        command.env_clear().envs(self.variables.iter().cloned()).current_dir(&self.current);
        command.args(["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"]);
        command.args(arguments).stdin(Stdio::null());
        command
    }

    /// What a command that must succeed prints.
    pub(crate) fn run(&self, arguments: &[impl AsRef<OsStr>]) -> io::Result<Vec<u8>> {
        printed(output_of(&mut self.command(arguments))?)
    }

    pub(crate) fn run_on(
        &self,
        arguments: &[impl AsRef<OsStr>],
        input: File,
    ) -> io::Result<Vec<u8>> {
        printed(output_of(self.command(arguments).stdin(input))?)
    }

    /// The line that a command prints, or `None` if it answers with status 1, which is git's "no".
    pub(crate) fn ask(&self, arguments: &[impl AsRef<OsStr>]) -> io::Result<Option<OsText>> {
        let output = output_of(&mut self.command(arguments))?;
        if output.status.code() == Some(1) {
            return Ok(None);
        }
        Ok(Some(text_of(printed(output)?.trim_ascii_end())))
    }
}

/// A nameless file in `directory` that holds a command's input.
pub(crate) fn input_file(directory: &Path, input: &[u8]) -> io::Result<File> {
    let mut file = tempfile::tempfile_in(directory)?;
    file.write_all(input)?;
    file.rewind()?;
    Ok(file)
}

pub(crate) fn printed(output: Output) -> io::Result<Vec<u8>> {
    if output.status.success() {
        return Ok(output.stdout);
    }
    let said = String::from_utf8_lossy(&output.stderr);
    let reason = said.lines().find(|line| line.starts_with("fatal: ")).or(said.lines().next());
    let reason = reason.map_or(output.status.to_string(), printable);
    Err(io::Error::other(format!("git failed: {:.500}", reason.trim_start_matches("fatal: "))))
}

pub(crate) fn text_of(bytes: &[u8]) -> OsText {
    <OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into()
}

/// The ids that a command printed, one at the start of each line.
pub(crate) fn ids_in(printed: &[u8]) -> impl Iterator<Item = String> {
    let words = printed
        .split(|&byte| byte == b'\n')
        .filter_map(|line| line.split(|&byte| byte == b' ').next());
    let texts = words.filter_map(|word| str::from_utf8(word).ok());
    texts.filter(|word| pinfold_workspace::git::refs::is_id(word)).map(String::from)
}

/// The ids that `cat-file --batch-check` has answered as missing.
pub(crate) fn missing_in(answers: &[u8]) -> impl Iterator<Item = String> {
    let lines = answers.split(|&byte| byte == b'\n');
    lines.filter(|line| line.ends_with(b" missing")).flat_map(ids_in)
}
