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
        other.ok("kill -STOP $(pgrep -u $UID -x pinfold)");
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
