//! A resumed conversation keeps its profile, whatever its earlier turns wrote.

use pinfold_tests::*;
use serde_json::{Value, json};

/// Makes one turn from the home directory, or with no context if it resumes. Prints the last reply.
const TURN: &str = r#"
import json, os, socket, sys
def call(method, **parameters):
    link = socket.socket(socket.AF_UNIX)
    link.connect(next(filter(os.path.exists, ["/run/pinfold/control", os.environ["XDG_RUNTIME_DIR"] + "/pinfold/control"])))
    link.sendall(json.dumps({"method": "io.pinfold.Sessions." + method, "parameters": parameters}).encode() + b"\0")
    reply = b""
    while not reply.endswith(b"\0"): reply += link.recv(65536)
    return json.loads(reply[:-1])["parameters"]
asked = json.loads(sys.argv[1])
if "resume" not in asked:
    asked |= {"workspace": os.getcwd(), "context": {"directory": os.environ["HOME"], "environment": dict(os.environ)}}
reply = call("CreateSession", close=True, environment={"PATH": os.environ["PATH"], "ANTHROPIC_API_KEY": "key"}, **asked)
print(json.dumps(call("Wait", session=reply["id"])["session"] if "id" in reply else reply))
"#;

const NARROW: &str = "extends = 'claude'";
const WIDE: &str = "extends = 'claude'\nfiles.read = ['~/private']";

/// A user whose Claude only tries to read `~/private`.
fn user_with_a_secret(world: &TestHost) -> User {
    let user = world.user();
    user.write("../private", SECRET);
    user.write("../turn.py", TURN);
    user.write("../.local/bin/claude", "#!/bin/sh\necho ran; cat ~/private; exit 0");
    user.ok("chmod +x ~/.local/bin/claude");
    user
}

#[track_caller]
fn turn(user: &User, request: Value) -> Value {
    serde_json::from_str(&user.ok(&format!("pinfold ps >/dev/null; python3 ~/turn.py '{request}'")))
        .unwrap()
}

#[track_caller]
fn resume(user: &User, earlier: &Value) -> Value {
    turn(user, json!({"resume": earlier["id"].as_str().unwrap()}))
}

#[track_caller]
fn read_the_secret(user: &User, session: &Value) -> bool {
    let id = session["id"].as_str().unwrap_or_else(|| panic!("refused: {session}"));
    let printed = user.ok(&format!("pinfold logs {id}"));
    assert_has(&printed, &["ran"]);
    printed.contains(SECRET)
}

#[test]
fn a_relative_profile_is_not_looked_up_in_the_workspace() {
    world(|world| {
        let user = user_with_a_secret(world);
        user.write("../p.toml", NARROW);
        let first = turn(&user, json!({"profile": "p.toml"}));
        user.write("p.toml", WIDE);
        let second = resume(&user, &first);
        assert!(!read_the_secret(&user, &second));
        assert_eq!(second["profile"], "p.toml");
        assert!(!read_the_secret(&user, &resume(&user, &second)));
        // The control: the user's own file still has its say.
        user.write("../p.toml", WIDE);
        assert!(read_the_secret(&user, &resume(&user, &second)));
    });
}

#[test]
fn a_link_that_leads_elsewhere_by_now_is_not_followed() {
    world(|world| {
        let user = user_with_a_secret(world);
        user.write("../real/p.toml", "extends = './parent.toml'");
        user.write("../parent.toml", NARROW);
        user.write("../real/parent.toml", WIDE);
        user.write("wide.toml", WIDE);
        user.ok("ln -s real/p.toml ~/link.toml");
        let by_link = json!({"profile": user.home.join("link.toml")});
        let first = turn(&user, by_link.clone());
        assert!(!read_the_secret(&user, &first));
        user.ok("ln -sf project/wide.toml ~/link.toml");
        assert!(!read_the_secret(&user, &resume(&user, &first)));
        assert!(read_the_secret(&user, &turn(&user, by_link)));

        user.ok("ln -sf project/wide.toml ~/parent.toml");
        assert_has(&resume(&user, &first).to_string(), &["parent.toml", "through a link"]);
    });
}

#[test]
fn an_older_record_is_resumed_only_if_its_profile_is_certain() {
    world(|world| {
        let user = user_with_a_secret(world);
        user.write("../p.toml", NARROW);
        user.write("p.toml", WIDE);
        user.ok("ln -s p.toml ~/link.toml");
        let resume_older = |profile: &str| {
            let first = turn(&user, json!({"profile": profile}));
            let id = first["id"].as_str().unwrap();
            user.ok(&format!(
                r#"cd ~/.local/state/pinfold/sessions/{id}; grep -q profile_sources record.jsonl
                   sed -i 's/"profile_sources":[^]]*],//' record.jsonl"#
            ));
            resume(&user, &first)
        };
        for relative in ["p.toml", "./p.toml"] {
            assert_has(&resume_older(relative).to_string(), &["relative path", "new conversation"]);
        }
        assert_has(&resume_older("~/link.toml").to_string(), &["a link on that path"]);
        for certain in ["claude", "~/p.toml", user.home.join("p.toml").to_str().unwrap()] {
            assert!(!read_the_secret(&user, &resume_older(certain)));
        }
    });
}

#[test]
fn the_manifest_and_the_workspace_are_kept_by_their_real_paths_too() {
    world(|world| {
        let user = user_with_a_secret(world);
        // A manifest needs a Claude that gives its version.
        user.write("../.local/bin/claude", "#!/bin/sh\nexec /opt/claude/claude --version");
        user.write("../m.yaml", include_str!("../../profiles/manifests/read-only-review.yaml"));
        let first = turn(&user, json!({"options": {"manifest": "m.yaml"}}));
        user.write("m.yaml", "not a manifest");
        assert_eq!(resume(&user, &first)["manifest"]["path"], json!(user.home.join("m.yaml")));
        user.ok("mv ~/m.yaml ~/moved.yaml; ln -s moved.yaml ~/m.yaml");
        assert_has(&resume(&user, &first).to_string(), &["the manifest", "through a link"]);
        user.ok("mv ~/project ~/moved; ln -s moved ~/project");
        assert_has(&resume(&user, &first).to_string(), &["the workspace", "through a link"]);
    });
}

#[test]
fn a_conversation_stays_under_review() {
    world(|world| {
        let user = user_with_a_secret(world);
        user.write("../.local/bin/claude", "#!/bin/sh\necho turn >>turns");
        let first = turn(&user, json!({"options": {"review": true}}));
        let second = resume(&user, &first);
        assert_eq!(user.read("turns"), "");
        user.ok(&format!("pinfold apply {}", second["id"]));
        assert_eq!(user.read("turns"), "turn\nturn\n");
        // Once that is decided, the next turn has a review of its own.
        assert_eq!(resume(&user, &second)["review"], "undecided");
        assert_eq!(user.read("turns"), "turn\nturn\n");
    });
}
