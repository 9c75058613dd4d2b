//! The worker, the daemon, and the protocol between them and a client.

use pinfold_tests::*;
use serde_json::{Value, json};

/// Sends the bytes of a Python expression, and returns each answer.
fn exchange(user: &User, socket: &str, bytes: &str) -> Vec<Value> {
    user.write(
        "../send.py",
        format!(
            "
import socket, sys
s = socket.socket(socket.AF_UNIX); s.connect(sys.argv[1]); got = b''
try: s.sendall({bytes}); s.shutdown(socket.SHUT_WR)
except OSError: pass
try:
    while part := s.recv(65536): got += part
except OSError: pass
print(got.decode().replace('\\0', '\\n'))"
        ),
    );
    user.ok(&format!("python3 ~/send.py {socket}"))
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

fn survives_bad_requests(user: &User, socket: &str) {
    let session = user.pause("", "", "");
    let answer = |bytes: &str| exchange(user, socket, bytes)[0].to_string();
    assert_has(&answer("b'x' * 3_000_000"), &["Refused", "1 MiB"]);
    for malformed in [r"b'not json\0'", r"b'\xff\0'", r"b'[' * 100_000 + b'\0'", r"b'{}\0'"] {
        assert_has(&answer(malformed), &["Refused", "not a Varlink call"]);
    }
    let call = |call: Value| format!("b'''{call}''' + b'\\0'");
    assert_has(&answer(&call(json!({"method": "io.pinfold.Sessions.Nope"}))), &["MethodNotFound"]);
    let context = json!({"directory": user.project, "environment": {"HOME": user.home}});
    let run = |parameters: Value| {
        answer(&call(
            json!({"method": "io.pinfold.Sessions.Run", "upgrade": true, "parameters": parameters}),
        ))
    };
    assert_has(
        &run(json!({"context": context, "command": ["true"], "options": {"sandbox": false}})),
        &["InvalidParameter", "sandbox"],
    );
    assert_has(&run(json!({"context": context, "command": []})), &["Refused"]);
    let describe = json!({"method": "org.varlink.service.GetInterfaceDescription", "parameters": {"interface": "io.pinfold.Sessions"}});
    assert_has(&answer(&call(describe)), &["method Run("]);
    // A client that speaks another protocol is told ours, and nothing more of it is read.
    let hello =
        call(json!({"method": "io.pinfold.Sessions.Hello", "parameters": {"protocol": 999}}));
    assert_eq!(exchange(user, socket, &format!("({hello}) * 2")).len(), 1);
    user.refused(
        "pinfold run -- true $(head -c 1100000 /dev/zero | tr '\\0' x | fold -w 1000)",
        &["1 MiB"],
    );
    assert_eq!(user.resume(session), 0);
}

#[test]
fn a_bad_request_is_refused_and_the_worker_lives_on() {
    world(|world| survives_bad_requests(&world.user(), "$XDG_RUNTIME_DIR/pinfold/control"));
}

#[test]
fn clients_that_race_get_one_worker() {
    world(|world| {
        let user = world.user();
        assert_eq!(
            user.ok("for n in $(seq 12); do pinfold run -- echo ran & done | uniq -c | xargs"),
            "12 ran"
        );
        assert_eq!(user.count_workers(), 1);
    });
}

#[test]
fn an_idle_worker_exits_and_a_busy_one_does_not() {
    world(|world| {
        let user = world.user().with("PINFOLD_SOCKET", "/tmp/socket");
        let mut worker = user.start(r#"exec python3 -c '
import os, socket
s = socket.socket(socket.AF_UNIX); s.bind("/tmp/socket"); s.listen(); os.dup2(s.fileno(), 0); open("listening", "w")
while not os.path.exists("client"): pass
os.execvp("pinfold", ["pinfold", "worker", "--idle-seconds=1"])'"#);
        user.wait_for("listening");
        assert_eq!(user.ok("touch client; pinfold run -- sh -c 'sleep 1.5; echo done'"), "done");
        wait_until("it exits", || worker.try_wait().unwrap().is_some());
        wait_until("its launcher follows", || user.run("pgrep pinfold").code != 0);
        user.works("", "true");
    });
}

#[test]
fn with_no_runtime_directory_the_socket_is_still_private() {
    world(|world| {
        let user = world.user().with("XDG_RUNTIME_DIR", "");
        user.refused(
            "mkdir -m 777 /tmp/pinfold-$UID; pinfold run -- echo ran",
            &["not yours alone"],
        );
        assert_eq!(
            user.ok("rmdir /tmp/pinfold-$UID; pinfold run -- true; stat -c %a /tmp/pinfold-$UID"),
            "700"
        );
        user.with("XDG_RUNTIME_DIR", "/nowhere").works("", "true");
    });
}

#[test]
#[ignore = "needs root"]
fn the_daemon_gives_each_user_a_worker_of_their_own() {
    world(|world| {
        let _daemon = world.daemon();
        let (one, other) = (world.user(), world.user());
        for user in [&one, &other] {
            assert_eq!(user.works("", "id -u"), user.uid.to_string());
            user.ok("test ! -e $XDG_RUNTIME_DIR/pinfold");
            let status = user.ok("grep -E '^(Uid|Gid|Groups|CapPrm)' /proc/$(pgrep -u $UID -x pinfold)/status | xargs");
            let ids = format!("{0} {0} {0} {0}", user.uid);
            assert_eq!(status, format!("Uid: {ids} Gid: {ids} Groups: CapPrm: 0000000000000000"));
        }
        one.refused(
            &format!("pinfold run --workspace {} -- echo ran", other.project.display()),
            &["denied"],
        );
        assert_ne!(one.run("ls /run/pinfold/workers").code, 0);
        survives_bad_requests(&one, "/run/pinfold/control");

        // One user's stopped worker holds up nobody else.
        one.ok("kill -STOP $(pgrep -u $UID -x pinfold); timeout 0.2 pinfold run -- true || true");
        other.works("", "true");
    });
}

#[test]
#[ignore = "needs root"]
fn supplementary_groups_keep_granting_access() {
    world(|world| {
        let (_daemon, user) = (world.daemon(), world.user());
        world.administer("mkdir -m 770 /home/team; chgrp 4242 /home/team");
        let (uid, home) = (user.uid, user.home.display());
        let run = format!(
            "env -C {home}/project HOME={home} /opt/pinfold/pinfold run --write /home/team -- touch /home/team/a"
        );
        world.administer(&format!(
            "setpriv --reuid {uid} --regid {uid} --groups 4242 {run}; test -e /home/team/a"
        ));
    });
}

#[test]
#[ignore = "needs root"]
fn sessions_outlive_the_daemon_and_the_next_one_finds_their_worker() {
    world(|world| {
        let (mut daemon, user) = (world.daemon(), world.user());
        let session = user.pause("", "", "exit 3");
        daemon.0.kill().and_then(|()| daemon.0.wait()).unwrap();
        let _daemon = world.daemon();
        user.works("", "true");
        assert_eq!(user.count_workers(), 1);
        assert_eq!(user.resume(session), 3);
    });
}

#[test]
#[ignore = "needs root"]
fn a_second_daemon_is_refused_but_one_that_follows_a_dead_one_waits_for_its_lock() {
    world(|world| {
        let (mut daemon, root) = (world.daemon(), world.root());
        root.refused("pinfoldd", &["another pinfoldd is running"]);
        daemon.0.kill().and_then(|()| daemon.0.wait()).unwrap();
        let mut straggler =
            root.start("flock /run/pinfold/workers/lock sh -c 'touch locked; sleep 0.3'");
        root.wait_for("locked");
        let _daemon = world.daemon();
        assert!(straggler.wait().unwrap().success());
    });
}

#[test]
#[ignore = "needs root"]
fn the_daemon_serves_a_user_who_cannot_make_a_namespace() {
    world(|world| {
        let user = world.user();
        // This user's processes are refused new namespaces, as by a distribution's policy.
        let attempt = || {
            std::thread::scope(|scope| {
                scope
                    .spawn(|| {
                        use seccompiler::*;
                        let flag = libc::CLONE_NEWUSER as u64;
                        let is_new = SeccompCondition::new(
                            0,
                            SeccompCmpArgLen::Dword,
                            SeccompCmpOp::MaskedEq(flag),
                            flag,
                        );
                        let rules = [(
                            libc::SYS_clone,
                            vec![SeccompRule::new(vec![is_new.unwrap()]).unwrap()],
                        )]
                        .into();
                        let filter = SeccompFilter::new(
                            rules,
                            SeccompAction::Allow,
                            SeccompAction::Errno(1),
                            std::env::consts::ARCH.try_into().unwrap(),
                        );
                        apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
                        user.run("pinfold run -- echo ran")
                    })
                    .join()
                    .unwrap()
            })
        };
        assert_has(&attempt().err, &["cannot make a user namespace", "pinfoldd"]);
        let _daemon = world.daemon();
        assert_eq!(attempt().out, "ran");
    });
}
