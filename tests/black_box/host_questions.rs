//! A connection to a new host waits while the user is asked.

use pinfold_tests::*;
use serde_json::json;

pub const CHOICES: &str = "[y = this session, p = this project, e = everywhere, N]";

fn with_hosts(world: &TestHost) -> (User, Server) {
    world.name(FAR, "a.example.com b.example.com c.example.com");
    (world.user(), Server::hello(&format!("{FAR}:80"), None))
}

/// Waits for the question that names `host`, and answers it.
#[track_caller]
pub fn answer(pty: &Pty, host: &str, keys: &str) {
    pty.until(&format!("a question about {host}"), |screen| {
        let last = screen.rsplit("wants to reach").next().unwrap_or_default();
        last.contains(host) && last.trim_end().ends_with(CHOICES)
    });
    pty.send(keys);
}

#[test]
fn each_answer_lasts_as_long_as_it_says() {
    world(|world| {
        let (user, server) = with_hosts(world);
        user.write("../.npmrc", "registry=http://b.example.com/\n");
        user.ok("mkdir ~/second");
        let fetch = "curl -sf a.example.com; curl -sf a.example.com; curl -sf --noproxy '*' b.example.com; curl -sf c.example.com";
        let mut pty = Pty::start(&user, &User::line("", fetch));
        answer(&pty, "a.example.com", "y\r");
        pty.expect("the registry in ~/.npmrc");
        assert_has(&pty.screen(), &["a program named `curl` wants to reach a new host"]);
        assert_eq!(server.requests().len(), 2);
        answer(&pty, "b.example.com", "p\r");
        answer(&pty, "c.example.com", "e\r");
        assert_eq!((pty.status(), server.requests().len()), (0, 4));
        assert_lacks(&pty.screen(), &["refused"]);
        let reaches = |options: &str| {
            ["a", "b", "c"]
                .map(|it| user.run(&format!("pinfold why {options} {it}.example.com")).code == 0)
        };
        assert_eq!(
            (reaches(""), reaches("--workspace ~/second")),
            ([false, true, true], [false, false, true])
        );
    });
}

#[test]
fn hosts_that_come_together_share_a_question_and_a_no_is_asked_once() {
    world(|world| {
        let (user, server) = with_hosts(world);
        let fetch = "curl -Zs --parallel-immediate a.example.com b.example.com a.example.com; curl -s a.example.com";
        let mut pty = Pty::start(&user, &User::line("", fetch));
        answer(&pty, "b.example.com", "\r");
        assert_eq!(pty.status(), 0);
        assert_eq!(pty.received().matches("Allow").count(), 1);
        assert_has(&pty.screen(), &["2 hosts were refused"]);
        let mut again = Pty::start(&user, &User::line("", fetch));
        assert_eq!((again.status(), server.connections()), (0, 0));
        assert_lacks(&again.received(), &["Allow"]);
        assert_has(&user.run("pinfold why a.example.com:80").out, &["you said no"]);
        assert_lacks(&user.run("pinfold why c.example.com:80").out, &["you said no"]);
    });
}

#[test]
fn nothing_waits_where_nobody_would_be_asked() {
    world(|world| {
        let (user, server) = with_hosts(world);
        user.write("../quiet.toml", "network.quiet = ['a.example.com']");
        assert_eq!(user.inside("", "curl -sf a.example.com").code, 22);
        for (options, host) in [
            ("--profile ~/quiet.toml", "a.example.com"),
            ("--unattended", "a.example.com"),
            ("--network off", "a.example.com"),
            ("", "--noproxy '' 127.0.0.1:9"),
        ] {
            let mut pty = Pty::start(&user, &User::line(options, &format!("curl -sf {host}")));
            assert_eq!(pty.status(), 22, "{options}");
        }
        world.administer(
            "mkdir /etc/pinfold; echo \"ceiling.hosts = ['b.example.com']\" >/etc/pinfold/policy.toml",
        );
        assert_eq!(Pty::start(&user, &User::line("", "curl -sf a.example.com")).status(), 22);
        assert_eq!(server.connections(), 0);
    });
}

#[test]
fn it_can_be_answered_from_elsewhere_and_never_by_the_session() {
    world(|world| {
        let (user, server) = with_hosts(world);
        let meddle = "(until [ -e asked ]; do sleep 0.02; done; printf '\\033[2J\\033[6n\\033[cy\\r'; echo y >/dev/tty; touch meddled) &";
        let script = format!("{meddle}\ncurl -sf a.example.com; curl -sf b.example.com");
        let mut pty = Pty::start(&user, &User::line("", &script));
        answer(&pty, "a.example.com", "");
        user.ok("touch asked");
        user.wait_for("meddled");
        let request = user.json("pinfold approvals")[0].clone();
        assert_eq!(request["arguments"], json!({"hosts": ["a.example.com"]}));
        assert!(pty.screen().trim_end().ends_with(CHOICES));
        assert_eq!(server.connections(), 0);
        user.ok(&format!("pinfold approve {}", request["id"]));
        answer(&pty, "b.example.com", "");
        user.ok("pinfold allow b.example.com");
        assert_eq!((pty.status(), server.requests().len()), (0, 2));
    });
}

#[test]
fn a_host_that_could_not_wait_is_asked_about_at_the_end() {
    world(|world| {
        let user = world.user();
        let mut pty = Pty::start(&user, &User::line("", "getent hosts a.example.com"));
        pty.expect("Allow a.example.com in this workspace from now on? [y/N]");
        assert_has(&pty.screen(), &["N is remembered"]);
        pty.send("y\r");
        assert_eq!(pty.status(), 0);
        user.ok("pinfold why a.example.com");
    });
}

#[test]
fn a_session_cannot_ask_without_end() {
    world(|world| {
        let user = world.user();
        let mut pty = Pty::start(
            &user,
            &User::line("", "for n in $(seq 20); do curl -s $n.example.com >/dev/null; done"),
        );
        for number in 1..=5 {
            answer(&pty, &format!("{number}.example.com"), "n\r");
        }
        assert_eq!(pty.status(), 0);
    });
}

#[test]
fn neither_an_interrupt_nor_a_slip_counts_as_a_no() {
    world(|world| {
        let (user, server) = with_hosts(world);
        let fetch = User::line("", "curl -sf a.example.com || echo it went on; sleep 600");
        let pty = Pty::start(&user, &fetch);
        answer(&pty, "a.example.com", "\x03");
        pty.expect("it went on");
        assert_eq!(server.connections(), 0);

        let mut pty = Pty::start(&user, &User::line("", "curl -sf a.example.com"));
        answer(&pty, "a.example.com", "x\r");
        pty.expect(&format!("type one of these letters. {CHOICES}"));
        pty.send("y\r");
        assert_eq!((pty.status(), server.connections()), (0, 1));
    });
}
