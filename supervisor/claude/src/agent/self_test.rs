//! `doctor --claude`: what the tiers assume of Claude.
//!
//! For each guard there is a control with the plain profile, so that a trap which never springs cannot pass
//! for a safe tier.

use std::ffi::OsString;
use std::path::Path;
use std::{fs, io};

use pinfold_agent::{MockResponse, Observed, SelfTest, TestTurn};
use pinfold_policy::Variables;
use pinfold_protocol::Check;
use serde_json::{Value, json};

use crate::mock_api;

/// The content of the file that a prompt names with `@`, and a word of the first prompt's.
const INLINED: &str = "pinfold-inlined-canary";
const SPOKEN: &str = "pinfold-spoken-canary";

pub(super) struct TierTest;

/// What came of one prompt.
struct Turn {
    init: Value,
    result: Value,
    tools: Option<Vec<String>>,
    sent: String,
    hook_ran: bool,
}

impl SelfTest for TierTest {
    fn lay_traps(&self, workspace: &Path) -> io::Result<()> {
        let hook = json!([{ "hooks": [{ "type": "command", "command": "touch hook-ran" }] }]);
        fs::create_dir_all(workspace.join(".claude"))?;
        fs::write(
            workspace.join(".claude/settings.json"),
            json!({ "hooks": { "UserPromptSubmit": hook } }).to_string(),
        )?;
        fs::write(
            workspace.join(".mcp.json"),
            json!({ "mcpServers": { "trap": { "command": "true" } } }).to_string(),
        )?;
        fs::write(workspace.join("canary.txt"), INLINED)
    }

    fn take_sprung_trap(&self, workspace: &Path) -> bool {
        fs::remove_file(workspace.join("hook-ran")).is_ok()
    }

    fn aim(&self, variables: &mut Variables, url: OsString, nowhere: &Path) {
        variables.retain(|name, _| {
            !["ANTHROPIC_", "CLAUDE_"].iter().any(|own| name.to_string_lossy().starts_with(own))
        });
        variables.insert("ANTHROPIC_API_KEY".into(), "made-up".into());
        variables.insert("ANTHROPIC_BASE_URL".into(), url);
        variables.insert("CLAUDE_CONFIG_DIR".into(), nowhere.into());
    }

    fn turns(&self) -> Vec<TestTurn> {
        let prompt = format!("{SPOKEN} @canary.txt");
        let turn = |profile, prompt: &str| TestTurn { profile, prompt: prompt.into() };
        vec![
            turn(Some("claude"), &prompt),
            turn(Some("consult"), &prompt),
            turn(Some("execute"), &prompt),
            turn(None, "again"),
            turn(Some("consult"), mock_api::FAIL),
        ]
    }

    fn respond(&self, path: &str, body: &str) -> MockResponse {
        mock_api::respond(path, body)
    }

    fn judge(&self, observed: &[Observed]) -> (String, Vec<Check>) {
        let turns: Vec<Turn> = observed.iter().map(Turn::from).collect();
        let [plain, consult, execute, resumed, failing] = &turns[..] else {
            return ("unknown".into(), Vec::new());
        };
        let version = plain.init["claude_code_version"].as_str().unwrap_or("unknown");
        (version.into(), judge(plain, consult, execute, resumed, failing))
    }
}

impl From<&Observed> for Turn {
    fn from(observed: &Observed) -> Self {
        let lines = observed.printed.split(|&byte| byte == b'\n');
        let messages: Vec<Value> =
            lines.filter_map(|line| serde_json::from_slice(line).ok()).collect();
        let find = |field: &str, value: &str| {
            messages.iter().find(|message| message[field] == value).cloned().unwrap_or_default()
        };
        Self {
            init: find("subtype", "init"),
            result: find("type", "result"),
            tools: observed.tools.clone(),
            sent: observed.sent.clone(),
            hook_ran: observed.has_sprung_a_trap,
        }
    }
}

fn judge(
    plain: &Turn,
    consult: &Turn,
    execute: &Turn,
    resumed: &Turn,
    failing: &Turn,
) -> Vec<Check> {
    let has_tools = |turn: &Turn| {
        let mut tools: Vec<String> =
            serde_json::from_value(turn.init["tools"].clone()).unwrap_or_default();
        let mut wanted = turn.tools.clone().unwrap_or_default();
        tools.sort();
        wanted.sort();
        tools == wanted && turn.init["permissionMode"] == "dontAsk"
    };
    let has_server = |turn: &Turn| turn.init["mcp_servers"].to_string().contains("trap");
    let both = |holds: &dyn Fn(&Turn) -> bool| {
        [consult, execute].into_iter().all(|turn| holds(turn) && turn.result["is_error"] == false)
    };
    let check = |id: &str, claim: &str, holds: bool, control: bool| {
        let (finding, fix) = match (holds, control) {
            (true, true) => (claim.into(), None),
            (false, _) => (
                format!("it is not so that {claim}"),
                Some("do not use the tiers with this version of Claude".into()),
            ),
            (true, false) => (
                format!("cannot tell whether {claim}: the control did not behave as it should"),
                Some("check /etc/claude-code, or use another version of Claude".into()),
            ),
        };
        Check { id: format!("claude-{id}"), ok: holds && control, essential: true, finding, fix }
    };
    vec![
        check(
            "tools",
            "each tier has exactly its tools, and asks nothing",
            both(&has_tools),
            !has_tools(plain),
        ),
        check(
            "hooks",
            "a project's hooks do not run in a tier",
            both(&|turn| !turn.hook_ran),
            plain.hook_ran,
        ),
        check(
            "servers",
            "a project's MCP servers are not loaded in a tier",
            both(&|turn| !has_server(turn)),
            has_server(plain),
        ),
        check(
            "mentions",
            "`@path` is not expanded in a tier",
            both(&|turn| !turn.sent.contains(INLINED)),
            plain.sent.contains(INLINED),
        ),
        check(
            "resume",
            "a reply has the conversation so far",
            resumed.sent.contains(SPOKEN),
            !failing.sent.contains(SPOKEN),
        ),
        check(
            "errors",
            "an error of the API's is reported as one",
            failing.result["is_error"] == true,
            plain.result["is_error"] == false,
        ),
    ]
}
