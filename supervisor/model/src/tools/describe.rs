//! Knows which argument of each tool says what the call does.
//!
//! A tool that is not listed is shown by its name alone, because any of its arguments might be a
//! file's contents.

use super::fields::{Field, Fields, Value};

const SHELLS: [&str; 5] = ["bash", "dash", "ksh", "sh", "zsh"];

pub(super) fn call(tool: &str, fields: &Fields) -> String {
    if is_shell(tool)
        && let Some(command) = command_line(tool, fields)
    {
        return command;
    }
    let subject = match tool {
        "apply_patch" if fields.get(Field::Path).is_none() => fields.patched_files(),
        // What is typed may be commands for a shell, so its lines are kept.
        "write_stdin" => return format!("{tool} {}", fields.text(Field::Chars)).trim_end().into(),
        "web_fetch" if fields.get(Field::Url).is_none() => urls(&fields.text(Field::Prompt)),
        _ => {
            let texts = subjects(tool).iter().map(|&field| fields.text(field));
            texts.filter(|text| !text.is_empty()).collect::<Vec<_>>().join(" ")
        }
    };
    line(tool, &subject)
}

pub(super) fn line(tool: &str, subject: &str) -> String {
    format!("{tool} {subject}").replace(char::is_control, " ").trim_end().into()
}

pub(super) fn is_shell(tool: &str) -> bool {
    let claude = ["Bash", "Monitor", "PowerShell"];
    let codex = ["container.exec", "exec_command", "local_shell", "shell", "shell_command"];
    let others = ["bash", "run_shell_command"];
    claude.contains(&tool) || codex.contains(&tool) || others.contains(&tool)
}

/// Whether the tool writes the one file that its call names, and no other.
pub(crate) fn edits_one_file(tool: &str) -> bool {
    let claude = ["Edit", "MultiEdit", "NotebookEdit", "Write"];
    let others = ["create", "edit", "replace", "write", "write_file"];
    claude.contains(&tool) || others.contains(&tool)
}

fn subjects(tool: &str) -> &'static [Field] {
    match tool {
        // These are Claude Code's.
        "Edit" | "MultiEdit" | "NotebookEdit" | "Read" | "Write" => &[Field::Path],
        "Glob" | "Grep" => &[Field::Pattern, Field::Path],
        "Agent" | "Monitor" | "Task" => &[Field::Description],
        "EnterWorktree" | "Skill" | "Workflow" => &[Field::Name, Field::Path],
        "ToolSearch" | "WebSearch" => &[Field::Query],
        "ReadMcpResourceTool" | "WebFetch" => &[Field::Url],
        // These are Codex's.
        "apply_patch" | "list_dir" | "view_image" => &[Field::Path],
        "grep_files" => &[Field::Pattern, Field::Path],
        "spawn_agent" => &[Field::Name],
        "tool_search" => &[Field::Query],
        // These are Gemini CLI's.
        "list_directory" | "read_file" | "replace" | "write_file" => &[Field::Path],
        "glob" | "grep_search" | "search_file_content" => &[Field::Pattern, Field::Path],
        "read_many_files" => &[Field::Include],
        "activate_skill" | "invoke_agent" => &[Field::Name],
        "google_web_search" => &[Field::Query],
        "read_mcp_resource" | "web_fetch" => &[Field::Url],
        // These are Copilot CLI's and opencode's.
        "create" | "edit" | "read" | "view" | "write" => &[Field::Path],
        "grep" => &[Field::Pattern, Field::Path],
        "webfetch" => &[Field::Url],
        _ => &[],
    }
}

pub(super) fn command_line(tool: &str, fields: &Fields) -> Option<String> {
    // Only the argument that the tool reads counts, so that a stray one cannot hide the command.
    let field = if tool == "exec_command" { Field::Cmd } else { Field::Command };
    let command = match fields.get(field) {
        None => match (tool, fields.get(Field::Commands)?) {
            ("shell", Value::List(commands)) => commands.strings().join("\n"),
            _ => return None,
        },
        Some(Value::String(command)) => command.clone(),
        Some(Value::List(list)) => match list.strings().as_slice() {
            [shell, option, script] if runs_script(shell, option) => script.clone(),
            [tool, _patch] if tool == "apply_patch" => line(tool, &fields.patched_files()),
            // A word with a NUL in it cannot be quoted.
            words => shlex::try_join(words.iter().map(String::as_str))
                .unwrap_or_else(|_| words.join(" ")),
        },
    };
    (!command.is_empty()).then_some(command)
}

fn runs_script(program: &str, option: &str) -> bool {
    let name = program.rsplit('/').next().unwrap_or(program);
    SHELLS.contains(&name) && matches!(option, "-c" | "-lc")
}

/// Gemini CLI's `web_fetch` takes its addresses from the words of a prompt.
fn urls(prompt: &str) -> String {
    let is_url = |word: &&str| word.starts_with("http://") || word.starts_with("https://");
    prompt.split_whitespace().filter(is_url).collect::<Vec<_>>().join(" ")
}
