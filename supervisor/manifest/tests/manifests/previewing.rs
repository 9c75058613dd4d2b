//! The preview says why a tool is absent, and shows no ALLOW for what can never succeed.

use pinfold_manifest::{Outcome, compile};
use serde_json::json;

use crate::{brief, clean, decide, world};

fn shown(outcome: &Outcome) -> String {
    format!("{} {}", outcome.verdict, outcome.rule)
}

#[test]
fn a_declared_action_is_not_called_undeclared() {
    for (granted, rest, expected) in [
        ("Web", " }]", "ALLOW declared"),
        ("Read", " }]", "ABSENT not_granted"),
        ("Web", ", exposed: false }]", "ABSENT not_exposed"),
        ("Web", ", tools: [WebFetch] }]", "ABSENT not_declared"),
        (
            "Web",
            " }]\nscoped_capabilities: [{ name: b, base_action: a, args: { url: ActorInput } }]",
            "ABSENT scoped_only",
        ),
    ] {
        let text = format!(
            "world_id: w\ncapabilities: [{{ trust: Trusted, actions: [{granted}] }}]
base_actions: [{{ name: a, action_type: Web, side_effect: Network{rest}"
        );
        let world = compile("a.yaml", text.as_bytes()).unwrap();
        let row = world.preview().tools.into_iter().find(|it| it.name == "WebSearch").unwrap();
        assert_eq!(shown(&row.clean), expected);
        assert_eq!(brief(decide(&world, "WebSearch", json!({ "query": "x" }), clean())), expected);
    }
}

/// With `open` in the place of `X`, the tool and the action `it` are ALLOW. With `shut` they are not.
#[track_caller]
fn closes(manifest: &str, tool: &str, [open, shut]: [&str; 2], expected: &str) {
    for (value, expected) in [(open, "ALLOW declared"), (shut, expected)] {
        let preview = world(&manifest.replace('X', value)).preview();
        let tool = preview.tools.iter().filter(|row| row.name == tool).map(|row| &row.clean);
        let action = preview.actions.iter().filter(|row| row.name == "it").map(|row| &row.clean);
        assert_eq!(Vec::from_iter(tool.chain(action).map(shown)), [expected; 2], "{value}");
    }
}

fn scoped(base: &str, args: &str, rest: &str) -> String {
    format!(
        "base_actions: [{{ name: base, side_effect: Read, {base} }}]
scoped_capabilities: [{{ name: it, base_action: base, args: {{ {args} }} }}]\n{rest}"
    )
}

#[test]
fn roots_that_leave_no_path_show_in_the_verdict() {
    let edit = "base_actions: [{ name: it, action_type: Patch, side_effect: FilesystemWrite }]
roots: { default: Deny, rules: [{ path: ., access: X }] }";
    closes(edit, "Edit", ["ReadWrite", "Read"], "DENY root_read_only");
    closes(edit, "Edit", ["ReadWrite", "Ask"], "ASK root_asks");
    closes(edit, "Edit", ["ReadWrite", "Deny"], "DENY root_denied");

    let roots = "roots: { rules: [{ path: ., access: Read }, { path: keys, access: Deny },
  { path: old, access: Deny }, { path: old/notes, access: Read }] }";
    let read = |args| scoped("action_type: Read", args, roots);
    closes(&read("path: !Literal X"), "Read", ["src/a", "keys/a"], "DENY root_denied");
    closes(&read("path: !Input { prefix: X }"), "Read", ["old", "keys"], "DENY root_denied");
    // An absolute root may hold the workspace.
    let roots = "roots: { default: Deny, rules: [{ path: X, access: Read }] }";
    let read = scoped("action_type: Read", "path: !Literal src/a", roots);
    closes(&read, "Read", ["/srv/project", "docs"], "DENY root_denied");
}

#[test]
fn limits_that_no_value_fits_show_in_the_verdict() {
    let shell =
        "base_actions: [{ name: it, action_type: Command, side_effect: Process, schema: X }]";
    for shut in [
        "{ type: string }",
        "{ properties: { command: { type: integer } } }",
        "{ properties: { command: { enum: [] } } }",
        "{ properties: { command: { minLength: 9, maxLength: 3 } } }",
    ] {
        closes(
            shell,
            "Bash",
            ["{ properties: { command: { maxLength: 3 } } }", shut],
            "DENY schema",
        );
    }
    let git = "action_type: Command, arg_constraints: { command: { pattern: ^git } }";
    closes(&scoped(git, "command: !Literal X", ""), "Bash", ["git log", "ls"], "DENY scope");
    let prefix = scoped("action_type: Command", "command: !Input { prefix: X }", "");
    closes(&prefix, "Bash", ["make", "cd src && make"], "DENY scope");
    let ticket = scoped("action_type: Mcp, schema: { required: [title] }", "X: ActorInput", "");
    closes(&ticket, "mcp__*", ["title", "body"], "DENY scope");

    let budget = "budget: { command_timeout_ms: 1000 }";
    let timed = scoped("action_type: Command", "command: ActorInput, timeout: !Literal X", budget);
    closes(&timed, "Bash", ["1000", "1001"], "DENY command_timeout_ms");
}

#[test]
fn other_actions_that_take_the_same_calls_show_in_the_verdict() {
    let twins = "base_actions:
  - { name: it, action_type: Read, side_effect: Read }
  - { name: twin, action_type: Read, side_effect: Read, approval_required: X }";
    closes(twins, "Read", ["false", "true"], "ASK approval_required");

    let classes = "base_actions:
  - { name: sh, action_type: Command, side_effect: Process }
  - { name: push, action_type: Command, side_effect: External }
transition_policies: [{ from_taint: Clean, side_effect: External, decision: Deny, rule: no }]
command_classes: [{ action: sh, classes: [{ to: push, patterns: [git push] }] }]
scoped_capabilities: [{ name: it, base_action: sh, args: { command: !Input { prefix: X } } }]";
    closes(classes, "Bash", ["git", "git push"], "DENY no");

    let shadowed = "base_actions:
  - { name: sh, action_type: Command, side_effect: Process, approval_required: true }
  - { name: it, action_type: Command, side_effect: Process }
command_classes:
  - { action: sh, classes: [{ to: sh, patterns: [X] }, { to: it, patterns: [git log] }] }";
    for (first, expected) in
        [("rm", ["ALLOW declared"; 2]), ("git", ["ASK approval_required", "ABSENT unreached"])]
    {
        let preview = world(&shadowed.replace('X', first)).preview();
        let bash = preview.tools.iter().find(|row| row.name == "Bash").unwrap();
        assert_eq!([shown(&bash.clean), shown(&preview.actions[1].clean)], expected);
    }
}

#[test]
fn a_tainted_session_cannot_fetch_whatever_the_side_effect_says() {
    let preview =
        world("base_actions: [{ name: it, action_type: Web, side_effect: Read }]").preview();
    let tainted = |name| shown(&preview.tools.iter().find(|it| it.name == name).unwrap().tainted);
    assert_eq!(tainted("WebFetch"), "DENY network_closed");
    assert_eq!(tainted("WebSearch"), "ALLOW declared");
}
