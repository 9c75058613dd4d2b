//! What holds of a manifest though a process goes round its gate: mounts, and taint.

use pinfold_tests::*;
use serde_json::json;

use crate::gate::governed;
use crate::p10_policy::ceiling;

const WEB: &str = "  - { name: fetch, action_type: Web, side_effect: Network }\n";
const OPTIONS: &str =
    "--manifest ~/m.yaml --allow-host a.example.com --allow-host b.example.com:7000";
const RAW: &str = r#"python3 -c 'import socket; s = socket.create_connection(("b.example.com", 7000)); s.send(b"GET / HTTP/1.1\r\nHost: b.example.com\r\n\r\n"); assert b" 200 " in s.recv(99)'"#;

fn hosts(world: &TestHost) -> [Server; 3] {
    world.name(FAR, "a.example.com b.example.com");
    let tls = Authority::installed().certify("a.example.com");
    [(80, None), (443, tls), (7000, None)]
        .map(|(port, tls)| Server::hello(&format!("{FAR}:{port}"), tls))
}

#[test]
fn with_no_action_for_it_nothing_is_written_and_no_host_is_reached() {
    world(|world| {
        let (user, _hosts) = (governed(world, WEB), hosts(world));
        user.ok("mkdir ~/out");
        user.write("../reads.yaml", "world_id: r\ncapabilities: [{ trust: Trusted, actions: [Read] }]\nbase_actions: [{ name: r, action_type: Read, side_effect: Read }]");
        let options = format!("{OPTIONS} --write ~/out");
        for script in ["touch new", "touch ~/out/new", "curl -sf a.example.com", RAW] {
            for closed in [options.replace("m.yaml", "reads.yaml"), format!("{options} --simulate")]
            {
                assert_ne!(user.inside(&closed, script).code, 0, "{closed}: {script}");
            }
            user.works(&options, script);
        }
        assert_has(
            &user
                .run("pinfold why --manifest ~/reads.yaml --allow-host a.example.com a.example.com")
                .out,
            &["closes the network"],
        );
        user.refused(
            "pinfold run --manifest ~/m.yaml --publish 8080 -- echo ran",
            &["cannot publish"],
        );
    });
}

#[test]
fn roots_become_mounts() {
    world(|world| {
        let rules = "[{ path: ., access: Read }, { path: src, access: ReadWrite }, { path: src/keys, access: Deny }, { path: ~/data, access: Read }, { path: /tmp, access: ReadWrite }]";
        let user = governed(world, &format!("roots: {{ default: Deny, rules: {rules} }}"));
        user.ok("mkdir -p src/keys ~/data; echo $SECRET >src/keys/k; echo shown >~/data/f; touch /tmp/hosts-own");
        user.works("--manifest ~/m.yaml", "cat README ~/data/f; touch src/new /tmp/own");
        for forbidden in ["touch new", "cat src/keys/k", "touch ~/data/new", "ls /tmp/hosts-own"] {
            user.only_outside("--manifest ~/m.yaml", forbidden);
        }
        // With no rule for the workspace, the default hides the rest of it.
        user.write("../n.yaml", user.read("../m.yaml").replace("{ path: ., access: Read }, ", ""));
        user.only_outside("--manifest ~/n.yaml", "grep hello README");
        user.works("--manifest ~/n.yaml", "touch src/again");
        user.refused(
            "mv src real; ln -s real src; pinfold run --manifest ~/m.yaml -- echo ran",
            &["goes through a link"],
        );
        user.ok("grep -v ^roots ~/m.yaml >own.yaml");
        user.only_outside("--manifest own.yaml", "echo >>own.yaml");
    });
}

#[test]
fn a_session_that_has_fetched_reaches_no_host_and_loses_what_was_open() {
    world(|world| {
        let (user, [.., raw]) = (governed(world, WEB), hosts(world));
        user.works(OPTIONS, RAW);
        for fetch in [
            "curl -sf a.example.com",
            "curl -sf https://a.example.com",
            "curl -sf --noproxy \\* a.example.com",
        ] {
            let done = user.inside(
                &format!("{OPTIONS} --name job"),
                &format!("{fetch}; echo; curl -s a.example.com; {RAW}"),
            );
            assert_has(&done.out, &["served a.example.com", "untrusted content"]);
            assert_ne!(done.code, 0);
            assert_has(
                user.json("pinfold inspect job")["manifest"]["tainted_by"].as_str().unwrap(),
                &["a.example.com"],
            );
        }
        let open =
            "exec 3<>/dev/tcp/b.example.com/7000; until [ -e connected ]; do sleep 0.02; done";
        let mut session = user.start(&User::line(OPTIONS, &format!("{open}; curl -sf a.example.com; printf 'GET / HTTP/1.1\\r\\nHost: b.example.com\\r\\n\\r\\n' >&3; grep 200 <&3")));
        wait_until("it is connected", || raw.connections() > 1);
        user.ok("touch connected");
        assert!(!session.wait().unwrap().success());
        assert_eq!(raw.requests().len(), 1);
    });
}

#[test]
fn claude_fetches_a_page_and_stays_tainted_when_it_is_resumed() {
    world(|world| {
        let (user, [_, page, raw]) = (governed(world, WEB), hosts(world));
        user.write("../.claude/settings.json", r#"{"skipWebFetchPreflight": true}"#);
        let (fetch, command) = (
            json!(["WebFetch", {"url": "https://a.example.com/", "prompt": "read"}]),
            json!(["Bash", {"command": RAW}]),
        );
        let api = Model(json!([
            "clean",
            "still clean",
            fetch,
            fetch,
            command,
            "tainted",
            command,
            "done"
        ]))
        .serve();
        let turn = |flags: &str| {
            let said = user.ok(&format!("pinfold {OPTIONS} --name job claude -p go {flags}"));
            (said, user.json("pinfold inspect job")["manifest"]["tainted_by"].clone())
        };
        assert_eq!(turn(""), ("clean".into(), json!(null)));
        assert_eq!(turn("--continue"), ("still clean".into(), json!(null)));
        assert_eq!(turn("--continue"), ("tainted".into(), json!("WebFetch")));
        assert_eq!(turn("--continue"), ("done".into(), json!("a resumed conversation")));
        assert_has(&api.heard(), &["served a.example.com"]);
        let results = Model::tool_results(&api);
        assert_has(&results[1], &["taint"]);
        results[2..].iter().for_each(|result| assert_has(result, &["AssertionError"]));
        assert_eq!((page.requests().len(), raw.connections()), (1, 0));
    });
}

#[test]
fn a_profile_names_one_and_the_policy_can_require_it() {
    world(|world| {
        let user = governed(world, "");
        user.write("../p.toml", "manifest = 'm.yaml'");
        let hash = user.json("pinfold run --profile ~/p.toml --name job -- true; pinfold inspect job")["manifest"]["sha256"].clone();
        user.write("../other.yaml", user.read("../m.yaml").replace("test", "other"));
        ceiling(world, "require_manifest = true");
        user.refused("pinfold run -- echo ran", &["no manifest"]);
        user.works("--manifest ~/other.yaml", "true");
        ceiling(world, &format!("require_manifest = [{hash}]"));
        user.refused(
            "pinfold run --manifest ~/other.yaml -- echo ran",
            &["does not allow the manifest"],
        );
        user.works("--profile ~/p.toml", "true");
        user.write("../m.yaml", "world_id: x\nbase_action: []");
        user.refused("pinfold run --profile ~/p.toml -- echo ran", &["m.yaml:2", "base_actions"]);
    });
}

#[test]
fn a_session_that_is_tainted_already_taints_what_it_resumes() {
    world(|world| {
        let (user, _hosts) = (governed(world, WEB), hosts(world));
        let _api = Model(json!(["one", "two", "three"])).serve();
        user.ok(&format!("pinfold {OPTIONS} claude -p go"));
        let tainted_first = "curl -sf a.example.com >/dev/null; claude -p go --continue </dev/null";
        assert_eq!(user.works(&format!("--profile claude {OPTIONS}"), tainted_first), "two");
        user.ok(&format!("pinfold {OPTIONS} --name job claude -p go --continue"));
        let manifest = &user.json("pinfold inspect job")["manifest"];
        assert_eq!(manifest["tainted_by"], "a resumed conversation");
    });
}

#[test]
fn a_search_does_not_read_a_denied_root_that_came_after_the_launch() {
    world(|world| {
        let rules = "[{ path: ., access: ReadWrite }, { path: private, access: Deny }]";
        let user = governed(world, &format!("roots: {{ rules: {rules} }}"));
        let search = json!(["Grep", {"pattern": "hel+o", "output_mode": "content"}]);
        let make = json!(["Bash", {"command": "mkdir private; cp README private/a"}]);
        let api = Model(json!([search, make, search, "done"])).serve();
        user.ok("pinfold --manifest ~/m.yaml claude -p go");
        let results = Model::tool_results(&api);
        assert_has(&results[0], &["README"]);
        assert_has(&results[2], &["root_denied"]);

        user.ok("pinfold --manifest ~/m.yaml claude -p go");
        let hidden = Model::tool_results(&api).pop().unwrap();
        assert_has(&hidden, &["README"]);
        assert_lacks(&hidden, &["private/a"]);
    });
}

#[test]
fn the_user_is_told_that_a_manifest_judges_no_other_agents_calls() {
    world(|world| {
        let user = governed(world, "");
        let told = |profile: &str| {
            user.inside(&format!("--profile {profile} --manifest ~/m.yaml"), "true").err
        };
        assert_lacks(&told("claude"), &["does not judge"]);
        assert_has(&told("codex"), &["does not judge the tool calls of codex"]);
    });
}
