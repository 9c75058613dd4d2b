//! P9: a session can be seen and controlled only by its owner. Root may list and stop.

use pinfold_tests::*;
use serde_json::json;

#[test]
#[ignore = "needs root"]
fn two_users_cannot_see_or_touch_each_others_sessions() {
    world(|world| {
        let (_daemon, owner, other) = (world.daemon(), world.user(), world.user());
        let id = owner.detach("--name same", "cat");
        assert_eq!(other.json("pinfold ps --all"), json!([]));
        let commands = [
            "inspect ID",
            "logs ID",
            "send ID hi",
            "exec ID -- true",
            "allow --session ID example.com",
            "publish --session ID 8080",
            "stop ID",
            "wait ID",
        ];
        for command in commands.iter().chain(&["attach ID", "audit watch ID"]) {
            for name in [id.as_str(), "same"] {
                other.refused(&format!("pinfold {}", command.replace("ID", name)), &["no session"]);
            }
        }
        let nosy = other.with("XDG_STATE_HOME", owner.home.join(".local/state").display());
        nosy.refused(&format!("pinfold logs {id}"), &[]);
        other.ok("pinfold run --name same -- true; pinfold prune");
        assert_lacks(&other.ok("pinfold audit show"), &[&id]);

        assert_eq!(owner.state(&id), "running null");
        for command in &commands[..7] {
            owner.ok(&format!("pinfold {}", command.replace("ID", &id)));
        }
    });
}

#[test]
#[ignore = "needs root"]
fn root_may_list_and_stop_and_no_more() {
    world(|world| {
        let (_daemon, one, other, root) =
            (world.daemon(), world.user(), world.user(), world.root());
        let (id, _) = (one.detach("--name same", "cat"), other.detach("--name same", "cat"));
        assert_has(
            &root.ok("pinfold ps"),
            &[&id, &format!("user{}", one.uid), &format!("user{}", other.uid)],
        );
        for command in ["logs ID", "send ID hi", "exec ID -- true"] {
            root.refused(&format!("pinfold {}", command.replace("ID", &id)), &["root may only"]);
        }
        root.refused("pinfold stop same", &["several users"]);
        other.detach("--name build", "cat");
        root.ok("pinfold run --name build -- true; pinfold stop build");
        assert_eq!(other.state("build"), "stopped 143");
        other.ok("kill -STOP $(pgrep -u $UID -x pinfold)");
        root.refused("pinfold stop unknown", &["cannot tell", &format!("user {}", other.uid)]);
        root.ok(&format!("pinfold stop {id}"));
        assert_eq!(one.state(&id), "stopped 143");
        assert_eq!(one.events(&id)[1]["by"], 0);
    });
}

#[test]
#[ignore = "needs root"]
fn another_users_connection_to_a_worker_gets_no_answer() {
    world(|world| {
        let user = world.user().with("PINFOLD_SOCKET", "/tmp/open");
        user.ok("pinfold ps; chmod 666 /tmp/open");
        let ask = r#"python3 -c '
import socket
s = socket.socket(socket.AF_UNIX); s.connect("/tmp/open"); s.send(b"{\"method\":\"org.varlink.service.GetInfo\"}\0"); print(s.recv(99))'"#;
        assert_has(&user.ok(ask), &["parameters"]);
        assert_lacks(&world.user().run(ask).out, &["parameters"]);
    });
}

#[test]
#[ignore = "needs root"]
fn a_uid_that_is_only_lent_to_a_user_gets_no_worker_and_no_audit_log() {
    world(|world| {
        let _daemon = world.daemon();
        world.administer("echo user1000:200000:10 >/etc/subuid");
        let with_an_account = world.user_with_uid(200_001).uid;
        let ask = r#"
import os, socket, sys
os.setuid(int(sys.argv[1]))
for name, request in ("control", b'{"method":"org.varlink.service.GetInfo"}\0'), ("audit", b'{"read":0}\n'):
    s = socket.socket(socket.AF_UNIX); s.connect("/run/pinfold/" + name)
    try: s.send(request); print(len(s.recv(1)), end="")
    except OSError: print(0, end="")"#;
        let root = world.root();
        root.write("ask.py", ask);
        for (uid, answers) in [(200_009, "00"), (200_010, "11"), (with_an_account, "11")] {
            assert_eq!(root.ok(&format!("python3 ask.py {uid}")), answers, "{uid}");
        }
    });
}
