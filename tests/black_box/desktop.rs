//! Pasting an image and opening a link. Scripts stand in for the desktop's own programs.

use pinfold_tests::*;
use serde_json::json;

use crate::claude::with_key;

/// One pixel.
const PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";

fn at_a_desktop(world: &TestHost) -> User {
    world.administer(&format!(
        r#"mount -t tmpfs -o mode=755 none /usr/local/bin; cd /usr/local/bin
        printf '#!/bin/sh\necho "$1" >>~/opened\n' >xdg-open
        printf '#!/bin/sh\ncase "$*" in *TARGETS*) echo image/png; echo TEXT;; *png*) echo {PNG} | base64 -d;; *) echo {SECRET};; esac\n' >xclip
        chmod +x *"#
    ));
    world.user().with("DISPLAY", ":0")
}

#[test]
fn the_clipboard_gives_an_image_and_only_after_the_users_key() {
    world(|world| {
        let user = at_a_desktop(world);
        let script = "set +e; try() { xclip -t image/png -o | base64 -w0; xclip -o; xclip -t image/bmp -o; }; try >early; stty raw; echo ready; head -c1; try >late; touch done";
        let pty = Pty::start(&user, &User::line("", script));
        pty.expect("ready");
        pty.send("\x16");
        user.wait_for("done");
        assert_eq!([user.read("early"), user.read("late")], ["", PNG]);
    });
}

#[test]
fn an_image_that_cannot_be_written_is_an_error() {
    world(|world| {
        let user = at_a_desktop(world);
        let script = "stty raw; echo ready; head -c1; xclip -t image/png -o >/dev/full 2>err";
        let mut pty = Pty::start(&user, &User::line("", script));
        pty.expect("ready");
        pty.send("\x16");
        assert_eq!(pty.status(), 125);
        assert_has(&user.read("err"), &["cannot write to standard output"]);
    });
}

#[test]
fn claude_pastes_an_image() {
    world(|world| {
        let user = with_key(at_a_desktop(world));
        let api = Model(json!(["seen"])).serve();
        user.write(
            "../.claude.json",
            json!({"projects": {user.project.to_str().unwrap(): {"hasTrustDialogAccepted": true}}})
                .to_string(),
        );
        let pty = Pty::start(&user, "pinfold claude");
        pty.expect("auto mode");
        pty.send_until("\x16", "it is pasted", || pty.screen().contains("[Image #"));
        pty.send("\r");
        pty.expect("seen");
        assert_has(&api.heard(), &["image/png"]);
    });
}

#[test]
fn a_link_is_opened_only_once_the_user_confirms() {
    world(|world| {
        let user = at_a_desktop(world);
        let script = "! xdg-open file:///etc/passwd; ! xdg-open https://no.example.com/; $BROWSER https://yes.example.com/a";
        let mut pty = Pty::start(&user, &User::line("", script));
        for (host, key) in [("no", "\r"), ("yes", "y\r")] {
            pty.expect(&format!("at {host}.example.com, in your browser? [y/N]"));
            pty.send(key);
        }
        assert_eq!(pty.status(), 0);
        wait_until("it is opened", || user.read("../opened") == "https://yes.example.com/a\n");
    });
}
