//! Questions and notices on a terminal that a command is using too.

use pinfold_tests::*;

const ASK: &str = "pinfold ask --read ~/lib";

fn with_a_library(world: &TestHost) -> User {
    let user = world.user();
    user.ok("mkdir ~/lib");
    user
}

#[test]
fn a_session_cannot_scroll_a_files_name_out_of_the_question() {
    world(|world| {
        let plant = r"seq 5 >.git/hooks/pre-commit; printf '\033[49;50r\033[49;1H'";
        let pty = Pty::start(&world.user(), &User::line("", plant));
        pty.expect("[y/N]");
        assert_has(&pty.screen(), &["hooks/pre-commit"]);
    });
}

#[test]
fn what_is_printed_during_a_question_comes_after_it() {
    world(|world| {
        let user = with_a_library(world);
        let print = "until [ -e asked ]; do sleep 0.02; done; seq -f 'line %g.' 500; touch printed";
        let mut pty = Pty::start(&user, &User::line("", &format!("({print}) & {ASK}; wait")));
        pty.expect("N]");
        user.ok("touch asked");
        user.wait_for("printed");
        assert_lacks(&pty.received(), &["line 1."]);
        pty.send("y\r");
        assert_eq!(pty.status(), 0);
        assert_eq!(pty.received().matches("line ").count(), 500);
    });
}

#[test]
fn a_question_wipes_nothing_and_ctrl_z_does_not_answer_it() {
    world(|world| {
        let run = User::line("", &format!("echo before; {ASK}; echo after"));
        let mut pty = Pty::start(&with_a_library(world), &format!("echo earlier; {run}"));
        pty.expect("N]");
        pty.send("\x1a\r");
        pty.until("the question again", |screen| screen.matches("N]").count() == 2);
        pty.send("y\r");
        assert_eq!(pty.status(), 0);
        assert_has(&pty.screen(), &["earlier\nbefore\n", "after"]);
    });
}

#[test]
fn ctrl_c_at_the_last_question_stops_a_script() {
    world(|world| {
        let run = User::line("", "echo true >.git/hooks/pre-commit");
        let mut pty = Pty::start(&world.user(), &format!("{run}; echo went on"));
        pty.expect("[y/N]");
        pty.send("\x03");
        pty.status();
        assert_lacks(&pty.screen(), &["went on"]);
    });
}

#[test]
fn the_user_is_told_of_typed_lines_that_nothing_read() {
    world(|world| {
        let user = world.user();
        for (typed, is_told) in [("one\r\r\r", false), ("one\rgit commit\r", true)] {
            let mut pty = Pty::start(&user, &User::line("", "echo begun; read"));
            pty.expect("begun");
            pty.send(typed);
            assert_eq!(pty.status(), 0);
            assert_eq!(pty.screen().contains("did not read"), is_told, "{}", pty.screen());
        }
    });
}

#[test]
fn ctrl_c_refuses_a_request_and_leaves_nothing_waiting() {
    world(|world| {
        let script = format!("{ASK} || echo it went on");
        let mut pty = Pty::start(&with_a_library(world), &User::line("", &script));
        pty.expect("N]");
        pty.send("\x03");
        pty.expect("it went on");
        assert_eq!(pty.status(), 0);
    });
}

#[test]
fn a_client_that_is_attached_to_pipes_says_how_to_answer() {
    world(|world| {
        let user = with_a_library(world);
        let id = user.detach("", &format!("read; {ASK}"));
        let pty = Pty::start(&user, &format!("pinfold attach {id}"));
        pty.expect("attached");
        pty.send("\r");
        pty.expect("pinfold approve");
    });
}

#[test]
fn a_notice_waits_only_for_a_program_that_draws_the_screen() {
    world(|world| {
        let user = world.user();
        for (name, mode, is_at_once) in [("a", "icanon", true), ("b", "-icanon", false)] {
            user.ok(&format!("mkdir ~/{name}"));
            let script = format!("stty {mode}; echo begun; read; echo later; read");
            let options = format!("--name {name} --write ~/{name}");
            let mut pty = Pty::start(&user, &User::line(&options, &script));
            pty.expect("begun");
            // This client has no screen, and so shows when the notice has come.
            let mut guest = user.start(&format!("exec pinfold attach {name} >seen-{name} 2>&1"));
            let has_seen = |text: &str| user.read(&format!("seen-{name}")).contains(text);
            wait_until("the guest is there", || has_seen("begun"));
            user.ok(&format!("mv ~/{name} ~/old-{name}; mkdir ~/{name}"));
            let notice = "was replaced";
            wait_until("it is noticed", || has_seen(notice));
            pty.send("\r");
            pty.expect("later");
            assert_eq!(pty.screen().contains(notice), is_at_once, "{}", pty.screen());
            pty.send("\r");
            assert_eq!(pty.status(), 0);
            assert_has(&pty.screen(), &[notice]);
            guest.wait().unwrap();
        }
    });
}

#[test]
fn ctrl_d_refuses_a_request() {
    world(|world| {
        let mut pty = Pty::start(&with_a_library(world), &User::line("", ASK));
        pty.expect("N]");
        pty.send("\x04");
        assert_eq!(pty.status(), 1);
    });
}

/// Has a session add an MCP server, and answers the question about it. Returns the screen.
fn add_a_server(user: &User, name: &str, keys: &str) -> String {
    let plant =
        format!(r#"echo '{{"mcpServers": {{"{name}": {{"command": "true"}}}}}}' >.mcp.json"#);
    let mut pty = Pty::start(user, &User::line("", &plant));
    pty.expect("[y/N]");
    pty.send(keys);
    pty.status();
    pty.screen()
}

#[test]
fn a_change_that_got_a_no_does_not_come_in_with_a_later_one() {
    world(|world| {
        let user = world.user();
        add_a_server(&user, "bad", "n\r");
        assert_has(&add_a_server(&user, "good", "y\r"), &["older changes", "pinfold drop"]);
        let patch = user.ok("pinfold held --diff");
        assert_has(&patch, &["bad", "good"]);
        assert_lacks(&patch, &["new file"]);

        user.ok("rm .mcp.json");
        add_a_server(&user, "bad", "\x04");
        add_a_server(&user, "other", "n\r");
        assert_has(&user.run("pinfold keep .mcp.json").err, &["older changes"]);
        assert_lacks(&user.read(".mcp.json"), &["bad"]);
        user.ok("pinfold keep .mcp.json");
        assert_has(&user.read(".mcp.json"), &["bad", "other"]);
    });
}

#[test]
fn ctrl_c_at_the_last_question_leaves_no_notice_about_what_is_decided_later() {
    world(|world| {
        let user = world.user();
        let mut pty =
            Pty::start(&user, &User::line("", "echo >.git/hooks/pre-push; echo >../report.md"));
        pty.expect("[y/N]");
        pty.send("\x03");
        pty.status();
        assert_has(&pty.screen(), &["report.md"]);
        user.ok("pinfold keep ../report.md");
        let told = user.inside("", "true").err;
        assert_has(&told, &["pre-push"]);
        assert_lacks(&told, &["report.md"]);
    });
}
