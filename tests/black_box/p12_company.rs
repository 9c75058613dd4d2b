//! P12 with two sessions in one project: undoing one does not take the other's work.

use std::process::Child;

use pinfold_tests::*;
use serde_json::{Value, json};

use crate::claude::with_key;

const JOB: &str = "claude -p go --permission-mode bypassPermissions >/dev/null 2>&1";

/// Starts a Claude named `slow`, whose one command runs `script` and then waits for [`finish`].
fn start_slow(user: &User, script: &str) -> (Child, Server) {
    let command =
        format!("{script}; touch begun; until [ -e go ]; do sleep 0.02; done; rm begun go");
    let api = Model(json!([["Bash", {"command": command}], "done"])).serve();
    let slow = user.start(&format!("pinfold --name slow {JOB}"));
    user.wait_for("begun");
    (slow, api)
}

fn finish(user: &User, mut slow: Child) {
    user.ok("touch go");
    assert!(slow.wait().unwrap().success());
}

/// Runs a Claude named `quick` that makes one call.
fn run_quick(user: &User, call: Value) {
    let _api = Model(json!([call, "done"])).serve_at("127.0.0.1:8789");
    user.with("ANTHROPIC_BASE_URL", "http://127.0.0.1:8789")
        .ok(&format!("pinfold --name quick {JOB}"));
}

fn write_call(user: &User, file: &str) -> Value {
    json!(["Write", {"file_path": format!("{}/{file}", user.ok("pwd")), "content": "quick\n"}])
}

fn an_edit_belongs_to_the_session_that_made_it(user: &User) {
    let (slow, _api) = start_slow(user, "echo slow >of-slow");
    run_quick(user, write_call(user, "new/of-quick"));
    finish(user, slow);

    assert_eq!(user.ok("pinfold diff slow | grep '^+++'"), "+++ b/of-slow");
    assert_eq!(user.ok("pinfold undo slow >/dev/null; ls; cat new/*"), "README\nnew\nquick");
    assert_eq!(
        user.ok("pinfold redo >/dev/null; pinfold undo quick >/dev/null; ls"),
        "README\nof-slow"
    );
}

#[test]
fn an_edit_during_another_sessions_command_is_not_undone_with_that() {
    world(|world| an_edit_belongs_to_the_session_that_made_it(&with_key(world.user())));
}

#[test]
#[ignore = "needs root"]
fn under_the_daemon_an_edit_during_another_sessions_command_is_not_undone_with_that() {
    world(|world| {
        let _daemon = world.daemon();
        an_edit_belongs_to_the_session_that_made_it(&with_key(world.user()));
    });
}

#[test]
fn a_file_that_one_session_edits_and_another_writes_is_a_conflict() {
    world(|world| {
        let user = with_key(world.user());
        let command = "touch begun; until [ -e go ]; do sleep 0.02; done; echo slow >>shared";
        let _api = Model(json!([["Bash", {"command": command}], "done"])).serve();
        let slow = user.start(&format!("pinfold --name slow {JOB}"));
        user.wait_for("begun");
        run_quick(&user, write_call(&user, "shared"));
        finish(&user, slow);

        user.refused("pinfold undo slow", &["shared", "at the same time"]);
        user.refused("pinfold undo quick", &["shared"]);
        assert_eq!(user.read("shared"), "quick\nslow\n");
    });
}

#[test]
fn what_either_of_two_commands_may_have_done_is_a_conflict() {
    world(|world| {
        let user = with_key(world.user());
        let (slow, _api) = start_slow(&user, "echo slow >of-slow");
        let commit = "echo quick >of-quick; git add of-quick; git commit -qm quick";
        run_quick(&user, json!(["Bash", {"command": commit}]));
        finish(&user, slow);

        user.refused("pinfold undo slow", &["of-quick", "main has moved", "at the same time"]);
        let rest = "pinfold undo slow --skip-conflicts >/dev/null; ls; git log --format=%s -1; git status -s";
        assert_eq!(user.ok(rest), "README\nof-quick\nquick");
        assert_eq!(user.ok("pinfold undo quick --force >/dev/null; ls; git status -s"), "README");
    });
}

#[test]
fn a_session_that_is_still_at_work_may_have_made_a_change() {
    world(|world| {
        let user = world.user();
        let first = user.pause("--checkpoints --name first", "true", "true");
        user.detach("--checkpoints --name second", "echo 2 >of-second; sleep 600");
        user.wait_for("of-second");
        assert_eq!(user.resume(first), 0);
        user.refused("pinfold undo first", &["of-second", "at the same time"]);

        // With no other session at work, the same change is no conflict.
        user.ok("pinfold stop second; pinfold run --checkpoints -- touch of-third; pinfold undo; [ ! -e of-third ]");
    });
}

#[test]
fn what_pinfold_applies_or_undoes_during_a_command_is_not_undone_with_it() {
    world(|world| {
        let user = world.user();
        user.works("--checkpoints --name earlier", "touch rejected");
        user.works("--review --name r", "touch reviewed");
        let session = user.pause("--checkpoints --name busy", "touch own", "touch own-too");
        user.ok("pinfold apply r; pinfold undo earlier");
        assert_eq!(user.resume(session), 0);
        user.refused("pinfold undo busy", &["rejected", "reviewed"]);
        assert_eq!(
            user.ok("pinfold undo busy --skip-conflicts >/dev/null; ls"),
            "README\nreviewed"
        );
    });
}
