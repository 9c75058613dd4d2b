//! What holds of every world, tried on generated ones from a fixed seed.

use pinfold_manifest::{Outcome, Situation, Usage, Verdict, World, compile};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select, subsequence};
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::{EXAMPLES, clean, decide, tainted};

const TYPES: &[&str] = &["Read", "Write", "Patch", "Command", "Pty", "Mcp", "Web", "Memory"];
const EFFECTS: &[&str] = &["Read", "FilesystemWrite", "Process", "Network", "External"];

/// A manifest, as JSON. Action `aN` may have the scoped form `sN`.
fn manifests() -> impl Strategy<Value = Value> {
    let action = (select(TYPES), select(EFFECTS), any::<bool>(), 0..4);
    let policy =
        (select(&["Clean", "Tainted"]), select(EFFECTS), select(&["Allow", "Ask", "Deny"]));
    let access = || select(&["ReadWrite", "Read", "Ask", "Deny"]);
    let limits = (proptest::option::of((access(), access(), any::<bool>())), 0..3, any::<bool>());
    let parts = (subsequence(TYPES, 5..=8), vec(action, 1..12), vec(policy, 0..5), limits);
    parts.prop_map(|(granted, actions, policies, (roots, budget, classified))| {
        let (mut base, mut scoped, mut shells) = (Vec::new(), Vec::new(), Vec::new());
        for (n, (kind, effect, asks, scope)) in actions.into_iter().enumerate() {
            let name = format!("a{n}");
            base.push(json!({
                "name": name, "action_type": kind, "side_effect": effect, "approval_required": asks,
            }));
            let args = match kind {
                "Command" => json!({ "command": { "Literal": "make" } }),
                "Web" => json!({ "url": "ActorInput" }),
                _ => json!({ "path": { "Input": { "prefix": "src" } } }),
            };
            if scope == 0 {
                scoped.push(json!({ "name": format!("s{n}"), "base_action": name, "args": args }));
            }
            shells.extend((kind == "Command").then_some(name));
        }
        let policy = |(taint, effect, decision)| {
            json!({ "from_taint": taint, "side_effect": effect, "decision": decision })
        };
        let mut manifest = json!({
            "world_id": "generated",
            "capabilities": [{ "trust": "Trusted", "actions": granted }],
            "base_actions": base,
            "scoped_capabilities": scoped,
            "transition_policies": policies.into_iter().map(policy).collect::<Value>(),
            "budget": { "max_file_writes": budget, "max_commands_per_task": 2 },
        });
        if let ([action, to, ..], true) = (&shells[..], classified) {
            let classes = json!([{ "to": to, "patterns": ["curl "] }]);
            manifest["command_classes"] = json!([{ "action": action, "classes": classes }]);
        }
        if let Some((default, access, taints)) = roots {
            let rule = json!({ "path": "src", "access": access, "taint_source": taints });
            manifest["roots"] = json!({ "default": default, "rules": [rule] });
        }
        manifest
    })
}

fn calls() -> Vec<(&'static str, Value)> {
    let mut calls = vec![
        ("WebFetch", json!({ "url": "https://example.com/", "prompt": "x" })),
        ("WebSearch", json!({ "query": "x" })),
        ("Task", json!({ "prompt": "x" })),
    ];
    for command in ["make", "ls", "curl example.com", "make; curl example.com"] {
        calls.push(("Bash", json!({ "command": command })));
    }
    for path in ["src/a", "b"] {
        calls.extend([
            ("Read", json!({ "file_path": path })),
            ("Glob", json!({ "path": path, "pattern": "*" })),
            ("Grep", json!({ "path": path, "pattern": "x" })),
            ("Write", json!({ "file_path": path, "content": "x" })),
            ("Edit", json!({ "file_path": path, "old_string": "x", "new_string": "y" })),
            ("NotebookEdit", json!({ "notebook_path": path, "new_source": "x" })),
            ("mcp__a__b", json!({ "path": path })),
        ]);
    }
    calls
}

/// JSON is YAML.
fn world_of(manifest: &Value) -> World {
    compile("a.yaml", manifest.to_string().as_bytes()).unwrap_or_else(|it| panic!("{it}"))
}

/// Block YAML with tags, and with the keys in reverse.
fn block(value: &Value, indent: usize) -> String {
    let pad = " ".repeat(indent);
    match value {
        Value::Object(fields) => match fields.iter().next() {
            Some((tag, it)) if tag.starts_with(char::is_uppercase) => format!("!{tag} {it}"),
            _ => (fields.iter().rev())
                .map(|(key, it)| format!("\n{pad}{key}: {}", block(it, indent + 2)))
                .collect(),
        },
        Value::Array(items) if !items.is_empty() => {
            items.iter().map(|it| format!("\n{pad}- {}", block(it, indent + 2))).collect()
        }
        other => format!("{other} # a comment"),
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn taint_never_widens_a_verdict(
        manifest in manifests(),
        (unattended, approved, used) in (any::<bool>(), any::<bool>(), 0..3u64),
    ) {
        let world = world_of(&manifest);
        let usage = Usage { commands: used, file_writes: used, ..Usage::default() };
        for (tool, input) in calls() {
            let [before, after] = [clean(), tainted()].map(|it| {
                decide(&world, tool, input.clone(), Situation { unattended, approved, usage, ..it })
            });
            prop_assert!(before.verdict <= after.verdict, "{before:?} became {after:?}");
        }
    }

    #[test]
    fn the_preview_equals_the_gate(manifest in manifests()) {
        let world = world_of(&manifest);
        let preview = world.preview();
        for is_tainted in [false, true] {
            let situation = if is_tainted { tainted() } else { clean() };
            let pick = |clean: &Outcome, tainted: &Outcome| {
                if is_tainted { tainted.clone() } else { clean.clone() }
            };
            for (tool, input) in calls() {
                let gate = decide(&world, tool, input, situation);
                let listed = if tool.starts_with("mcp__") { "mcp__*" } else { tool };
                let row = preview.tools.iter().find(|row| row.name == listed).unwrap();
                let Outcome { verdict: widest, rule, .. } = pick(&row.clean, &row.tainted);
                // There it is the kernel that refuses, after the gate.
                if rule == "network_closed" || is_tainted && tool == "WebFetch" {
                    prop_assert!(is_tainted && tool == "WebFetch" && widest >= Verdict::Deny);
                    continue;
                }
                prop_assert!(gate.verdict >= widest, "{gate:?} is wider than {row:?}");
                prop_assert!(row.depends_on_arguments || gate.verdict == widest, "{gate:?} {row:?}");
                prop_assert!(world.offers(tool) || gate.verdict == Verdict::Absent);
                prop_assert!(!row.taints || gate.taints || gate.verdict > Verdict::Ask);

                let by_arguments = gate.rule == "scope" || gate.rule.starts_with("root_");
                if let Some(action) = gate.action.as_ref().filter(|_| !by_arguments) {
                    let row = preview.actions.iter().find(|row| row.name == *action).unwrap();
                    let shown = pick(&row.clean, &row.tainted);
                    prop_assert_eq!((shown.verdict, shown.rule), (gate.verdict, gate.rule));
                }
            }
        }
    }

    #[test]
    fn the_kernel_forbids_nothing_that_the_gate_allows(manifest in manifests()) {
        let world = world_of(&manifest);
        let backing = world.kernel_rules();
        for (tool, input) in calls() {
            let gate = decide(&world, tool, input, Situation { approved: true, ..clean() });
            let forbidden = match tool {
                "Bash" | "Write" | "Edit" | "NotebookEdit" => backing.read_only_workspace,
                "WebFetch" | "WebSearch" => backing.egress_closed,
                _ => false,
            };
            prop_assert!(!(forbidden && gate.verdict == Verdict::Allow), "{gate:?}");
        }
    }

    #[test]
    fn yaml_and_toml_hash_alike(manifest in manifests(), other in manifests()) {
        let hash = world_of(&manifest).sha256().to_owned();
        for text in [toml::to_string(&manifest).unwrap(), block(&manifest, 0)] {
            let world = compile("pasted", text.as_bytes()).unwrap();
            prop_assert_eq!(world.sha256(), &hash);
        }
        prop_assert_eq!(world_of(&other).sha256() == hash, other == manifest);
    }

    #[test]
    fn a_mutated_manifest_compiles_or_is_refused_at_a_line(
        (name, text) in select(&EXAMPLES),
        edits in vec((any::<Index>(), 0..12usize, "[-\\[\\]{}&*!:,#'\"\n\t =.|>?%a1é\\x00]{0,3}"), 1..4),
    ) {
        let mut bytes = text.as_bytes().to_vec();
        for (at, length, new) in edits {
            let at = at.index(bytes.len());
            bytes.splice(at..(at + length).min(bytes.len()), new.bytes());
        }
        match compile(name, &bytes) {
            Ok(world) => prop_assert_eq!(world.preview().sha256.len(), 64),
            Err(refused) => {
                let lines = 1..=bytes.split(|byte| *byte == b'\n').count() + 1;
                prop_assert!(!refused.problems.is_empty());
                prop_assert!(refused.problems.iter().all(|it| lines.contains(&it.line)));
            }
        }
    }

    #[test]
    fn any_call_gets_a_printable_answer(
        example in (0..EXAMPLES.len()).prop_map(crate::example),
        text in "[-/.~*{},$`'\"\\\\;&|()<>#\n\\x00\\x1b aé]{0,24}",
    ) {
        for (tool, mut input) in calls() {
            input.as_object_mut().unwrap().values_mut().for_each(|it| *it = json!(text));
            for input in [input, json!(text), json!({})] {
                let reason = decide(&example, tool, input, clean()).reason;
                prop_assert!(reason.chars().all(pinfold_policy::is_printable), "{reason}");
            }
        }
    }
}
