//! The tools, and what each takes. The comments on the fields are what a model reads.

use pinfold_policy::Refusal;
use pinfold_protocol::Failure;
use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::Jobs;

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub(crate) enum Tier {
    Consult,
    Execute,
}

impl Tier {
    pub(crate) const ALL: [Self; 2] = [Self::Consult, Self::Execute];

    pub(crate) fn profile(self) -> &'static str {
        match self {
            Self::Consult => "consult",
            Self::Execute => "execute",
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Run {
    /// `consult` only reads. `execute` also edits files and runs commands.
    pub(crate) tier: Tier,
    pub(crate) prompt: String,
    /// The directory to work in. It must lie under one of the server's roots.
    pub(crate) workspace: String,
    /// An alias such as `sonnet`, or a whole name.
    pub(crate) model: Option<String>,
    /// One of low, medium, high, xhigh and max.
    pub(crate) effort: Option<String>,
    pub(crate) max_turns: Option<u32>,
    pub(crate) max_budget_usd: Option<f64>,
    /// How long to wait for the job to end, at most 45.
    pub(crate) wait_seconds: Option<f64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Status {
    pub(crate) job_id: String,
    /// That of the last answer, to get only the events since.
    pub(crate) cursor: Option<u64>,
    /// How long to wait for the job to end, at most 45.
    pub(crate) wait_seconds: Option<f64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Reply {
    /// A job that has ended.
    pub(crate) job_id: String,
    pub(crate) prompt: String,
    pub(crate) model: Option<String>,
    pub(crate) effort: Option<String>,
    /// By default, this and the budget are those of the earlier job.
    pub(crate) max_turns: Option<u32>,
    pub(crate) max_budget_usd: Option<f64>,
    /// How long to wait for the new job to end, at most 45.
    pub(crate) wait_seconds: Option<f64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Cancel {
    pub(crate) job_id: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Undo {
    /// An `execute` job that has ended.
    pub(crate) job_id: String,
    /// Only these files and directories, from the top of the workspace. By default, all.
    #[serde(default)]
    pub(crate) paths: Vec<String>,
    /// Only say what would change.
    #[serde(default)]
    pub(crate) dry_run: bool,
}

pub(crate) fn list() -> Vec<Tool> {
    let tool = |name: &'static str, what: &'static str| Tool::new(name, what, JsonObject::new());
    vec![
        tool("claude_run", "Starts a job for Claude Code in a workspace. Gives its jobId at once.")
            .with_input_schema::<Run>(),
        tool(
            "claude_status",
            "Gives a job's status, its events, its result, the files that it changed, and what it was denied.",
        )
        .with_input_schema::<Status>()
        .annotate(ToolAnnotations::new().read_only(true)),
        tool(
            "claude_reply",
            "Starts a new job that continues another's conversation, in its tier and workspace.",
        )
        .with_input_schema::<Reply>(),
        tool("claude_cancel", "Stops a job. One that has ended stays as it is.")
            .with_input_schema::<Cancel>()
            .annotate(ToolAnnotations::new().idempotent(true)),
        tool(
            "claude_undo",
            "Takes back what a job changed in its workspace, commits included. If someone else has changed one of those files since, it changes nothing and names the file. What a person changed while one of the job's commands ran may count as the job's, so try dryRun first if they work there too.",
        )
        .with_input_schema::<Undo>()
        .annotate(ToolAnnotations::new().destructive(true).idempotent(true)),
    ]
}

/// `None` if there is no such tool. Blocks.
pub(crate) fn call(jobs: &Jobs, name: &str, arguments: Value) -> Option<Result<Value, Failure>> {
    let report = match name {
        "claude_run" => read(arguments).and_then(|run| jobs.run(run)),
        "claude_status" => read(arguments).and_then(|status| jobs.status(status)),
        "claude_reply" => read(arguments).and_then(|reply| jobs.reply(reply)),
        "claude_cancel" => read(arguments).and_then(|cancel| jobs.cancel(cancel)),
        "claude_undo" => return Some(read(arguments).and_then(|undo| Ok(json!(jobs.undo(undo)?)))),
        _ => return None,
    };
    Some(report.map(|report| json!(report)))
}

fn read<T: DeserializeOwned>(arguments: Value) -> Result<T, Failure> {
    serde_json::from_value(arguments).map_err(|error| {
        Refusal::new(
            format!("cannot use these arguments: {:.300}", error.to_string()),
            "see the tool's input schema",
        )
        .into()
    })
}
