//! Fuzzes the lines of a conversation on their way out of a session, and the merging of a note of its memory.

use pinfold_fuzz::{Target, texts};
use serde_json::Value;

use super::inward::joined;
use super::lines::{fit_to_leave, lacking_in, whole_lines};
use crate::json::parse_object;

pub const CONVERSATION: Target = Target { name: "conversation", seeds, check };

fn seeds() -> Vec<Vec<u8>> {
    texts(&[
        r#"{"type":"user","uuid":"a","permissionMode":"bypassPermissions","message":"\ud83d"}
{"type":"assistant","uuid":"b","cwd":"/project","permissionMode":"plan"}
"#,
        r#"{"type":"attachment","uuid":"c","attachment":{"type":"hook_deferred_tool"}}
{"type":"attachment","attachment":{"type":"command_permissions"},"permissionMode":"auto"}
"#,
        r#"{"type":"worktree-state","uuid":"d"}
{"type":"custom-title","customTitle":"e"}
{"type":"user","permission\u004dode":"auto"}
{"type":"permission-mode","#,
        r#"["user","f",null,null,null,null]
"#,
    ])
}

fn check(input: &[u8]) {
    let left: String = whole_lines(input).filter_map(fit_to_leave).collect();
    // This reader shares nothing with the filter's, and of two equal keys takes the later, as Claude does.
    for line in left.split_terminator(['\n', '\r']) {
        let Some(entry) = parse_object(line.as_bytes()).map(Value::from) else { continue };
        let mode = &entry["permissionMode"];
        assert!(mode.is_null() || mode == "default" || mode == "plan", "{line}");
        for active in ["worktree-state", "permission-mode", "file-history-snapshot"] {
            assert_ne!(entry["type"], active);
        }
        for active in ["command_permissions", "goal_status", "hook_deferred_tool"] {
            assert_ne!(entry["attachment"]["type"], active);
        }
    }
    let left = left.as_bytes();
    assert_eq!(whole_lines(left).filter_map(fit_to_leave).collect::<String>().as_bytes(), left);

    // Copying again, after any part has been copied, completes the file and then adds nothing.
    let part = whole_lines(&left[..left.len() / 2]).collect::<Vec<_>>().concat();
    let completed = [&part[..], &lacking_in(&part, left)].concat();
    assert_eq!(lacking_in(&completed, left), b"");
    assert!(completed.len() <= left.len());

    // A note that a session has written keeps its text, and gains the user's once.
    let users = b"- a note of the user's\n";
    let merged = joined(input, users);
    assert!(merged.starts_with(input.trim_ascii_end()));
    assert!(memchr::memmem::find(&merged, users).is_some());
    assert_eq!(joined(&merged, users), merged);
}

#[test]
fn nothing_that_acts_leaves_a_session() {
    assert_eq!(whole_lines(&seeds()[0]).filter_map(fit_to_leave).count(), 2);
    CONVERSATION.try_mutants(3000);
}
