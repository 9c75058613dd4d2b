//! Leaving a terminal session, and coming back to it.

use pinfold_tests::*;
use serde_json::json;

use crate::claude::{choose, with_key};

/// Draws on the alternate screen, with pastes marked and kitty's keyboard on, and echoes lines. A `read` can
/// time out in the middle of one.
const FULL_SCREEN: &str = r#"printf '\033[?1049h\033[?2004h\033[>1u\033[5;10Hpicture\n'; trap 'stty size' WINCH
while :; do read -rt 0.1 part || { line+=$part; continue; }; line+=$part; [ "$line" != quit ] || exit 6; echo "got $line"; line=; done"#;

#[test]
fn the_screen_and_its_modes_go_on_detach_and_come_back_on_attach() {
    world(|world| {
        let user = world.user();
        user.write("app", FULL_SCREEN);
        let mut first =
            Pty::start(&user, "echo before; pinfold run --name app -- bash app; echo status $?");
        first.expect("picture");
        assert_eq!(first.modes(), (true, true));
        first.send("one\r\x1dd");
        first.expect("status 0");
        assert_has(&first.screen(), &["before", "pinfold attach"]);
        assert_eq!((first.modes(), first.status()), ((false, false), 0));
        user.wait_for_log("app", "got one");

        let second = Pty::start(
            &user,
            "read; pinfold attach app; echo status $?; read; pinfold attach app; echo last $?; read",
        );
        second.resize(30, 90);
        second.send("\r");
        second.expect("\n         picture\none\ngot one");
        second.expect("30 90");
        assert_eq!(second.modes(), (true, true));
        second.send("\x1b[93;5u\x1b[100u");
        second.expect("status 0");
        second.send("\r");
        second.expect("picture");
        second.send("quit\r");
        second.expect("last 6");
    });
}

#[test]
fn a_detached_session_outlives_its_guests_and_an_attached_one_not_its_owner() {
    world(|world| {
        let user = world.user();
        let id = user.detach("--tty", "test -t 0; echo ready; cat");
        let guest = Pty::start(&user, &format!("echo $$ >pid; exec pinfold attach {id}"));
        guest.expect("ready");
        user.ok(&format!("kill -9 $(cat pid); pinfold send {id} still"));
        user.wait_for_log(&id, "still\nstill");

        let mut owner = user.pause("--name owned", "", "");
        owner.kill().and_then(|()| owner.wait()).unwrap();
        assert_eq!(user.run("pinfold wait owned").code, 137);
        assert_eq!(user.json("pinfold inspect owned")["reason"], json!("client"));
    });
}

#[test]
fn the_detach_key_can_be_changed_and_otherwise_reaches_the_command() {
    world(|world| {
        let script =
            "pinfold run --detach-key ctrl-a -- sh -c 'echo ready; cat -v'; echo status $?; read";
        let pty = Pty::start(&world.user(), script);
        pty.expect("ready");
        pty.send("\x1dd\x01\x01\x01x\r");
        pty.expect("^]d^A^Ax\n^]d^A^Ax");
        pty.send("\x01d");
        pty.expect("status 0");
    });
}

#[test]
fn a_guest_who_reads_nothing_slows_nothing_and_is_told() {
    world(|world| {
        let user = world.user();
        let id = user.detach("", "read a; head -c 8000000 /dev/zero; touch done; read a; echo end");
        let script = format!(
            "echo go | pinfold attach {id} 2>said | {{ until [ -e done ]; do sleep 0.02; done; pinfold send {id} ''; tail -c 4; }}"
        );
        assert_eq!(user.ok(&script), "end");
        assert_has(&user.read("said"), &["fell behind", "pinfold logs"]);
        assert_eq!(user.ok(&format!("pinfold logs --raw {id} | wc -c")), "8000004");
    });
}

#[test]
fn exec_has_a_terminal_of_its_own() {
    world(|world| {
        let user = world.user();
        let id = user.detach("", "sleep 60");
        let pty =
            Pty::start(&user, &format!("pinfold exec {id} -- bash --norc; echo status $?; read"));
        pty.send("stty size; sleep 60\r");
        pty.expect("50 120");
        wait_until("it sleeps", || user.ok("pgrep -cx sleep") == "2");
        pty.send("\x03");
        wait_until("only its own is interrupted", || user.ok("pgrep -cx sleep") == "1");
        pty.send("exit 5\r");
        pty.expect("status 5");
    });
}

#[test]
fn claude_is_started_detached_sent_a_prompt_and_come_back_to() {
    world(|world| {
        let (user, _api) = (with_key(world.user()), Model(json!(["the answer is in"])).serve());
        user.ok("pinfold --detach --name agent claude --permission-mode manual");
        let first = Pty::start(&user, "pinfold attach agent; echo status $?; read");
        first.expect("Yes, I trust this folder");
        choose(&first, "Yes, I trust");
        first.expect("for shortcuts");
        first.send("\x1dd");
        first.expect("status 0");
        user.ok("pinfold send agent 'a prompt from outside'");
        let second = Pty::start(&user, "pinfold attach agent");
        second.expect("the answer is in");
        second.expect("a prompt from outside");
    });
}

#[test]
fn the_detach_key_works_when_the_command_reads_nothing() {
    world(|world| {
        let script =
            "pinfold run -- sh -c 'stty raw -echo; echo ready; sleep 60'; echo status $?; read";
        let pty = Pty::start(&world.user(), script);
        pty.expect("ready");
        pty.send(&("x".repeat(500_000) + "\x1dd"));
        pty.expect("status 0");
    });
}
