//! All that pinfold needs to know of an agent. The planner and the worker know an agent only through this.
//!
//! An agent that needs no more than a profile, such as Codex, has no implementation. One is needed to broker
//! a login, to read a stream of messages, or to decide tool calls.

mod conversation;
mod editor;
mod gate;
mod keys;
mod self_test;
mod setup;

use std::ffi::OsString;
use std::path::Path;

use pinfold_policy::profile::{AgentKind, Profile};
use pinfold_policy::{Caller, Refusal, View};
use serde_json::{Map, Value};

pub use self::conversation::{Conversation, Message, StreamReader, Turn};
pub use self::editor::{Editor, EditorFilter, Passage, SessionFiles};
pub use self::gate::{GateSetup, ToolCall, ToolHook, ToolTraits, Traffic};
pub use self::keys::{Endpoint, KeySource, ServerKey};
pub use self::self_test::{MockResponse, Observed, SelfTest, TestTurn};
pub use self::setup::{
    Conversations, Direction, FirstRun, Invocation, KeyHelper, Login, NamedPath, PathUse, Project,
    Provisioning, Servers, Setup, Showing, Token, WITH_STAND_INS, names_a_descriptor,
};

pub trait Agent: Sync {
    /// What a profile calls it.
    fn kind(&self) -> AgentKind;
    /// What a message calls it.
    fn name(&self) -> &'static str;
    fn program(&self) -> &'static str;

    /// The commands that print what it keeps in the system's keychain. There are none on Linux.
    fn keychain_commands(&self, caller: &Caller) -> Vec<Vec<OsString>>;
    /// Reads the user's own set-up. `keychain` has what each of those commands printed, once they have been run.
    fn read_setup(
        &self,
        view: &View<'_>,
        profile: &Profile,
        keychain: &[Option<String>],
        invocation: Invocation<'_>,
    ) -> Box<dyn Setup>;
    /// Something that the profile asks of it, and that needs a mount.
    fn needs_mounts(&self, profile: &Profile) -> Option<&'static str>;

    /// The variables that it reads in the place of `TMPDIR`.
    fn temporary_directory_variables(&self) -> &'static [&'static str];

    /// The paths that its flags name among these `arguments`.
    fn named_paths(&self, arguments: &[OsString]) -> Vec<NamedPath>;
    /// Whether this command line starts it on a screen.
    fn is_interactive(&self, command: &[OsString]) -> bool;
    /// Text that is on its screen while it asks whether to trust the folder.
    fn trust_prompt(&self) -> &'static str;

    /// The directory at the top of a project in which it saves its user's answers.
    fn settings_directory(&self) -> &'static str;
    /// The "don't ask again" answers that a change to a file adds, if it does nothing else.
    fn answers_in(&self, path: &Path, before: &[u8], after: &[u8]) -> Option<Value>;
    fn merge_answers(&self, remembered: &mut Map<String, Value>, answers: &Value);

    /// The file in the home of which a session may change its own copy.
    fn editable_settings(&self) -> &'static str;
    /// What the user is told if that has happened.
    fn about_changed_settings(&self, before: &[u8], after: &[u8]) -> Option<String>;

    fn conversation_id(&self, random: [u8; 16]) -> String;
    fn conversation_arguments(
        &self,
        conversation: &Conversation,
        turn: Turn,
    ) -> Result<Vec<String>, Refusal>;
    /// What its standard input takes for one prompt. A `literal` one expands no command or path.
    fn prompt(&self, text: &str, literal: bool) -> Vec<u8>;
    /// Reads its standard output in a conversation. With `tier`, it reports any other tool that it has.
    fn stream_reader(&self, tier: Option<Vec<String>>) -> Box<dyn StreamReader>;

    fn tool_hook(&self) -> &'static dyn ToolHook;
    fn self_test(&self) -> &'static dyn SelfTest;
}

/// The agents that a worker knows.
#[derive(Clone, Copy)]
pub struct Agents {
    /// The one that holds conversations, and whose tool calls a manifest decides, where no profile names another.
    pub usual: &'static dyn Agent,
    pub others: &'static [&'static dyn Agent],
}

impl Agents {
    pub fn all(self) -> impl Iterator<Item = &'static dyn Agent> {
        std::iter::once(self.usual).chain(self.others.iter().copied())
    }

    pub fn of(self, profile: &Profile) -> Option<&'static dyn Agent> {
        let kind = profile.agent().kind?;
        self.all().find(|agent| agent.kind() == kind)
    }
}
