//! A user's own set-up of an agent, and what a session gets of it. Nothing here runs a program.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pinfold_manifest::World;
use pinfold_policy::{Caller, Origin, Refusal, Resolved, Variables, View};
use pinfold_sys::Directory;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{Editor, ServerKey};

pub trait Setup {
    /// A variable that its settings give the agent. These win over its environment, even if they are empty.
    fn variable(&self, name: &str) -> Option<&str>;
    /// All of those. The agent would give them to a credential helper too.
    fn variables(&self) -> Variables;
    /// Passes the harmless variables that the profile's rules keep out, and tells of its other ones.
    fn adjust_variables(&self, view: &View<'_>, variables: &mut Variables);
    /// Refuses a provider or an identity that the user chose, and that a session with these `variables`
    /// would not use. `brokered` are the variables from which the worker takes logins and gateways.
    fn check_provider(
        &self,
        view: &View<'_>,
        project: Project<'_>,
        brokered: &[&str],
        variables: &Variables,
    ) -> Result<(), Refusal>;

    /// The variables that a project's settings would give its key helper outside, and for which the worker has another
    /// value or none. Each comes with the name of its file.
    fn variables_of_the_project(
        &self,
        view: &View<'_>,
        project: Project<'_>,
    ) -> Vec<(String, String)>;

    /// A key that the agent has stored, and that it would use if this variable were unset.
    fn stored_key(&self, variable: &str) -> Option<&str>;
    /// The command from which it would get the credential that this variable holds.
    fn key_helper(&self, variable: &str) -> Option<KeyHelper>;
    /// `None` if it would not use a login. `is_set` says whether a variable has a value.
    fn login(&self, caller: &Caller, is_set: &dyn Fn(&str) -> bool) -> Option<Login>;

    /// Adds what a confined agent needs to its command. Returns the tools of its tier, if it has one.
    fn direct(
        &mut self,
        view: &mut View<'_>,
        command: &mut Vec<OsString>,
        direction: &Direction<'_>,
        variables: &mut Variables,
    ) -> Result<Option<Vec<String>>, Refusal>;
    /// Puts stand-ins in the definitions of its MCP servers, and returns the real credentials.
    fn bind_server_keys(&mut self, view: &mut View<'_>, servers: Servers<'_>) -> Vec<ServerKey>;
    /// If the profile asks for its user's editor, shows the way there. Returns those that may be the one.
    fn connect_editor(
        &self,
        view: &mut View<'_>,
        project: Project<'_>,
        variables: &mut Variables,
    ) -> Vec<Editor>;
    /// What must be installed for the profile, if anything.
    fn provisioning(
        &self,
        program: &Resolved,
        view: &View<'_>,
    ) -> Result<Option<Provisioning>, Refusal>;
    /// Shows the set-up. Returns what is left to do in the private home, and a notice of what cannot come.
    fn show(
        &self,
        view: &mut View<'_>,
        showing: &Showing<'_>,
    ) -> (Box<dyn FirstRun>, Option<String>);
    /// `None` if its conversations stay in the private home. `state` is the repository's directory.
    fn conversations(
        &self,
        view: &View<'_>,
        project: Project<'_>,
        private_home: &Path,
        state: &Path,
    ) -> Option<Arc<dyn Conversations>>;
}

/// Copies conversations between the user's own directory and the private home. Each method blocks.
pub trait Conversations: Send + Sync {
    /// Brings in the one that the command names, and the project's memory. Returns a notice.
    fn bring_in(&self) -> io::Result<Option<String>>;
    /// Copies out what has been said since the last time. Returns whether there was anything.
    fn carry_out(&self) -> io::Result<bool>;
}

/// A path in one of the agent's flags, as it was typed.
pub struct NamedPath {
    pub path: PathBuf,
    pub used: PathUse,
}

/// The origin of a copy that covers a file of the agent's settings, and that lacks its credentials.
pub const WITH_STAND_INS: Origin = Origin::Automatic("your settings, without their credentials");

/// In a flag, such a path means one of the session's descriptors. To the worker it would mean one of its own.
pub fn names_a_descriptor(path: &Path) -> bool {
    ["/dev", "/proc"].iter().any(|top| path.starts_with(top)) && !path.starts_with("/dev/shm")
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PathUse {
    Input,
    Output,
    /// The agent works there as it does in the workspace.
    Work,
}

/// How the agent is started. Its flags may name further settings, or leave some out.
#[derive(Clone, Copy)]
pub struct Invocation<'a> {
    /// Where the command starts.
    pub start: &'a Path,
    /// The agent's own. There are none unless it is the command.
    pub arguments: &'a [OsString],
    pub has_mounts: bool,
}

pub struct Direction<'a> {
    pub is_unattended: bool,
    pub is_reviewed: bool,
    /// Whether some of the project's files have stand-ins for their secrets.
    pub has_masked_files: bool,
    pub has_mounts: bool,
    pub manifest: Option<&'a World>,
    /// The variables that the worker deals with, and that the session's settings must not have.
    pub handled: &'a [&'a str],
}

/// The directories in which an agent may find a project's settings.
#[derive(Clone, Copy)]
pub struct Project<'a> {
    pub workspace: &'a Path,
    /// Where the command starts.
    pub start: &'a Path,
    /// It differs from the workspace in a linked work tree.
    pub main_checkout: &'a Path,
}

pub struct Servers<'a> {
    pub project: Project<'a>,
    /// The agent's own, if it is the command.
    pub arguments: &'a mut [OsString],
    /// Those that the session has.
    pub variables: &'a Variables,
    /// Whether a command may be run outside.
    pub may_run: &'a dyn Fn(&View<'_>, &[OsString]) -> bool,
}

pub struct Showing<'a> {
    pub project: Project<'a>,
    /// Without mounts, a file can be supplied only in the private home.
    pub has_mounts: bool,
    /// Where the profile's plugins have been installed.
    pub provisioned: Option<&'a Path>,
    /// The variables that the worker deals with, and that the session's settings must not have.
    pub handled: &'a [&'a str],
    /// The "don't ask again" answers of earlier sessions.
    pub answers: &'a Map<String, Value>,
}

pub trait FirstRun: Send {
    /// Spares the user the questions that they have answered outside. With `is_vouched_for`, the workspace
    /// counts as trusted. Returns whether it is.
    fn apply(
        &self,
        home: &Directory,
        variables: &Variables,
        is_vouched_for: bool,
    ) -> io::Result<bool>;
}

pub struct KeyHelper {
    /// What a message calls it.
    pub name: &'static str,
    pub command: Vec<OsString>,
    /// What the session's own helper prints, and the headers in which the agent sends that.
    pub stand_in: &'static str,
    pub headers: &'static [&'static str],
}

/// A login that only the agent itself renews.
#[derive(Clone)]
pub struct Login {
    /// The command with which the user logs in.
    pub fix: &'static str,
    pub file: PathBuf,
    /// A command that prints what the keychain has in that file's place.
    pub keychain_command: Option<Vec<OsString>>,
    /// Reads the file, or what that command printed.
    pub parse: Arc<TokenReader>,
    /// With these, the agent renews the login and does nothing else.
    pub renewal_arguments: Vec<OsString>,
    pub renewal_variables: Variables,
    pub stand_in: String,
}

type TokenReader = dyn Fn(&[u8]) -> Option<Token> + Send + Sync;

pub struct Token {
    pub value: String,
    /// Whether it is about to expire.
    pub is_due: bool,
}

pub struct Provisioning {
    /// It is named for the digest.
    pub directory: PathBuf,
    /// It differs whenever the result would.
    pub digest: String,
    /// The arguments of each run of the agent, and the variables that those get besides the caller's.
    pub steps: Vec<Vec<OsString>>,
    pub variables: Variables,
}
