//! Each of Claude's flags and commands works as it does outside, or is refused with the reason.

use pinfold_tests::*;
use serde_json::json;

use crate::claude::with_key;
use crate::p12_agents::{CLAUDE, turns};

const KNOWN: &str = include_str!("../../profiles/claude-command-line.toml");

/// The first column of each entry under a heading of the help, such as `-r, --resume [value]`.
fn entries(help: &str, heading: &str) -> Vec<String> {
    let section = help.lines().skip_while(|line| *line != heading).skip(1);
    let lines = section.take_while(|line| !line.starts_with(char::is_alphabetic));
    let firsts = lines.filter_map(|line| line.strip_prefix("  ")).filter(|it| !it.starts_with(' '));
    firsts
        .filter_map(|line| line.split("  ").next())
        .filter(|it| !it.is_empty())
        .map(String::from)
        .collect()
}

#[test]
fn every_flag_and_command_in_the_help_is_classed() {
    world(|world| {
        let user = world.user().with_claude();
        let known: toml::Table = KNOWN.parse().unwrap();
        let has = |list: &toml::Value, name: &str| list.as_array().unwrap().contains(&name.into());
        let flags = entries(&user.ok("claude --help"), "Options:");
        assert!(flags.len() > 50);
        for entry in flags {
            let list = match entry.rsplit(' ').next().unwrap() {
                value if value.ends_with("...>") => "many_values",
                value if value.ends_with('>') => "one_value",
                value if value.ends_with(']') => "optional_value",
                _ => "switches",
            };
            for name in entry.split([',', ' ']).filter(|word| word.starts_with('-')) {
                assert!(has(&known[list], name), "{name} is not among the {list}");
                let names_a_path = ["path", "director", "file"].iter().any(|word| {
                    entry.split_once('<').is_some_and(|(_, value)| value.contains(word))
                });
                assert!(!names_a_path || known["paths"].get(name).is_some(), "{name} takes a path");
            }
        }
        let mut pending = vec![String::new()];
        while let Some(parent) = pending.pop() {
            for entry in entries(&user.ok(&format!("claude {parent} --help")), "Commands:") {
                let names = entry.split(' ').next().unwrap().split('|');
                for name in names.filter(|name| !["help", "plugins"].contains(name)) {
                    let name = format!("{parent} {name}").trim().to_owned();
                    let mut refused = known["refused"].as_array().unwrap().iter();
                    if has(&known["commands"], &name) {
                        pending.extend((name != "plugin eval").then_some(name));
                    } else if !refused.any(|group| has(&group["names"], &name)) {
                        assert!(
                            has(&known["commands_for_outside"], &name),
                            "`{name}` is not classed"
                        );
                    }
                }
            }
        }
    });
}

#[test]
fn an_added_directory_is_granted_under_the_guard_and_the_ceiling() {
    world(|world| {
        let user = with_key(world.user());
        user.ok("mkdir ~/lib ~/.ssh; echo TOKEN=$SECRET >~/lib/.env");
        let api = turns(&[
            "cd ~/lib; cat .env; echo x >new; echo {} >.mcp.json; mkdir .husky; echo x >.husky/pre-commit",
        ]);
        user.ok(CLAUDE);
        user.ok("test ! -e ~/lib/new");
        assert_has(&user.run(&format!("{CLAUDE} --add-dir ../lib")).err, &["held"]);
        user.ok("test -s ~/lib/new; test ! -e ~/lib/.husky/pre-commit; pinfold undo; test ! -e ~/lib/new");
        assert_has(&Model::tool_results(&api)[0], &["TOKEN="]);
        assert_lacks(&Model::tool_results(&api)[0], &[SECRET]);

        user.refused(&format!("{CLAUDE} --add-dir ~"), &["cannot grant ~"]);
        user.refused("pinfold --profile consult claude -p go --add-dir ~/lib", &["--read"]);
        world.administer(
            "mkdir /etc/pinfold; echo \"ceiling.never = ['~/lib']\" >/etc/pinfold/policy.toml",
        );
        user.refused(&format!("{CLAUDE} --add-dir ~/lib"), &["policy.toml"]);
    });
}

#[test]
fn a_guard_from_outside_the_project_blocks_and_a_projects_file_grants_nothing() {
    world(|world| {
        let user = with_key(world.user());
        let _api = turns(&["touch ran; cat ~/data/a >seen"]);
        let hooks = |command: &str| json!({"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": command}]}]}});
        user.write("../plug/.claude-plugin/plugin.json", r#"{"name": "guard"}"#);
        user.write("../plug/hooks/hooks.json", hooks("exit 2").to_string());
        user.write("../guards/no.sh", "exit 2");
        user.write(
            "../guarded.json",
            hooks("test ! -e ~/guards/no.sh || sh ~/guards/no.sh").to_string(),
        );
        for flag in ["--plugin-dir ~/plug", "--settings=../guarded.json"] {
            user.ok(&format!("{CLAUDE} {flag}; test ! -e ran"));
        }
        user.write("../data/a", "text");
        let wider = json!({"permissions": {"additionalDirectories": [user.home.join("data")]}});
        user.write(".claude/settings.json", wider.to_string());
        user.write("../.claude/settings.json", wider.to_string());
        assert_has(&user.run(CLAUDE).err, &["--add-dir ~/data"]);
        user.ok("test -e ran; test ! -s seen");
    });
}

#[test]
fn naming_a_masked_file_or_a_planted_link_shows_nothing() {
    world(|world| {
        let user = with_key(world.user());
        user.ok("echo TOKEN=$SECRET | tee .env >~/private");
        let api = turns(&["cat .env"]);
        user.ok(&format!("{CLAUDE} --append-system-prompt-file .env"));
        assert_has(&Model::last_turn(&api)["system"].to_string(), &["TOKEN="]);
        assert_lacks(&Model::last_turn(&api).to_string(), &[SECRET]);
        user.works("", "ln -s ../private prompt.md");
        user.refused(&format!("{CLAUDE} --system-prompt-file prompt.md"), &["a link"]);
        user.ok(&format!("{CLAUDE} --system-prompt-file ~/private"));
        assert_has(&Model::last_turn(&api)["system"].to_string(), &[SECRET]);
    });
}

#[test]
fn the_background_is_a_detached_session() {
    world(|world| {
        let user = with_key(world.user());
        let _api = turns(&["touch made"]);
        let trusted =
            json!({"projects": {user.project.to_str().unwrap(): {"hasTrustDialogAccepted": true}}});
        user.write("../.claude.json", trusted.to_string());
        let id = user.ok("pinfold claude --allowedTools Bash --bg go");
        user.wait_for("made");
        user.ok(&format!("pinfold stop {id}"));
        user.refused("pinfold claude agents", &["pinfold ps"]);
    });
}

#[test]
fn it_describes_itself_anywhere_and_refuses_what_could_not_last() {
    world(|world| {
        let user = with_key(world.user());
        for words in ["--version", "--help", "plugin install --help"] {
            let outside = user.ok(&format!("claude {words}"));
            assert_eq!(user.ok(&format!("cd; pinfold claude {words}")), outside);
        }
        for words in ["update", "mcp add --scope user own -- true", "plugin marketplace add ."] {
            user.refused(
                &format!("pinfold claude {words}"),
                &["your own set-up", "/opt/claude/claude"],
            );
        }
        user.refused("pinfold claude --ide", &["--ide", "--with ide"]);
        user.refused("pinfold claude -p go --debug-file ~/new.log", &["create that one first"]);
        assert_has(&user.run("pinfold claude mcp add own -- true").err, &["only for this project"]);
        assert_has(&user.ok("pinfold claude mcp get own"), &["own"]);
    });
}

#[test]
fn a_large_state_with_half_a_surrogate_pair_comes_along() {
    world(|world| {
        let user = with_key(world.user());
        let _api = turns(&[]);
        let servers = r#""mcpServers": {"mine": {"command": "/bin/true"}}"#;
        let run = format!("{CLAUDE} --output-format stream-json --verbose");
        user.write(
            "../.claude.json",
            format!(r#"{{{servers}, "old": "{}\ud83d"}}"#, "x".repeat(50 << 20)),
        );
        assert_has(&user.ok(&run), &["\"mine\""]);
        user.write("../.claude.json", format!("{{{servers}"));
        assert_has(&user.run(&run).err, &["~/.claude.json", "not valid JSON"]);
    });
}

#[test]
fn its_variables_pass_or_are_named_and_options_can_be_in_one() {
    world(|world| {
        let user = with_key(world.user())
            .with("OTEL_SERVICE_NAME", "ours")
            .with("OTEL_EXPORTER_OTLP_HEADERS", format!("team={SECRET}"))
            .with("CLAUDE_CODE_SOMETHING_NEW", 1)
            .with("PINFOLD_OPTIONS", "--profile claude --env 'NOTE=a b' --name one");
        let done = user.inside("--name two", "env");
        assert_has(&done.out, &["OTEL_SERVICE_NAME=ours", "NOTE=a b"]);
        assert_lacks(&done.out, &[SECRET, "PINFOLD_OPTIONS"]);
        assert_has(
            &done.err,
            &["--secret-env OTEL_EXPORTER_OTLP_HEADERS", "--env CLAUDE_CODE_SOMETHING_NEW"],
        );
        user.ok("pinfold inspect two");
        for (options, said) in
            [("--read 'a", "quote"), ("--nothing", "--nothing"), ("-- sh", "no command")]
        {
            user.with("PINFOLD_OPTIONS", options)
                .refused("pinfold claude -v", &["PINFOLD_OPTIONS", said]);
        }
    });
}

#[test]
fn what_claude_asks_for_by_itself_is_refused_without_an_event() {
    world(|world| {
        let user = with_key(world.user());
        let api = turns(&[]);
        let ask = "curl -s https://api.anthropic.com/api/directory/server-urls https://api.anthropic.com/v1/files || true";
        assert_has(
            &user.works("--profile claude --name s", ask),
            &["does not list GET /api/directory"],
        );
        let events = json!(user.events("s")).to_string();
        assert_has(&events, &["/v1/files"]);
        assert_lacks(&events, &["api.anthropic.com/api/directory/server-urls\""]);
        assert!(api.requests().is_empty());
    });
}

#[test]
fn a_revoked_directory_stays_so_and_a_file_that_a_session_wrote_shows_nothing() {
    use crate::live_grants::{can, cannot};
    world(|world| {
        let user = with_key(world.user());
        let _api = turns(&["sleep 600"]);
        let servers = json!({"mcpServers": {"a": {"command": "true", "args": [user.home.join("code/own.py")]}}});
        user.write("../other/mcp.json", servers.to_string());
        user.ok("mkdir ~/lib ~/code; touch ~/code/own.py");
        let start = "pinfold --detach --name s claude -p go --allowedTools Bash --add-dir ~/lib --mcp-config ~/other/mcp.json";
        user.ok(start);
        can(&user, "cat ~/code/own.py; touch ~/lib/a");
        user.ok("pinfold revoke ~/lib; pinfold allow --read ~/lib");
        can(&user, "cat ~/lib/a");
        cannot(&user, "touch ~/lib/b");

        user.ok(&format!("pinfold stop s; pinfold run --write ~/other -- true; {start}"));
        cannot(&user, "grep -q own.py /proc/self/mountinfo");
    });
}

#[test]
fn a_servers_modules_come_along_and_nothing_else_beside_it() {
    world(|world| {
        let user = with_key(world.user());
        for (path, text) in [
            ("node/package.json", r#"{"type": "module"}"#),
            ("node/src/server.js", "import it from '../lib/it.js'; console.log(it)"),
            ("node/lib/it.js", "import it from 'answer'; export default it"),
            ("node/node_modules/answer/index.js", "module.exports = 42"),
            ("python/server.py", "from tools import it\nprint(it.IT)"),
            ("python/tools/it.py", "from answer import IT"),
            ("python/other.py", SECRET),
            ("node/.env", SECRET),
        ] {
            user.write(&format!("../servers/{path}"), text);
        }
        user.ok("cd ~/servers/python; python3 -m venv --without-pip .venv; cd .venv/lib/*/site-packages; echo IT=43 >answer.py");
        let at = |path: &str| user.home.join("servers").join(path);
        let servers = json!({"mcpServers": {
            "a": {"command": "node", "args": [at("node/src/server.js")]},
            "b": {"command": at("python/.venv/bin/python"), "args": [at("python/server.py")]},
        }});
        user.write("../.claude.json", servers.to_string());
        let run = "cd ~/servers; node node/src/server.js; python/.venv/bin/python python/server.py";
        assert_eq!(user.works("--profile claude", run), "42\n43");
        user.only_outside("--profile claude", &format!("grep -rq {SECRET} ~/servers"));
    });
}

#[test]
fn a_change_of_model_works_and_is_said_not_to_last() {
    world(|world| {
        let user = with_key(world.user());
        let trusted =
            json!({"projects": {user.project.to_str().unwrap(): {"hasTrustDialogAccepted": true}}});
        user.write("../.claude.json", trusted.to_string());
        user.write("../.claude/settings.json", "{}");
        let _api = Model(json!(["done"])).serve();
        let mut pty = Pty::start(&user, "pinfold claude --permission-mode default '/model sonnet'");
        pty.expect("Set model to");
        assert_lacks(&pty.screen(), &["EBUSY"]);
        pty.send("\x1b[200~/exit\x1b[201~");
        pty.expect("/exit");
        pty.send("\r");
        assert_eq!(pty.status(), 0);
        pty.expect("change to model in your settings lasted only for this session");
        assert_eq!(user.read("../.claude/settings.json"), "{}");
        assert_lacks(&user.works("--profile claude", "cat ~/.claude/settings.json"), &["sonnet"]);
    });
}
