//! P11 with no daemon: what the user does while Claude waits for an answer of theirs is not taken for Claude's.

use pinfold_tests::*;
use serde_json::json;

use crate::claude::{trust_the_project, with_key};
use crate::host_questions::answer;
use crate::p12_agents::{CLAUDE, files, prompt, turns};

/// `undo` is refused while a session is at work. With a path that no turn has changed, it does nothing else.
fn await_a_pause(user: &User) {
    wait_until("it counts as waiting", || {
        !user.run("pinfold undo -- none").err.contains("at work")
    });
}

/// On the full screen, a dot blinks beside the command that Claude asks about.
#[test]
fn a_permission_is_a_pause_on_the_full_screen_and_the_command_is_not() {
    world(|world| {
        let user = with_key(world.user()).with("CLAUDE_CODE_NO_FLICKER", 1);
        let work = "cat .env; touch begun; python3 -c 'import time; time.sleep(4)'; touch ended";
        let api = Model(json!([["Bash", {"command": work}], "it is done"])).serve();
        let pty = Pty::start(&user, "pinfold claude --permission-mode manual");
        trust_the_project(&pty);
        prompt(&pty, "begin");
        pty.expect("Do you want to proceed?");
        assert!(pty.modes().0, "it is not on the full screen");
        await_a_pause(&user);
        user.ok("touch mine; echo PAY_KEY=pay-7c41e9d2b6 >.env");
        pty.send_until("\r", "the command runs", || user.project.join("begun").exists());
        wait_until("it is over", || {
            let is_at_work = user.run("pinfold undo -- none").err.contains("at work");
            let is_over = user.project.join("ended").exists();
            assert!(is_at_work || is_over);
            is_over
        });
        pty.expect("it is done");

        let sent = api.requests().iter().map(Request::text).collect::<String>();
        assert_has(&sent, &["PAY_KEY=pinfold-stand-in"]);
        assert_lacks(&sent, &["pay-7c41e9d2b6"]);
        assert_eq!(user.ok("pinfold undo >/dev/null; test -e .env; ls"), "README\nmine");
    });
}

#[test]
fn pinfolds_question_about_a_host_or_a_path_is_a_pause_within_a_command() {
    world(|world| {
        world.name(FAR, "a.example.com");
        let _server = Server::hello(&format!("{FAR}:80"), None);
        let user = with_key(world.user());
        user.ok("mkdir ~/lib");
        let _api = turns(&[
            "touch before-1; curl -sf a.example.com; touch after-1",
            "touch before-2; pinfold ask --read ~/lib; touch after-2",
        ]);
        let mut pty = Pty::start(&user, CLAUDE);
        answer(&pty, "a.example.com", "");
        await_a_pause(&user);
        user.ok("touch mine-1");
        pty.send("y\r");
        pty.until("the question", |screen| {
            screen.contains("~/lib") && screen.trim_end().ends_with("N]")
        });
        await_a_pause(&user);
        user.ok("touch mine-2");
        pty.send("n\r");
        assert_eq!(pty.status(), 0);
        assert_eq!(files(&user), [["after-1", "before-1"], ["after-2", "before-2"]]);
        assert_eq!(user.ok("pinfold undo >/dev/null; ls"), "README\nmine-1\nmine-2");
    });
}

#[test]
fn a_question_from_the_background_is_no_pause_for_a_later_command() {
    world(|world| {
        let user = with_key(world.user());
        user.ok("mkdir ~/lib");
        let _api = turns(&[
            "setsid pinfold ask --read ~/lib &>/dev/null & until [ -e asked ]; do sleep 0.02; done",
            "touch begun; until [ -e rejected ]; do sleep 0.02; done",
        ]);
        let mut claude =
            user.start("pinfold claude -p go --permission-mode bypassPermissions &>/dev/null");
        wait_until("it asks", || user.json("pinfold approvals") != json!([]));
        user.ok("touch asked");
        user.wait_for("begun");
        let request = user.json("pinfold approvals")[0]["id"].clone();
        user.ok(&format!("sleep 0.6; pinfold reject {request}; touch rejected"));
        assert!(claude.wait().unwrap().success());
        assert_has(&files(&user)[1].join(" "), &["begun"]);
    });
}
