//! A project's own `.pinfold.toml`, and trust in it.

use pinfold_tests::*;

const LOOSENING: &str = "[files]\nread = ['~/private']\nhide = ['secret', 'absent']\n[network]\nallow = ['example.com']";

#[test]
fn it_tightens_at_once_and_loosens_only_while_it_is_what_was_trusted() {
    world(|world| {
        let user = world.user();
        user.ok("echo shown >~/private; echo $SECRET >secret");
        user.write(".pinfold.toml", LOOSENING);
        let seen = || user.inside("", "cat secret ~/private");
        assert_eq!(seen().out, "");
        assert_has(
            &seen().err,
            &["not trusted", "files.read, network.allow", "pinfold profile trust"],
        );

        assert_has(&user.ok("pinfold profile trust"), &["files.read"]);
        assert_eq!((seen().out.as_str(), seen().err.as_str()), ("shown", ""));
        user.ok("git status --short | grep -v -e secret -e .pinfold.toml | wc -l | grep -x 0");
        user.write(".pinfold.toml", format!("{LOOSENING}\n# changed"));
        assert_eq!(seen().out, "");
        user.write(".pinfold.toml", LOOSENING);
        assert_eq!(seen().out, "shown");

        world.administer("mkdir -p /etc/pinfold; printf '[ceiling]\nproject_trust = false' >/etc/pinfold/policy.toml");
        assert_eq!(seen().out, "");
        assert_has(&seen().err, &["policy.toml"]);
        user.refused("pinfold profile trust", &["policy.toml"]);
        world.administer("rm /etc/pinfold/policy.toml");
        user.ok("pinfold profile trust --revoke");
        assert_eq!(seen().out, "");
    });
}

#[test]
fn no_key_of_an_untrusted_file_loosens_anything() {
    world(|world| {
        let user = world.user();
        user.ok("echo $SECRET | tee ~/private >.env; ln -s ~/private link");
        user.write("../p.toml", "[network]\nmode = 'off'\n[limits]\ntimeout = '1h'");
        user.write(
            ".pinfold.toml",
            r#"
extends = "claude"
[files]
protect = ["link", ".env", "~/private", "README"]
hide = ["/etc/passwd"]
write = ["~/private"]
scratch = ["/etc"]
[network]
mode = "public"
[limits]
timeout = "2h"
[env]
secret = ["SECRET"]
set = { BASH_ENV = "evil" }
[system]
read = ["/home"]
[toolchains.needs]
"/usr" = ["~/private"]
[[routes]]
host = "example.com"
credentials = [{ header = "x", source = [{ command = ["touch", "/tmp/ran"] }] }]
"#,
        );
        let done = user.inside(
            "--profile ~/p.toml --name s",
            "env; cat link .env ~/private || :; test -s /etc/passwd; test ! -w README",
        );
        assert_eq!(done.code, 0, "{}", done.err);
        assert_lacks(&done.out, &[SECRET, "evil"]);
        let session = user.json("test ! -e /tmp/ran; pinfold inspect s");
        assert_eq!(
            (&session["plan"]["network"], &session["limits"]["timeout"]),
            (&"off".into(), &"1h".into())
        );
    });
}

#[test]
fn a_session_cannot_take_back_what_the_file_tightens() {
    world(|world| {
        let user = world.user();
        user.write(".pinfold.toml", "[network]\nmode = 'off'");
        assert_has(&user.inside("", ": >.pinfold.toml").err, &["held", ".pinfold.toml"]);
        assert_has(&user.run("pinfold why example.com").out, &["off", ".pinfold.toml"]);
    });
}

#[test]
fn a_file_that_cannot_be_read_refuses() {
    world(|world| {
        let user = world.user();
        user.refused("pinfold profile trust", &["has no .pinfold.toml"]);
        for (make, words) in [
            ("echo $SECRET >~/private; ln -s ~/private", &["not a plain file"][..]),
            ("mkfifo", &["not a plain file"]),
            ("printf '[files]\\nhid = []' >", &[".pinfold.toml:2", "`hide`"]),
            ("echo \"extends = './other.toml'\" >", &["extends another file"]),
        ] {
            user.refused(
                &format!("rm -f .pinfold.toml; {make} .pinfold.toml; pinfold run -- echo ran"),
                words,
            );
        }
    });
}

#[test]
fn an_untrusted_file_reveals_nothing_undoes_nothing_and_stalls_nothing() {
    world(|world| {
        let user = world.user();
        user.write("private/f", SECRET);
        user.write("../p.toml", "files.scratch = ['private']");
        user.write(".pinfold.toml", "files.protect = ['private']\nautorun.files = ['.git']\narguments.\"a\\nforged\" = ['x']");
        user.only_outside("--profile ~/p.toml", "cat private/f");
        assert_lacks(&user.inside("", "git commit -qm second --allow-empty").err, &["\nforged"]);
        assert_eq!(user.ok("git log -1 --format=%s"), "second");
        user.ok("for n in $(seq 10); do ln -s . l$n; done");
        user.write(".pinfold.toml", format!("files.hide = ['{}no']", "l*/".repeat(12)));
        user.refused("pinfold run -- echo ran", &["its patterns cover more than"]);
    });
}
