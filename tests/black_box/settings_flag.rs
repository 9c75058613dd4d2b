//! A login that the caller gives Claude in `--settings` is brokered or refused, and never enters a session.

use pinfold_tests::*;
use serde_json::{Value, json};

use crate::claude::with_key;
use crate::p12_agents::{CLAUDE, turns};

const GATEWAY: &str = "127.0.0.1:9099";

/// Its agent prints all that it can find of its settings.
fn gateway() -> Server {
    let look = "env; cat ~/.claude/*.json ~/dotfiles/*; cat /proc/*/cmdline; echo looked";
    Model(json!([["Bash", {"command": look}], "done"])).serve_at(GATEWAY)
}

fn choosing_the_gateway() -> Value {
    json!({"model": "works-model", "env": {
        "ANTHROPIC_BASE_URL": format!("http://{GATEWAY}"),
        "ANTHROPIC_AUTH_TOKEN": format!("work-{SECRET}"),
        "ANTHROPIC_API_KEY": "",
        "GREETING": "hello",
    }})
}

/// The credentials of the last request for an answer.
fn credentials(api: &Server) -> [String; 2] {
    let request = api.requests().into_iter().rfind(Model::is_turn).unwrap();
    ["authorization", "x-api-key"].map(|name| request.header(name).to_string())
}

#[test]
fn its_login_reaches_its_gateway_as_it_does_outside_and_the_session_never_has_it() {
    world(|world| {
        let user = with_key(world.user());
        let (usual, gateway) = (turns(&[]), gateway());
        user.write("../.claude/work.json", format!("\u{feff}{:#}\r\n", choosing_the_gateway()));
        user.ok("mkdir ~/dotfiles; cp ~/.claude/work.json ~/dotfiles; ln -s ~/dotfiles/work.json ~/.claude/link.json");
        user.ok("claude -p go --permission-mode bypassPermissions --settings ~/.claude/work.json");
        let outside = credentials(&gateway);
        assert_eq!(outside, [format!("Bearer work-{SECRET}"), String::new()]);
        assert_has(&Model::tool_results(&gateway)[0], &[SECRET]);

        user.ok("iconv -f UTF-8 -t UTF-16LE ~/.claude/work.json >~/.claude/wide.json");
        for flag in [
            "--settings ~/.claude/work.json",
            "--settings=../.claude/link.json",
            "--settings ~/.claude/wide.json",
        ] {
            assert_eq!(user.ok(&format!("{CLAUDE} {flag}")), "done", "{flag}");
            assert_eq!(credentials(&gateway), outside, "{flag}");
            assert_eq!(Model::last_turn(&gateway)["model"], "works-model");
            let seen = &Model::tool_results(&gateway)[0];
            assert_has(seen, &["GREETING=hello", "looked"]);
            assert_lacks(seen, &[SECRET]);
        }
        assert!(usual.requests().is_empty());
    });
}

#[test]
fn an_empty_key_in_the_users_own_settings_keeps_the_shells_key_from_the_gateway() {
    world(|world| {
        let (user, gateway) = (with_key(world.user()), gateway());
        user.write("../.claude/settings.json", choosing_the_gateway().to_string());
        user.ok(CLAUDE);
        assert_eq!(credentials(&gateway), [format!("Bearer work-{SECRET}"), String::new()]);
    });
}

#[test]
fn settings_that_are_left_out_or_overridden_choose_no_login() {
    world(|world| {
        let (user, usual, gateway) = (with_key(world.user()), turns(&[]), gateway());
        user.write("../.claude/settings.json", choosing_the_gateway().to_string());
        for claude in ["claude -p go", CLAUDE] {
            user.ok(&format!("{claude} --setting-sources project"));
        }
        assert!(gateway.requests().is_empty());

        user.write("../.claude/settings.json", r#"{"apiKeyHelper": "echo from-the-helper"}"#);
        user.write("../.claude/plain.json", r#"{"apiKeyHelper": ""}"#);
        for claude in ["claude -p go", CLAUDE] {
            user.ok(&format!("{claude} --settings ~/.claude/plain.json"));
        }
        assert_lacks(&usual.heard(), &["from-the-helper", "stand-in"]);
        user.ok(CLAUDE);
        assert_has(&usual.heard(), &["from-the-helper"]);
    });
}

#[test]
fn a_login_that_could_come_from_a_project_is_refused_and_its_helper_never_runs() {
    world(|world| {
        let (user, api) = (with_key(world.user()), turns(&[]));
        let helper = json!({"apiKeyHelper": "touch ~/ran; echo from-the-helper"});
        for (settings, name) in [(choosing_the_gateway(), "ANTHROPIC_"), (helper, "apiKeyHelper")] {
            let user = user.with("JSON", &settings);
            for file in ["ours.json", "../clone/theirs.json", "../.claude/plugins/a.json"] {
                user.write(file, settings.to_string());
                user.refused(&format!("{CLAUDE} --settings {file}"), &[name, "your environment"]);
            }
            user.ok("ln -sf ~/project/ours.json ~/.claude/link.json");
            user.refused(
                &format!("{CLAUDE} --settings ~/.claude/link.json"),
                &[name, "leads to ~/project/ours.json"],
            );
            for words in [
                "--settings \"$JSON\"",
                "\"--settings=$JSON\" --settings {}",
                "--managed-settings \"$JSON\"",
            ] {
                user.refused(&format!("{CLAUDE} {words}"), &[name]);
            }
        }
        assert!(api.requests().is_empty());
        user.ok(&format!("test ! -e ~/ran; mv ours.json ~/.claude; {CLAUDE} --settings ~/.claude/ours.json; test -e ~/ran"));
    });
}

#[test]
fn a_later_grant_cannot_make_its_helper_writable() {
    world(|world| {
        let user = with_key(world.user());
        let _api = turns(&["touch began; until test -e go; do sleep 0.1; done"]);
        user.write("../.claude/work.json", r#"{"apiKeyHelper": "sh ~/keys/print.sh"}"#);
        user.write("../keys/print.sh", "echo from-the-helper");
        user.ok("mkdir ~/other");
        let mut session = user.start(&format!("{CLAUDE} --settings ~/.claude/work.json"));
        wait_until("it is at work", || user.project.join("began").exists());
        assert_has(&user.run("pinfold allow --write ~/keys").err, &["print.sh"]);
        user.ok("! pinfold allow --list | grep keys; pinfold allow --write ~/other; touch go");
        assert!(session.wait().unwrap().success());
    });
}

#[test]
fn the_user_is_told_once_of_a_login_in_the_projects_settings() {
    world(|world| {
        let user = with_key(world.user());
        user.write(".claude/settings.json", r#"{"env": {"ANTHROPIC_API_KEY": "", "A": "b"}}"#);
        let start = || user.inside("--profile claude", "true").err;
        assert_lacks(&start(), &["not brokered"]);
        user.write(".claude/settings.local.json", choosing_the_gateway().to_string());
        assert_has(&start(), &["in ~/project/.claude/settings.local.json is not brokered"]);
        assert_lacks(&start(), &["not brokered"]);
    });
}

#[test]
fn a_file_leaves_the_profiles_hooks_on_and_claudes_own_sandbox_off() {
    world(|world| {
        let user = with_key(world.user());
        let _api = turns(&["touch ran"]);
        user.write(
            "../.claude/own.json",
            r#"{"sandbox": {"enabled": true, "failIfUnavailable": true}}"#,
        );
        user.write(
            "../.config/pinfold/profiles/claude.toml",
            "extends = 'claude'\nclaude.hooks.Stop = [{ hooks = [{ type = 'command', command = 'touch stopped' }] }]\n",
        );
        user.ok(&format!("{CLAUDE} --settings ~/.claude/own.json; rm ran stopped"));
        user.ok("echo \"arguments.claude = ['--settings', '{}']\" >>~/.config/pinfold/profiles/claude.toml");
        user.ok(&format!("{CLAUDE}; rm ran stopped"));
        user.write("own.json", "{}");
        assert_has(
            &user.run(&format!("{CLAUDE} --settings own.json")).err,
            &["the profile's hooks"],
        );
    });
}

/// Each of these flags may cover its file with a changed copy.
const COVERING_FLAGS: [&str; 2] = ["--settings", "--mcp-config"];

fn with_a_private_file(world: &TestHost, file: &str) -> User {
    let user = with_key(world.user());
    let headers = json!({"Authorization": "Bearer 0123456789abcdef0123456789"});
    let server = json!({"type": "http", "url": "https://mcp.example.com", "headers": headers});
    let private = json!({"note": "for-no-session", "mcpServers": {"own": server}, "apiKeyHelper": "touch ~/ran; echo key"});
    user.write(file, private.to_string());
    user
}

#[test]
fn a_chain_of_links_that_is_too_long_to_follow_shows_and_runs_nothing() {
    world(|world| {
        let user = with_a_private_file(world, "../private.json");
        user.ok("ln -s ../private.json 40; for n in {0..39}; do ln -s $((n + 1)) $n; done
                 mkdir ~/.claude; ln -s ~/project/1 ~/.claude/link.json");
        let api = turns(&["cat 40 ~/private.json"]);
        for words in ["--mcp-config 0", "--settings 0", "--settings ~/.claude/link.json"] {
            user.run(&format!("{CLAUDE} {words}"));
            assert_lacks(&api.heard(), &["for-no-session"]);
            user.ok("test ! -e ~/ran");
        }
        user.ok(&format!("{CLAUDE} --mcp-config ~/private.json"));
        assert_has(&api.heard(), &["for-no-session"]);
    });
}

#[test]
fn a_file_that_the_policy_forbids_is_refused() {
    world(|world| {
        let user = with_a_private_file(world, "../.claude/work.json");
        let _api = turns(&[]);
        let lines = COVERING_FLAGS.map(|flag| format!("{CLAUDE} {flag} ~/.claude/work.json"));
        lines.iter().for_each(|line| drop(user.ok(line)));
        world.administer(
            "mkdir /etc/pinfold; echo \"ceiling.never = ['~/.claude/work.json']\" >/etc/pinfold/policy.toml",
        );
        user.ok("rm ~/ran");
        for line in lines {
            user.refused(&line, &["work.json"]);
        }
        user.ok("test ! -e ~/ran");
    });
}

#[test]
fn a_file_that_is_broken_or_given_to_both_flags_shows_no_key() {
    world(|world| {
        let (user, gateway) = (with_key(world.user()), gateway());
        let mut settings = choosing_the_gateway();
        settings["mcpServers"] =
            json!({"own": {"command": "true", "env": {"GITHUB_TOKEN": SECRET}}});
        let file = "~/.claude/work.json";
        user.write("../.claude/work.json", settings.to_string().replace("}}", "},}"));
        user.refused(&format!("{CLAUDE} --settings {file}"), &[file, "not valid JSON"]);

        user.write("../.claude/work.json", settings.to_string());
        user.ok(&format!("{CLAUDE} --settings {file} --mcp-config {file} {file}"));
        let seen = &Model::tool_results(&gateway)[0];
        assert_has(seen, &["GITHUB_TOKEN", "looked"]);
        assert_lacks(seen, &[SECRET]);
    });
}
