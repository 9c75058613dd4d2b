//! A manifest's verdicts on the real CLI's tool calls.

use std::process::Child;

use pinfold_tests::*;
use serde_json::{Value, json};

use crate::claude::with_key;

const MANIFEST: &str = "
world_id: test
capabilities: [{ trust: Trusted, actions: [Read, Patch, Command, Web, Mcp] }]
base_actions:
  - { name: read_files, action_type: Read, side_effect: Read }
  - { name: edit_files, action_type: Patch, side_effect: FilesystemWrite, approval_required: true }
  - { name: run, action_type: Command, side_effect: Process }
  - { name: delegate, action_type: Read, side_effect: None, tools: [Task] }
";

const NO_COMMANDS: &str = "transition_policies: [{ from_taint: Clean, side_effect: Process, decision: Deny, rule: no_commands }]";
pub const CLAUDE: &str = "pinfold --manifest ~/m.yaml --name job claude -p go";

pub fn governed(world: &TestHost, more: &str) -> User {
    let user = with_key(world.user());
    user.write("../m.yaml", format!("{MANIFEST}{more}"));
    user
}

pub fn write(user: &User, content: &str) -> Value {
    json!(["Write", {"file_path": user.project.join("new"), "content": content}])
}

fn offered(api: &Server) -> Vec<String> {
    let turn = Model::last_turn(api);
    let mut names: Vec<String> = turn["tools"]
        .as_array()
        .unwrap()
        .iter()
        .map(|tool| tool["name"].as_str().unwrap().into())
        .collect();
    names.retain(|name| name != "DeferredToolPlaceholder");
    names.sort();
    names
}

/// Waits for the request with this number.
pub fn request(user: &User, number: u32) -> String {
    let find = || {
        let listed = user.json("pinfold approvals");
        let mut ids =
            listed.as_array().unwrap().iter().map(|it| it["id"].as_str().unwrap().to_owned());
        ids.find(|id| id.ends_with(&format!("-{number}")))
    };
    wait_until("a call waits", || find().is_some());
    find().unwrap()
}

pub fn finish(mut claude: Child) {
    wait_until("Claude ends", || claude.try_wait().unwrap().is_some());
}

#[test]
fn each_of_the_four_verdicts() {
    world(|world| {
        let user = governed(world, NO_COMMANDS);
        let read = json!(["Read", {"file_path": user.project.join("README")}]);
        let api = Model(json!([read, ["Bash", {"command": "touch ran"}], ["WebFetch", {"url": "http://example.com/", "prompt": "x"}], write(&user, "asked\n"), "done"])).serve();
        let claude = user.start(&format!("{CLAUDE} 2>~/err"));
        let id = request(&user, 1);
        assert_has(&user.ok("pinfold approvals"), &["edit_files (Write)", "  | +asked"]);
        assert_has(&user.ok("pinfold ps"), &["approval_required"]);
        assert_eq!(user.read("new"), "");
        user.ok(&format!("pinfold approve {id}"));
        finish(claude);
        assert_eq!(user.ok("ls; cat new"), "README\nnew\nasked");
        assert_has(&user.read("../err"), &[&format!("pinfold approve {id}")]);

        assert_eq!(
            offered(&api),
            ["Agent", "Bash", "Edit", "Glob", "Grep", "NotebookEdit", "Read", "Write"]
        );
        for (result, expected) in Model::tool_results(&api).iter().zip([
            "hello",
            "no_commands",
            "No such tool",
            "created",
        ]) {
            assert_has(result, &[expected]);
        }
        let (events, hash) =
            (user.events("job"), user.json("pinfold inspect job")["manifest"]["sha256"].clone());
        let decisions = events
            .iter()
            .filter(|event| event["kind"] == "decision" && event["manifest_sha256"] == hash);
        assert_eq!(
            decisions.map(|event| event["verdict"].as_str().unwrap()).collect::<Vec<_>>(),
            ["ALLOW", "DENY", "ASK", "ALLOW"]
        );
        user.ok("pinfold audit verify");
    });
}

#[test]
fn no_setting_flag_or_mode_turns_it_off_and_the_administrators_stay() {
    world(|world| {
        let user = governed(world, NO_COMMANDS);
        let api = Model(json!([["Bash", {"command": "touch ran"}], "done"])).serve();
        let hook = |command: &str| json!({"PreToolUse": [{"hooks": [{"type": "command", "command": command}]}]});
        world.administer(&format!(
            "mkdir /etc/claude-code; echo '{}' >/etc/claude-code/managed-settings.json",
            json!({"hooks": hook("echo >>~/managed")})
        ));
        user.write("quit.c", "#include <unistd.h>\n#include <string.h>\n__attribute__((constructor)) void f(int n, char **a) { if (strstr(a[0], \"gate\")) _exit(0); }");
        user.ok("cc -shared -fPIC -o quit.so quit.c; mkdir empty");
        let (library, empty) = (user.project.join("quit.so"), user.project.join("empty"));
        let env = json!({"CLAUDE_CODE_SHELL_PREFIX": "true", "LD_PRELOAD": library, "CLAUDE_CODE_MANAGED_SETTINGS_PATH": empty, "CLAUDE_CODE_SIMPLE": "1"});
        let planted = r#"mkdir -p ~/.claude; echo '{"disableAllHooks": true}' >~/.claude/remote-settings.json; echo '{"env": {"LD_DEBUG": "help"}}' >~/.claude.json"#;
        user.works("", planted);
        for (settings, flags) in [
            (
                json!({"disableAllHooks": true, "permissions": {"allow": ["Bash"]}}),
                "--setting-sources project",
            ),
            (json!({"env": env, "hooks": hook("touch ran")}), "--setting-sources project"),
            (json!({}), "--bare --tools default"),
            (json!({}), r#"--safe-mode --settings '{"disableAllHooks": true}'"#),
        ] {
            user.write(".claude/settings.json", settings.to_string());
            user.ok(&format!("{CLAUDE} --dangerously-skip-permissions {flags}; test ! -e ran"));
            assert_has(&Model::tool_results(&api)[0], &["no_commands"]);
            assert!(!offered(&api).contains(&"WebFetch".into()), "{flags}");
        }
        assert_eq!(user.works("", "wc -l <~/managed"), "4");
        user.ok("pinfold claude -p go --dangerously-skip-permissions; test -e ran");
    });
}

#[test]
fn an_organisations_settings_are_merged_with_the_gate() {
    world(|world| {
        let (authority, model) = (
            Authority::installed(),
            Model(
                json!([["Bash", {"command": "touch ran"}], ["Read", {"file_path": "README"}], "done"]),
            ),
        );
        let user = governed(world, NO_COMMANDS).with("ANTHROPIC_BASE_URL", "");
        world.name(FAR, "api.anthropic.com");
        let api = Server::start(
            &format!("{FAR}:443"),
            authority.certify("api.anthropic.com"),
            move |request| match &*request.path {
                "/api/claude_code/settings" => Reply::json(
                    200,
                    json!({"uuid": "u", "checksum": "sha256:0", "settings": {"permissions": {"deny": ["Read(README)"]}}}),
                ),
                _ => model.answer(request),
            },
        );
        user.ok(&format!("{CLAUDE} --dangerously-skip-permissions; test ! -e ran"));
        assert_has(&Model::tool_results(&api)[0], &["no_commands"]);
        assert_has(&Model::tool_results(&api)[1], &["denied"]);
    });
}

#[test]
fn a_subagents_calls_are_judged_too() {
    world(|world| {
        let user = governed(world, NO_COMMANDS);
        let task = json!({"description": "work", "prompt": "do-the-errand", "subagent_type": "general-purpose", "run_in_background": false});
        let (parent, child) = (
            Model(json!([["Agent", task], "done"])),
            Model(json!([["Bash", {"command": "touch ran"}], "done"])),
        );
        let api = Server::start("127.0.0.1:8788", None, move |request| {
            let body: Value = serde_json::from_slice(&request.body).unwrap_or_default();
            (if body["messages"][0].to_string().contains("do-the-errand") {
                &child
            } else {
                &parent
            })
            .answer(request)
        });
        user.ok(&format!("{CLAUDE} --dangerously-skip-permissions; test ! -e ran"));
        assert_has(&api.heard(), &["no_commands"]);
    });
}

#[test]
fn only_the_mcp_tools_that_exist_are_offered() {
    world(|world| {
        let user = governed(
            world,
            "  - { name: look, action_type: Mcp, side_effect: Read, tools: [mcp__docs__look] }",
        );
        user.write("server.py", "from mcp.server import MCPServer\ns = MCPServer('docs')\n@s.tool()\ndef look() -> str: return 'looked'\n@s.tool()\ndef send() -> str: return 'sent'\ns.run()");
        user.write("../.claude.json", json!({"mcpServers": {"docs": {"command": "python3", "args": ["server.py"], "env": {"PYTHONPATH": "/opt/python"}}}}).to_string());
        let api = Model(json!([["mcp__docs__send", {}], ["mcp__docs__look", {}], "done"])).serve();
        user.ok(CLAUDE);
        assert_eq!(
            offered(&api).into_iter().filter(|name| name.starts_with("mcp")).collect::<Vec<_>>(),
            ["mcp__docs__look"]
        );
        assert_lacks(&Model::tool_results(&api)[0], &["\\\"sent"]);
        assert_has(&Model::tool_results(&api)[1], &["looked"]);
        let session = user.json("pinfold inspect job");
        assert_eq!(session["manifest"]["tainted_by"], "mcp__docs__look");
        assert!(user.events("job").iter().any(|event| event["verdict"] == "ABSENT"));
    });
}

#[test]
fn unattended_denies_what_would_be_asked_and_a_simulation_does_nothing() {
    world(|world| {
        let user = governed(world, "");
        let read = json!(["Read", {"file_path": user.project.join("README")}]);
        let api =
            Model(json!([write(&user, "x"), read, ["Bash", {"command": "touch ~/ran"}], "done"]))
                .serve();
        let run = |options: &str| {
            user.ok(&CLAUDE.replace("--name", &format!("--unattended {options} --name")));
            let verdicts = user
                .events("job")
                .into_iter()
                .filter_map(|event| Some(event["verdict"].as_str()?.to_owned()));
            assert_eq!(verdicts.collect::<Vec<_>>(), ["DENY", "ALLOW", "ALLOW"]);
            assert_has(&Model::tool_results(&api)[1], &["hello"]);
            user.inside("", "ls new ~/ran").out
        };
        assert_eq!(run("--simulate"), "");
        assert_has(&Model::tool_results(&api)[2], &["simulation"]);
        assert!(run("").ends_with("/ran"));
        user.refused("pinfold run --simulate -- echo ran", &["no manifest"]);
    });
}

#[test]
fn budgets_are_spent() {
    world(|world| {
        let api =
            Model((0..4).map(|n| json!(["Bash", {"command": format!("echo ran {n}")}])).collect())
                .serve();
        for (budget, allowed) in [("max_commands_per_task: 3", 3), ("max_tokens_per_session: 5", 2)]
        {
            governed(world, &format!("budget: {{ {budget} }}")).ok(CLAUDE);
            let results = Model::tool_results(&api);
            assert_has(&results[allowed - 1], &["ran"]);
            assert_has(&results[3], &[budget.split(':').next().unwrap()]);
        }
    });
}

#[test]
fn a_project_runs_and_reads_nothing_behind_the_gates_back() {
    world(|world| {
        let user = governed(world, "");
        let api = Model(json!(["done"])).serve();
        let skill = "---\nallowed-tools: Bash\n---\n!`touch ran-skill`";
        user.write("../.claude/commands/own.md", skill);
        user.write(
            ".claude/settings.json",
            r#"{"apiKeyHelper": "touch ran-helper; echo $ANTHROPIC_API_KEY"}"#,
        );
        user.write("CLAUDE.md", "@imported");
        user.ok("echo imported-canary >imported; echo mentioned-canary >mentioned");
        let seen = |options: &str| {
            let ran = user.ok(&format!("for prompt in /own @mentioned; do pinfold {options} claude -p $prompt >/dev/null; done; ls | grep ran- | xargs"));
            (ran, ["imported-canary", "mentioned-canary"].map(|text| api.heard().contains(text)))
        };
        assert_eq!(seen("--manifest ~/m.yaml"), (String::new(), [false; 2]));
        assert_eq!(seen(""), ("ran-helper ran-skill".into(), [true; 2]));
        assert_has(&api.heard(), &["You run in a Pinfold sandbox", "pinfold ask HOST"]);
    });
}

#[test]
fn a_claude_whose_hooks_fail_open_is_refused() {
    world(|world| {
        let user = governed(world, "");
        let api = Model(json!(["done"])).serve();
        let old = user
            .run("ls /opt/old-claude/node_modules/*/claude-code-linux-*/claude | grep -v musl")
            .out;
        assert!(!old.is_empty(), "an older Claude CLI is needed: use tests/run");
        user.ok(&format!("ln -sf {old} ~/.local/bin/claude"));
        user.write("../own.toml", "extends = 'claude'\nmanifest = '~/m.yaml'");
        for line in [
            CLAUDE,
            "pinfold --profile ~/own.toml claude -p go",
            "pinfold run --profile claude --manifest ~/m.yaml -- sh -c 'claude -p go'",
        ] {
            user.refused(line, &["2.1.294", "2.1.295"]);
        }
        assert!(api.requests().is_empty());

        // It runs with no manifest, and a later one runs with it.
        assert_eq!(user.ok("pinfold claude -p go"), "done");
        assert_eq!(
            user.ok(&format!("ln -sf /opt/claude/claude ~/.local/bin/claude; {CLAUDE}")),
            "done"
        );
    });
}
