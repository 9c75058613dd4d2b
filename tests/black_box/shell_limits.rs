//! One shell's `ulimit` and niceness bind its own sessions, and no others.

use pinfold_tests::*;

const SHOW: &str = "cat /proc/self/limits; nice";

/// Each is a way in which a shell limits itself.
const LIMITED: [&str; 10] = [
    "ulimit -f 1000",
    "ulimit -t 20",
    "ulimit -v 2000000",
    "ulimit -d 500000",
    "ulimit -n 128",
    "ulimit -s 512",
    "ulimit -u 100",
    "ulimit -q 1000 -i 500 -c 0 -l 64",
    "ulimit -S -f 1000 -u 100 -s 512 -n 128",
    "renice -n 5 $$ >/dev/null",
];

#[track_caller]
fn gets_its_own_limits(user: &User, limit: &str) {
    let inside = user.run(&format!("{limit}; {}", User::line("", SHOW)));
    assert_eq!(inside.err, "", "{limit}");
    assert_eq!(inside.out, user.ok(&format!("{limit}; {SHOW}")), "{limit}");
}

#[test]
fn each_session_has_its_callers_limits_in_either_order() {
    world(|world| {
        let user = world.user_with_uid(31_001);
        for limit in LIMITED {
            let first = user.ok(&format!("{limit}; pinfold run --detach -- cat"));
            gets_its_own_limits(&user, limit);
            gets_its_own_limits(&user, "true");
            gets_its_own_limits(&user, limit);

            // The first session goes on, with its own limits, and every command reaches it.
            assert_eq!(
                user.ok(&format!("pinfold exec {first} -- sh -c '{SHOW}'")),
                user.ok(&format!("{limit}; {SHOW}"))
            );
            user.ok(&format!("pinfold send {first} --close; pinfold wait {first}"));
            wait_until("one worker is left", || user.count_workers() == 1);
            user.kill_workers();
        }
        user.ok("pinfold audit verify");
    });
}

#[test]
fn shells_that_are_limited_in_different_ways_may_race() {
    world(|world| {
        let user = world.user();
        std::thread::scope(|scope| {
            for limit in LIMITED.into_iter().chain(["true"]) {
                let user = &user;
                // The sessions of the other threads count against a limit on processes.
                if !limit.contains("-u") {
                    scope.spawn(move || (0..3).for_each(|_| gets_its_own_limits(user, limit)));
                }
            }
        });
        wait_until("one worker is left", || user.count_workers() == 1);
    });
}

#[test]
fn a_file_size_limit_cuts_only_that_shells_transcript() {
    world(|world| {
        let user = world.user();
        let flood = "seq 300000 | tail -n +1";
        let limited =
            user.run(&format!("ulimit -f 100; {} | tail -1", User::line("--name a", flood)));
        assert_eq!((limited.code, limited.out.as_str()), (0, "300000"));
        assert_has(&limited.err, &["transcript"]);
        assert_eq!(user.state("a"), "exited 0");
        user.works("--name b", flood);
        assert_eq!(user.ok("pinfold logs b | tail -1"), "300000");
        user.kill_workers();
        let nothing = user.ok("(ulimit -f 0; pinfold run -- true 2>&1 || echo $?) | cat");
        assert_has(&nothing, &["File too large", "ulimit -H -f", "125"]);
        user.works("", "true");
        user.ok("pinfold audit verify");
    });
}

#[test]
fn a_worker_that_runs_out_of_cpu_time_stops_its_sessions_in_order() {
    world(|world| {
        let user = world.user();
        user.ok("ulimit -t 2; pinfold run --detach --name hot -- sh -c 'until [ -e go ]; do sleep 0.05; done; yes'");
        let other = user.pause("", "", "exit 4");
        assert_has(&user.run("touch go; pinfold wait hot").err, &["ulimit -t 2"]);
        assert_eq!(user.json("pinfold inspect hot")["reason"], "shutdown");
        assert_eq!(user.resume(other), 4);
    });
}

#[test]
fn a_limit_that_is_too_low_for_a_worker_is_named_and_harms_no_other_shell() {
    world(|world| {
        let user = world.user_with_uid(31_002);
        user.refused("ulimit -n 12; pinfold run -- true", &["ulimit -n"]);
        user.refused("ulimit -n 24; pinfold run -- true", &["ulimit -H -n"]);
        user.works("", "true");
        user.kill_workers();

        // The worker starts in time, and then other programs use up the limit.
        user.ok("ulimit -u 30; pinfold run --detach --name s -- cat");
        let mut others = user.start("for n in $(seq 40); do sleep 600 & done; touch crowded; wait");
        user.wait_for("crowded");
        user.refused("ulimit -u 30; exec pinfold run -- true", &["ulimit -H -u"]);
        user.works("", "true");
        user.ok("pinfold stop s");
        assert_eq!(user.state("s"), "stopped 143");
        user.ok(&format!("kill -- -{}", others.id()));
        others.wait().unwrap();
    });
}

#[test]
fn a_program_finds_an_unlimited_worker_after_any_command() {
    world(|world| {
        let user = world.user();
        user.write(
            "../create.py",
            r#"
import json, os, socket
link = socket.socket(socket.AF_UNIX); link.connect(os.environ["XDG_RUNTIME_DIR"] + "/pinfold/control")
parameters = {"workspace": os.getcwd(), "name": "p", "command": ["bash", "-c", "ulimit -Hf"]}
link.sendall(json.dumps({"method": "io.pinfold.Sessions.CreateSession", "parameters": parameters}).encode() + b"\0")
print(json.loads(link.recv(65536)[:-1])["parameters"]["notices"])"#,
        );
        let create = "python3 ~/create.py; pinfold wait p; pinfold logs p";
        let limited = user.ok(&format!("ulimit -f 1000; pinfold ps >/dev/null; {create}"));
        assert_has(&limited, &["fsize is 1024000", "\n1000"]);
        assert_eq!(user.ok(&format!("pinfold ps >/dev/null; {create}")), "[]\nunlimited");
    });
}

#[test]
fn a_watcher_is_told_when_its_worker_is_replaced() {
    world(|world| {
        let user = world.user();
        let mut watcher = user.start("ulimit -n 500; exec pinfold audit watch >~/events 2>&1");
        wait_until("it watches", || {
            user.ok("ulimit -n 500; pinfold run -- true");
            !user.read("../events").is_empty()
        });
        user.ok("pinfold ps");
        assert_eq!(watcher.wait().unwrap().code(), Some(125));
        assert_has(&user.read("../events"), &["replaced", "start watching again"]);
    });
}

#[test]
#[ignore = "needs root"]
fn under_a_limited_daemon_the_difference_is_said() {
    world(|world| {
        let (daemon, user) = (world.daemon(), world.user());
        world.administer(&format!(
            "prlimit --pid {0} --nofile=600:600; renice -n 3 {0} >/dev/null",
            daemon.0.id()
        ));
        let run = |limit: &str, nice: u8| {
            user.run(&format!("{limit}; nice -n {nice} pinfold run -- bash -c 'ulimit -Hn; nice'"))
        };
        for _ in 0..2 {
            let done = run("ulimit -n 900", 0);
            assert_eq!(done.out, "600\n3");
            assert_has(&done.err, &["nofile is 600, not 900", "niceness is 3, not 0"]);
        }
        let only_hard = "ulimit -n 900; ulimit -Sn 300";
        assert_has(&run(only_hard, 3).err, &["hard nofile is 600, not 900"]);
        assert_eq!(run(only_hard, 3).err, "");
        let within = run("ulimit -n 500", 4);
        assert_eq!((within.out.as_str(), within.err.as_str()), ("500\n4", ""));
    });
}
