//! On Debian 12's own kernel, with cgroup v2.

use pinfold_tests::*;
use serde_json::json;

use crate::{administer, install};

const GREEDY: &str = "dd if=/dev/zero of=/dev/null bs=100M count=1 status=none";
const PROLIFIC: &str = "sh -c 'for n in 1 2 3 4 5 6 7 8; do sleep 3 & done; wait'";

/// Where `place` is in the path of a limited session's cgroup.
fn limits_hold(user: &User, place: &str) {
    let reached =
        |name: &str| user.json(&format!("pinfold inspect {name}"))["limits_reached"].clone();
    let done = user.inside("--name memory --memory 32M", GREEDY);
    assert_eq!((done.code, reached("memory")), (137, json!(["memory"])));
    assert_has(&done.err, &["memory limit of 32M", "--memory"]);

    let done = user.inside("--name pids --pids 4", PROLIFIC);
    assert_eq!((done.code == 0, reached("pids")), (false, json!(["pids"])));
    assert_has(&done.err, &["limit of 4 processes", "--pids"]);

    let done =
        user.inside("--name roomy --memory 256M --pids 16", &format!("{GREEDY}; {PROLIFIC}"));
    assert_eq!((done.code, done.err.as_str(), reached("roomy")), (0, "", json!([])));

    user.detach("--name shared --memory 32M --cpus 0.5", "exec -a shared sleep 600");
    wait_until("it runs", || user.run("pgrep -f ^shared").code == 0);
    let cgroup = user.ok("sed s,0::,/sys/fs/cgroup, /proc/$(pgrep -f ^shared)/cgroup");
    assert_has(&cgroup, &[place]);
    assert_eq!(user.ok(&format!("cat {cgroup}/cpu.max")), "50000 100000");
    assert_eq!(user.run(&format!("pinfold exec shared -- {GREEDY}")).code, 137);
    user.run("pinfold exec shared -- timeout 1 sh -c 'while :; do :; done'");
    user.ok("pinfold stop shared");
    assert_eq!(reached("shared"), json!(["cpus", "memory"]));
    wait_until("no cgroup is left", || {
        administer("find /sys/fs/cgroup -name 'session-*[a-f0-9]' ! -name '*.scope'").is_empty()
    });
}

/// The worker is stopped meanwhile, so that systemd removes the scope before the worker can read its counters.
fn the_limit_is_named_if_the_init_is_killed(user: &User) {
    let fill = "until [ -e go ]; do sleep 0.1; done; exec head -c 100M /dev/zero >/tmp/full";
    let id = user.detach("--name filled --memory 32M", fill);
    let worker = user.ok("pgrep --oldest -u $UID -xf '[^ ]*pinfold worker'");
    user.ok(&format!("kill -STOP {worker}; touch go"));
    let scope = format!("find /sys/fs/cgroup -name pinfold-{id}.scope 2>/dev/null || true");
    wait_until("the scope is gone", || administer(&scope).is_empty());
    assert_eq!(user.run(&format!("kill -CONT {worker}; rm go; pinfold wait filled")).code, 137);
    assert_eq!(user.json("pinfold inspect filled")["limits_reached"], json!(["memory"]));
}

/// Limited sessions, all at once: a third exit, a third are stopped, and a third lose their clients.
fn many_leave_no_cgroup_behind(user: &User) {
    let each = scaled(2, 20);
    let count =
        || administer("find /sys/fs/cgroup/pinfold -type d | wc -l").parse::<usize>().unwrap();
    let before = count();
    let start = |option: &str, script: &str| {
        format!(
            "for n in $(seq {each}); do pinfold run --pids 8 {option} -- sh -c '{script}' & done"
        )
    };
    let mut clients = user.start(&format!("{}; wait", start("", "sleep 600")));
    user.ok(&format!("({}; wait) >stopped", start("-d", "sleep 600")));
    user.ok(&format!("({}; wait) >exiting", start("-d", "read word")));
    wait_until("each has a cgroup", || count() == before + 3 * each);
    user.ok(&format!("kill -9 -{}", clients.id()));
    clients.wait().unwrap();
    user.ok("for id in $(cat stopped); do pinfold stop $id; done
             for id in $(cat exiting); do pinfold send $id word; done");
    wait_until("none is left", || count() == before);
}

#[test]
#[ignore = "needs the guest: use tests/machines/run"]
fn limits_hold_through_the_users_own_systemd() {
    install();
    limits_hold(&User::of_machine("alice"), "user@1000.service");
    the_limit_is_named_if_the_init_is_killed(&User::of_machine("alice"));
    limits_hold(&User::of_machine("root"), "system.slice");
}

#[test]
#[ignore = "needs the guest: use tests/machines/run"]
fn limits_hold_through_the_daemon_for_a_user_who_has_no_systemd() {
    install();
    let user = User::of_machine("carol");
    user.refused("pinfold run --memory 32M -- echo ran", &["memory limit of 32M", "pinfoldd"]);
    administer(
        "systemd-run --unit by-hand pinfoldd; until [ -S /run/pinfold/control ]; do sleep 0.1; done",
    );
    limits_hold(&user, "pinfold/user-1002");
    many_leave_no_cgroup_behind(&user);

    let id = user.detach("--pids 8", "sleep 600");
    user.kill_workers();
    assert_eq!(user.state(&id), "lost null");
    assert_eq!(administer("find /sys/fs/cgroup/pinfold -name 'session-*'"), "");
    let journal = format!(
        "journalctl --sync; journalctl -o cat --output-fields PINFOLD_EVENT _UID=0 PINFOLD_UID=1002 PINFOLD_SESSION={id}"
    );
    assert_eq!(administer(&journal), "start\nend");
    administer("systemctl stop by-hand");
}
