//! The interface, as a client that is not ours sees it.

use pinfold_tests::*;
use serde_json::json;

use crate::claude::with_key;
use crate::gate::governed;

const PRELUDE: &str = r#"
import os, varlink
def connect():
    return varlink.Client(f"unix:{os.environ['XDG_RUNTIME_DIR']}/pinfold/control").open("io.pinfold.Sessions")
def text(reply):
    return "".join(piece["text"] for piece in reply["output"])
def fails(call):
    try: call()
    except varlink.VarlinkError as error: return str(error)
    raise AssertionError("it worked")
p, here = connect(), os.getcwd()
"#;

#[track_caller]
fn python(user: &User, script: &str) -> String {
    user.write("../client.py", format!("{PRELUDE}{script}"));
    user.ok("pinfold ps >/dev/null; PYTHONPATH=/opt/python python3 ~/client.py")
}

#[test]
fn the_documented_example_holds_a_conversation_with_the_real_cli() {
    world(|world| {
        let (user, api) =
            (with_key(world.user()), Model(json!(["First answer.", "Second answer."])).serve());
        user.write("../example.py", include_str!("../../docs/examples/conversation.py"));
        let said = user.ok("pinfold ps >/dev/null; PYTHONPATH=/opt/python python3 ~/example.py '-first prompt' 'second prompt'");
        assert_eq!(said, "First answer.\nSecond answer.");
        assert_has(
            &Model::last_turn(&api)["messages"].to_string(),
            &["-first prompt", "First answer.", "second prompt"],
        );
    });
}

#[test]
fn prompts_that_are_sent_together_each_get_their_answer() {
    world(|world| {
        let (user, api) = (with_key(world.user()), Model(json!(["a", "b", "c"])).serve());
        python(
            &user,
            r#"
given = {name: os.environ[name] for name in ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY")}
s = p.CreateSession(workspace=here, profile="claude", model="some-model", prompt="one", environment=given)["id"]
p.SendPrompt(session=s, text="two"); p.SendPrompt(session=s, text="three " + os.environ["ANTHROPIC_API_KEY"], close=True)
out = p.GetOutput(session=s, until="ended", wait_seconds=50.0)
assert [a["text"] for a in out["answers"]] == ["a", "b", "c"] and (out["state"], out["exit_code"]) == ("exited", 0), out
assert "not it" in fails(lambda: p.CreateSession(workspace=here, command=["true"], model="m"))
"#,
        );
        assert_eq!(Model::last_turn(&api)["model"], "some-model");
        assert_eq!(user.run("grep -rl $SECRET ~/.local/state/pinfold/{sessions,audit}").code, 1);
    });
}

#[test]
fn output_is_read_whole_since_the_last_call_or_from_a_cursor() {
    world(|world| {
        let user = world.user();
        let id = python(
            &user,
            r#"
script = r'echo $GREETING; while read a; do printf "$a"; done'
s = p.CreateSession(workspace=here, command=["bash", "-c", script], environment={"GREETING": "hi"})["id"]
get = lambda **more: p.GetOutput(session=s, **more)
assert text(get(wait_seconds=50.0)) == "hi\n" and text(get()) == ""
cursor = p.SendPrompt(session=s, text=r"caf\\303")["cursor"]
assert text(get(wait_seconds=50.0)) == "caf"
p.SendPrompt(session=s, text=r"\\251 a@example.com")
assert text(get(wait_seconds=50.0)) == "é a@example.com"
assert text(get(cursor=cursor)) == "café a@example.com" and text(get(cursor=0)).startswith("hi\ncaf")
assert "past the end" in fails(lambda: get(cursor=999))
assert "--secret-env" in fails(lambda: p.CreateSession(workspace=here, command=["true"], environment={"MY_TOKEN": "x"}))
assert "NoSuchSession" in fails(lambda: p.GetOutput(session="nothing"))
assert [session["id"] for session in p.ListSessions()["sessions"]] == [s]
assert p.Wait(session=s, wait_seconds=0.05)["session"]["state"] == "running"
assert p.Terminate(session=s)["session"]["state"] == "stopped"
assert "a@example.com" in text(get(cursor=0))
print(s)
"#,
        );
        user.kill_workers();
        python(
            &user,
            &format!(
                r#"
out = p.GetOutput(session="{id}")
assert out["redacted"] and text(out) == "hi\ncafé [redacted:email]", out
assert text(p.GetOutput(session="{id}")) == text(p.GetOutput(session="{id}", cursor=out["cursor"])) == ""
"#
            ),
        );
    });
}

#[test]
fn a_reader_who_fell_behind_is_told_how_far() {
    world(|world| {
        python(
            &world.user(),
            r#"
s = p.CreateSession(workspace=here, command=["seq", "1000000"])["id"]
out = p.GetOutput(session=s, until="ended", wait_seconds=50.0)
assert out["missed"] > 0 and out["missed"] + len(text(out)) == out["cursor"] == 6888896, out["missed"]
assert sum(len(text(reply)) for reply in p.GetTranscript(session=s, _more=True)) == 6888896

events = connect().WatchEvents(_more=True)
assert next(events).get("event") is None
for n in range(12):
    p.Wait(session=p.CreateSession(workspace=here, command=["curl", "-so/dev/null", "http://h[1-250].example.com/"])["id"])
seen = missed = 0
while seen + missed < 12 * 252:
    reply = next(events)
    seen, missed = seen + (reply.get("event") is not None), missed + reply["missed"]
assert missed > 0 and seen + missed == 12 * 252
"#,
        );
    });
}

#[test]
fn every_method_takes_and_returns_exactly_what_is_described() {
    world(|world| {
        let user = governed(world, "");
        let _api = Model(json!(["an answer"])).serve();
        user.write("../conformance.py", include_str!("varlink_conformance.py"));
        user.ok("pinfold ps >/dev/null; python3 ~/conformance.py");
    });
}
