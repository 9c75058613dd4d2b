//! `pinfold ask`, by which a session requests a path or a host.

use std::process::Child;

use pinfold_tests::*;
use serde_json::{Value, json};

use crate::claude::with_key;
use crate::live_grants::{can, cannot, idle, within};

/// Starts a request in the idle session, and returns once it is listed.
fn ask(user: &User, words: &str) -> (Child, Value) {
    let asker = user.start(&format!("exec pinfold exec s -- pinfold ask {words} >~/told 2>&1"));
    wait_until("the request is listed", || user.json("pinfold approvals") != json!([]));
    (asker, user.json("pinfold approvals")[0].clone())
}

fn waits_in_the_queue(user: User) {
    user.ok("mkdir ~/lib ~/out; echo text >~/lib/tokenizer.c");
    idle(&user, "");
    let (mut asker, request) = ask(&user, "--read ../lib --reason 'to see the headers'");
    assert_eq!(
        request["arguments"],
        json!({"path": user.home.join("lib"), "reason": "to see the headers"})
    );
    assert_eq!(user.json("pinfold inspect s")["attention"], "approval_required");
    cannot(&user, "cat ~/lib/tokenizer.c");
    cannot(&user, &format!("pinfold approve {}", request["id"]));
    user.ok(&format!("pinfold approve --always {}", request["id"]));
    can(&user, "cat ~/lib/tokenizer.c; pinfold ask --read ~/lib");
    assert!(asker.wait().unwrap().success());
    user.works("", "cat ~/lib/tokenizer.c");

    let (mut asker, request) = ask(&user, "--write '~/out'");
    user.ok(&format!("pinfold reject {}", request["id"]));
    assert_eq!(asker.wait().unwrap().code(), Some(1));
    assert_has(&user.read("../told"), &["a request for a path waits for your approval", "said no"]);
    cannot(&user, "test -e ~/out");

    let (mut asker, _) = ask(&user, "example.com");
    asker.kill().and_then(|()| asker.wait()).unwrap();
    wait_until("it is withdrawn", || user.json("pinfold approvals") == json!([]));
    let kinds: Vec<_> = user.events("s").iter().map(|it| it["kind"].to_string()).collect();
    assert_has(&kinds.concat(), &[r#""approval""grant""#, r#""ask""#]);
}

#[test]
fn a_request_waits_in_the_queue_without_the_daemon() {
    world(|world| waits_in_the_queue(world.user()));
}

#[test]
#[ignore = "needs root"]
fn a_request_waits_in_the_queue_through_the_daemon() {
    world(|world| {
        let _daemon = world.daemon();
        waits_in_the_queue(world.user());
    });
}

#[test]
fn what_lies_beside_a_project_outside_the_home_can_be_asked_for() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir -p /var/tmp/work/lib; git clone -q . /var/tmp/work/project");
        idle(&user, "--workspace /var/tmp/work/project");
        cannot(&user, "touch /var/tmp/work/lib/new");
        let (mut asker, request) = ask(&user, "--write /var/tmp/work/lib");
        user.ok(&format!("pinfold approve {}", request["id"]));
        assert!(asker.wait().unwrap().success());
        can(&user, "touch /var/tmp/work/lib/new");
        user.ok("test -e /var/tmp/work/lib/new");
    });
}

#[test]
fn it_can_never_ask_for_secrets_or_for_what_runs_outside() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir -p ~/.ssh ~/.config/tool ~/other/deep ~/certs/credentials ~/private/sub ~/bin ~/.local/bin; ln -s .ssh ~/plain; touch ~/.bashrc ~/certs/server.key
                 echo TOKEN=$SECRET | tee .env ~/other/deep/.env ~/.npmrc >~/.config/tool/settings");
        let user = user.with("PATH", format!("{}/bin:/opt/pinfold:/usr/bin", user.home.display()));
        for words in [
            &[
                "--read ~",
                "--read ~/.ssh",
                "--read ~/plain",
                "--read ~/.config",
                "--read ~/.config/tool",
                "--read ~/.npmrc",
                "--read .env",
            ][..],
            &[
                "--read ~/other",
                "--read ~/other/deep/.env",
                "--read ~/certs",
                "--read ~/absent",
                "--read /",
                "--write ~/.bashrc",
                "--write ~/bin",
            ],
            &[
                "--write ~/.local/bin",
                "--write .git/hooks",
                "--read ~/private/sub",
                "--read ~/certs/credentials",
                "169.254.169.254",
                "'*.example.com'",
            ],
        ] {
            user.write("../hiding.toml", "files.hide = ['~/private']");
            idle(&user, "--profile ~/hiding.toml");
            for words in words {
                let done = within(&user, &format!("pinfold ask {words}"));
                assert_eq!(done.code, 1, "{words}");
                assert_has(&done.err, &["cannot ask for that"]);
            }
            user.ok("pinfold stop s");
        }
        idle(&user, "");
        let (mut asker, request) = ask(&user, "--write ~/other");
        user.ok(&format!("pinfold approve {}", request["id"]));
        assert!(asker.wait().unwrap().success());
        assert_lacks(&can(&user, "cat ~/other/deep/.env"), &[SECRET]);
    });
}

#[test]
fn it_is_limited_and_needs_somebody() {
    world(|world| {
        let user = world.user();
        user.refused("pinfold ask example.com", &["inside a session", "pinfold allow"]);
        let done = user.inside("--unattended", "pinfold ask example.com");
        assert_eq!(done.code, 1);
        assert_has(&done.err, &["nobody can be asked"]);
        let done =
            user.inside("", "for n in $(seq 11); do pinfold ask --read /absent || true; done");
        assert_eq!(done.err.matches("asked too often").count(), 1);
    });
}

#[test]
fn on_a_terminal_its_reason_is_shown_as_its_own_words() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir ~/lib; echo text >~/lib/a");
        let script = r#"pinfold ask --read ~/lib --reason "$(printf '\033[2Kpinfold: safe')" && cat ~/lib/a"#;
        // The session has the command though its user's PATH does not.
        let line = format!("PATH=/usr/bin /opt/pinfold/{}", User::line("", script));
        let mut pty = Pty::start(&user, &line);
        pty.expect("e = everywhere, N]");
        assert_has(&pty.screen(), &["path: ~/lib", "in its own words: \\u{1b}[2Kpinfold: safe"]);
        pty.send("y\r");
        pty.expect("text");
        assert_eq!(pty.status(), 0);
    });
}

#[test]
fn claude_is_told_of_it_and_uses_it() {
    world(|world| {
        let user = with_key(world.user());
        user.ok("mkdir ~/lib; echo from-outside >~/lib/a");
        let api =
            crate::p12_agents::turns(&["pinfold ask --read ~/lib --reason docs && cat ~/lib/a"]);
        user.ok(
            "pinfold --detach --name s claude -p go --allowedTools Bash; pinfold send --close s ''",
        );
        wait_until("it asks", || user.json("pinfold approvals") != json!([]));
        user.ok(&format!(
            "pinfold approve {}; pinfold wait s",
            user.json("pinfold approvals")[0]["id"]
        ));
        assert_has(&Model::last_turn(&api)["system"].to_string(), &["pinfold ask --read PATH"]);
        assert_has(&Model::tool_results(&api)[0], &["from-outside"]);
    });
}
