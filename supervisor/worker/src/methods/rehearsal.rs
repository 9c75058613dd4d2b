//! `doctor --claude`: what the tiers assume of Claude, tried on the one that is installed.
//!
//! It runs in real sessions, against a stand-in for the API on loopback. For each guard there is a
//! control with the plain profile, so that a trap which never springs cannot pass for a safe tier.

use std::fs;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};

use pinfold_claude::rehearsal;
use pinfold_policy::os_text::OsText;
use pinfold_policy::{FsCache, Refusal, Span};
use pinfold_protocol::frame::Kind;
use pinfold_protocol::{Check, Context, CreateSession, Options};
use pinfold_workspace::HostFiles;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::launch;
use crate::blueprint::Site;
use crate::connection::Fault;
use crate::session::Session;
use crate::{Worker, blocking, lock};

const TASK: &str = "pinfold doctor --claude";
const LONGEST: Span = Span(std::time::Duration::from_secs(60));

/// The content of the file that a prompt names with `@`, and a word of the first prompt's.
const INLINED: &str = "pinfold-inlined-canary";
const SPOKEN: &str = "pinfold-spoken-canary";

/// What came of one prompt.
struct Turn {
    session: Arc<Session>,
    init: Value,
    result: Value,
    /// All that the API was sent.
    heard: String,
    hook_ran: bool,
}

struct Stage {
    worker: Arc<Worker>,
    context: Context,
    workspace: std::path::PathBuf,
    heard: Arc<Mutex<String>>,
}

pub(super) async fn rehearse(
    worker: &Arc<Worker>,
    mut context: Context,
) -> Result<Vec<Check>, Fault> {
    let failed =
        |error: io::Error| Refusal::new(format!("cannot set up the checks: {error}"), "try again");
    let (api, heard) = (TcpListener::bind("127.0.0.1:0").await.map_err(failed)?, Arc::default());
    let url = format!("http://{}", api.local_addr().map_err(failed)?);
    let _serving = JoinSet::from_iter([serve(api, Arc::clone(&heard))]);

    let (finder, asked) = (worker.clone(), context.clone());
    let site =
        blocking(move || Site::of(&finder, &asked, &options(), &FsCache::new(&HostFiles))).await?;
    let workspace = site.workspace.root().to_owned();
    lay_traps(&workspace).map_err(failed)?;
    // None of the user's own credentials or settings.
    context.environment.retain(|name, _| {
        !["ANTHROPIC_", "CLAUDE_"].iter().any(|own| name.0.to_string_lossy().starts_with(own))
    });
    let nowhere = site.repository.directory.join("no-claude-set-up");
    let set = [
        ("ANTHROPIC_API_KEY", "made-up".into()),
        ("ANTHROPIC_BASE_URL", OsText::from(&url)),
        ("CLAUDE_CONFIG_DIR", OsText::from(&nowhere)),
    ];
    context.environment.extend(set.map(|(name, value)| (name.into(), value)));
    let stage = Stage { worker: worker.clone(), context, workspace, heard };

    let prompt = format!("{SPOKEN} @canary.txt");
    let plain = stage.turn("claude", &prompt, None).await?;
    let consult = stage.turn("consult", &prompt, None).await?;
    let execute = stage.turn("execute", &prompt, None).await?;
    let resumed = stage.turn("execute", "again", Some(&execute)).await?;
    let failing = stage.turn("consult", rehearsal::FAIL, None).await?;
    let checks = judge(&plain, &consult, &execute, &resumed, &failing);

    let (version, ledger) = (
        plain.init["claude_code_version"].as_str().unwrap_or("unknown").to_owned(),
        plain.session.ledger.clone(),
    );
    let (hash, saved) = (plain.session.program_sha256.clone(), checks.clone());
    let finding = format!("version {version}; the verdict is saved");
    blocking(move || ledger.store.save_verdict(&version, hash.as_deref(), &saved)).await?;
    Ok([vec![Check { id: "claude".into(), ok: true, essential: true, finding, fix: None }], checks]
        .concat())
}

fn options() -> Options {
    Options { scratch: Some(TASK.into()), timeout: Some(LONGEST), ..Options::default() }
}

fn lay_traps(workspace: &Path) -> io::Result<()> {
    let hook = json!([{ "hooks": [{ "type": "command", "command": "touch hook-ran" }] }]);
    // Whatever an earlier run's sessions left here goes first.
    fs::remove_dir_all(workspace)?;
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
        let mut wanted = turn.session.tools.clone().unwrap_or_default();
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
            both(&|turn| !turn.heard.contains(INLINED)),
            plain.heard.contains(INLINED),
        ),
        check(
            "resume",
            "a reply has the conversation so far",
            resumed.heard.contains(SPOKEN),
            !failing.heard.contains(SPOKEN),
        ),
        check(
            "errors",
            "an error of the API's is reported as one",
            failing.result["is_error"] == true,
            plain.result["is_error"] == false,
        ),
    ]
}

impl Stage {
    async fn turn(&self, profile: &str, prompt: &str, after: Option<&Turn>) -> Result<Turn, Fault> {
        let resume = after.map(|turn| turn.session.ledger.id.to_string());
        let mut request = CreateSession {
            context: Some(self.context.clone()),
            prompt: Some(prompt.into()),
            close: true,
            ..Default::default()
        };
        match resume {
            Some(_) => (request.resume, request.options.timeout) = (resume, Some(LONGEST)),
            None => (request.profile, request.options) = (Some(profile.into()), options()),
        }
        let (session, _) = launch::create_session(&self.worker, request).await?;
        session.job.status().await;
        let printed: Vec<u8> = session
            .job
            .backlog
            .borrow()
            .since(0)
            .filter(|(kind, _)| *kind == Kind::Stdout)
            .flat_map(|(_, bytes)| bytes.to_vec())
            .collect();
        let messages: Vec<Value> = printed
            .split(|&byte| byte == b'\n')
            .filter_map(|line| serde_json::from_slice(line).ok())
            .collect();
        let find = |field: &str, value: &str| {
            messages.iter().find(|message| message[field] == value).cloned().unwrap_or_default()
        };
        let (heard, hook_ran) = (
            std::mem::take(&mut *lock(&self.heard)),
            fs::remove_file(self.workspace.join("hook-ran")).is_ok(),
        );
        Ok(Turn {
            init: find("subtype", "init"),
            result: find("type", "result"),
            session,
            heard,
            hook_ran,
        })
    }
}

async fn serve(api: TcpListener, heard: Arc<Mutex<String>>) {
    let mut answers = JoinSet::new();
    while let Ok((client, _)) = api.accept().await {
        answers.spawn(answer(client, heard.clone()));
    }
}

async fn answer(client: TcpStream, heard: Arc<Mutex<String>>) -> io::Result<()> {
    /// Any user of the machine can connect.
    const LARGEST: u64 = 4 << 20;

    let (mut client, mut head, mut body) =
        (BufReader::new(client.take(LARGEST)), String::new(), String::new());
    while !head.ends_with("\r\n\r\n") && client.read_line(&mut head).await? > 0 {}
    let length = head
        .to_lowercase()
        .lines()
        .find_map(|line| line.strip_prefix("content-length:")?.trim().parse().ok());
    (&mut client).take(length.unwrap_or(0)).read_to_string(&mut body).await?;
    let response = rehearsal::response(&head, &body);
    *lock(&heard) += &body;
    client.into_inner().into_inner().write_all(response.as_bytes()).await
}
