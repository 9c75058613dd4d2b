//! P11 with no daemon: what the user does while Claude waits for an answer of theirs is not lost to an undo.

use pinfold_tests::*;
use serde_json::json;

use crate::claude::{trust_the_project, with_key};
use crate::host_questions::answer;
use crate::p12_agents::{CLAUDE, prompt, turns};

const LOG: &str = "~/.local/state/pinfold/repositories/*/checkpoints/sessions/*/log.v1.jsonl";

/// `undo` is refused while a session is at work. With a path that no turn has changed, it does nothing else.
fn await_a_pause(user: &User) {
    wait_until("it counts as waiting", || {
        !user.run("pinfold undo -- none").err.contains("at work")
    });
}

/// Unlike a command of pinfold's, reading the log takes no checkpoint.
fn await_a_pause_in_the_log(user: &User) {
    wait_until("it counts as waiting", || {
        user.run(&format!("tail -1 {LOG} | grep 'next.*user'")).code == 0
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

/// Takes back the rest, and then by force `doubtful`, which only the user can judge.
#[track_caller]
fn undo_asks_about(user: &User, doubtful: &[&str]) {
    let plan: serde_json::Value =
        serde_json::from_str(&user.run("pinfold undo --dry-run --json").out).unwrap();
    assert_eq!(plan["conflicts"], json!(doubtful));
    user.refused("pinfold undo", &["may be your own work"]);
    user.ok(&format!("pinfold undo --skip-conflicts; ls {}", doubtful.join(" ")));
    assert_eq!(user.ok("pinfold undo --force >/dev/null; ls"), "README");
}

#[test]
fn what_changes_during_a_question_about_a_host_or_a_path_is_a_conflict() {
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
        user.ok("touch mine-1");
        pty.send("y\r");
        pty.until("the question", |screen| {
            screen.contains("~/lib") && screen.trim_end().ends_with("N]")
        });
        user.ok("touch mine-2");
        pty.send("n\r");
        assert_eq!(pty.status(), 0);
        undo_asks_about(&user, &["mine-1", "mine-2"]);
    });
}

#[test]
fn a_session_cannot_pass_its_change_off_as_the_users_by_asking() {
    world(|world| {
        let user = with_key(world.user());
        user.ok("mkdir ~/lib; echo mine >notes");
        let _api = turns(&["timeout 2 pinfold ask --read ~/lib & sleep 1; rm notes; wait"]);
        let told = user.run("pinfold claude -p go --permission-mode bypassPermissions").err;
        assert_has(&told, &["WARNING", "notes"]);
        assert_eq!(user.ok("pinfold undo --force >/dev/null; cat notes"), "mine");
    });
}

#[test]
fn a_question_from_the_background_casts_no_doubt_on_a_later_command() {
    world(|world| {
        let user = with_key(world.user());
        user.ok("mkdir ~/lib");
        let _api = turns(&["setsid pinfold ask --read ~/lib &>/dev/null & sleep 2", "touch later"]);
        user.ok("pinfold claude -p go --permission-mode bypassPermissions; pinfold audit show | grep -w ask");
        user.ok("test -e later; pinfold undo; test ! -e later");
    });
}

#[test]
fn what_changes_while_one_agent_asks_and_another_works_is_a_conflict() {
    world(|world| {
        let user = with_key(world.user());
        let task =
            json!({"description": "work", "prompt": "the side task", "run_in_background": true});
        let write = json!({"file_path": user.project.join("written"), "content": ""});
        let main = Model(json!([["Agent", task], ["Write", write], "it is done"]));
        let work =
            "touch begun; until [ -e /tmp/go ]; do sleep 0.02; done; touch meanwhile; sleep 600";
        let side = Model(json!([["Bash", {"command": work}], "so is this"]));
        let watcher = user.clone();
        let _api = Server::start("127.0.0.1:8788", None, move |request| {
            if !request.text().contains("begin now") {
                return side.answer(request);
            }
            if request.text().contains("tool_use_id") {
                watcher.wait_for("begun");
            }
            main.answer(request)
        });
        let mut pty = Pty::start(
            &user,
            "pinfold --name s claude --permission-mode manual --allowedTools Bash,Agent",
        );
        trust_the_project(&pty);
        prompt(&pty, "begin now");
        pty.expect("Do you want to create");
        wait_until("it is in doubt", || user.run(&format!("grep -q both {LOG}")).code == 0);
        user.ok("touch mine; pinfold exec s -- touch /tmp/go");
        user.wait_for("meanwhile");
        user.refused("pinfold undo", &["at work"]);
        user.ok("pinfold stop s");
        pty.status();
        undo_asks_about(&user, &["meanwhile", "mine"]);
    });
}

/// With reduced motion, the screen is still for the command's first seconds.
#[test]
fn what_a_command_did_before_escape_stopped_it_is_the_agents() {
    world(|world| {
        for (port, settings, shown) in
            [(8001, "{}", "(3s"), (8002, r#"{"prefersReducedMotion": true}"#, "(8s")]
        {
            let user = with_key(world.user())
                .with("ANTHROPIC_BASE_URL", format!("http://127.0.0.1:{port}"));
            user.ok("echo mine >notes");
            let work = "rm notes; python3 -c 'import time; time.sleep(600)'";
            let _api =
                Model(json!([["Bash", {"command": work}]])).serve_at(&format!("127.0.0.1:{port}"));
            let line = format!(
                "pinfold --name s claude --permission-mode manual --allowedTools Bash --settings '{settings}'"
            );
            let mut pty = Pty::start(&user, &line);
            trust_the_project(&pty);
            prompt(&pty, "begin");
            pty.expect(shown);
            pty.send("\x1b");
            pty.expect("Interrupted");
            await_a_pause_in_the_log(&user);
            user.ok("touch later; pinfold stop s");
            pty.status();
            assert_has(&pty.received(), &["WARNING"]);
            assert_eq!(user.ok("pinfold undo >/dev/null; ls"), "README\nlater\nnotes");
        }
    });
}

#[test]
fn a_key_that_confirms_nothing_does_not_end_a_pause() {
    world(|world| {
        let user = with_key(world.user());
        let _api = turns(&["python3 -c 'open(\"theirs\", \"w\")'"]);
        let pty = Pty::start(&user, "pinfold claude --permission-mode manual");
        trust_the_project(&pty);
        prompt(&pty, "begin");
        pty.expect("Do you want to proceed?");
        await_a_pause_in_the_log(&user);
        for (name, keys) in
            [("after-focus", "\x1b[O"), ("after-arrows", "\x1b[B\x1b[A"), ("after-a-letter", "x")]
        {
            pty.send(keys);
            user.ok(&format!("sleep 0.5; touch {name}"));
            await_a_pause_in_the_log(&user);
        }
        pty.send_until("\r", "the command runs", || user.project.join("theirs").exists());
        pty.expect("all done");
        assert_eq!(
            user.ok("pinfold undo >/dev/null; ls"),
            "README\nafter-a-letter\nafter-arrows\nafter-focus"
        );
    });
}

#[test]
fn a_command_that_draws_now_and_then_keeps_its_changes_when_a_key_comes() {
    world(|world| {
        let user = world.user();
        let work = "stty -icanon; for n in 1 2; do sleep 2; touch $n; echo step $n; done; read -n1";
        let mut pty = Pty::start(&user, &User::line("--checkpoints", work));
        pty.expect("step 2");
        wait_until("it counts as waiting", || {
            user.run(&format!("sleep 2; tail -1 {LOG} | grep 'next.*user'")).code == 0
        });
        user.ok("touch mine");
        pty.send("x");
        pty.status();
        assert_eq!(user.ok("pinfold undo >/dev/null; ls"), "README\nmine");
    });
}

#[test]
fn a_key_does_not_pass_off_a_quiet_commands_change_as_the_users() {
    world(|world| {
        let user = with_key(world.user());
        user.ok("echo mine >notes");
        let _api = turns(&["rm notes; python3 -c 'import time; time.sleep(6)'"]);
        let line = r#"pinfold claude --permission-mode manual --allowedTools Bash --settings '{"prefersReducedMotion": true}'"#;
        let pty = Pty::start(&user, line);
        trust_the_project(&pty);
        prompt(&pty, "begin");
        pty.expect("(3s");
        pty.send("x");
        pty.expect("all done");
        await_a_pause(&user);
        assert_eq!(user.ok("pinfold undo --force >/dev/null; cat notes"), "mine");
    });
}

#[test]
fn what_changes_while_claude_is_suspended_in_a_command_is_a_conflict() {
    world(|world| {
        let user = with_key(world.user());
        let _api =
            turns(&["touch before; until [ -e /tmp/go ]; do sleep 0.02; done", "touch after"]);
        let pty = Pty::shell(&user);
        pty.send("pinfold --name s claude --permission-mode manual --allowedTools Bash\r");
        trust_the_project(&pty);
        prompt(&pty, "begin");
        user.wait_for("before");
        pty.send("\x1a");
        pty.expect("Stopped");
        wait_until("it is in doubt", || user.run(&format!("grep -q both {LOG}")).code == 0);
        user.ok("touch mine; pinfold exec s -- touch /tmp/go");
        pty.send("fg\r");
        user.wait_for("after");
        user.ok("pinfold stop s");
        undo_asks_about(&user, &["mine"]);
    });
}
