//! Fuzzes the way from a hook's input to the gate's decision, in each of the example worlds.

use std::path::Path;
use std::sync::LazyLock;

use pinfold_fuzz::Target;
use pinfold_manifest::{Call, Situation, Taint, Usage, Verdict, World, compile};
use pinfold_policy::is_printable;
use serde_json::{Value, json};

use super::hook_socket::count_values;
use crate::agents::AGENTS;

pub const GATE: Target = Target { name: "gate", seeds, check };

static WORLDS: LazyLock<[World; 4]> = LazyLock::new(|| {
    [
        ("a.yaml", include_str!("../../../../profiles/manifests/careful-coding.yaml")),
        ("b.yaml", include_str!("../../../../profiles/manifests/inbox-triage.yaml")),
        ("c.yaml", include_str!("../../../../profiles/manifests/read-only-review.yaml")),
        ("d.toml", include_str!("../../../../profiles/manifests/fix-the-tests.toml")),
    ]
    .map(|(name, text)| compile(name, text.as_bytes()).expect("a good example"))
});

fn seeds() -> Vec<Vec<u8>> {
    let calls = [
        (
            "Bash",
            json!({ "command": "A=1 cargo test 'a b' && git push $(echo \"x\") >f", "timeout": 9 }),
        ),
        ("Read", json!({ "file_path": "~/a/../.ssh/key" })),
        ("Edit", json!({ "file_path": "src/a.rs", "old_string": "a\nb", "new_string": "a\nc" })),
        ("Write", json!({ "file_path": "/project/.env", "content": "x" })),
        ("Glob", json!({ "pattern": "../**/*.{rs,md}", "path": "src" })),
        ("WebFetch", json!({ "url": "https://user@example.com:8/a", "prompt": "read" })),
        ("mcp__mail__send", json!({ "to": ["ada@example.com"], "body": { "a": null } })),
        // With its `raw_value` feature, serde_json would parse the string, uncounted.
        ("mcp__a__b", json!({ "$serde_json::private::RawValue": "[1,2,3,4,5,6,7,8,9]" })),
    ];
    let input =
        |(tool, input)| json!({ "cwd": "/project", "tool_name": tool, "tool_input": input });
    calls.map(|call| input(call).to_string().into()).into()
}

fn check(line: &[u8]) {
    let Some(input) = AGENTS.usual.tool_hook().parse(line) else { return };
    assert!(values(&input.input) <= count_values(line) + 1);
    let call = Call { tool: &input.tool, input: &input.input, cwd: &input.cwd };
    for world in &*WORLDS {
        let decide = |taint, unattended| {
            let situation = Situation {
                workspace: Path::new("/project"),
                home: Path::new("/home/ada"),
                taint,
                usage: Usage::default(),
                unattended,
                approved: false,
                is_exposed: &|_| false,
                resolve: &|path| {
                    assert!(path.is_absolute() && path.iter().all(|name| name != ".."), "{path:?}");
                    path.into()
                },
            };
            world.decide(&call, &situation)
        };
        let clean = decide(Taint::Clean, false);
        assert!(clean.reason.chars().all(is_printable));
        assert!(world.offers(call.tool) || clean.verdict == Verdict::Absent);
        assert!(decide(Taint::Tainted, false).verdict >= clean.verdict, "taint widened it");
        let unattended = decide(Taint::Clean, true).verdict;
        assert!(unattended >= clean.verdict && unattended != Verdict::Ask);
    }
}

fn values(value: &Value) -> usize {
    1 + match value {
        Value::Array(items) => items.iter().map(values).sum(),
        Value::Object(fields) => fields.values().map(values).sum(),
        _ => 0,
    }
}

#[test]
fn calls_survive_mutation() {
    GATE.try_mutants(1000);
}
