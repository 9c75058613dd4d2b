//! What follows from having no namespaces. These run on a Mac, and on Linux with stand-ins.

use crate::script::wait_until;
use crate::test_home::{self, TestHome, line};

#[test]
fn p5_its_proxy_is_its_own() {
    let (home, port) = (TestHome::new(), test_home::serve());
    let options = format!("--detach --allow-host localhost:{port}");
    let id = home.works(&options, "echo $HTTP_PROXY >proxy; echo up; sleep 100");
    home.wait_for_log(&id, "up");
    home.only_outside(&format!("curl -sf -x $(cat proxy) http://localhost:{port}/"));
    let stranger = format!("curl -sf -x $(sed 's/pinfold:.*@//' proxy) http://localhost:{port}/");
    assert_ne!(home.run(&stranger).code, 0);
}

#[test]
fn p7_nothing_outlives_an_init_that_was_killed() {
    let home = TestHome::new();
    let script = r#"echo $$ >pid; echo $PPID >init; echo up; exec sleep 100"#;
    let id = home.works("--detach", script);
    home.wait_for_log(&id, "up");
    home.ok("kill -0 $(cat pid); kill -9 $(cat init)");
    wait_until("the command is gone", || home.run("kill -0 $(cat pid)").code != 0);
}

#[test]
fn p5_git_offers_the_proxys_password_to_no_helper() {
    let (home, port) = (TestHome::new(), test_home::serve());
    let fetch = |variables: &str| {
        format!(
            "cd $TMPDIR; export GIT_CONFIG_GLOBAL=$PWD/config; git config --global credential.helper '!cat >>offered; :'
             {variables} git ls-remote http://localhost:{port}/ || :; cat offered || :"
        )
    };
    let options = format!("--allow-host localhost:{port}");
    assert_eq!(home.works(&options, &fetch("")), "");
    assert!(home.works(&options, &fetch("GIT_CONFIG_COUNT=0")).contains("password="));
}

#[test]
fn a_test_suite_can_listen_with_the_add_on_and_reaches_no_earlier_server() {
    let (home, earlier) = (TestHome::new(), test_home::serve());
    let suite = r#"python3 -c '
import http.server as h, os, threading, urllib.request as u
class Handler(h.BaseHTTPRequestHandler):
    def do_GET(self): self.send_response(200); self.end_headers()
server = h.HTTPServer(("127.0.0.1", int(os.environ.get("PORT", 0))), Handler)
threading.Thread(target=server.handle_request).start()
u.urlopen(f"http://localhost:{server.server_port}/")'"#;
    home.needs("--with localhost", suite);
    home.needs("--publish 0.0.0.0:19417", &format!("PORT=19417 {suite}"));
    let fetch = format!("curl -sf http://127.0.0.1:{earlier}/");
    home.fails("--with localhost", &fetch);
    home.works(&format!("--with localhost --allow-host localhost:{earlier}"), &fetch);
    assert!(home.run(&line("--with localhost", "true")).err.contains("can listen on any port"));
    assert_eq!(home.run(&line("--with localhost --network off", "true")).code, 125);
}

#[test]
fn a_commands_status_is_never_lost_to_the_reaper() {
    let statuses = "seq 60 | xargs -P 4 -I . sh -c 'pinfold run -- false; echo $?' | sort -u";
    assert_eq!(TestHome::new().ok(statuses), "1");
}

#[test]
fn what_needs_a_mount_is_refused_by_name() {
    let home = TestHome::new();
    for option in ["--review", "--learn"] {
        let done = home.run(&line(option, "true"));
        assert!(done.code == 125 && done.err.contains(option), "{done:?}");
    }
    for add_on in ["caches", "ide"] {
        let done = home.run(&line(&format!("--profile claude --with {add_on}"), "true"));
        assert!(done.code == 125 && done.err.contains(add_on), "{done:?}");
    }
    let id = home.works("--detach", "sleep 100");
    home.write("data/notes", "");
    let done = home.run(&format!("pinfold allow --session {id} --read ~/data"));
    assert!(done.code != 0 && done.err.contains("--read"), "{done:?}");
}

#[test]
fn the_promises_are_tried_before_the_first_session_on_each_version() {
    let home = TestHome::with_a_worker_that_has(&[]);
    let is_tried = || home.run(&line("", "true")).err.contains("promises were tried");
    assert!(is_tried() && !is_tried());
    home.write(".local/state/pinfold/self-test.v1", "an earlier version");
    assert!(is_tried());
}

#[test]
#[cfg(feature = "macos-stand-in")]
fn no_session_starts_on_a_system_that_breaks_a_promise() {
    let home = TestHome::with_a_worker_that_has(&[("PINFOLD_STAND_IN_LEAKS", "1")]);
    for _ in 0..2 {
        let done = home.run(&line("", "touch ran"));
        assert!(done.code == 125 && done.err.contains("P1-home fails"), "{done:?}");
    }
    home.ok("test ! -e ran");
}
