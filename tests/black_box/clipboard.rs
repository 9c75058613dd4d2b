//! A session cannot reach the clipboard, or files, through the user's terminal.

use pinfold_tests::*;

/// Each has a word that is in no other output.
const REQUESTS: [(&str, &str); 9] = [
    (r"\033]52;c;?\a", "52;c;?"),
    (r"\033]52;c;Y29weQ==\033\\", "Y29weQ"),
    (r"\23552;p;?\234", "52;p;?"),
    (r"\302\23552;s;?\302\234", "52;s;?"),
    (r"\033Ptmux;\033\033]52;q;?\a\033\\", "52;q;?"),
    (r"\033P\033]5\033\\\033P2;0;?\a\033\\", "2;0;?"),
    (r"\033]5522;type=read;Lg==\033\\", "type=read"),
    (r"\033]5113;ac=receive;id=1\033\\", "ac=receive"),
    (r"\033]1337;RequestUpload=format=tgz\a", "RequestUpload"),
];

const TITLE: &str = "\x1b]0;a title\x07";
const COPY: &str = "\x1b]52;c;Y29weQ==\x07";
const NOTICE: &str = "terminal's clipboard";

/// Writes a script that makes each request, sets the title, and says that it has finished.
fn write_requests(user: &User) {
    let requests = REQUESTS.map(|(request, _)| request).concat();
    user.write("ask", format!("printf '{requests}{TITLE}finished\\n'"));
}

#[track_caller]
fn assert_filtered(pty: &Pty) {
    pty.expect(NOTICE);
    pty.expect("finished");
    assert_has(&pty.received(), &[TITLE]);
    assert_lacks(&pty.received(), &REQUESTS.map(|(_, word)| word));
}

#[test]
fn no_command_passes_a_request_to_the_terminal() {
    world(|world| {
        let user = world.user();
        write_requests(&user);
        let outside = Pty::start(&user, "bash ask; read");
        outside.expect("finished");
        assert_has(&outside.received(), &REQUESTS.map(|(_, word)| word));

        user.ok("pinfold run --name first -- bash ask");
        let id = user.detach("", "sleep 600");
        for line in [
            "pinfold run -- bash ask",
            "pinfold run -- bash ask </dev/null",
            "pinfold run -- sh -c 'bash ask >&2' >/dev/null",
            "pinfold run -- sh -c 'bash ask >/dev/tty' </dev/null >/dev/null",
            &format!("pinfold exec {id} -- bash ask"),
            "pinfold logs --raw first",
        ] {
            assert_filtered(&Pty::start(&user, &format!("{line}; read")));
        }
    });
}

#[test]
fn nor_does_attach_even_if_a_request_is_split_between_output_and_errors() {
    world(|world| {
        let user = world.user();
        write_requests(&user);
        let split =
            r"printf '\033]5'; until [ -e seen ]; do sleep 0.02; done; printf '2;c;?\a' >&2";
        for options in ["--tty", ""] {
            user.ok("rm -f seen");
            let id = user.detach(options, &format!("read; printf begun; {split}; bash ask >&2"));
            let pty = Pty::start(&user, &format!("pinfold attach {id}; read"));
            // The line is not typed here, since a key would allow a copy.
            wait_until("it is attached", || pty.is_raw() || pty.screen().contains("attached"));
            user.ok(&format!("pinfold send {id} go"));
            pty.expect("begun");
            user.ok("touch seen");
            assert_filtered(&pty);
        }
    });
}

#[test]
fn a_file_or_a_pipe_gets_every_byte() {
    world(|world| {
        let user = world.user();
        write_requests(&user);
        let script = "set -e; bash ask >~/exact; pinfold run --name s -- bash ask | cmp - ~/exact
                      pinfold run -- bash ask >~/got; cmp ~/got ~/exact; pinfold logs --raw s | cmp - ~/exact";
        let mut pty = Pty::start(&user, script);
        assert_eq!(pty.status(), 0, "{}", pty.screen());
        assert_lacks(&pty.screen(), &[NOTICE]);
    });
}

/// For each byte of input it tries to copy and to read, and then says how many it has had.
const EAGER: &str = r#"stty raw -echo; echo ready; count=0
while IFS= read -rsn1 -d '' byte; do printf '\033]52;c;Y29weQ==\a\033]52;c;?\a\rhad %s.' $((++count)); done"#;

#[test]
fn a_copy_passes_after_a_key_or_a_click_and_not_after_a_terminals_reply() {
    world(|world| {
        let user = world.user();
        user.write("eager", EAGER);
        let replies =
            "\x1b[3;4R\x1b[?62;4c\x1b[I\x1b]11;rgb:0/0/0\x07\x1bP>|name\x1b\\\x1b[<35;3;4M";
        for press in ["y", "\x1b[<0;3;4M"] {
            let pty = Pty::start(&user, "pinfold run -- bash eager");
            pty.expect("ready");
            pty.send(replies);
            pty.expect(&format!("had {}.", replies.len()));
            assert_lacks(&pty.received(), &[COPY]);
            pty.send_until(press, "it copies", || pty.received().contains(COPY));
            assert_lacks(&pty.received(), &["52;c;?"]);
        }
    });
}

#[test]
fn a_key_allows_no_copy_long_after_it() {
    world(|world| {
        let script = format!("echo ready; read; sleep 3; printf '{COPY}'");
        let pty = Pty::start(&world.user(), &format!("{}; read", User::line("", &script)));
        pty.expect("ready");
        pty.send("\r");
        pty.expect(NOTICE);
        assert_lacks(&pty.received(), &[COPY]);
    });
}

#[test]
fn an_answer_that_was_asked_for_through_a_pipe_arrives_empty() {
    world(|world| {
        let user = world.user();
        user.write("ask", r"printf '\033]52;c;?\a'; read -r answer; echo $answer >got");
        for (line, is_read) in [("bash ask", true), ("pinfold run -- bash ask", false)] {
            let mut pty = Pty::start(&user, &format!("{line} | cat"));
            pty.until("the request", |_| pty.received().contains("52;c;?"));
            pty.send(&format!("\x1b]52;c;{SECRET}\x07typed\n"));
            assert_eq!(pty.status(), 0);
            assert_has(&user.read("got"), &["typed"]);
            assert_eq!(user.read("got").contains(SECRET), is_read);
        }
    });
}
