//! Whatever dies or fills up, every session ends in a true state and the next command works.

use std::collections::{BTreeMap, BTreeSet};

use pinfold_tests::*;
use serde_json::json;

/// No session is left running, and each start has its end.
pub fn assert_settled(user: &User) {
    wait_until("none is running", || user.json("pinfold ps") == json!([]));
    assert_eq!(user.works("", "echo next"), "next");
    user.ok("pinfold audit verify");
    let (events, sessions) = (user.events(""), user.json("pinfold ps --all"));
    let states: BTreeMap<_, _> = sessions
        .as_array()
        .unwrap()
        .iter()
        .map(|session| (session["id"].as_str(), &session["state"]))
        .collect();
    let of_kind = |kind: &'static str| {
        events
            .iter()
            .filter(move |event| event["kind"] == kind)
            .map(|event| (event["session"].as_str(), event))
    };
    let ended: BTreeSet<_> = of_kind("end")
        .inspect(|(id, end)| assert_eq!(states[id], &end["state"], "{id:?}"))
        .map(|(id, _)| id)
        .collect();
    of_kind("start").for_each(|(id, _)| assert!(ended.contains(&id), "{id:?} has no end"));
}

#[test]
fn a_killed_workers_sessions_are_lost_and_what_was_acknowledged_is_not() {
    world(|world| {
        let user = world.user();
        let id = user.detach("", "echo ready; exec -a doomed sleep 60");
        user.wait_for_log(&id, "ready");
        let mut further = user
            .start(&format!("exec pinfold exec {id} -- sh -c 'touch in; sleep 60' 2>/dev/null"));
        user.wait_for("in");
        let mut waiter = user.start(&format!("touch waiting; exec pinfold wait {id} 2>said"));
        user.wait_for("waiting");
        user.ok(&format!("pinfold send {id} acknowledged; pinfold allow example.com"));
        user.ok(&format!("kill -9 {}", user.worker()));
        assert_eq!(waiter.wait().unwrap().code(), Some(125));
        assert_has(&user.read("said"), &["lost"]);
        wait_until("its processes are gone", || user.run("pgrep -f ^doomed").code == 1);
        assert_eq!(user.state(&id), "lost null");
        assert_eq!(
            user.ok(&format!("pinfold logs {id}; pinfold logs --input {id}")),
            "ready\nacknowledged"
        );
        assert_eq!(user.events(&id)[2]["host"], "example.com");
        assert_eq!(further.wait().unwrap().code(), Some(125));
        assert_settled(&user);
        assert_eq!(
            user.run(&format!(
                "echo >>~/.local/state/pinfold/sessions/{id}/exec-1.log; pinfold audit verify"
            ))
            .code,
            1
        );
    });
}

/// Numbers that look random, and are the same on every run.
#[derive(Default)]
pub struct Moments(u64);

impl Moments {
    pub fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_add(1).wrapping_mul(6_364_136_223_846_793_005);
        (self.0 >> 33) as usize % limit
    }
}

/// Kills one of `victims` at a time, at seeded moments, while sessions start and end.
fn survives_kills(user: &User, victims: &[&str], mut after_each: impl FnMut()) {
    let load = "until [ -e enough ]; do
        pinfold run -- sh -c 'echo $PINFOLD_SESSION' >>acknowledged || :
        pinfold run -d -- bash -c 'exec -a escapee sleep 0.05' >>acknowledged || :
    done 2>/dev/null";
    let mut loaders = [(); 2].map(|()| user.start(load));
    let mut moments = Moments::default();
    for _ in 0..scaled(30, 500) {
        std::thread::sleep(std::time::Duration::from_millis(moments.below(120) as u64));
        user.run(&format!("kill -9 {}", victims[moments.below(victims.len())]));
        after_each();
    }
    user.ok("touch enough");
    loaders.iter_mut().for_each(|loader| drop(loader.wait()));
    assert_settled(user);
    assert_eq!(user.run("pgrep -f ^escapee").code, 1);
    let (listed, acknowledged) = (user.ok("pinfold ps --all"), user.read("acknowledged"));
    assert!(acknowledged.lines().count() > 5);
    assert_has(&listed, &acknowledged.lines().collect::<Vec<_>>());
    assert_has(&user.ok("pinfold audit show"), &acknowledged.lines().collect::<Vec<_>>());
}

const CLIENT: &str = "$(pgrep -nf '^pinfold run')";
const WORKER: &str = "$(ps -o ppid= -C pinfold-launch)";

#[test]
fn clients_and_workers_may_be_killed_at_any_moment() {
    world(|world| {
        survives_kills(&world.user(), &[CLIENT, WORKER, "$(pgrep -x pinfold-launch)"], || {})
    });
}

#[test]
#[ignore = "needs root"]
fn the_daemon_may_be_killed_at_any_moment_too() {
    world(|world| {
        let mut daemon = world.daemon();
        survives_kills(&world.user(), &[CLIENT, WORKER], || {
            daemon.0.kill().and_then(|()| daemon.0.wait()).unwrap();
            daemon = world.daemon();
        });
    });
}

#[test]
#[ignore = "needs root"]
fn while_the_daemon_is_dead_its_sessions_are_driven_and_their_events_wait() {
    world(|world| {
        let (mut daemon, user) = (world.daemon(), world.user());
        let id = user.detach("--name job", "read a; echo got $a; read a");
        daemon.0.kill().and_then(|()| daemon.0.wait()).unwrap();
        assert_eq!(user.state("job"), "running null");
        user.refused("pinfold run --name job -- true", &["already running"]);
        assert_eq!(
            user.ok("pinfold allow example.com >/dev/null; pinfold exec job -- echo in"),
            "in"
        );
        assert_eq!(
            user.ok("pinfold send job it; pinfold send job ''; pinfold logs --follow job"),
            "got it"
        );
        assert_has(&user.run("pinfold audit verify").err, &["not running"]);
        user.kill_workers();

        let _daemon = world.daemon();
        let kinds: Vec<_> = user.events(&id).iter().map(|event| event["kind"].clone()).collect();
        assert_eq!(kinds, ["start", "grant", "exec", "exec_end", "end"]);
        assert_settled(&user);
    });
}

#[test]
fn a_session_outlives_its_programs_being_replaced() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir -p ~/.local/bin; cp /opt/pinfold/pinfold ~/.local/bin");
        let id = user.detach("--tty", "echo ready; cat");
        user.ok("cd ~/.local/bin; cp pinfold new; mv new pinfold; readlink /proc/$(pgrep -x pinfold)/exe | grep deleted");
        let pty = Pty::start(&user, &format!("pinfold attach {id}"));
        pty.expect("ready");
        user.ok(&format!("pinfold run -- true; pinfold exec {id} -- true; pinfold stop {id}"));
        assert_settled(&user);
    });
}

#[test]
fn a_torn_last_line_spoils_nothing() {
    world(|world| {
        let user = world.user();
        let id = user.works("", "echo $PINFOLD_SESSION");
        let running = user.detach("", "echo whole; sleep 60");
        user.wait_for_log(&running, "whole");
        user.kill_workers();
        user.ok(&format!(
            r#"cd ~/.local/state/pinfold; printf '{{"version":1,"seq":4,"ti' | tee -a audit/*.jsonl
                            printf 'out 1.0 50\ntor' >>sessions/{running}/transcript.log
                            printf '{{"end":{{"ti' >>sessions/{running}/record.jsonl"#
        ));
        assert_eq!(
            (user.state(&running), user.ok(&format!("pinfold logs {running}"))),
            ("lost null".into(), "whole".into())
        );
        assert_settled(&user);
        assert_has(&user.ok("pinfold audit show"), &["repair", "torn"]);

        user.ok(&format!("truncate -s -20 ~/.local/state/pinfold/sessions/{id}/record.jsonl"));
        assert_eq!(user.state(&id), "lost null");
        let done = user.run(&format!(
            "echo '{{' >~/.local/state/pinfold/sessions/{id}/record.jsonl; pinfold ps --all"
        ));
        assert_has(&done.err, &[&id, "damaged"]);
        assert_has(&done.out, &[&running]);
    });
}

#[test]
fn a_full_disk_refuses_new_sessions_and_lets_running_ones_finish() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir -p ~/.local/state");
        world.administer(&format!(
            "mount -t tmpfs -o size=2m,mode=1777 none {}/.local/state",
            user.home.display()
        ));
        user.works("", "seq 50000");
        let session = user.pause("--name caught", "", "seq 100000 >&2; exit 3");
        // If the guard's first check met a full disk, it would give up its reserve, and there would be room again.
        user.ok("pinfold held");
        user.run("cat /dev/zero >~/.local/state/filler");
        user.refused("pinfold run -- echo ran", &["No space left"]);
        assert_eq!(user.resume(session), 3);
        assert_has(&user.read("../session.err"), &["\n100000\n", "transcript has a gap"]);
        assert_eq!(user.state("caught"), "exited 3");

        user.kill_workers();
        assert_eq!(user.state("caught"), "exited 3");
        user.ok("rm ~/.local/state/filler");
        assert_settled(&user);
        user.run("cat /dev/zero >~/.local/state/filler");
        assert_eq!(
            user.ok(
                "pinfold prune >/dev/null; pinfold run -- echo ran; pinfold audit verify >/dev/null"
            ),
            "ran"
        );
    });
}

#[test]
fn the_state_may_be_removed_under_a_running_worker() {
    world(|world| {
        let user = world.user().with("XDG_STATE_HOME", format!("/tmp/{}", "long/".repeat(30)));
        let id = user.detach("", "cat");
        // It is moved first, since the guard could write there while `rm` is at work.
        user.ok(&format!("mv $XDG_STATE_HOME /tmp/gone; rm -r /tmp/gone; pinfold stop {id}"));
        // Another worker reaches it through a socket whose path is too long to be named.
        let id = user.detach("", "cat");
        user.with("PINFOLD_SOCKET", "/tmp/second").ok(&format!("pinfold stop {id}"));
        assert_eq!(user.state(&id), "stopped 143");
    });
}
