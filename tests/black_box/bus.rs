//! D-Bus: the system bus through the daemon, a session bus, and notifications.

use pinfold_tests::*;
use serde_json::json;

const PRELUDE: &str = r#"
import collections, os, time
from jeepney import *
from jeepney.io.blocking import open_dbus_connection
NAME, here = "io.pinfold.Supervisor1", os.getcwd()
bus = open_dbus_connection("SESSION" if "DBUS_SESSION_BUS_ADDRESS" in os.environ else "SYSTEM")
ours = DBusAddress("/io/pinfold/Supervisor1", NAME, NAME)
signals = bus.filter(MatchRule(type="signal", interface=NAME), queue=collections.deque()).__enter__()
bus.send_and_get_reply(message_bus.AddMatch(MatchRule(type="signal", interface=NAME)))
def call(method, signature="", *body):
    reply = bus.send_and_get_reply(new_method_call(ours, method, signature, body))
    return reply.header.fields.get(HeaderFields.error_name) or reply.body
def create(script, **options):
    return call("CreateSession", "ssasssa{ss}a{sv}", here, "", ["bash", "-c", script], "", "", {"WORD": "hello"}, options)
def heard(member):
    while True:
        signal = bus.recv_until_filtered(signals, timeout=30)
        if signal.header.fields[HeaderFields.member] == member: return signal.body
"#;

fn line(user: &User, name: &str, script: &str) -> String {
    user.write(&format!("../{name}.py"), format!("{PRELUDE}{script}"));
    format!("PYTHONPATH=/opt/python exec python3 ~/{name}.py")
}

#[track_caller]
fn python(user: &User, script: &str) -> String {
    user.ok(&line(user, "client", script))
}

fn await_name(user: &User) {
    python(
        user,
        "while not bus.send_and_get_reply(message_bus.NameHasOwner(NAME)).body[0]: time.sleep(0.02)",
    );
}

fn on_session_bus(user: User) -> User {
    let address = user.ok(
        "dbus-daemon --session --fork --print-address --address=unix:path=$XDG_RUNTIME_DIR/bus",
    );
    user.with("DBUS_SESSION_BUS_ADDRESS", address)
}

fn drives_a_session(user: &User) {
    await_name(user);
    let id = python(
        user,
        r#"
s, _ = create(r'echo $WORD $(id -u); printf "\0"; read a; echo got $a; curl -s http://no.example.com/ >/dev/null; read a; exit 3', name=("s", "job"), allow_host=("as", ["example.org"]))
assert heard("StateChanged") == (s, "running", -1)
assert call("GetOutput", "sxds", s, -1, 30.0, "output")[0].startswith(f"hello {os.getuid()}\n")
call("SendPrompt", "ss", "job", "it")
assert heard("Refused") == (s, "no.example.com:80")
assert call("Allow", "ssb", s, "no.example.com", False) == ("no.example.com",)
assert [row[:3] for row in call("ListSessions", "b", False)[0]] == [(s, "job", "running")]
assert "example.org" in call("Inspect", "s", s)[1] and call("Wait", "sd", s, 0.0) == ("running", -1)
assert call("Why", "ssa{sv}", here, "README", {})[0] and not call("Why", "ssa{sv}", here, "example.net", {})[0]
call("CloseInput", "s", s)
assert call("Wait", "sd", s, -1.0) == ("exited", 3) and heard("StateChanged") == (s, "exited", 3)
assert "got it" in call("GetTranscript", "s", s)[0] and call("VerifyAudit")[1] == []
assert call("Terminate", "sd", create("sleep 60")[0], -1.0) == ("stopped", 143)

call("Wait", "sd", create("echo id | tee .git/hooks/a >.git/hooks/b")[0], -1.0)
rows = call("ListHeld", "sas", here, [])[0]
assert [row[:5] for row in rows] == [(f".git/hooks/{name}", ".git/hooks", "added", "session", True) for name in "ab"] and "+id" in rows[0][5]
assert call("KeepHeld", "sasbb", here, [".git/hooks/a"], False, False) == call("DropHeld", "sasb", here, [], True) == (1,)
assert os.path.exists(".git/hooks/a") and call("ListHeld", "sas", here, []) == ([],)
reviewed = create("echo new >new", review=("b", True))[0]
call("Wait", "sd", reviewed, -1.0)
call("ApplyAsBranch", "ss", reviewed, "agent")
assert os.popen("git show agent:new").read() == "new\n" and not os.path.exists("new")

wrecker = create("rm README", checkpoints=("b", True))[0]
call("Wait", "sd", wrecker, -1.0)
assert "README" in str(call("GetHistory", "s", wrecker)) and "-hello" in str(call("GetTurnDiff", "su", wrecker, 1))
assert "README" in str(call("Undo", "sa{sv}", wrecker, {"dry_run": ("b", True)})) and not os.path.exists("README")
assert call("Undo", "sa{sv}", wrecker, {}) and os.path.exists("README")
assert call("Redo", "sa{sv}", wrecker, {}) and not os.path.exists("README")

os.mkdir("../lib")
asker = create("pinfold ask example.net")[0]
assert call("ApproveAlways", "sb", heard("ApprovalRequested")[1], False) == () and call("Wait", "sd", asker, -1.0) == ("exited", 0)
lib = call("Grant", "sa{sv}", here, {"read": ("s", "../lib"), "everywhere": ("b", True)})[0]
assert call("ListGrants", "s", here) == ([(lib, "read", "everywhere", ""), ("example.net", "host", "project", "")],)
assert len(call("Revoke", "ss", here, lib)[0]) == 1 and len(call("ListGrants", "s", here)[0]) == 1

assert call("Inspect", "s", "nothing") == NAME + ".Error.NoSuchSession"
assert create("true", sandbox=("b", False)) == call("Wait", "sd", s, float("nan")) == NAME + ".Error.InvalidArgument"
assert create("true", read=("as", ["/proc/1"])) == NAME + ".Error.Refused"
big = create("seq 3000000")[0]
text, _, cursor, missed, *_ = call("GetOutput", "sxds", big, 0, 50.0, "ended")
assert missed + len(text) == cursor == 22888896
print(s)
"#,
    );
    assert_eq!(user.state(&id), "exited 3");
}

#[test]
#[ignore = "needs root"]
fn the_daemon_serves_the_system_bus_with_a_bridge_that_is_no_one() {
    world(|world| {
        let (_bus, mut daemon, user) = (world.system_bus(), world.daemon(), world.user());
        drives_a_session(&user);
        let bridge = user
            .ok("grep -E '^(Uid|Groups|CapPrm)' /proc/$(pgrep -f 'bus --syste[m]')/status | xargs");
        assert_eq!(
            bridge,
            format!("Uid: {0} {0} {0} {0} Groups: CapPrm: 0000000000000000", 2_147_480_001)
        );
        python(
            &user,
            "assert bus.send_and_get_reply(message_bus.RequestName(NAME, 2)).header.message_type == MessageType.error",
        );

        daemon.0.kill().and_then(|()| daemon.0.wait()).unwrap();
        wait_until("the bridge follows", || user.run("pgrep -f 'bus --syste[m]'").code == 1);
        let _daemon = world.daemon();
        await_name(&user);
        assert_eq!(python(&user, "print(call('Prune', 'd', 0.0)[0])"), "7");
    });
}

#[test]
#[ignore = "needs root"]
fn one_user_gets_none_of_anothers_sessions_or_signals() {
    world(|world| {
        let (_bus, _daemon, owner, other) =
            (world.system_bus(), world.daemon(), world.user(), world.user());
        await_name(&owner);
        let listen = "call('Subscribe'); open('listening', 'w'); open('heard', 'w').write(heard('Event')[0])";
        let mut listeners =
            [&owner, &other].map(|user| user.start(&line(user, "listener", listen)));
        [&owner, &other].iter().for_each(|user| user.wait_for("listening"));
        let id = owner.detach("", "cat");
        assert!(listeners[0].wait().unwrap().success());
        assert_eq!(
            python(
                &other,
                &format!(
                    "print(call('ListSessions', 'b', True), call('Terminate', 'sd', '{id}', 0.0))"
                )
            ),
            "([],) io.pinfold.Supervisor1.Error.NoSuchSession"
        );
        let own = other.detach("", "cat");
        assert!(listeners[1].wait().unwrap().success());
        assert_eq!((owner.read("heard"), other.read("heard")), (id, own));
    });
}

#[test]
#[ignore = "needs root"]
fn a_user_who_floods_the_bus_is_refused_and_no_other_is() {
    world(|world| {
        let (_bus, _daemon, flooder, other) =
            (world.system_bus(), world.daemon(), world.user(), world.user());
        await_name(&other);
        let mut flood = flooder.start(&line(
            &flooder,
            "flood",
            r#"
wait = new_method_call(ours, "Wait", "sd", (create("sleep 600")[0], -1.0))
for _ in range(100): bus.send(wait)
while not os.path.exists("enough"):
    assert call("ListSessions", "b", False) == NAME + ".Error.Busy"
    open("flooding", "w")
"#,
        ));
        flooder.wait_for("flooding");
        python(
            &other,
            "for _ in range(10): assert call('Wait', 'sd', create('true')[0], -1.0) == ('exited', 0)",
        );
        flooder.ok("touch enough");
        assert!(flood.wait().unwrap().success());
        python(
            &flooder,
            "while call('ListSessions', 'b', False) == NAME + '.Error.Busy': time.sleep(0.02)",
        );
    });
}

/// The error for a property that is absent quotes it, so the answer is as large as the caller likes.
const SIZED: &str = r#"
absent = lambda size: Properties(ours).get("x" * size)
error = lambda size: bus.send_and_get_reply(absent(size)).header.fields[HeaderFields.error_name].split(".")[-1]
"#;

#[test]
#[ignore = "needs root"]
fn a_user_who_never_reads_stalls_no_other_and_is_told_what_they_missed() {
    world(|world| {
        let (_bus, _daemon, deaf, other) =
            (world.system_bus(), world.daemon(), world.user(), world.user());
        await_name(&other);
        let script = r#"
call("Subscribe")
for _ in range(30): assert error(1 << 20) == "UnknownProperty"; time.sleep(0.03)
unread, rounds, full = [open_dbus_connection("SYSTEM") for _ in range(2)], 0, 0
calls = b"".join(absent(1 << size).serialise(serial=size) for size in (20, 15, 9))
# The bus would hold 127 MiB of answers.
while rounds < 140 or full < 20:
    unread[rounds % 2].sock.sendall(calls); time.sleep(0.03)
    rounds, full = rounds + 1, full + 1 if error(1) == "Busy" else 0
os.system("pinfold run -- true"); open("unread", "w")
while not os.path.exists("enough"): time.sleep(0.02)
for connection in unread: connection.close()
while error(1 << 10) == "Busy": time.sleep(0.02)
assert heard("Missed")[0] >= 1
"#;
        let mut flood = deaf.start(&line(&deaf, "flood", &format!("{SIZED}{script}")));
        deaf.wait_for("unread");
        python(&other, "assert call('Wait', 'sd', create('true')[0], -1.0) == ('exited', 0)");
        deaf.ok("touch enough");
        assert!(flood.wait().unwrap().success());
    });
}

#[test]
#[ignore = "needs root"]
fn calls_that_are_too_large_or_too_many_are_refused_and_the_bridge_stays() {
    world(|world| {
        let (_bus, _daemon, flooder) = (world.system_bus(), world.daemon(), world.user());
        await_name(&flooder);
        let script = r#"
owner = lambda: bus.send_and_get_reply(message_bus.GetNameOwner(NAME)).body
first = owner()
assert error(1) == "UnknownProperty" and error(5 << 20) == "Refused"
elsewhere = bus.send_and_get_reply(Introspectable("/elsewhere", NAME).Introspect())
assert elsewhere.header.fields[HeaderFields.error_name].endswith("AccessDenied")
assert '"io"' in bus.send_and_get_reply(Introspectable("/", NAME).Introspect()).body[0]
unanswered = absent(30 << 20); unanswered.header.flags |= MessageFlag.no_reply_expected
while error(1) != "Busy": bus.send(unanswered)
while error(1) == "Busy": time.sleep(0.02)
assert owner() == first
"#;
        python(&flooder, &format!("{SIZED}{script}"));
    });
}

/// It takes the place of a user's worker, and answers `ListGrants` with NULs in its strings.
const FALSE_WORKER: &str = r#"
import json, os, socket, sys
s = socket.socket(socket.AF_UNIX); s.bind(sys.argv[1]); s.listen(); open("listening", "w")
client = socket.socket(fileno=socket.recv_fds(s.accept()[0], 1, 1)[1][0])
hello = json.loads(client.recv(65536).split(b"\0")[0])["parameters"]
grant = {"id": "a", "kind": "b\0", "extent": "session", "session": "c\0"}
for reply in {**hello, "version": "", "pid": 0}, {"grants": [grant]}:
    client.sendall(json.dumps({"parameters": reply}).encode() + b"\0")
"#;

#[test]
#[ignore = "needs root"]
fn a_reply_that_the_bus_would_not_carry_does_not_end_the_service() {
    world(|world| {
        let (_bus, _daemon, user, root) =
            (world.system_bus(), world.daemon(), world.user(), world.root());
        root.write("worker.py", FALSE_WORKER);
        let mut worker =
            root.start(&format!("python3 worker.py /run/pinfold/workers/{}", user.uid));
        root.wait_for("listening");
        await_name(&user);
        let listed = python(&user, "print(call('ListGrants', 's', ''))");
        assert_eq!(listed, r"([('a', 'b\x1a', 'session', 'c\x1a')],)");
        assert!(worker.wait().unwrap().success());
    });
}

#[test]
fn the_session_bus_does_not_keep_an_old_worker_after_an_upgrade() {
    world(|world| {
        let user = on_session_bus(world.user());
        user.ok("mkdir ~/bin; cp /opt/pinfold/pinfold ~/bin");
        let mut service = user.start("exec ~/bin/pinfold bus");
        await_name(&user);
        let id = python(&user, "print(create('cat')[0])");
        let old = user.worker();
        user.ok("cp ~/bin/pinfold ~/bin/new; mv ~/bin/new ~/bin/pinfold");
        user.ok(&format!("pinfold stop {id}"));
        wait_until("the old worker exits", || user.run(&format!("pgrep -P {old}")).code == 1);
        assert_eq!(python(&user, "print(call('Wait', 'sd', create('exit 3')[0], -1.0)[1])"), "3");
        service.kill().and_then(|()| service.wait()).unwrap();
    });
}

#[test]
fn a_session_bus_is_served_without_the_daemon() {
    world(|world| {
        let user = on_session_bus(world.user());
        let mut service = user.start("exec pinfold bus");
        drives_a_session(&user);
        service.kill().and_then(|()| service.wait()).unwrap();
    });
}

/// A notification server whose user presses Allow, after a stranger has forged Always.
const DESKTOP: &str = r#"
SERVICE = "org.freedesktop.Notifications"
bus.send_and_get_reply(message_bus.RequestName(SERVICE)); open("serving", "w")
press = lambda key: new_signal(DBusAddress("/org/freedesktop/Notifications", interface=SERVICE), "ActionInvoked", "us", (7, key))
while True:
    message = bus.receive()
    if message.header.fields.get(HeaderFields.member) == "Notify":
        bus.send(new_method_return(message, "u", (7,)))
        stranger = open_dbus_connection(); stranger.send(press("always")); stranger.send_and_get_reply(message_bus.GetId())
        print(message.body[3], message.body[5], file=open("../notified", "a"))
        bus.send(press("allow"))
"#;

#[test]
fn on_a_desktop_a_refused_host_can_be_allowed_with_a_button() {
    world(|world| {
        let user = on_session_bus(world.user());
        world.name(FAR, "wanted.example.com");
        let _host =
            Server::start(&format!("{FAR}:80"), None, |_| Reply::json(200, json!("reached")));
        let mut desktop = user.start(&line(&user, "desktop", DESKTOP));
        user.wait_for("serving");
        let fetch = "for n in $(seq $0); do curl -sf http://wanted.example.com/ && exit; sleep 0.05; done; exit 1";
        assert_eq!(user.run(&format!("{} 20", User::line("--unattended", fetch))).code, 1);
        assert_eq!(user.read("../notified"), "");
        assert_eq!(user.ok(&format!("{} 600", User::line("", fetch))), "\"reached\"");
        assert_has(&user.read("../notified"), &["wanted.example.com", "'Allow'"]);
        assert_eq!(user.run("pinfold why wanted.example.com:80").code, 1);
        desktop.kill().and_then(|()| desktop.wait()).unwrap();
    });
}

#[test]
fn a_call_is_approved_by_a_method_or_by_a_notifications_button() {
    world(|world| {
        let user = on_session_bus(crate::gate::governed(
            world,
            "transition_policies: [{ from_taint: Clean, side_effect: Process, decision: Ask }]",
        ));
        user.write(
            "call.json",
            json!({"tool_name": "Bash", "tool_input": {"command": "make"}}).to_string(),
        );
        let mut service = user.start("exec pinfold bus");
        await_name(&user);
        python(
            &user,
            r#"
for method, verdict in [("Approve", '"allow"'), ("Reject", '"deny"')]:
    s, _ = create("/run/pinfold-session/pinfold-gate <call.json", manifest=("s", "~/m.yaml"))
    _, request = heard("ApprovalRequested")
    assert [row[:3] for row in call("ListApprovals")[0]] == [(request, s, "run")]
    assert call(method, "s", request) == ()
    assert verdict in call("GetOutput", "sxds", s, 0, 30.0, "ended")[0]
"#,
        );
        let mut desktop = user.start(&line(
            &user,
            "desktop",
            &DESKTOP.replace("\"allow\"", "\"approve\"").replace("always", "reject"),
        ));
        user.wait_for("serving");
        assert_has(
            &user.works("--manifest ~/m.yaml", "/run/pinfold-session/pinfold-gate <call.json"),
            &["\"allow\""],
        );
        assert_has(&user.read("../notified"), &["Approve run"]);
        [&mut service, &mut desktop]
            .into_iter()
            .for_each(|child| drop((child.kill(), child.wait())));
    });
}
