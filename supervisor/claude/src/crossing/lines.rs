//! The lines of a conversation's file: which may leave a session, and which another copy lacks.
//!
//! When Claude resumes a conversation it restores more than words: a permission mode, a tool call that was put off,
//! another directory to work in, and files to rewind. A Claude outside must take none of those from a session.

use std::collections::HashSet;

use serde_json::Value;

use crate::Object;
use crate::json::parse_object;

const WORDS: [&str; 9] = [
    "ai-title",
    "assistant",
    "attachment",
    "custom-title",
    "last-prompt",
    "summary",
    "system",
    "tag",
    "user",
];

/// Later lines name an attachment as their parent, so one of these is made unknown, and not dropped.
const ACTIVE_ATTACHMENTS: [&str; 3] = ["command_permissions", "goal_status", "hook_deferred_tool"];

const MODE: &str = "permissionMode";

/// The line as it may be written outside, if it may.
pub(crate) fn fit_to_leave(line: &[u8]) -> Option<String> {
    let mut text = String::from_utf8(line.into()).ok()?;
    let entry = parse_object(line)?;
    if !WORDS.contains(&entry.get("type")?.as_str()?) {
        return None;
    }
    let Some((key, value, harmless)) = active_part(&entry) else { return Some(text) };
    // Claude relies on the order of the keys, so the text is edited and not written anew.
    text = text.replace(&format!(r#""{key}":{value}"#), &format!(r#""{key}":"{harmless}""#));
    active_part(&parse_object(text.as_bytes())?).is_none().then_some(text)
}

/// A key, its value, and a value that does nothing.
fn active_part(entry: &Object) -> Option<(&'static str, &Value, &'static str)> {
    let mode = entry.get(MODE).filter(|mode| *mode != "default" && *mode != "plan");
    let kind = entry.get("attachment").map(|attachment| &attachment["type"]);
    let kind = kind.filter(|kind| ACTIVE_ATTACHMENTS.iter().any(|active| kind == active));
    mode.map(|mode| (MODE, mode, "default")).or(kind.map(|kind| ("type", kind, "left_in_pinfold")))
}

/// Each ends with its newline. A last one without that is still being written.
pub(super) fn whole_lines(content: &[u8]) -> impl Iterator<Item = &[u8]> {
    content.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n"))
}

/// The lines of `content` that `other` does not have.
pub(super) fn lacking_in(other: &[u8], content: &[u8]) -> Vec<u8> {
    let identity = |line: &[u8]| {
        let id = parse_object(line).and_then(|entry| Some(entry.get("uuid")?.to_string()));
        id.map_or_else(|| line.to_vec(), String::into_bytes)
    };
    let known: HashSet<Vec<u8>> = whole_lines(other).map(identity).collect();
    whole_lines(content)
        .filter(|line| !known.contains(&identity(line)))
        .collect::<Vec<_>>()
        .concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_words_leave() {
        let leaves = |line: &str| fit_to_leave(line.as_bytes());
        let words =
            r#"{"parentUuid":null,"type":"user","text":"\ud83d \"permissionMode\":\"auto\""}"#;
        assert_eq!(leaves(words).unwrap(), words);
        assert_eq!(
            leaves(r#"{"type":"user","permissionMode":"auto"}"#).unwrap(),
            r#"{"type":"user","permissionMode":"default"}"#
        );
        let deferred = r#"{"type":"attachment","attachment":{"type":"hook_deferred_tool"}}"#;
        assert!(!leaves(deferred).unwrap().contains("deferred"));
        for line in [
            r#"{"type":"user","permission\u004dode":"auto"}"#,
            r#"{"type":"user","type":"permission-mode"}"#,
            r#"{"type":"file-history-snapshot"}"#,
            r#"{"type":"worktree-state"}"#,
            r#"{"type":"user"}{"type":"worktree-state"}"#,
        ] {
            assert_eq!(leaves(line), None, "{line}");
        }
    }
}
