//! What `pinfold history` and the audit log say that a session did.

use pinfold_tests::*;
use serde_json::{Value, json};

use crate::claude::with_key;
use crate::p12_agents::{CLAUDE, turns};

const TOKEN: &str = "ghp_0123456789abcdefghijklmnopqrstuvwxyz";

fn fetches(user: &User) {
    let _server = Server::hello("127.0.0.1:8000", None);
    let _api = turns(&[
        &format!("curl -s -H 'Authorization: Bearer {TOKEN}' http://localhost:8000/ >fetched"),
        "git add fetched; git commit -qm fetched",
    ]);
    let done = user.run("pinfold --allow-host localhost:8000 claude -p go --allowedTools Bash");
    assert_eq!(done.out, "all done");
    assert_has(&done.err, &["changed 1 file (fetched) and the repository", "pinfold history"]);
    assert_lacks(&done.err, &["WARNING"]);
}

#[test]
fn it_has_each_turns_commands_files_and_hosts() {
    world(|world| {
        let user = with_key(world.user());
        fetches(&user);
        let turns = user.json("pinfold history");
        assert_eq!((&turns[0]["id"], &turns[0]["hosts"]), (&json!(1), &json!(["localhost:8000"])));
        assert_eq!(turns[0]["files"][0]["id"], "fetched");
        assert_eq!(turns[1]["commands"], json!(["git add fetched; git commit -qm fetched"]));
        let text = user.ok("pinfold history");
        assert_has(
            &text,
            &["Turn 1", "$ curl -s", "added   fetched", "reached localhost:8000", "main: "],
        );
        user.ok(&format!("! grep -r {TOKEN} ~/.local/state/pinfold/{{audit,sessions/*/turns*}}"));
    });
}

#[test]
#[ignore = "needs root"]
fn an_administrator_can_tell_what_a_session_did() {
    world(|world| {
        let (_daemon, user) = (world.daemon(), with_key(world.user()));
        fetches(&user);
        user.ok("pinfold undo");
        let line = format!("pinfold audit show --user {}", user.uid);
        let records = world.root().json(&line);
        let of_kind = |kind: &str| {
            let events = records.as_array().unwrap().iter().map(|record| &record["event"]);
            Value::from_iter(events.filter(|event| event["kind"] == kind).cloned()).to_string()
        };
        assert_has(&of_kind("reached"), &["localhost:8000"]);
        assert_has(&of_kind("command"), &["curl -s", "git commit"]);
        assert_has(&of_kind("changed"), &["fetched", "refs/heads/main"]);
        assert_has(&of_kind("undo"), &["fetched"]);
        assert_has(&world.root().ok(&line), &["git commit -qm fetched", "localhost:8000"]);
        assert_lacks(&records.to_string(), &[TOKEN]);
    });
}

#[test]
fn a_sessions_words_stay_text_and_fit_the_terminal() {
    world(|world| {
        let user = with_key(world.user());
        let long = format!("touch $'a\\e]0;title\\a' $(seq 40) # \u{202e} {}", "x".repeat(300));
        let _api = turns(&[&long]);
        user.ok(CLAUDE);
        let mut pty = Pty::start(
            &user,
            "pinfold history; pinfold diff >/dev/null; pinfold undo --dry-run | tail -1",
        );
        assert_eq!(pty.status(), 0);
        pty.expect("29 more files; --full shows all");
        assert_lacks(&pty.received(), &["\x1b]0;", "\u{202e}", &"x".repeat(120)]);
        assert_has(&user.ok("pinfold history"), &[&"x".repeat(300), " 40"]);
    });
}
