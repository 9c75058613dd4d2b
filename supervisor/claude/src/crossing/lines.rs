//! The lines of a conversation's file: which may leave a session, and which another copy lacks.
//!
//! When Claude resumes a conversation it restores more than words: a permission mode, a tool call that was put off,
//! another directory to work in, and files to rewind. A Claude outside must take none of those from a session.

use std::collections::HashSet;

use serde::Deserialize;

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

/// What matters of a line. The rest, which may be large, is passed over. A line that has a key twice is invalid.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Entry {
    #[serde(rename = "type")]
    kind: String,
    uuid: Option<String>,
    permission_mode: Option<String>,
    attachment: Option<Attachment>,
    pub(super) cwd: Option<String>,
    pub(super) custom_title: Option<String>,
}

#[derive(Deserialize)]
struct Attachment {
    #[serde(rename = "type")]
    kind: String,
}

impl Entry {
    pub(super) fn of(line: &[u8]) -> Option<Self> {
        serde_json::from_slice(line).ok()
    }

    /// A key, its value, and a value that does nothing.
    fn active_part(&self) -> Option<(&'static str, &str, &'static str)> {
        let mode =
            self.permission_mode.as_deref().filter(|mode| !["default", "plan"].contains(mode));
        let kind = self.attachment.as_ref().map(|attachment| attachment.kind.as_str());
        let kind = kind.filter(|kind| ACTIVE_ATTACHMENTS.contains(kind));
        let of_the_mode = mode.map(|mode| ("permissionMode", mode, "default"));
        of_the_mode.or(kind.map(|kind| ("type", kind, "left_in_pinfold")))
    }
}

/// The line as it may be written outside, if it may.
pub(crate) fn fit_to_leave(line: &[u8]) -> Option<String> {
    // Some readers end a line at a carriage return, and would find another line within this one.
    let text = str::from_utf8(line).ok().filter(|text| !text.contains('\r'))?;
    let entry = Entry::of(line).filter(|entry| WORDS.contains(&entry.kind.as_str()))?;
    let Some((key, value, harmless)) = entry.active_part() else { return Some(text.into()) };
    // Claude relies on the order of the keys, so the text is edited and not written anew.
    let text = text.replace(&format!(r#""{key}":"{value}""#), &format!(r#""{key}":"{harmless}""#));
    Entry::of(text.as_bytes())?.active_part().is_none().then_some(text)
}

/// Each ends with its newline. A last one without that is still being written.
pub(super) fn whole_lines(content: &[u8]) -> impl Iterator<Item = &[u8]> {
    content.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n"))
}

/// The lines of `content` that `other` does not have.
pub(super) fn lacking_in(other: &[u8], content: &[u8]) -> Vec<u8> {
    let identity = |line: &[u8]| {
        let id = Entry::of(line).and_then(|entry| entry.uuid);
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
            "{\"type\":\"user\",\"a\":\r{\"type\":\"worktree-state\"}\r}",
            r#"{"type":"user"}{"type":"worktree-state"}"#,
        ] {
            assert_eq!(leaves(line), None, "{line}");
        }
    }
}
