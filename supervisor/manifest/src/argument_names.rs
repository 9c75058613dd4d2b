//! Finds mistyped names of arguments. A limit on an argument that no call has would limit nothing.

use std::collections::BTreeSet;

use crate::enums::ActionType;
use crate::problem::{Findings, quote};
use crate::schema::Shape;
use crate::tools::{self, MAPPED};

/// Names of arguments, each with its line.
pub(crate) type Mentions<'a> = Vec<(&'a str, usize)>;

pub(crate) fn mentions(shape: &Shape) -> Mentions<'_> {
    let properties = shape.properties.iter().map(|(name, it)| (name.as_str(), it.line));
    let required = shape.required.iter().filter(|name| !shape.properties.contains_key(*name));
    properties.chain(required.map(|name| (name.as_str(), shape.line))).collect()
}

/// Checks the names that an action of type `kind` mentions. `declared` are those of its schema.
///
/// Pinfold knows every argument of the mapped tools, so any other name is a mistake. Another tool
/// may take any argument, so only a name that is nearly a known one is.
pub(crate) fn check(
    found: &mut Findings,
    kind: ActionType,
    covered: &[String],
    declared: &[&str],
    mentions: &Mentions,
) {
    if covered.is_empty() || mentions.is_empty() {
        return;
    }
    let is_mapped = |name: &String| tools::mapped(name).is_some();
    let mut known = BTreeSet::new();
    if covered.iter().any(is_mapped) {
        for tool in MAPPED.iter().filter(|tool| tool.types.contains(&kind)) {
            known.extend(tool.arguments().chain(tools::unjudged_arguments(tool.name)));
        }
    }
    let is_complete = covered.iter().all(is_mapped);
    if !is_complete {
        known.extend(covered.iter().flat_map(|tool| tools::unjudged_arguments(tool)));
    }
    let aliases = tools::ALIASES.iter().filter(|(_, name)| known.contains(name));
    let aliases: Vec<&str> = aliases.map(|(alias, _)| *alias).collect();
    let mut known: Vec<&str> = known.into_iter().chain(aliases).collect();
    if !is_complete {
        known.extend(declared);
    }
    for (name, line) in mentions.iter().filter(|(name, _)| !known.contains(name)) {
        if is_complete {
            found.unknown(*line, "argument", name, &known);
        } else {
            report_near_miss(found, name, *line, &known);
        }
    }
}

/// Checks each `required` below the top of a schema against the `properties` beside it.
pub(crate) fn check_nested(found: &mut Findings, shape: &Shape) {
    for inner in shape.properties.values().chain(shape.items.as_deref()) {
        let known: Vec<&str> = inner.properties.keys().map(String::as_str).collect();
        for name in inner.required.iter().filter(|name| !inner.properties.contains_key(*name)) {
            report_near_miss(found, name, inner.line, &known);
        }
        check_nested(found, inner);
    }
}

fn report_near_miss(found: &mut Findings, name: &str, line: usize, known: &[&str]) {
    // The distance is quadratic in the length, and no real argument has so long a name.
    const LONGEST: usize = 64;
    // This is far more than a real manifest needs, and keeps a huge one from taking minutes.
    const MOST_COMPARISONS: usize = 100_000;
    found.comparisons += known.len();
    if name.len() > LONGEST || found.comparisons > MOST_COMPARISONS || found.is_full() {
        return;
    }
    let is_near = |other: &&&str| {
        let most = other.len() / 4;
        name.len().abs_diff(other.len()) <= most
            && strsim::osa_distance(&other.to_lowercase(), &name.to_lowercase()) <= most
    };
    if let Some(meant) = known.iter().find(is_near) {
        let fix = format!(
            "did you mean {}? If not, list it under `properties` in the action's `schema`",
            quote(meant)
        );
        found.add(line, format!("unknown argument {}", quote(name)), fix);
    }
}
