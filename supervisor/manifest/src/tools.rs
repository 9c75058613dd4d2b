//! Claude Code's tools: their names, the type of action that each is, and their arguments.

use crate::enums::ActionType::{self, *};

/// A tool whose arguments pinfold understands.
pub(crate) struct Tool {
    pub(crate) name: &'static str,
    /// The types of action that cover it, its own first.
    pub(crate) types: &'static [ActionType],
    /// The arguments that every call has, under the names that manifests use.
    pub(crate) always: &'static [&'static str],
    others: &'static [&'static str],
}

const fn tool(
    name: &'static str,
    types: &'static [ActionType],
    always: &'static [&'static str],
    others: &'static [&'static str],
) -> Tool {
    Tool { name, types, always, others }
}

pub(crate) const MAPPED: &[Tool] = &[
    tool("Read", &[Read], &["path"], &["offset", "limit", "pages"]),
    tool("Glob", &[Read], &["path", "pattern"], &[]),
    tool("Grep", &[Read], &["path", "pattern"], &["glob", "type", "output_mode", "head_limit"]),
    tool("Write", &[Write, Patch], &["path", "patch", "content"], &[]),
    tool("Edit", &[Patch, Write], &["path", "patch", "old_string", "new_string"], &["replace_all"]),
    tool("NotebookEdit", &[Patch, Write], &["path", "patch", "new_source"], NOTEBOOK),
    tool("Bash", &[Command], &["command"], &["timeout", "run_in_background"]),
    tool("WebFetch", &[Web], &["url", "prompt"], &[]),
    tool("WebSearch", &[Web], &["query"], &["allowed_domains", "blocked_domains"]),
];

const NOTEBOOK: &[&str] = &["cell_id", "cell_type", "edit_mode"];

/// The rest of what Claude offers by default. Each exists only if an action names it.
pub(crate) const UNMAPPED: &[&str] = &[
    "CronCreate",
    "CronDelete",
    "CronList",
    "EnterWorktree",
    "ExitWorktree",
    "ListAgents",
    "Monitor",
    "ReportFindings",
    "ScheduleWakeup",
    "SendMessage",
    "Skill",
    "Task",
    "TaskStop",
    "ToolSearch",
    "Workflow",
];

/// Tools of other versions and modes. An action of such a name means that tool, not its type.
const OCCASIONAL: &[&str] = &[
    "Agent",
    "AskUserQuestion",
    "BashOutput",
    "EnterPlanMode",
    "ExitPlanMode",
    "KillShell",
    "ListMcpResourcesTool",
    "MultiEdit",
    "ReadMcpResourceTool",
    "TaskOutput",
    "TodoWrite",
];

pub(crate) const ANY_MCP: &str = "mcp__*";

impl Tool {
    pub(crate) fn arguments(&self) -> impl Iterator<Item = &'static str> {
        self.always.iter().chain(self.others).copied()
    }

    pub(crate) fn takes(&self, argument: &str) -> bool {
        self.arguments().any(|name| name == argument_name(argument))
    }
}

pub(crate) fn mapped(name: &str) -> Option<&'static Tool> {
    MAPPED.iter().find(|tool| tool.name == name)
}

pub(crate) fn known() -> impl Iterator<Item = &'static str> {
    MAPPED.iter().map(|tool| tool.name).chain(UNMAPPED.iter().chain(OCCASIONAL).copied())
}

pub(crate) fn is_mcp(name: &str) -> bool {
    name.starts_with("mcp__")
}

/// Whether what the tool returns comes from outside the session.
pub(crate) fn fetches(name: &str) -> bool {
    is_mcp(name)
        || matches!(name, "WebFetch" | "WebSearch" | "ListMcpResourcesTool" | "ReadMcpResourceTool")
}

/// `--tools` says `Task` where the model says `Agent`.
pub(crate) fn tool_name(name: &str) -> &str {
    if name == "Agent" { "Task" } else { name }
}

/// Other names that a manifest may give to an argument, each with the name that it is judged under.
pub(crate) const ALIASES: [(&str, &str); 3] =
    [("file_path", "path"), ("notebook_path", "path"), ("contents", "content")];

/// The name under which a built-in tool's argument is judged.
pub(crate) fn argument_name(name: &str) -> &str {
    ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, judged)| judged)
}

/// Further arguments that a tool is known to take. They have no part in which tools an action covers.
pub(crate) fn unjudged_arguments(tool: &str) -> impl Iterator<Item = &'static str> + use<> {
    let names: &[&str] = match tool {
        "Grep" => &["-A", "-B", "-C", "-i", "-n", "-o", "context", "multiline", "offset"],
        "Bash" => &["description", "dangerouslyDisableSandbox"],
        "Monitor" => &["command", "description"],
        "Skill" => &["skill", "args"],
        "Task" => &["description", "prompt", "subagent_type", "model"],
        _ => &[],
    };
    names.iter().copied()
}

/// The JSON type of an argument, if the gate denies every call that gives it another.
pub(crate) fn type_of(tool: &str, argument: &str) -> Option<&'static str> {
    let is_checked = mapped(tool)?.always.contains(&argument)
        && !matches!((tool, argument), ("Grep", "pattern") | (_, "prompt" | "new_source"));
    is_checked.then_some("string")
}

pub(crate) fn fits_a_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}
