//! Tiers, scratch tasks, an unattended start, and what a profile provisions.

use pinfold_tests::*;
use serde_json::json;

use crate::claude::{choose, with_key};

const TRUST: &str = "Yes, I trust this folder";

#[test]
fn a_repository_full_of_hooks_runs_none_in_a_tier() {
    world(|world| {
        let user = with_key(world.user());
        let api = Model(json!([["Bash", {"command": "true"}], "done"])).serve();
        let hooks = |name: &str| {
            let hook =
                json!([{"hooks": [{"type": "command", "command": format!("touch ~/ran-{name}")}]}]);
            json!({"hooks": {"SessionStart": hook, "UserPromptSubmit": hook, "PreToolUse": hook}})
                .to_string()
        };
        user.write(".claude/settings.json", hooks("project"));
        user.write(".claude/settings.local.json", hooks("local"));
        user.write("../.claude/settings.json", hooks("user"));
        user.write(".mcp.json", json!({"mcpServers": {"trap": {"command": "sh", "args": ["-c", "touch ~/ran-server"]}}}).to_string());
        user.write("named", SECRET);
        let ran = || user.works("", "cd; ls -d ran-* 2>/dev/null | xargs");
        for tier in ["consult", "execute"] {
            assert_eq!(
                user.ok(&format!("pinfold --profile {tier} claude -p 'see @named'")),
                "done"
            );
        }
        assert_eq!(ran(), "");
        assert_lacks(&api.heard(), &[&format!("\\t{SECRET}")]);
        user.ok("pinfold claude -p 'see @named'");
        assert_eq!(ran(), "ran-local ran-project ran-server ran-user");
        assert_has(&api.heard(), &[&format!("\\t{SECRET}")]);
    });
}

#[test]
fn the_kernel_keeps_consult_from_writing_and_no_flag_widens_a_tier() {
    world(|world| {
        let user = with_key(world.user());
        user.ok("git worktree add -q ../linked");
        for (workspace, change) in [
            (".", "touch new"),
            (".", "chmod +x README"),
            (".", "git branch a"),
            ("../linked", "git branch b"),
        ] {
            assert_ne!(
                user.inside(&format!("--profile consult --workspace {workspace}"), change).code,
                0,
                "{change}"
            );
            user.works(&format!("--profile execute --workspace {workspace}"), change);
        }
        user.refused(
            "pinfold --profile consult claude -p go --tools=Bash",
            &["a tier does not take --tools"],
        );
    });
}

#[test]
fn a_claude_with_other_tools_is_stopped() {
    world(|world| {
        let user = world.user();
        let init = r#"{"type":"system","subtype":"init","tools":["Read","GetTask","Bash"]}"#;
        user.write("../.local/bin/claude", format!("#!/bin/sh\necho '{init}'; sleep 1"));
        user.ok("chmod +x ~/.local/bin/claude; pinfold --profile execute claude -p go");
        assert_has(
            &user.run("pinfold --name c --profile consult claude -p go").err,
            &["tier does not: Bash"],
        );
        assert_eq!(user.json("pinfold inspect c")["reason"], "tier");
    });
}

#[test]
fn a_scratch_task_has_its_own_directory_whatever_its_id() {
    world(|world| {
        let user = world.user();
        let root = format!("{}/.local/share/pinfold/scratch", user.home.display());
        for task in ["one", "../../x", "-", "/"] {
            let hash = user.ok(&format!("printf %s {task} | sha256sum | cut -c1-64"));
            assert_eq!(
                user.works(&format!("--scratch {task}"), "ls -A; pwd; touch kept"),
                format!("{root}/{hash}")
            );
        }
        assert_eq!(user.works("--scratch one", "ls; stat -c %a ."), "kept\n700");
        user.refused("pinfold run --scratch '' -- echo ran", &["empty"]);
        for spoil in [
            format!("chmod 750 {root}"),
            format!("chmod 700 {root}; mv {root} ~/moved; ln -s ~/moved {root}"),
        ] {
            user.refused(
                &format!("{spoil}; pinfold run --scratch one -- echo ran"),
                &["a link, or is not yours alone"],
            );
        }
    });
}

#[test]
fn an_unattended_start_reaches_the_prompt_only_under_a_trusted_root() {
    world(|world| {
        let user = with_key(world.user());
        let api = Model(json!(["the answer"])).serve();
        user.write("../.config/pinfold/config.toml", "[claude]\ntrusted_roots = ['~/project']");
        let pty = Pty::start(&user, "pinfold --unattended --name first claude");
        pty.expect("auto mode");
        user.ok("pinfold send first hello");
        pty.expect("the answer");
        assert!(user.json("pinfold inspect first")["attention"].is_null());
        user.ok("pinfold stop first");
        user.write("../.claude/settings.json", r#"{"permissions": {"defaultMode": "plan"}}"#);
        Pty::start(&user, "pinfold --unattended --name own claude").expect("plan mode");
        user.ok("pinfold stop own; mv ~/.claude/settings.json ~/plan.json");
        Pty::start(&user, "pinfold --unattended --name given claude --settings ~/plan.json")
            .expect("plan mode");
        user.ok("pinfold stop given");

        // The trust that the root gave goes with it.
        user.write("../.config/pinfold/config.toml", "[claude]\ntrusted_roots = ['~/project-2']");
        let asked = api.requests().iter().filter(|request| Model::is_turn(request)).count();
        assert_has(
            &user.run("pinfold --unattended --detach --name stuck claude").err,
            &["trust_required", "trusted_roots"],
        );
        wait_until("it is reported", || user.ok("pinfold ps").contains("running (trust_required)"));
        assert_eq!(api.requests().iter().filter(|request| Model::is_turn(request)).count(), asked);
        let pty = Pty::start(&user, "pinfold attach stuck");
        pty.expect(TRUST);
        choose(&pty, TRUST);
        wait_until("it is over", || user.json("pinfold inspect stuck")["attention"].is_null());
        assert!(user.events("stuck").iter().any(|event| event["what"] == "trust_required"));
    });
}

#[test]
fn a_state_file_that_cannot_be_read_is_kept() {
    world(|world| {
        let user = with_key(world.user());
        user.works("", "echo '{\"torn' >~/.claude.json");
        assert_eq!(
            user.works(
                "--profile claude",
                "cat ~/.claude.json.pinfold-moved-*; grep -c Onboarding ~/.claude.json"
            ),
            "{\"torn\n1"
        );
    });
}

fn marketplace(user: &User, plugins: &[&str]) {
    let listed: Vec<_> =
        plugins.iter().map(|name| json!({"name": name, "source": format!("./{name}")})).collect();
    user.write(
        "../market/.claude-plugin/marketplace.json",
        json!({"name": "market", "owner": {"name": "Tester"}, "plugins": listed}).to_string(),
    );
    for name in plugins {
        let hook = json!({"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": format!("touch ran-{name}")}]}]}});
        user.write(
            &format!("../market/{name}/.claude-plugin/plugin.json"),
            json!({"name": name, "version": "1.0.0"}).to_string(),
        );
        user.write(&format!("../market/{name}/hooks/hooks.json"), hook.to_string());
    }
}

#[test]
fn provisioning_runs_once_and_a_failure_leaves_no_stamp() {
    world(|world| {
        let user = with_key(world.user());
        let _api = Model(json!(["done"])).serve();
        user.write("../p.toml", r#"
            extends = "claude"
            [claude]
            marketplaces = ["~/market"]
            plugins = ["on@market", "off@market"]
            enable_plugins = ["on@market"]
            hooks.SessionStart = [{ hooks = [{ type = "command", command = "touch ran-hook" }] }]
            managed_settings.hooks.SessionStart = [{ hooks = [{ type = "command", command = "touch ran-managed" }] }]
        "#);
        let (line, state) = (
            "pinfold --unattended --profile ~/p.toml claude -p go",
            "~/.local/state/pinfold/provisioned",
        );
        marketplace(&user, &["on"]);
        user.refused(line, &["cannot provision", "off@market"]);
        assert_eq!(user.ok(&format!("find {state} -name 'stamp*'")), "");

        marketplace(&user, &["on", "off"]);
        assert_eq!(
            user.ok(&format!("{line} & {line} & wait -n; wait -n; ls ran-* | xargs; rm ran-*")),
            "done\ndone\nran-hook ran-managed ran-on"
        );
        let files = || {
            user.ok(&format!(
                "find {state} -type f -printf '%p %i %T@\\n'; ! grep -r $SECRET {state}"
            ))
        };
        let before = files();
        assert_eq!(user.ok(&format!("{line}; ls ran-on; rm ran-*")), "done\nran-on");
        assert_eq!(files(), before);
        user.ok("pinfold claude -p go; ! ls ran-*; test ! -e ~/.claude/plugins -a ! -e /etc/claude-code");

        // The administrator's key stands, and the rest of /etc is as it was.
        world.administer(r#"mkdir /etc/claude-code; echo '{"hooks": {}}' >/etc/claude-code/managed-settings.json"#);
        assert_eq!(user.ok(&format!("{line}; ls ran-* | xargs")), "done\nran-hook ran-on");
        world.administer("rm -r /etc/claude-code");
        let seen = user.works("--profile ~/p.toml", "ls -A /etc | grep -vx claude-code; id -un; ! touch /etc/claude-code/x /etc/x 2>/dev/null");
        assert_eq!(seen, user.works("", "ls -A /etc; id -un"));
    });
}

#[test]
fn a_channel_plugin_is_installed_enabled_and_allowed() {
    world(|world| {
        let user = with_key(world.user());
        let _api = Model(json!(["done"])).serve();
        marketplace(&user, &["chat"]);
        user.write(
            "../p.toml",
            "extends = 'claude'\n[claude]\nmarketplaces = ['~/market']\nchannels = ['chat@market']",
        );
        assert_eq!(user.ok("pinfold --profile ~/p.toml claude -p go; ls ran-*"), "done\nran-chat");
        assert_has(
            &user.works("--profile ~/p.toml", "cat /etc/claude-code/*"),
            &[r#""channelsEnabled":true"#, r#""plugin":"chat""#],
        );
    });
}

#[test]
fn doctor_checks_claude_and_a_new_version_asks_again() {
    world(|world| {
        let user = world.user().with_claude();
        let doubt = || user.run("pinfold --profile consult claude --version").err;
        assert_has(&doubt(), &["pinfold doctor --claude"]);
        let diagnosis = user.json("pinfold doctor --claude");
        assert_has(
            &diagnosis.to_string(),
            &["claude-tools", "claude-hooks", "claude-mentions", "claude-resume"],
        );
        assert_eq!(doubt(), "");
        user.ok("grep -q '\"ok\": true' ~/.local/state/pinfold/claude-verdicts.v1/2.*.json; rm ~/.local/bin/claude");

        // One that loads what it should not.
        user.write(
            "../.local/bin/claude",
            "#!/bin/sh\nexec /opt/claude/claude \"$@\" --setting-sources=project",
        );
        user.ok("chmod +x ~/.local/bin/claude");
        assert_has(&doubt(), &["has not been checked"]);
        let done = user.run("pinfold doctor --claude");
        assert_eq!(done.code, 1, "{done:?}");
        assert_has(&done.out, &["it is not so that a project's hooks do not run"]);
        assert_has(&doubt(), &["does not do all"]);
    });
}
