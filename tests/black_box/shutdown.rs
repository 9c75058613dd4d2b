//! A worker that is asked to exit ends its sessions in order.

use pinfold_tests::*;

/// Needs its grace: it finishes only once the test has seen the signal arrive and has answered.
const TIDY: &str = "trap 'touch asked; until [ -e go ]; do sleep 0.02; done; echo bye; exit 3' TERM
    touch ready; while :; do sleep 0.02 || true; done";

fn wait_for_exit(user: &User, worker: &str) {
    wait_until("the worker exits", || {
        user.run(&format!("ps -o stat= -p {worker} | grep -v Z")).code != 0
    });
}

fn ends_in_order(user: &User, signal: &str, others: &str) {
    user.ok("rm -f ready asked go");
    let line = User::line("--name s", TIDY);
    let mut client = user.start(&format!("exec {line} >~/out 2>~/err"));
    user.wait_for("ready");
    let worker = user.worker();
    user.ok(&format!("kill -{signal} {others} {worker}"));
    user.wait_for("asked");
    // A second signal does not cut the grace short.
    user.ok(&format!("kill -HUP {worker}"));
    user.refused("pinfold run -- echo ran", &["shutting down"]);
    user.refused("pinfold exec s -- echo ran", &["shutting down"]);
    assert_eq!(user.state("s"), "running null");
    user.ok("touch go");

    assert_eq!(client.wait().unwrap().code(), Some(3));
    assert_eq!(user.read("../out"), "bye\n");
    assert_has(&user.read("../err"), &[&format!("the worker got SIG{signal}")]);
    wait_for_exit(user, &worker);
    assert_eq!(user.state("s"), "stopped 3");
    assert_eq!(user.json("pinfold inspect s")["reason"], "shutdown");
    assert_eq!(user.events("s").last().unwrap()["reason"], "shutdown");
    user.ok("pinfold audit verify");
}

/// The launcher and the inits, which `pkill pinfold` and systemd signal too.
const HELPERS: &str = "$(pgrep -u $UID pinfold-)";

#[test]
fn each_session_gets_its_grace_and_is_recorded_as_stopped() {
    world(|world| {
        let user = world.user();
        ends_in_order(&user, "TERM", "");
        for signal in ["TERM", "HUP", "INT"] {
            ends_in_order(&user, signal, HELPERS);
        }
        // The control: a worker that is killed can do none of this.
        user.detach("--name killed", "cat");
        user.kill_workers();
        assert_eq!(user.state("killed"), "lost null");
    });
}

#[test]
#[ignore = "needs root"]
fn the_daemons_worker_does_the_same() {
    world(|world| {
        let _daemon = world.daemon();
        ends_in_order(&world.user(), "TERM", HELPERS);
    });
}

#[test]
fn neither_a_stubborn_session_nor_a_watcher_keeps_the_worker() {
    world(|world| {
        let user = world.user();
        let mut watcher = user.start("exec pinfold audit watch >~/events 2>&1");
        wait_until("it watches", || {
            user.works("", "true");
            !user.read("../events").is_empty()
        });
        let id = user.detach("", "trap '' TERM; touch ready; cat");
        user.wait_for("ready");
        let worker = user.worker();
        user.ok(&format!("kill {worker}"));
        wait_for_exit(&user, &worker);
        watcher.wait().unwrap();
        assert_has(&user.read("../events"), &["reason: shutdown"]);
        assert_eq!(user.state(&id), "stopped 137");
    });
}

#[test]
fn a_call_that_an_exiting_worker_has_not_read_goes_to_the_next() {
    world(|world| {
        let user = world.user();
        for _ in 0..10 {
            user.ok("pinfold ps");
            let worker = user.worker();
            user.ok(&format!("kill {worker}; pinfold run -- true"));
            wait_for_exit(&user, &worker);
        }
    });
}

#[test]
fn a_command_inherits_no_blocked_or_ignored_signal() {
    world(|world| {
        let masks = "grep -E '^Sig(Blk|Ign)' /proc/self/status";
        let inside = world.user().ok(&format!("pinfold run -- {masks} | cut -f2 | cut -c10-"));
        assert_eq!(inside, "0000000\n0000000");
    });
}
