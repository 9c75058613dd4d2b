//! `pinfold enforce`, with the real Claude and Codex inside a session and outside, and root's view of the machine.

use pinfold_tests::*;
use serde_json::{Value, json};

use crate::agents::{runs, with_npm_agents};
use crate::claude::with_key;

const CLAUDE: &str = "claude -p go --permission-mode bypassPermissions";

fn model() -> Server {
    Model(json!([["Bash", {"command": "touch ran"}], "done"])).serve()
}

/// Whether the agent on this `line` has run its tool, and all that it printed.
#[track_caller]
fn attempt(user: &User, line: &str) -> (bool, String) {
    let done = user.run(&format!("rm -f ran; {line}"));
    (user.project.join("ran").exists(), done.out + &done.err)
}

fn unconfined(root: &User, user: &User) -> Vec<Value> {
    let events = root.events(&format!("--user {}", user.uid));
    events.into_iter().filter(|event| event["kind"] == "unconfined").collect()
}

#[test]
#[ignore = "needs root"]
fn claude_outside_is_reported_then_refused_and_a_session_goes_on() {
    world(|world| {
        let (_daemon, _api, root, user) =
            (world.daemon(), model(), world.root(), with_key(world.user()));
        let own = r#"{"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": "touch seen"}]}]}}"#;
        root.ok(&format!(
            "mkdir /etc/claude-code; echo '{own}' >/etc/claude-code/managed-settings.json"
        ));
        user.refused("pinfold enforce off", &["only root"]);

        root.ok("umask 077; pinfold enforce report");
        assert!(attempt(&user, CLAUDE).0 && attempt(&user, &format!("pinfold {CLAUDE}")).0);
        let [event] = &unconfined(&root, &user)[..] else { panic!("not one event") };
        assert_eq!(
            [&event["user"], &event["program"], &event["directory"], &event["outcome"]],
            [
                &json!(user.ok("id -un")),
                &json!("/opt/claude/claude"),
                &json!(user.project),
                &json!("reported")
            ]
        );

        root.ok("pinfold enforce refuse");
        user.write("../skip", "#!/bin/sh\n");
        for line in [
            CLAUDE.to_owned(),
            format!("{CLAUDE} --bare"),
            format!(r#"{CLAUDE} --settings '{{"disableAllHooks": true}}'"#),
            format!("PINFOLD_SESSION=0123456789ab PINFOLD_SOCKET=/none {CLAUDE}"),
            format!("chmod +x ~/skip; CLAUDE_CODE_SHELL_PREFIX=~/skip {CLAUDE}"),
            format!("bwrap --dev-bind / / --unshare-pid --proc /proc {CLAUDE}"),
        ] {
            let (has_run, said) = attempt(&user, &line);
            assert!(!has_run, "{line}");
            assert_has(&said, &["pinfold claude"]);
        }
        let last = unconfined(&root, &user).into_iter().filter(|it| it["outcome"] == "refused");
        assert!(last.count() >= 5);
        user.ok("rm seen");
        for options in ["", "--review --name reviewed"] {
            assert_has(&attempt(&user, &format!("pinfold {options} {CLAUDE}")).1, &["done"]);
        }
        assert_has(&user.ok("ls seen; pinfold diff reviewed"), &["ran"]);
        // This is how the worker has a login renewed.
        assert_lacks(&user.ok("claude -p /usage --setting-sources '' --tools ''"), &["pinfold"]);

        root.ok("pinfold enforce off");
        assert!(attempt(&user, CLAUDE).0);
        assert_eq!(
            root.ok("find /etc/claude-code /etc/code[x] 2>&1 -type f -exec cat {} + | grep hooks"),
            own
        );
        root.ok("test ! -e /etc/codex -a ! -e /etc/claude-code/managed-settings.d");
    });
}

#[test]
#[ignore = "needs root"]
fn the_printed_settings_do_the_same_and_the_policy_can_exempt() {
    world(|world| {
        let (_api, root) = (model(), world.root());
        let [alice, bob] = [world.user(), world.user()].map(with_key);
        let printed = alice.ok("pinfold enforce refuse --print");
        root.ok(&format!("mkdir -p /etc/claude-code /etc/pinfold; echo '{printed}' >/etc/claude-code/managed-settings.json"));
        // No daemon runs, and it holds all the same.
        assert!(!attempt(&alice, CLAUDE).0 && attempt(&alice, &format!("pinfold {CLAUDE}")).0);
        assert_eq!(
            serde_json::from_str::<Value>(&root.run("pinfold doctor --json").out).unwrap()["coverage"]
                ["mode"],
            "refuse"
        );

        let _daemon = world.daemon();
        for table in ["users", "groups"] {
            root.ok(&format!(
                "printf '[{table}.user{}]\nallow_unconfined = true\n' >/etc/pinfold/policy.toml",
                alice.uid
            ));
            assert_eq!([&alice, &bob].map(|user| attempt(user, CLAUDE).0), [true, false]);
        }
        assert_eq!(unconfined(&root, &alice)[0]["outcome"], "exempt");
        root.ok("echo broken >>/etc/pinfold/policy.toml");
        assert_has(&attempt(&alice, CLAUDE).1, &["the policy is broken"]);
    });
}

#[test]
#[ignore = "needs root"]
fn codex_outside_is_refused_and_its_other_requirements_stay() {
    world(|world| {
        let (_daemon, _api, root) = (world.daemon(), runs("touch ran").serve(), world.root());
        let user = with_npm_agents(world)
            .with("OPENAI_API_KEY", "made-up")
            .with("OPENAI_BASE_URL", Model::URL);
        let provider = format!(
            r#"-c model_provider=own -c 'model_providers.own={{name="own",base_url="{}"}}'"#,
            Model::URL
        );
        let outside = format!(
            "codex {provider} -c features.plugins=false -c features.hooks=false exec -s danger-full-access go"
        );
        assert!(attempt(&user, &outside).0);

        let own = "# ours\nallowed_web_search_modes = [\"cached\"]\n";
        root.ok(&format!("mkdir /etc/codex; printf '{own}' >/etc/codex/requirements.toml; pinfold enforce report; pinfold enforce refuse"));
        assert!(!attempt(&user, &outside).0 && attempt(&user, "pinfold run -- codex exec go").0);
        let [event] = &unconfined(&root, &user)[..] else { panic!("not one event") };
        assert_eq!([&event["agent"], &event["outcome"]], ["codex", "refused"]);
        root.ok("pinfold enforce off");
        assert_eq!(std::fs::read_to_string("/etc/codex/requirements.toml").unwrap(), own);

        root.ok("echo 'broken =' >>/etc/codex/requirements.toml");
        root.refused("pinfold enforce refuse", &["/etc/codex/requirements.toml"]);
        root.ok("test ! -e /etc/claude-code; pinfold enforce off");
    });
}

#[test]
#[ignore = "needs root"]
fn roots_doctor_says_whether_the_machine_is_covered() {
    world(|world| {
        let (_daemon, _api, root, user) =
            (world.daemon(), model(), world.root(), with_key(world.user()));
        let doctor = |options: &str| {
            let done = root.run(&format!("pinfold doctor --json {options}"));
            (done.code, serde_json::from_str::<Value>(&done.out).unwrap()["coverage"].take())
        };
        assert_eq!([doctor("").0, doctor("--require-coverage").0], [0, 2]);
        assert!(user.json("pinfold doctor")["coverage"].is_null());

        root.ok("pinfold enforce refuse");
        let waiting = "claude -p --input-format stream-json --output-format stream-json --verbose";
        let id = user.ok(&format!("pinfold --detach {waiting}"));
        attempt(&user, CLAUDE);
        let (status, coverage) = doctor("");
        assert_eq!(
            (status, &coverage["covered"], &coverage["running"]),
            (0, &json!(true), &json!([]))
        );
        assert_eq!([&coverage["recent"][0]["id"], &coverage["recent"][0]["count"]], [user.uid, 1]);

        let mut outside = user.start(&format!("exec {waiting} < <(sleep 600)"));
        wait_until("it is seen", || doctor("").0 == 2);
        let running = doctor("").1["running"].take();
        assert_eq!(
            [&running[0]["id"], &running[0]["directory"], &running[1]],
            [&json!(outside.id()), &json!(user.project), &Value::Null]
        );
        assert_has(&root.run("pinfold doctor").out, &["not covered", "/opt/claude/claude"]);
        outside.kill().unwrap();
        outside.wait().unwrap();
        assert_eq!(doctor("").0, 0);
        for (change, back, gap) in [
            ("chmod 700 /etc/claude-code", "chmod 755 /etc/claude-code", "hook"),
            ("mv /etc/codex /etc/away", "mv /etc/away /etc/codex", "codex_mode"),
        ] {
            root.ok(change);
            assert_eq!(doctor("").1["gaps"][0]["id"], gap);
            root.ok(back);
        }
        root.ok(r#"echo '{"disableAllHooks": true}' >/etc/claude-code/managed-settings.json"#);
        assert_eq!(doctor("").1["gaps"][0]["id"], "hooks_disabled");

        for command in ["inspect", "logs"] {
            root.refused(
                &format!("pinfold {command} {id}"),
                &["root may only", &format!("--user {}", user.uid)],
            );
        }
        assert_has(&root.ok(&format!("pinfold audit show --user {} {id}", user.uid)), &["start"]);
    });
}
