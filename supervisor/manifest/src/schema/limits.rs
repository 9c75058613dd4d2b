//! The parts of the schema that bound every action: roots, transition policies and the budget.

use std::path::{Component, Path, PathBuf};

use serde::Serialize;

use super::reader::{Keys, Name, Reader};
use crate::enums::{Access, DataClass, Ruling, SideEffect, Taint};
use crate::problem::quote;
use crate::tree::Node;

/// Each root is resolved at every call, and may become a mount.
const MOST_ROOTS: usize = 256;

/// Where file tools may go. The rule with the longest path that holds a file decides.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Roots {
    /// For a path under no rule.
    pub default: Access,
    pub rules: Vec<Root>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Root {
    /// As written: absolute, relative to the workspace, or starting with `~`.
    pub path: String,
    pub access: Access,
    /// Descriptive: it is named when the root refuses a call.
    pub class: Option<DataClass>,
    /// Whether reading here taints the session.
    pub taint_source: bool,
}

impl Root {
    /// The absolute path, with its links and `..` not yet resolved.
    pub fn locate(&self, workspace: &Path, home: &Path) -> PathBuf {
        crate::paths::absolute(&self.path, workspace, home)
    }
}

/// What a session may spend. `None` is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Budget {
    pub max_tokens_per_session: Option<u64>,
    pub max_commands_per_task: Option<u64>,
    pub max_network_calls: Option<u64>,
    pub max_file_writes: Option<u64>,
    pub command_timeout_ms: Option<u64>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Policy {
    pub(crate) from_taint: Taint,
    pub(crate) side_effect: SideEffect,
    pub(crate) decision: Ruling,
    pub(crate) rule: Option<Name>,
}

pub(super) fn roots(reader: &mut Reader, node: &Node) -> Option<Roots> {
    let fields = reader.fields(node, &Keys::new("`roots`", &["default", "rules"]))?;
    let default = fields.optional(reader, "default", Reader::keyword).unwrap_or(Access::Ask);
    let (paths, rules): (Vec<_>, _) = fields.list(reader, "rules", root).into_iter().unzip();
    reader.distinct("root", paths.iter());
    if let Some(path) = paths.get(MOST_ROOTS) {
        let message = format!("the manifest has more than {MOST_ROOTS} roots");
        reader.found.add(path.line, message, "name the directories that hold them");
    }
    Some(Roots { default, rules })
}

/// A root, and a spelling of its path by which to find duplicates.
fn root(reader: &mut Reader, node: &Node) -> Option<(Name, Root)> {
    let keys = Keys::new("a root", &["path", "access", "class", "taint_source"]);
    let fields = reader.fields(node, &keys)?;
    let path = fields.required(reader, "path", root_path);
    let access = fields.required(reader, "access", Reader::keyword);
    let class = fields.optional(reader, "class", Reader::keyword);
    let taint_source = fields.optional(reader, "taint_source", Reader::flag).unwrap_or(false);
    let root = Root { path: path?, access: access?, class, taint_source };
    let parts = Path::new(&root.path).components().filter(|part| *part != Component::CurDir);
    let plain = parts.collect::<PathBuf>().display().to_string();
    let text = if plain.is_empty() { ".".into() } else { plain };
    Some((Name { text, line: node.line }, root))
}

/// Refuses what looks as if it would be expanded: a Deny that matched nothing would fail open.
fn root_path(reader: &mut Reader, node: &Node) -> Option<String> {
    let path = reader.text(node)?;
    let fix = if path.trim().is_empty() || path.len() > 4096 {
        "give a path of 1 to 4096 bytes; `.` is the workspace"
    } else if !path.chars().all(pinfold_policy::is_printable) {
        "remove its control characters"
    } else if path.contains(['*', '?']) {
        "a root takes no wildcard: name a file or directory, which covers all below it"
    } else if path.starts_with(['$', '{']) {
        "a root takes no variable: use `.` for the workspace and `~` for the home directory"
    } else if path.starts_with('~') && path != "~" && !path.starts_with("~/") {
        "only `~` and `~/` are expanded: give the whole path"
    } else {
        return Some(path);
    };
    reader.found.add(node.line, format!("{} cannot be a root", quote(&path)), fix);
    None
}

pub(super) fn policy(reader: &mut Reader, node: &Node) -> Option<Policy> {
    let keys = Keys::new("a transition policy", &["from_taint", "side_effect", "decision", "rule"]);
    let fields = reader.fields(node, &keys)?;
    let from_taint = fields.required(reader, "from_taint", Reader::keyword);
    let side_effect = fields.required(reader, "side_effect", Reader::keyword);
    let decision = fields.required(reader, "decision", ruling);
    let named = fields.get("rule").filter(|rule| rule.scalar().is_none_or(|text| text != ""));
    let rule = named.and_then(|rule| reader.name(rule));
    Some(Policy { from_taint: from_taint?, side_effect: side_effect?, decision: decision?, rule })
}

fn ruling(reader: &mut Reader, node: &Node) -> Option<Ruling> {
    let Some(word @ ("Absent" | "Replan")) = node.scalar().and_then(|word| word.as_str()) else {
        return reader.keyword(node);
    };
    let message = format!(
        "pinfold cannot enforce `decision: {word}`: a running session keeps its tools and its plan"
    );
    reader.found.add(node.line, message, "use Deny; the model is told the rule");
    None
}

pub(super) fn budget(reader: &mut Reader, node: &Node) -> Option<Budget> {
    const KEYS: &[&str] = &[
        "max_tokens_per_session",
        "max_commands_per_task",
        "max_network_calls",
        "max_file_writes",
        "command_timeout_ms",
    ];
    let fields = reader.fields(node, &Keys::new("`budget`", KEYS))?;
    let mut limit = |key| fields.optional(reader, key, Reader::count);
    let budget = Budget {
        max_tokens_per_session: limit("max_tokens_per_session"),
        max_commands_per_task: limit("max_commands_per_task"),
        max_network_calls: limit("max_network_calls"),
        max_file_writes: limit("max_file_writes"),
        command_timeout_ms: limit("command_timeout_ms"),
    };
    if let (Some(0), Some(node)) = (budget.command_timeout_ms, fields.get("command_timeout_ms")) {
        let fix = "give a number of milliseconds, or remove the key for no limit";
        reader.found.add(node.line, "no command can run within a timeout of 0", fix);
    }
    Some(budget)
}
