//! A manifest's verdicts on the real CLI's tool calls, and approvals.

use std::fs;
use std::path::PathBuf;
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
const CLAUDE: &str = "pinfold --manifest ~/m.yaml --name job claude -p go";

pub fn governed(world: &TestHost, more: &str) -> User {
    let user = with_key(world.user());
    user.write("../m.yaml", format!("{MANIFEST}{more}"));
    user
}

fn write(user: &User, content: &str) -> Value {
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
fn request(user: &User, number: u32) -> String {
    let find = || {
        let listed = user.json("pinfold approvals");
        let mut ids =
            listed.as_array().unwrap().iter().map(|it| it["id"].as_str().unwrap().to_owned());
        ids.find(|id| id.ends_with(&format!("-{number}")))
    };
    wait_until("a call waits", || find().is_some());
    find().unwrap()
}

/// Runs a script that ends the waiting hook, and waits until the worker has closed its connection.
fn lose_the_hook(user: &User, script: &str) {
    let hook = user.ok("pgrep -nf 'pinfold-gat[e]'");
    let table = fs::read_to_string(format!("/proc/{hook}/net/tcp")).unwrap();
    // In a row, columns 1 and 2 are the local and the remote address, and column 9 is the inode.
    let rows: Vec<Vec<&str>> = table.lines().map(|row| row.split_whitespace().collect()).collect();
    let hooks_end = rows.iter().find(|row| has_socket(&hook, row[9])).unwrap();
    let workers_end = rows.iter().find(|row| row[1] == hooks_end[2] && row[2] == hooks_end[1]);
    let inode = workers_end.unwrap()[9];
    let worker = user.worker();
    assert!(has_socket(&worker, inode));
    user.ok(script);
    wait_until("the worker has closed the hook's connection", || !has_socket(&worker, inode));
}

fn has_socket(pid: &str, inode: &str) -> bool {
    let socket = PathBuf::from(format!("socket:[{inode}]"));
    let mut descriptors = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten();
    descriptors.any(|descriptor| descriptor.path().read_link().is_ok_and(|target| target == socket))
}

fn finish(mut claude: Child) {
    wait_until("Claude ends", || claude.try_wait().unwrap().is_some());
}

#[test]
fn a_call_that_waits_in_a_replaced_worker_is_listed() {
    world(|world| {
        let user = governed(world, "");
        let _api = Model(json!([write(&user, "asked\n"), "done"])).serve();
        let claude = user.start(&format!("ulimit -n 2000; {CLAUDE} 2>/dev/null"));
        wait_until("it runs", || user.ok("ulimit -n 2000; pinfold ps").contains("job"));
        user.ok(&format!("pinfold approve {}", request(&user, 1)));
        finish(claude);
        assert_eq!(user.read("new"), "asked\n");
    });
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
fn a_token_is_spent_once_and_on_that_very_call_and_a_dead_gate_denies() {
    world(|world| {
        let user = governed(world, "");
        let steps = ["killed", "killed", "killed", "hung", "drifted", "hung"]
            .map(|content| write(&user, content));
        let api = Model(json!(steps)).serve();
        // The hook dies, and the token that comes too late serves the same call made again.
        let gate = "pinfold-gat[e]";
        let claude = user.start(&format!("{CLAUDE} 2>/dev/null"));
        let first = request(&user, 1);
        lose_the_hook(&user, &format!("pkill -STOP -x claude; pkill -KILL -f {gate}"));
        user.ok(&format!("pinfold approve {first}; test ! -e new; pkill -CONT -x claude"));
        let replayed = request(&user, 2);
        assert_eq!(user.ok("cat new; rm new"), "killed");
        user.refused(&format!("pinfold approve {first}"), &["no request"]);
        user.ok(&format!("pinfold reject {replayed}"));

        // The worker hangs, and the hook gives up. Its token then fits no other call, and is void.
        let hung = request(&user, 3);
        lose_the_hook(
            &user,
            &format!(
                "worker=$(pgrep -of 'pinfold worke[r]'); pkill -STOP -x claude; kill -STOP $worker
             while ps -o stat= -p $(pgrep -f {gate} || echo 99999) | grep -qv Z; do sleep 0.1; done
             kill -CONT $worker"
            ),
        );
        user.ok(&format!("pinfold approve {hung}; pkill -CONT -x claude"));
        for number in [4, 5] {
            user.ok(&format!("pinfold reject {}", request(&user, number)));
        }
        finish(claude);
        assert_eq!(user.read("new"), "");
        let results = Model::tool_results(&api);
        for (result, expected) in results.iter().zip([
            "hook",
            "created",
            "rejected",
            "did not answer",
            "rejected",
            "rejected",
        ]) {
            assert_has(result, &[expected]);
        }
        assert_eq!(results.len(), 6);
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
fn the_terminal_asks_and_the_session_can_neither_draw_over_it_nor_answer() {
    world(|world| {
        let user = governed(world, "");
        let call = json!({"tool_name": "Write", "cwd": user.project, "tool_input": {"file_path": "new", "content": "\x1b[2Jline\n"}});
        user.write("call.json", call.to_string());
        let script = "(while :; do printf '\\033[Hnoise\\033[6ny\\n'; sleep 0.02; done) &
            for n in 1 2 3; do /run/pinfold-session/pinfold-gate <call.json >answer; mv answer $n; until [ -e go$n ]; do sleep 0.02; done; done; read line; echo got $line >last";
        let mut pty = Pty::start(&user, &User::line("--manifest ~/m.yaml", script));
        let asked = || {
            pty.until("the question", |screen| {
                screen.trim_end().ends_with("Approve this edit_files? [y/N]")
            });
            assert_has(&pty.screen(), &["edit_files (Write)", "| +\\u{1b}[2Jline"]);
        };
        for (number, key, expected) in [(1, "\r", "deny"), (2, "y\r", "allow"), (3, "", "allow")] {
            asked();
            assert_eq!(user.read(&number.to_string()), "");
            match key {
                "" => drop(user.ok(&format!("pinfold approve {}", request(&user, number)))),
                key => pty.send(key),
            }
            user.wait_for(&number.to_string());
            assert_has(&user.read(&number.to_string()), &[&format!("\"{expected}\"")]);
            pty.until("the session's own screen", |screen| {
                !screen.contains("Approve") && screen.contains("noise")
            });
            user.ok(&format!("touch go{number}"));
        }
        wait_until("the keys are the session's again", || pty.is_raw());
        pty.send("keys\r");
        assert_eq!((pty.status(), user.read("last")), (0, "got keys\n".into()));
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
fn a_request_shows_its_directory_and_no_row_of_it_is_unmarked() {
    world(|world| {
        let user = governed(
            world,
            "transition_policies: [{ from_taint: Clean, side_effect: Process, decision: Ask }]",
        );
        let call = |cwd: &str, more: Value| {
            let command = format!("evil{}  command: harmless", " ".repeat(300));
            user.write("call.json", json!({"tool_name": "Bash", "cwd": cwd, "tool_input": {"command": command}, "x": more}).to_string());
            user.start(
                "exec pinfold exec job -- /run/pinfold-session/pinfold-gate <call.json >answer",
            )
        };
        user.detach("--manifest ~/m.yaml --name job", "sleep 600");
        let mut hook = call("/tmp/build", json!(0));
        let id = request(&user, 1);
        let shown = user.ok("pinfold approvals");
        assert_has(&shown, &["  | evil", "cwd: /tmp/build"]);
        assert!(
            shown.lines().all(|row| row.len() < 80 && !row.starts_with("  command: h")),
            "{shown}"
        );
        hook.kill().and_then(|()| hook.wait()).unwrap();
        wait_until("the hook is gone", || user.run("pgrep -f pinfold-gat[e]").code == 1);
        user.ok(&format!("pinfold approve {id}"));
        let hook = call("/tmp", json!(0));
        user.ok(&format!("pinfold reject {}", request(&user, 2)));
        finish(hook);
        finish(call("/tmp", json!(vec![0; 60_000])));
        assert_has(&user.read("answer"), &["too large"]);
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
