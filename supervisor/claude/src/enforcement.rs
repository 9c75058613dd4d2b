//! Claude's managed settings, as far as they bind a Claude that runs outside a session.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::all_settings::MANAGED;
use crate::object;

/// Claude merges each file in this directory into its managed settings, so the administrator's own stay as they are.
pub fn drop_in() -> PathBuf {
    Path::new(MANAGED).with_extension("d").join("pinfold-enforce.json")
}

/// The files of managed settings, in the order in which Claude merges them.
pub fn managed_files() -> Vec<PathBuf> {
    let listed = std::fs::read_dir(Path::new(MANAGED).with_extension("d")).into_iter().flatten();
    let mut files: Vec<PathBuf> = listed.flatten().map(|entry| entry.path()).collect();
    files.retain(|path| path.extension().is_some_and(|ending| ending == "json"));
    files.sort();
    [vec![MANAGED.into()], files].concat()
}

/// Settings that run a hook before each prompt. If it `blocks`, it also runs before each tool call, and its failure
/// counts as a refusal.
pub fn settings(program: &str, arguments: &[&str], blocks: bool) -> Value {
    // With `args` there is no shell, so CLAUDE_CODE_SHELL_PREFIX cannot take the hook's place.
    let mut hook = json!({ "type": "command", "command": program, "args": arguments });
    if !blocks {
        return json!({ "hooks": { "UserPromptSubmit": [{ "hooks": [hook] }] } });
    }
    hook["onFailure"] = "block".into();
    let before_tools = json!([{ "matcher": "*", "hooks": [hook] }]);
    json!({ "hooks": { "UserPromptSubmit": [{ "hooks": [hook] }], "PreToolUse": before_tools } })
}

/// The words of each hook that a file runs before a prompt.
pub fn prompt_hooks(file: &[u8]) -> Vec<Vec<String>> {
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let words = |hook: Value| {
        let all = [hook["command"].clone()].into_iter().chain(list(&hook["args"]));
        all.filter_map(|word| word.as_str().map(String::from)).collect()
    };
    let groups = list(&Value::from(object(file))["hooks"]["UserPromptSubmit"]);
    groups.iter().flat_map(|group| list(&group["hooks"])).map(words).collect()
}

/// What a file says of turning every hook off, if anything.
pub fn disables_hooks(file: &[u8]) -> Option<bool> {
    object(file).get("disableAllHooks")?.as_bool()
}
