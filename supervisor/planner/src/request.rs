//! What the planner is given.

use pinfold_agent::Agents;
use pinfold_policy::Streams;
use pinfold_policy::os_text::OsText;
use pinfold_protocol::Options;

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub options: &'a Options,
    /// It is empty if the session is only to be explained.
    pub command: &'a [OsText],
    /// Variables of the caller's that are passed as by `--env`, unless they are brokered or secret.
    pub passed: &'a [String],
    pub streams: Streams,
    /// Whether it starts with no client, and with none to send it prompts.
    pub is_detached: bool,
    /// Whether the session runs already, so that its options have all the grants that it still has.
    pub is_running: bool,
    /// Whether the command has arguments that only the usual agent takes.
    pub needs_the_agent: bool,
    pub session_id: &'a str,
    /// What the commands of an earlier plan's [`Preparation`](crate::Preparation) printed.
    pub keychain: &'a [Option<String>],
}

impl<'a> Request<'a> {
    /// For a session that is only explained.
    pub fn without_a_command(options: &'a Options) -> Self {
        Self {
            options,
            command: &[],
            passed: &[],
            streams: Streams::default(),
            is_detached: false,
            is_running: false,
            needs_the_agent: false,
            session_id: "SESSION",
            keychain: &[],
        }
    }
}

/// What the worker knows, and the planner cannot find out by reading files.
#[derive(Clone, Copy)]
pub struct Machine {
    pub agents: Agents,
    pub platform: Platform,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Platform {
    Linux,
    LinuxWithoutNamespaces,
    MacOs,
}
