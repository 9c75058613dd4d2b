//! The order of the decision, the choice among actions, and what follows from a world.

use pinfold_manifest::{Mcp, Situation, Usage, Verdict, compile};
use serde_json::json;

use crate::{brief, clean, decide, example, tainted, world};

#[test]
fn the_checks_come_in_their_order() {
    let world = world(
        "base_actions:
  - name: fetch
    action_type: Web
    side_effect: Network
    approval_required: true
    arg_constraints: { url: { maxLength: 30 } }
budget: { max_network_calls: 1 }",
    );
    let page = json!({ "url": "https://example.com/" });
    let fetch = |situation| decide(&world, "WebFetch", page.clone(), situation);
    let approved = Situation { approved: true, ..clean() };
    let mut usage = Usage::default();
    usage.charge(&fetch(clean()));
    assert_eq!(usage, Usage::default());
    usage.charge(&fetch(approved));

    assert_eq!(brief(decide(&world, "Bash", json!({}), approved)), "ABSENT not_declared");
    let long = json!({ "url": "https://example.com/a-very-long-address" });
    assert_eq!(brief(decide(&world, "WebFetch", long, tainted())), "DENY schema");
    assert_eq!(brief(fetch(Situation { approved: true, usage, ..tainted() })), "DENY taint_floor");
    assert_eq!(brief(fetch(Situation { usage, ..approved })), "DENY max_network_calls");
    assert_eq!(brief(fetch(Situation { unattended: true, ..clean() })), "DENY unattended");
    assert_eq!(brief(fetch(clean())), "ASK approval_required");
    assert_eq!(brief(fetch(approved)), "ALLOW approved");
    assert!(fetch(approved).taints && !fetch(tainted()).taints);
}

#[test]
fn a_denial_tells_the_model_the_rule() {
    let denied = decide(&example(0), "WebSearch", json!({ "query": "x" }), tainted());
    assert!(denied.reason.starts_with("Denied by the rule `offline_once_tainted`"), "{denied:?}");
    let denied = decide(&example(3), "Bash", json!({ "command": "ls" }), clean());
    assert!(denied.reason.contains("`make test`") && denied.reason.contains("`git diff`"));
}

#[test]
fn the_most_specific_action_takes_a_call_and_equals_must_agree() {
    let world = world(
        "base_actions:
  - { name: anything, action_type: Command, side_effect: Process, approval_required: true }
  - { name: known, action_type: Command, side_effect: Process }
  - { name: create, action_type: Write, side_effect: FilesystemWrite, approval_required: true }
  - { name: change, action_type: Patch, side_effect: FilesystemWrite }
  - { name: look, action_type: Read, side_effect: Read }
  - { name: peek, action_type: Read, side_effect: Read, approval_required: true }
  - { name: Glob, action_type: Read, side_effect: Read }
scoped_capabilities: [{ name: test, base_action: known, args: { command: !Literal make } }]",
    );
    let edit = json!({ "file_path": "a", "old_string": "a", "new_string": "b" });
    for (tool, input, action, verdict) in [
        ("Bash", json!({ "command": "make" }), "test", Verdict::Allow),
        ("Bash", json!({ "command": "ls" }), "anything", Verdict::Ask),
        ("Write", json!({ "file_path": "a", "content": "" }), "create", Verdict::Ask),
        ("Edit", edit, "change", Verdict::Allow),
        ("Read", json!({ "file_path": "a" }), "peek", Verdict::Ask),
        ("Glob", json!({ "pattern": "*" }), "Glob", Verdict::Allow),
    ] {
        let decision = decide(&world, tool, input, clean());
        assert_eq!((decision.action.as_deref(), decision.verdict), (Some(action), verdict));
    }
}

#[test]
fn the_surface_and_the_backing_follow_from_the_actions() {
    let [coding, review, triage, fixing] = [0, 1, 2, 3].map(example);
    assert_eq!(review.surface().tools, ["Glob", "Grep", "Read", "Task"]);
    assert!(review.offers("Agent") && !review.offers("Bash") && !review.offers("mcp__a__b"));
    assert_eq!(triage.surface().mcp, Mcp::Some(vec!["mcp__tracker__create_ticket".into()]));
    assert!(triage.offers("WebFetch") && !triage.offers("WebSearch"));
    let closed = [coding, review, fixing].map(|it| it.kernel_rules());
    let closed = closed.map(|it| (it.read_only_workspace, it.egress_closed));
    assert_eq!(closed, [(false, false), (true, true), (false, true)]);

    let shell = "base_actions: [{ name: sh, action_type: Command, side_effect: Network }]";
    let untrusted =
        format!("world_id: a\ncapabilities: [{{ trust: Untrusted, actions: [Command] }}]\n{shell}");
    let ungranted = compile("a.yaml", untrusted.as_bytes()).unwrap();
    assert!(ungranted.surface().tools.is_empty() && ungranted.kernel_rules().read_only_workspace);
    assert!(world(shell).offers("Bash") && !world(shell).kernel_rules().read_only_workspace);
}

#[test]
fn an_address_cannot_extend_its_prefix() {
    let world = example(2);
    let fetch = |url| decide(&world, "WebFetch", json!({ "url": url }), clean()).verdict;
    assert_eq!(fetch("https://DOCS.example.com/a"), Verdict::Allow);
    for url in ["https://docs.example.com.example.org/", "https://docs.example.com@example.org/"] {
        assert_eq!(fetch(url), Verdict::Deny, "{url}");
    }
}

#[test]
fn a_schema_closes_an_mcp_tool_but_not_a_built_in_one() {
    let world = world(
        "base_actions:
  - { name: read, action_type: Read, side_effect: Read, schema: &one { properties: { path: { type: string } } } }
  - { name: docs, action_type: Mcp, side_effect: Read, tools: [mcp__docs], schema: *one }",
    );
    let call = |tool, input| brief(decide(&world, tool, input, clean()));
    assert_eq!(call("Grep", json!({ "pattern": "x", "-n": true })), "ALLOW declared");
    assert_eq!(call("mcp__docs__get", json!({ "path": "a" })), "ALLOW declared");
    assert_eq!(call("mcp__docs__get", json!({ "path": 1 })), "DENY schema");
    assert_eq!(call("mcp__docs__get", json!({ "path": "a", "all": true })), "DENY schema");
    assert_eq!(call("mcp__docs2__get", json!({ "path": "a" })), "ABSENT not_declared");
}

#[test]
fn an_edit_is_shown_as_a_diff_and_recorded_without_what_is_redacted() {
    let world = world(
        "base_actions: [{ name: edit, action_type: Patch, side_effect: FilesystemWrite }]
observability: { redact: ['**/.env', 'env.*_TOKEN'] }",
    );
    let edit = |world: &pinfold_manifest::World, path| {
        let input = json!({ "file_path": path, "old_string": "a\nb\n", "new_string": "a\nc\n" });
        json!(world.redact(&decide(world, "Edit", input.clone(), clean()).arguments, &input))
    };
    let patch = "--- /project/x\n+++ /project/x\n@@ -1,2 +1,2 @@\n a\n-b\n+c\n";
    assert_eq!(edit(&world, "x"), json!({ "path": "/project/x", "patch": patch }));
    let masked = "[redacted:manifest]";
    assert_eq!(edit(&world, ".env"), json!({ "path": masked, "patch": masked }));
    let nested = json!({ "env": { "A_TOKEN": "1", "LANG": "C" } });
    let kept = world.redact(nested.as_object().unwrap(), &nested);
    assert_eq!(kept["env"], json!({ "A_TOKEN": masked, "LANG": "C" }));

    for (pattern, path) in
        [("new_string", "/project/x"), ("a*", "/project/x"), ("file_path", masked)]
    {
        let by_claudes_names = crate::world(&format!(
            "base_actions: [{{ name: edit, action_type: Patch, side_effect: FilesystemWrite }}]
observability: {{ redact: ['{pattern}'] }}"
        ));
        assert_eq!(
            edit(&by_claudes_names, "x"),
            json!({ "path": path, "patch": masked }),
            "{pattern}"
        );
    }
}

#[test]
fn a_second_limit_lets_no_further_tool_write() {
    let with = |limits: &str| {
        world(&format!(
            "base_actions: [{{ name: w, action_type: Write, side_effect: FilesystemWrite, arg_constraints: {{ {limits} }} }}]"
        ))
    };
    let path = "path: { pattern: '^drafts/' }";
    assert!(with(path).offers("Edit"));
    let both = with(&format!("{path}, content: {{ maxLength: 100 }}"));
    assert_eq!(
        ["Write", "Edit", "NotebookEdit"].map(|tool| both.offers(tool)),
        [true, false, false]
    );
}

#[test]
fn a_web_action_connects_whatever_its_side_effect() {
    let world = world(
        "base_actions: [{ name: w, action_type: Web, side_effect: Read }, { name: r, action_type: Read, side_effect: Read }]",
    );
    assert!(decide(&world, "WebFetch", json!({ "url": "https://example.com/" }), clean()).connects);
    assert!(!decide(&world, "Read", json!({ "file_path": "a" }), clean()).connects);
}

#[test]
fn a_channel_that_taints_is_believed() {
    for taint in [true, false] {
        let world = world(&format!(
            "base_actions: [{{ name: read, action_type: Read, side_effect: Read }}]
channels: [{{ name: workspace_files, trust: Untrusted, taint: {taint} }}]"
        ));
        assert_eq!(decide(&world, "Read", json!({ "file_path": "a" }), clean()).taints, taint);
    }
}

#[test]
fn roles_lift_nothing_and_the_preview_says_so() {
    let world = world(
        "base_actions:
  - { name: fetch, action_type: Web, side_effect: Network, arg_roles: { url: Target } }",
    );
    let fetch = |situation| decide(&world, "WebFetch", json!({ "url": "x" }), situation).verdict;
    assert_eq!((fetch(clean()), fetch(tainted())), (Verdict::Allow, Verdict::Deny));
    assert!(world.preview().actions[0].conditions[0].contains("`arg_roles`"));
}
