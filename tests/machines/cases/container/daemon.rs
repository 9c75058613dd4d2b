//! The daemon's units, and the system bus.

use super::*;

#[test]
#[ignore = "needs the container: use tests/machines/run"]
fn two_users_run_sessions_by_socket_and_by_bus_and_see_only_their_own() {
    let users = installed();
    let sessions = users.each_ref().map(|user| [user.detach("", ECHO), create(user, "system")]);
    for (at, user) in users.iter().enumerate() {
        let listings =
            [user.ok("pinfold ps --json"), call(user, "system", "ListSessions b true").to_string()];
        for (own, others) in sessions[at].iter().zip(&sessions[1 - at]) {
            for listing in &listings {
                assert_has(listing, &[own]);
                assert_lacks(listing, &[others]);
            }
            for line in ["pinfold logs ID".into(), busctl("system", "SendPrompt ss ID hello")] {
                assert_ne!(user.run(&line.replace("ID", others)).code, 0, "{line}");
                user.ok(&line.replace("ID", own));
            }
            user.wait_for_log(own, "heard hello");
        }
    }
    let stop = format!("Terminate sd {} 1", sessions[0][1]);
    assert_ne!(users[1].run(&busctl("system", &stop)).code, 0);
    assert_eq!(call(&users[0], "system", &stop)[0], "stopped");
    assert_has(&administer("pinfold ps"), &[&sessions[0][0], &sessions[1][0]]);
}

#[test]
#[ignore = "needs the container: use tests/machines/run"]
fn each_worker_is_a_unit_that_the_daemons_hardening_does_not_reach() {
    let [alice, bob] = installed();
    for user in [&alice, &bob, &User::of_machine("carol"), &User::of_machine("root")] {
        answers(user, &user.detach("", ECHO), "hello");
    }
    for user in [&alice, &bob] {
        let unit = format!("/user-{0}.slice/pinfold-worker@{0}.service", user.uid);
        assert_has(&cgroups(user), &[&unit]);
    }

    // A JIT's memory, an IP socket and a write to the home directory.
    let probes = [
        "import mmap; mmap.mmap(-1, 4096, prot=7)",
        "import socket; socket.socket()",
        "open(\"/home/alice/project/written\", \"w\")",
    ];
    for probe in probes {
        alice.works("", &format!("python3 -c '{probe}'"));
        let as_the_daemon = administer(&format!(
            "mapfile -t hardening < <(systemctl cat pinfoldd | sed -nE 's/^(Protect|Restrict|Memory)/-p&/p')
             systemd-run -q --wait --pipe --collect \"${{hardening[@]}}\" python3 -c '{probe}' 2>&1 || true"
        ));
        assert_has(&as_the_daemon, &["Errno"]);
    }
    let daemon = property("pinfoldd", "MainPID");
    assert_has(&administer(&format!("cat /proc/{daemon}/status")), &["NoNewPrivs:\t1"]);
    let bridge = administer(&format!("cat /proc/$(pgrep -P {daemon} -x pinfold)/status"));
    assert_has(&bridge, &["CapPrm:\t0000000000000000"]);
    assert_lacks(&bridge, &["Uid:\t0"]);
}

#[test]
#[ignore = "needs the container: use tests/machines/run"]
fn a_session_outlives_its_users_systemd() {
    let [alice, _] = installed();
    let id = alice.detach("", ECHO);
    administer("systemctl stop user@1000");
    let state = alice.state(&id);
    administer("systemctl start user@1000");
    assert_eq!(state, "running null");
    answers(&alice, &id, "still");
}

#[test]
#[ignore = "needs the container: use tests/machines/run"]
fn records_are_fields_in_the_journal() {
    let [alice, _] = installed();
    let id = alice.detach("", "exit 3");
    assert_eq!(alice.run(&format!("pinfold wait {id}")).code, 3);
    let find = |matches: &str| {
        administer(&format!(
            "journalctl --sync; journalctl -o cat --output-fields PINFOLD_EVENT -u pinfoldd PINFOLD_SESSION={id} {matches}"
        ))
    };
    wait_until("both are there", || find("_UID=0 PINFOLD_UID=1000") == "start\nend");
    assert_eq!(find("PINFOLD_WORKSPACE=/home/alice/project PINFOLD_EVENT=start"), "start");
    assert_eq!(find("PINFOLD_EXIT_CODE=3"), "end");
    assert_eq!(find("PINFOLD_UID=1001"), "");
}

#[test]
#[ignore = "needs the container: use tests/machines/run"]
fn a_restart_a_kill_and_an_upgrade_each_leave_a_session_attachable() {
    let [alice, _] = installed();
    let id = alice.detach("--tty", ECHO);
    let worker = property("pinfold-worker@1000", "MainPID");
    let upgrade = format!("dpkg -i {}", deb("1.1"));
    for (word, upset) in [
        ("restarted", "systemctl restart pinfoldd"),
        ("killed", "systemctl kill --signal KILL pinfoldd"),
        ("upgraded", &upgrade),
    ] {
        let before = property("pinfoldd", "MainPID");
        administer(upset);
        wait_until("there is a new daemon", || {
            ![before.as_str(), "0"].contains(&property("pinfoldd", "MainPID").as_str())
        });
        let mut terminal = Pty::start(&alice, &format!("pinfold attach {id}"));
        wait_until("it is attached", || terminal.is_raw());
        terminal.send(&format!("{word}\r"));
        terminal.expect(&format!("heard {word}"));
        terminal.send("\x1dd");
        assert_eq!(terminal.status(), 0);

        assert_has(&call(&alice, "system", "ListSessions b false").to_string(), &[&id]);
        alice.ok(&format!("pinfold exec {id} -- true; pinfold run -- true; pinfold audit verify"));
        assert_eq!(property("pinfold-worker@1000", "MainPID"), worker);
    }
    assert_has(&administer(&format!("readlink /proc/{worker}/exe")), &["(deleted)"]);

    // The controls: the worker's unit is what holds the session, and the log can fail to verify.
    administer("systemctl restart pinfold-worker@1000");
    assert_eq!(alice.state(&id), "stopped 143");
    alice.ok("pinfold audit verify");
    administer("sed -i s/alice/alicf/ /var/log/pinfold/1000/*.jsonl");
    assert_eq!(alice.run("pinfold audit verify").code, 1);
}

#[test]
#[ignore = "needs the container: use tests/machines/run"]
fn the_watchdog_is_fed_and_replaces_a_daemon_that_hangs() {
    let [alice, _] = installed();
    assert_eq!(property("pinfoldd", "WatchdogUSec"), "1min");
    administer(
        "mkdir /run/systemd/system/pinfoldd.service.d; cd $_
         printf '[Service]\\nWatchdogSec=2\\nWatchdogSignal=KILL\\n' >short.conf
         systemctl daemon-reload; systemctl restart pinfoldd",
    );
    let daemon = property("pinfoldd", "MainPID");
    let fed = || property("pinfoldd", "WatchdogTimestampMonotonic").parse::<u64>().unwrap();
    let first = fed();
    wait_until("it has been fed for twice the limit", || fed() > first + 4_000_000);
    assert_eq!(property("pinfoldd", "MainPID"), daemon);

    administer(&format!("kill -STOP {daemon}"));
    wait_until("it is replaced", || property("pinfoldd", "NRestarts") == "1");
    alice.works("", "true");
}

#[test]
#[ignore = "needs the container: use tests/machines/run"]
fn a_call_starts_the_daemon_unless_it_is_disabled() {
    let [alice, _] = installed();
    let by_bus = busctl("system", "ListSessions b false");
    for line in ["pinfold ps", &by_bus] {
        administer("systemctl stop pinfoldd.service");
        alice.ok(line);
        assert_eq!(property("pinfoldd", "ActiveState"), "active");
    }
    administer("systemctl disable --now pinfoldd.socket pinfoldd.service");
    assert_ne!(alice.run(&by_bus).code, 0);
    administer(&format!("dpkg -i {}", deb("1.1")));
    alice.works("", "true");
    assert_eq!(property("pinfoldd", "ActiveState"), "inactive");
}
