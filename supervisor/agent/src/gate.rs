//! How an agent asks before each tool call, in a session that has a manifest.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use pinfold_egress::Interceptor;
use pinfold_manifest::World;
use pinfold_policy::profile::Profile;
use pinfold_policy::{Refusal, Variables, View};
use serde_json::Value;

pub trait ToolHook: Sync {
    /// Sees to it that any copy of the agent in the session runs the gate's program before each call.
    fn install(&self, setup: &GateSetup<'_>, view: &mut View<'_>) -> Result<(), Refusal>;
    /// Refuses a version of the agent that is not known to stop a call when the hook fails. `None` is a
    /// version that could not be learnt.
    fn check_version(&self, version: Option<&str>) -> Result<(), Refusal>;
    fn traffic(&self, world: Arc<World>) -> Arc<dyn Traffic>;

    /// Reads what the agent gives the hook.
    fn parse(&self, input: &[u8]) -> Option<ToolCall>;
    fn traits_of(&self, tool: &str) -> ToolTraits;
    /// What the hook prints. The model is told the reason of a denial.
    fn verdict(&self, is_allowed: bool, reason: &str) -> Value;
}

pub struct GateSetup<'a> {
    /// The gate's program, by its path in the session.
    pub program: &'a Path,
    /// It is longer than that program ever waits by itself.
    pub timeout: Duration,
    pub world: &'a World,
    pub profile: &'a Profile,
    pub variables: &'a Variables,
}

/// What a manifest needs of the traffic with the model's API.
pub trait Traffic: Interceptor {
    /// How many tokens have been used, if a budget limits them.
    fn tokens(&self) -> u64;
}

pub struct ToolCall {
    pub conversation: Option<String>,
    /// Whether it only says that the agent has started, and is no call.
    pub is_start: bool,
    /// Whether its conversation begins here, with nothing said.
    pub is_new: bool,
    pub tool: String,
    pub input: Value,
    pub cwd: PathBuf,
}

#[derive(Clone, Copy)]
pub struct ToolTraits {
    /// The same input does something else in another directory.
    pub depends_on_cwd: bool,
    /// The model's API does its work, so it needs no connection of the session's.
    pub is_run_by_the_api: bool,
    /// It can be let through in a simulation.
    pub only_reads: bool,
}
