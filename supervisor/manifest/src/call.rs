//! A tool call as the hook gives it, and its arguments as a manifest and a person see them.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::enums::Taint;
use crate::{Decision, paths, tools};

/// Above this many lines, a change is shown as all removed and all added. Finding the least
/// change is quadratic, and a time limit would make one call's arguments vary.
const MOST_LINES_COMPARED: usize = 1000;

/// The fields of a PreToolUse hook's input. None of them is trusted.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub tool: &'a str,
    pub input: &'a Value,
    pub cwd: &'a Path,
}

/// All that a decision depends on beside the world and the call.
#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub workspace: &'a Path,
    pub home: &'a Path,
    pub taint: Taint,
    pub usage: Usage,
    /// Nobody can be asked, so ASK becomes DENY.
    pub unattended: bool,
    /// An approval is held for this very call.
    pub approved: bool,
    /// Follows links as the session would. It is given absolute paths without `..`, which need
    /// not exist. It should stop at `/proc`, whose links mean something else inside.
    pub resolve: &'a dyn Fn(&Path) -> PathBuf,
    /// Whether the session finds something at a Deny root. No mount hides one that was made after the launch.
    pub is_exposed: &'a dyn Fn(&Path) -> bool,
}

/// What a session has spent of its budget.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub commands: u64,
    pub network_calls: u64,
    pub file_writes: u64,
    /// No call costs tokens: the caller counts them. See [`crate::KernelRules::max_tokens`].
    pub tokens: u64,
}

impl Usage {
    /// Adds what the call costs, which is nothing unless it was allowed.
    pub fn charge(&mut self, decision: &Decision) {
        let cost = decision.cost;
        self.commands = self.commands.saturating_add(cost.commands);
        self.network_calls = self.network_calls.saturating_add(cost.network_calls);
        self.file_writes = self.file_writes.saturating_add(cost.file_writes);
    }
}

/// A call's arguments by name. The same call always gives the same ones.
pub type Arguments = Map<String, Value>;

/// A call, understood.
pub(crate) struct Mapped<'a> {
    pub(crate) tool: &'a str,
    pub(crate) cwd: &'a Path,
    input: &'a Value,
    pub(crate) arguments: Arguments,
    /// The file or directory that it touches, resolved.
    pub(crate) path: Option<PathBuf>,
}

impl<'a> Mapped<'a> {
    /// The arguments as they were given.
    pub(crate) fn raw(call: &Call<'a>) -> Self {
        let arguments = call.input.as_object().cloned().unwrap_or_default();
        let tool = tools::tool_name(call.tool);
        Self { tool, cwd: call.cwd, input: call.input, arguments, path: None }
    }

    /// Puts the arguments under the schema's names, or says what is wrong with them.
    pub(crate) fn map(&mut self, situation: &Situation) -> Result<(), String> {
        if !self.input.is_object() {
            return Err("its input is not an object".into());
        }
        let locate = |text| paths::locate(text, self.cwd, situation);
        let file = |key| Ok::<_, String>(Some((key, locate(self.text(key)?)?)));
        let located = match self.tool {
            "Read" | "Write" | "Edit" => file("file_path")?,
            "NotebookEdit" => file("notebook_path")?,
            "Grep" => Some(("path", locate(self.text_or("path", ".")?)?)),
            "Glob" => {
                let start = locate(self.text_or("path", ".")?)?;
                let fixed = paths::fixed_part(self.text("pattern")?)?;
                Some(("path", paths::locate(fixed, &start, situation)?))
            }
            "Bash" => self.text("command").map(|_| None)?,
            "WebFetch" => self.text("url").map(|_| None)?,
            "WebSearch" => self.text("query").map(|_| None)?,
            tool if tools::is_mcp(tool) => None,
            _ => match ["file_path", "notebook_path", "path"].iter().find(|it| self.has(it)) {
                Some(key) => file(key)?,
                None => None,
            },
        };
        if self.tool == "Bash" {
            // The model's own account of a command has no effect, and could mislead an approver.
            self.arguments.remove("description");
        }
        let Some((key, path)) = located else { return Ok(()) };
        let shown = path.to_string_lossy().into_owned();
        if let Some((keys, patch)) = self.patch(&pinfold_policy::printable(&shown))? {
            self.arguments.retain(|key, _| !keys.contains(&key.as_str()));
            self.arguments.insert("patch".into(), patch.into());
        }
        self.arguments.remove(key);
        self.arguments.insert("path".into(), shown.into());
        self.path = Some(path);
        Ok(())
    }

    /// The change as a unified diff, and the arguments that this stands for.
    fn patch(&self, path: &str) -> Result<Option<(&'static [&'static str], String)>, String> {
        let (keys, old, new, note): (&[&str], _, _, _) = match self.tool {
            "Edit" => (
                &["old_string", "new_string"],
                self.text("old_string")?,
                self.text("new_string")?,
                "",
            ),
            "Write" => (&["content"], "", self.text("content")?, "\t(all of it is replaced)"),
            "NotebookEdit" => {
                (&["new_source"], "", self.text_or("new_source", "")?, "\t(one cell)")
            }
            _ => return Ok(None),
        };
        Ok(Some((keys, format!("--- {path}{note}\n+++ {path}\n{}", hunk(old, new)))))
    }

    /// An argument by any name that a manifest may give it.
    pub(crate) fn argument(&self, name: &str) -> Option<&Value> {
        let name = self.name_of(name);
        self.arguments.get(name).or(self.input.get(name))
    }

    pub(crate) fn name_of<'n>(&self, argument: &'n str) -> &'n str {
        if self.path.is_some() { tools::argument_name(argument) } else { argument }
    }

    pub(crate) fn searches(&self) -> bool {
        matches!(self.tool, "Glob" | "Grep")
    }

    fn has(&self, key: &str) -> bool {
        self.input.get(key).is_some_and(|value| !value.is_null())
    }

    fn text(&self, key: &str) -> Result<&'a str, String> {
        self.input.get(key).and_then(Value::as_str).ok_or_else(|| format!("`{key}` must be text"))
    }

    fn text_or(&self, key: &str, default: &'a str) -> Result<&'a str, String> {
        if self.has(key) { self.text(key) } else { Ok(default) }
    }
}

/// One hunk that holds every line of both texts, so that no two changes look alike.
fn hunk(old: &str, new: &str) -> String {
    let [old, new] = [old, new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let span = |lines: &[&str]| format!("{},{}", usize::from(!lines.is_empty()), lines.len());
    let mut hunk = format!("@@ -{} +{} @@\n", span(&old), span(&new));
    let mut show = |sign: char, lines: &[&str]| {
        for line in lines {
            hunk.push(sign);
            hunk.push_str(line);
            if !line.ends_with('\n') {
                hunk.push_str("\n\\ No newline at end of file\n");
            }
        }
    };
    if old.len() + new.len() > MOST_LINES_COMPARED {
        show('-', &old);
        show('+', &new);
        return hunk;
    }
    for step in similar::capture_diff_slices(similar::Algorithm::Myers, &old, &new) {
        match step.as_tag_tuple() {
            (similar::DiffTag::Equal, kept, _) => show(' ', &old[kept]),
            (_, removed, added) => {
                show('-', &old[removed]);
                show('+', &new[added]);
            }
        }
    }
    hunk
}
