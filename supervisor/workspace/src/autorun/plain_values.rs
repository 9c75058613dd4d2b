//! Telling the values in a tool's settings that cannot name anything to run.

use serde_json::Value;

/// A name or a version. It has no way to spell a path, an option, an address or a template.
pub(super) fn is_word(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.chars().all(|it| it.is_ascii_alphanumeric() || "+-._".contains(it))
        && !text.contains("..")
        // Cargo reads a target with this ending as a file, which can name a linker.
        && !text.ends_with(".json")
}

/// A number, a flag, a word, or a list of those.
pub(super) fn are_words(value: &Value) -> bool {
    items(value)
        .iter()
        .all(|item| item.is_number() || item.is_boolean() || item.as_str().is_some_and(is_word))
}

/// One or more released versions of a tool.
pub(super) fn are_versions(value: &Value) -> bool {
    // mise builds these from a repository's source, where anybody's pull request has a commit.
    let is_from_source =
        |text: &str| ["ref-", "tag-", "branch-", "rev-"].iter().any(|it| text.starts_with(it));
    let is_version = |text: &str| is_word(text) && !is_from_source(text);
    items(value).iter().all(|item| item.as_str().is_some_and(is_version))
}

/// mise renders such text as it loads it, and a template can run a command.
pub(super) fn has_template(text: &str) -> bool {
    ["{{", "{%", "{#"].iter().any(|opening| text.contains(opening))
}

/// The entry of a VS Code workspace for the directory that its file is in.
pub(super) fn is_own_folder(folder: &Value) -> bool {
    let is_plain = |(key, value): (&String, &Value)| match key.as_str() {
        "path" => value == ".",
        "name" => value.is_string(),
        _ => false,
    };
    folder.as_object().is_some_and(|folder| folder.iter().all(is_plain))
}

/// A tool's name, or a simple pattern for a command or a file. A malformed rule could get the whole
/// file ignored.
pub(super) fn is_permission_rule(rule: &str) -> bool {
    let Some((tool, pattern)) = rule.split_once('(') else {
        return rule.starts_with(|first: char| first.is_ascii_uppercase())
            && rule.chars().all(|character| character.is_ascii_alphabetic());
    };
    let Some(pattern) = pattern.strip_suffix(')') else { return false };
    let pattern = match tool {
        "Bash" => pattern.strip_suffix(":*").unwrap_or(pattern),
        "Read" | "Edit" | "Write" => pattern,
        _ => return false,
    };
    let is_plain = |character: char| character.is_alphanumeric() || " *-./=_~".contains(character);
    !pattern.trim().is_empty() && pattern.chars().all(is_plain)
}

/// The items of a list. Any other value counts as a list of one.
fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}
