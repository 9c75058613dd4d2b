//! `pinfold manifest preview` shows what a manifest decides, and what enforces that.

use std::path::Path;

use pinfold_manifest::{Guarantee, Outcome, Preview, ToolRow, Verdict, compile};
use pinfold_policy::Refusal;

use super::file::read;
use crate::output::{Output, table};

const WIDTH: usize = 96;

pub(super) fn run(file: &Path, output: &Output) -> Result<(), Refusal> {
    let preview = compile(&file.to_string_lossy(), &read(file)?)?.preview();
    output.print(&preview, &render(&preview))
}

fn render(preview: &Preview) -> String {
    let (offered, absent): (Vec<&ToolRow>, _) =
        preview.tools.iter().partition(|tool| tool.clean.verdict != Verdict::Absent);
    let absent: Vec<&str> = absent.iter().map(|tool| tool.name.as_str()).collect();
    let sections = [
        table([["world".into(), preview.id.clone()], ["sha256".into(), preview.sha256.clone()]]),
        tools(&offered),
        wrapped("ABSENT, and so not offered:", &absent),
        actions(preview),
        reasons(preview),
        limits(preview),
        guarantees("The kernel enforces", &preview.kernel),
        guarantees("The hook alone enforces", &preview.hook_only),
    ];
    let sections: Vec<String> = sections.into_iter().filter(|text| !text.is_empty()).collect();
    sections.join("\n").lines().map(str::trim_end).collect::<Vec<_>>().join("\n")
}

fn tools(offered: &[&ToolRow]) -> String {
    let row = |tool: &&ToolRow| {
        let notes = [(tool.depends_on_arguments, "at most; by arguments"), (tool.taints, "taints")];
        let notes: Vec<&str> = notes.into_iter().filter(|it| it.0).map(|it| it.1).collect();
        let [clean, tainted] = [&tool.clean, &tool.tainted].map(|it| it.verdict.to_string());
        [tool.name.clone(), clean, tainted, notes.join("; "), tool.actions.join(", ")]
    };
    headed(["TOOL", "CLEAN", "TAINTED", "NOTES", "ACTIONS"], offered.iter().map(row).collect())
}

fn actions(preview: &Preview) -> String {
    let outcome = |outcome: &Outcome| match outcome.verdict {
        Verdict::Allow => outcome.verdict.to_string(),
        verdict => format!("{verdict} {}", outcome.rule),
    };
    let rows = preview.actions.iter().map(|action| {
        let kind = action.action_type.to_string();
        let effect = action.side_effect.to_string();
        [action.name.clone(), kind, effect, outcome(&action.clean), outcome(&action.tainted)]
    });
    headed(["ACTION", "TYPE", "SIDE EFFECT", "CLEAN", "TAINTED"], rows.collect())
}

/// Why a tool or an action is closed even to a clean session, though the manifest declares it.
fn reasons(preview: &Preview) -> String {
    let tools = preview.tools.iter().map(|tool| (&tool.name, &tool.clean));
    let actions = preview.actions.iter().map(|action| (&action.name, &action.clean));
    let closed = tools
        .chain(actions)
        .filter(|(_, it)| it.verdict >= Verdict::Deny && it.rule != "not_declared");
    listed(
        "Reasons for DENY and ABSENT",
        closed.map(|(name, it)| [name.clone(), it.why.clone()]).collect(),
    )
}

/// What narrows the verdicts above: scopes, classes, roots and the budget.
fn limits(preview: &Preview) -> String {
    let mut rows = Vec::new();
    for action in &preview.actions {
        rows.extend(action.conditions.iter().map(|it| [action.name.clone(), it.clone()]));
    }
    if let Some(roots) = &preview.backing.roots {
        for root in &roots.rules {
            let taints = if root.taint_source { ", and taints" } else { "" };
            rows.push([format!("root {}", root.path), format!("{}{taints}", root.access)]);
        }
        rows.push(["any other path".into(), roots.default.to_string()]);
    }
    let budget = serde_json::to_value(preview.budget).unwrap_or_default();
    let budget = budget.as_object().into_iter().flatten().filter(|(_, limit)| !limit.is_null());
    rows.extend(budget.map(|(name, limit)| [name.clone(), limit.to_string()]));
    listed("Limits", rows)
}

fn guarantees(heading: &str, all: &[Guarantee]) -> String {
    listed(heading, all.iter().map(|it| [it.subject.clone(), it.text.clone()]).collect())
}

fn headed<const N: usize>(head: [&str; N], rows: Vec<[String; N]>) -> String {
    if rows.is_empty() {
        String::new()
    } else {
        table([head.map(String::from)].into_iter().chain(rows))
    }
}

fn listed(heading: &str, rows: Vec<[String; 2]>) -> String {
    if rows.is_empty() {
        return String::new();
    }
    let rows = rows.into_iter().map(|[subject, text]| [format!("  {subject}"), text]);
    format!("{heading}:\n{}", table(rows))
}

fn wrapped(heading: &str, words: &[&str]) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in words {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < WIDTH => line.extend([" ", word]),
            _ => lines.push(format!("  {word}")),
        }
    }
    if lines.is_empty() { String::new() } else { format!("{heading}\n{}\n", lines.join("\n")) }
}
