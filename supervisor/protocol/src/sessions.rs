//! Starting, finding and ending sessions.

use std::collections::BTreeMap;

use pinfold_policy::network::Mode;
use pinfold_policy::os_text::OsText;
use pinfold_policy::{Enforced, Limits, ResourceLimit, Span, Streams, WindowSize};
use serde::{Deserialize, Serialize};

use crate::{Context, Options, declare};

declare! {
    Run -> Running, upgrade;
    CreateSession -> Running;
    Attach -> Attached, upgrade;
    Exec -> Executing, upgrade;
    ListSessions -> Listed;
    Inspect -> Inspected;
    Wait -> Found;
    Terminate -> Found;
    Prune -> Pruned;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Running,
    /// Its command ended by itself.
    Exited,
    /// Pinfold ended it.
    Stopped,
    /// It died with its worker.
    Lost,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Session {
    pub id: String,
    pub name: Option<String>,
    pub state: State,
    pub exit_code: Option<u8>,
    /// Why it was stopped.
    pub reason: Option<String>,
    pub uid: u32,
    pub workspace: OsText,
    pub profile: String,
    pub command: Vec<String>,
    pub terminal: bool,
    /// Claude's own id for it.
    pub conversation: Option<String>,
    /// What it waits for a person to do.
    pub attention: Option<String>,
    pub manifest: Option<Manifest>,
    /// For a session with a private version of its workspace: `undecided` or `decided`.
    pub review: Option<String>,
    pub started: String,
    pub ended: Option<String>,
    pub enforced: Enforced,
    pub limits: Limits,
    pub limits_reached: Vec<String>,
    pub transcript: Transcript,
    /// What its user was to be told at its end.
    pub notices: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub id: String,
    pub path: OsText,
    pub sha256: String,
    pub simulate: bool,
    /// The tool, host or conversation that tainted the session.
    pub tainted_by: Option<String>,
}

/// The size and the hash are known once it has ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Transcript {
    pub path: OsText,
    pub size: Option<u64>,
    pub sha256: Option<String>,
    /// Bytes of input and output that are not in it.
    pub dropped: u64,
}

/// What a session was given at its start.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outline {
    pub read: Vec<OsText>,
    pub write: Vec<OsText>,
    pub hidden: Vec<OsText>,
    pub network: Mode,
    pub hosts: Vec<String>,
    /// Only their names.
    pub variables: Vec<OsText>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Run {
    pub context: Context,
    #[serde(default)]
    pub options: Options,
    pub name: Option<String>,
    pub command: Vec<OsText>,
    #[serde(default)]
    pub streams: Streams,
    pub umask: Option<u32>,
    #[serde(default)]
    pub limits: Vec<ResourceLimit>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub niceness: Option<i32>,
    #[serde(default)]
    pub attended: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CreateSession {
    pub context: Option<Context>,
    pub workspace: Option<OsText>,
    pub profile: Option<OsText>,
    pub name: Option<String>,
    /// With none, the session is a conversation with Claude.
    pub command: Vec<OsText>,
    pub model: Option<String>,
    pub prompt: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effort: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_turns: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_budget_usd: Option<f64>,
    /// An ended session, whose conversation this one continues.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resume: Option<String>,
    /// Ends the input after the prompt.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub close: bool,
    pub environment: BTreeMap<String, OsText>,
    pub options: Options,
    pub streams: Streams,
    pub umask: Option<u32>,
    pub limits: Vec<ResourceLimit>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub niceness: Option<i32>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Running {
    pub id: String,
    pub conversation: Option<String>,
    pub enforced: Enforced,
    pub notices: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Attach {
    pub context: Option<Context>,
    pub session: String,
    pub size: Option<WindowSize>,
    #[serde(default)]
    pub attended: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Attached {
    pub id: String,
    /// The worker that has the session, which need not be the one that was called.
    pub worker_pid: Option<i32>,
    pub terminal: bool,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Exec {
    pub context: Option<Context>,
    pub session: String,
    pub command: Vec<OsText>,
    #[serde(default)]
    pub streams: Streams,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Executing {
    pub id: String,
    /// The worker that has the session, which need not be the one that was called.
    pub worker_pid: Option<i32>,
    /// Counts a session's further commands from 1.
    pub number: u32,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ListSessions {
    pub context: Option<Context>,
    pub all: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Listed {
    pub sessions: Vec<Session>,
    /// What could not be listed.
    pub notices: Vec<String>,
}

impl Listed {
    pub fn merge(&mut self, mut other: Self) {
        self.sessions.append(&mut other.sessions);
        self.notices.append(&mut other.notices);
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Inspect {
    pub context: Option<Context>,
    pub session: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Inspected {
    pub session: Session,
    pub plan: Option<Outline>,
    /// The hosts that were refused, and not allowed since.
    pub refused: Vec<String>,
    /// The auto-run files whose changes were held.
    #[serde(default)]
    pub held: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Wait {
    pub context: Option<Context>,
    pub session: String,
    pub wait_seconds: Option<Span>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Terminate {
    pub context: Option<Context>,
    pub session: String,
    pub grace_seconds: Option<Span>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Found {
    pub session: Session,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Prune {
    pub context: Option<Context>,
    pub older_than: Option<Span>,
    /// Whether to remove what is kept for projects that are gone, too.
    // A worker of an earlier release refuses a field that it does not know.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub homes: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Pruned {
    pub sessions: Vec<String>,
    /// Where the projects were whose state has been removed.
    pub homes: Vec<OsText>,
    pub bytes: u64,
    pub notices: Vec<String>,
}
