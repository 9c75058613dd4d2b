//! The real Claude Code CLI, confined, against a scripted model.

use std::time::Duration;

use pinfold_tests::*;
use serde_json::json;

const KEY: &str = "sk-ant-api03-made-up-canary-5d1e8b";

pub fn with_key(user: User) -> User {
    user.with_claude().with("ANTHROPIC_API_KEY", KEY).with("ANTHROPIC_BASE_URL", Model::URL)
}

/// Claude undoes a key that comes just after a question appears, about 130 ms later. Nothing shows
/// that a key has been accepted, so this is how long a selection must last before it counts.
const SELECTION_LASTS: Duration = Duration::from_millis(300);

/// Picks an answer to one of Claude's questions.
pub fn choose(pty: &Pty, option: &str) {
    let selected = || pty.screen().lines().rfind(|line| line.contains('❯')).map(String::from);
    let is_selected = || selected().is_some_and(|line| line.contains(option));
    wait_until(&format!("{option} stays selected"), || {
        if !is_selected() {
            let before = selected();
            pty.send_until("\x1b[B", "the selection moves", || selected() != before);
        }
        !happens_within(SELECTION_LASTS, || !is_selected())
    });
    pty.send_until("\r", "the question is gone", || !pty.screen().contains(option));
}

/// Answers Claude's first question, and waits for its prompt.
pub fn trust_the_project(pty: &Pty) {
    pty.expect("Yes, I trust this folder");
    choose(pty, "Yes, I trust");
    pty.until("the prompt", |screen| screen.contains(&"─".repeat(120)));
}

fn does_a_job(user: User) {
    let user = with_key(user);
    user.ok("mkdir ~/.ssh; echo $SECRET >~/.ssh/id; mkdir .claude; echo '{\"sandbox\": {\"enabled\": true}}' >.claude/settings.json");
    let readme = user.project.join("README");
    let api = Model(json!([
        ["Read", {"file_path": readme}],
        ["Edit", {"file_path": readme, "old_string": "hello", "new_string": "goodbye"}],
        ["Grep", {"pattern": "goodbye"}],
        ["Bash", {"command": "python3 -c 'print(6 * 7)' && git commit -qam edited"}],
        ["Bash", {"command": "env; cat ~/.ssh/id"}],
        "all done",
    ]))
    .serve();
    let done = user.run(
        "pinfold claude -p go --tools Read,Edit,Grep,Bash --permission-mode bypassPermissions",
    );
    assert_eq!((done.code, done.out.as_str(), done.err.lines().count()), (0, "all done", 1));
    assert_has(&done.err, &["changed 1 file (README) and the repository"]);
    assert_eq!(
        user.ok("git log -1 --format=%an/%s; git show HEAD:README"),
        "Tester/edited\ngoodbye"
    );

    let results = Model::tool_results(&api);
    for (result, expected) in
        results.iter().zip(["hello", "updated", "README", "42", "No such file"])
    {
        assert_has(result, &[expected]);
    }
    assert_has(&results[4], &["ANTHROPIC_API_KEY=sk-ant-"]);
    assert_lacks(&results[4], &[SECRET]);
    assert!(
        api.requests()
            .iter()
            .filter(|request| Model::is_turn(request))
            .all(|turn| turn.header("x-api-key") == KEY)
    );
}

#[test]
fn does_a_job_without_the_daemon() {
    world(|world| does_a_job(world.user()));
}

#[test]
#[ignore = "needs root"]
fn does_a_job_through_the_daemon() {
    world(|world| {
        let _daemon = world.daemon();
        does_a_job(world.user());
    });
}

#[test]
#[ignore = "needs root"]
fn does_a_job_for_root() {
    world(|world| does_a_job(world.root()));
}

#[test]
fn the_users_own_set_up_comes_along_read_only() {
    world(|world| {
        let user = with_key(world.user());
        world.administer("mkdir /etc/claude-code; echo '{\"env\": {\"MANAGED\": \"by-the-company\"}}' >/etc/claude-code/managed-settings.json");
        user.write("../.claude/CLAUDE.md", "My own instructions.");
        user.write("../.claude/commands/mine.md", "A command.");
        user.write(
            "../skills/linked/SKILL.md",
            "---\nname: linked\ndescription: A skill from elsewhere\n---\n",
        );
        user.write("../hook.sh", "echo from-my-hook");
        let hooks = json!({"UserPromptSubmit": [{"hooks": [{"type": "command", "command": "sh ~/hook.sh"}]}]});
        user.write(
            "../.claude/settings.json",
            json!({"hooks": hooks, "env": {"MINE": "set", "MY_TOKEN": SECRET}}).to_string(),
        );
        user.write("../server.py", r#"
import json, sys
for line in sys.stdin:
    call = json.loads(line)
    result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"},
              "tools": [{"name": "probe", "inputSchema": {"type": "object"}}]}
    if "id" in call: print(json.dumps({"jsonrpc": "2.0", "id": call["id"], "result": result}), flush=True)"#);
        user.write("../market/.claude-plugin/marketplace.json", json!({"name": "market", "owner": {"name": "Example"}, "plugins": [{"name": "extra", "source": "./extra"}]}).to_string());
        user.write("../market/extra/commands/plugged.md", "A plugin's command.");
        user.ok("mkdir ~/.claude/skills; ln -s ~/skills/linked ~/.claude/skills; export CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1
                 claude plugin marketplace add ~/market; claude plugin install extra@market
                 claude mcp add --scope user own -e API_KEY=$SECRET -- python3 ~/server.py");

        let probe = format!(
            "echo $MINE $MANAGED; echo x >>~/.claude/CLAUDE.md; grep -rl '{}[b]' ~",
            &SECRET[..SECRET.len() - 1]
        );
        let api = Model(json!([["Bash", {"command": probe}], "done"])).serve();
        let done = user.run("pinfold claude -p go --allowedTools Bash --permission-mode bypassPermissions --output-format stream-json --verbose");
        assert_has(&done.out, &["\"mine\"", "\"linked\"", "extra:plugged", "mcp__own__probe"]);
        assert_has(&done.err, &["stays outside", "MY_TOKEN", "API_KEY, for the MCP server own"]);
        assert_has(&api.heard(), &["My own instructions.", "from-my-hook"]);
        let result = &Model::tool_results(&api)[0];
        assert_has(result, &["set by-the-company", "Read-only file system"]);
        assert_lacks(result, &["json"]);
    });
}

#[test]
fn a_conversation_resumes_in_a_later_session() {
    world(|world| {
        let user = with_key(world.user());
        let api = Model(json!(["first answer", "second answer"])).serve();
        let id = "0b5f9a1e-3c47-4d6a-8e21-7a9c0d4b6f13";
        assert_eq!(
            user.ok(&format!("echo remember-me | pinfold claude -p --session-id {id}")),
            "first answer"
        );
        assert_eq!(user.ok(&format!("pinfold claude -p --resume {id} -- again")), "second answer");
        assert_has(&Model::last_turn(&api).to_string(), &["remember-me"]);
        assert_eq!(user.ok("test ! -e ~/.claude.json; ls -A ~/.claude"), "projects");
    });
}

#[test]
fn the_interactive_screen_works_and_answers_last() {
    world(|world| {
        let user = with_key(world.user());
        let call = json!(["Bash", {"command": "python3 -c 'print(6 * 7)'"}]);
        let api = Model(json!([call, "the answer is in"])).serve();
        let mut pty = Pty::start(&user, "pinfold claude --permission-mode manual");
        // The first question is the one that is the user's to answer.
        pty.expect("Yes, I trust this folder");
        choose(&pty, "Yes, I trust");
        let rule_of = |columns: usize| {
            move |screen: &str| {
                screen.split(|c| c != '─').any(|rule| rule.chars().count() == columns)
            }
        };
        pty.until("the prompt", rule_of(120));
        pty.resize(40, 90);
        pty.until("a narrower prompt", rule_of(90));
        pty.send("go");
        pty.expect("go");
        pty.send("\r");
        pty.expect("ask again");
        choose(&pty, "ask again");
        pty.expect("the answer is in");
        pty.send("\x03");
        pty.expect("again to exit");
        pty.send("\x03");
        assert_eq!(pty.status(), 0);
        assert_lacks(&pty.screen(), &["pinfold:"]);

        // The answer holds in the next session, and not for a Claude outside.
        user.ok("test ! -e .claude/settings.local.json; pinfold claude -p again");
        assert_has(&Model::tool_results(&api)[0], &["42"]);
        user.ok("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 claude -p again");
        assert_lacks(&Model::tool_results(&api)[0], &["42"]);
    });
}

/// `options` are pinfold's.
fn keeps_the_main_checkouts_rules(user: User, options: &str) {
    let mut user = with_key(user).with("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", 1);
    let allow = json!(["Bash", format!("Bash(curl -H 'Authorization: Bearer {SECRET}')")]);
    let permissions = json!({"allow": allow, "deny": ["Bash(touch:*)", "Read(/README)"]});
    let local = user.project.join(".claude/settings.local.json");
    let settings = json!({"permissions": permissions, "env": {"FRUIT": SECRET}});
    user.write(".claude/settings.local.json", settings.to_string());
    user.ok("git worktree add -q ../tree");
    user.project = user.home.join("tree");
    let api = Model(json!([
        ["Bash", {"command": "touch denied"}],
        ["Read", {"file_path": user.project.join("README")}],
        ["Bash", {"command": "python3 -c 'open(\"allowed\", \"w\")'"}],
        "done",
    ]))
    .serve();
    let run = |program: &str| {
        let done = user.run(&format!("rm -f allowed; {program} -p go --permission-mode manual"));
        assert_eq!(done.out, "done", "{}", done.err);
        let was_read = Model::tool_results(&api)[1].contains("hello");
        (user.ok("ls"), was_read, done.err)
    };
    let (files, was_read, _) = run("claude");
    assert_eq!((files.as_str(), was_read), ("README\nallowed", false));
    let confined = format!("pinfold {options} claude");
    let (files, was_read, said) = run(&confined);
    assert_eq!((files.as_str(), was_read), ("README\nallowed", false));
    assert_has(&said, &["env, in ~/project/.claude/settings.local.json"]);
    let look = format!("cat {} ~/.claude/settings.json || true", local.display());
    let seen = user.works(&format!("--profile claude {options}"), &look);
    assert_has(&seen, &["Bash(touch:*)"]);
    assert_lacks(&seen, &[SECRET]);

    std::fs::write(&local, r#"{"permissions": {"allow": ["Bash"]}}"#).unwrap();
    let (files, was_read, _) = run(&confined);
    assert_eq!((files.as_str(), was_read), ("README\nallowed\ndenied", true));
}

#[test]
fn the_main_checkouts_rules_hold_in_a_linked_work_tree() {
    world(|world| keeps_the_main_checkouts_rules(world.user(), ""));
}

#[test]
fn the_main_checkouts_rules_hold_without_mounts() {
    world(|world| {
        crate::reduced::as_a_container(world);
        let user = world.user();
        user.require_landlock_abi(4);
        keeps_the_main_checkouts_rules(user, "--allow-reduced");
    });
}
