//! How Claude asks the gate, and what its tools are like.

use std::ffi::OsString;
use std::sync::Arc;

use pinfold_agent::{GateSetup, ToolCall, ToolHook, ToolTraits};
use pinfold_manifest::{Mcp, Verdict, World};
use pinfold_policy::{Refusal, View};
use serde_json::Value;

use super::traffic::Traffic;
use crate::hook::{self, Hook, Input};

pub(super) struct ClaudeHook;

impl ToolHook for ClaudeHook {
    fn install(&self, setup: &GateSetup<'_>, view: &mut View<'_>) -> Result<(), Refusal> {
        let &GateSetup { program, timeout, world, profile, variables } = setup;
        let absent =
            world.preview().tools.into_iter().filter(|tool| tool.clean.verdict == Verdict::Absent);
        let has_no_servers = world.surface().mcp == Mcp::None;
        let absent = absent
            .map(|tool| tool.name)
            .filter(|name| !name.starts_with("mcp__") || has_no_servers);
        let hook = Hook {
            program,
            timeout,
            absent: absent.collect(),
            command_timeout: world.kernel_rules().command_timeout,
        };
        hook.install(&profile.claude(), variables, view)
    }

    fn check_version(&self, version: Option<&str>) -> Result<(), Refusal> {
        hook::check_version(version)
    }

    fn traffic(&self, world: Arc<World>) -> Arc<dyn pinfold_agent::Traffic> {
        Traffic::new(world)
    }

    fn parse(&self, input: &[u8]) -> Option<ToolCall> {
        let input: Input = serde_json::from_slice(input).ok()?;
        Some(ToolCall {
            is_start: input.is_start(),
            is_new: input.is_new(),
            conversation: input.session_id,
            tool: input.tool_name,
            input: input.tool_input,
            cwd: input.cwd,
        })
    }

    fn traits_of(&self, tool: &str) -> ToolTraits {
        ToolTraits {
            depends_on_cwd: tool == "Bash",
            is_run_by_the_api: tool == "WebSearch",
            only_reads: ["Read", "Glob", "Grep"].contains(&tool),
        }
    }

    fn verdict(&self, is_allowed: bool, reason: &str) -> Value {
        hook::output(is_allowed, reason)
    }
}

/// The arguments that offer Claude only the manifest's tools, where no tier does.
pub(super) fn arguments(world: &World) -> Vec<OsString> {
    let surface = world.surface();
    // A project's settings and servers run programs, and its instructions read files, all unasked.
    let mut arguments = vec![
        format!("--tools={}", surface.tools.join(",")).into(),
        "--setting-sources=user".into(),
    ];
    arguments.extend((surface.mcp == Mcp::None).then(|| "--strict-mcp-config".into()));
    arguments
}
