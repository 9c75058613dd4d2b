//! The command that stands for a call of each agent's tools.

use pinfold_model::Format;
use serde_json::json;

use crate::bodies::*;

const PATCH: &str = "*** Begin Patch\n*** Update File: a.rs\n*** Move to: b.rs\n@@\n-old\n+*** Add File: no\n*** Delete File: c.rs\n*** End Patch";

fn custom(tool: &str, input: &str) -> String {
    let item = json!({"type": "custom_tool_call", "call_id": "a", "name": tool, "input": input});
    read(Format::OpenAiResponses, SSE, sse(&[item_done(item)])).remove(0).command
}

#[test]
fn each_tool_is_shown_by_what_it_acts_on() {
    let cases = json!([
        ["Bash", {"command": "git reset --hard\nls", "description": "a"}, "git reset --hard\nls"],
        ["Bash", {"a": {"command": "no"}, "command[]": "no", "command": 1}, "Bash"],
        ["Monitor", {"command": "tail -f a", "description": "b"}, "tail -f a"],
        ["Edit", {"file_path": "src/a.rs", "path": "no", "new_string": "a"}, "Edit src/a.rs"],
        ["Write", {"file_path": "a\nb", "content": "a"}, "Write a b"],
        ["NotebookEdit", {"notebook_path": "a.ipynb", "new_source": "a"}, "NotebookEdit a.ipynb"],
        ["Grep", {"pattern": "fn main", "path": "src"}, "Grep fn main src"],
        ["Agent", {"description": "Find it", "prompt": "a"}, "Agent Find it"],
        ["WebFetch", {"url": "https://example.com/", "prompt": "a"}, "WebFetch https://example.com/"],
        ["mcp__x__y", {"command": "a", "path": "b"}, "mcp__x__y"],
        ["shell", {"command": ["bash", "-lc", "a | b"]}, "a | b"],
        ["shell", {"command": ["/bin/zsh", "-c", "a"]}, "a"],
        ["shell", {"command": ["python3", "-c", "a b"]}, "python3 -c 'a b'"],
        ["shell", {"command": ["apply_patch", PATCH]}, "apply_patch a.rs b.rs c.rs"],
        ["shell_command", {"command": "ls"}, "ls"],
        ["exec_command", {"cmd": "ls", "yield_time_ms": 10}, "ls"],
        ["exec_command", {"cmd": "ls", "command": "no"}, "ls"],
        ["Bash", {"cmd": "no", "command": "ls", "commands": ["no"]}, "ls"],
        ["write_stdin", {"session_id": 1, "chars": "rm a\n"}, "write_stdin rm a"],
        ["write_stdin", {"session_id": 1}, "write_stdin"],
        ["apply_patch", {"input": PATCH}, "apply_patch a.rs b.rs c.rs"],
        ["run_shell_command", {"command": "ls", "dir_path": "a"}, "ls"],
        ["replace", {"file_path": "a", "old_string": "b"}, "replace a"],
        ["read_many_files", {"include": ["a", "b"]}, "read_many_files a b"],
        ["web_fetch", {"prompt": "Read https://example.com/ now"}, "web_fetch https://example.com/"],
    ]);
    for case in cases.as_array().unwrap() {
        let [tool, command] = [0, 2].map(|at| case[at].as_str().unwrap());
        for format in FORMATS {
            let streamed = read(format, SSE, sse(&call_events(format, 0, tool, &case[1], 7)));
            assert_eq!(streamed, [call("id0", tool, command)], "{format:?}");
            assert_eq!(read(format, JSON, plain(format, 1, tool, &case[1])), streamed);
        }
    }
}

#[test]
fn a_custom_tool_does_not_show_its_input() {
    assert_eq!(custom("apply_patch", PATCH), "apply_patch a.rs b.rs c.rs");
    assert_eq!(custom("other", PATCH), "other");
}

#[test]
fn a_script_is_shown_by_the_tools_that_it_calls() {
    let cases = [
        (r#"text((await tools.exec_command({"cmd":"echo \"a\"","n":3})).output)"#, "echo \"a\""),
        ("tools.exec_command({env: {cmd: 'no'}, cmd: `a\nb`})", "a\nb"),
        (
            "await Promise.all([tools.exec_command({cmd: 'a'}), tools.view_image({path: 'b'})])",
            "a\nview_image b",
        ),
        ("// it's tools.a()\n/* tools.b() */ 'tools.c()'; tools.mcp__x__y({a: 'b'})", "mcp__x__y"),
        ("a.replace(/'/g, 1)\ntools.exec_command({cmd: 'ls'})", "ls"),
        ("text(1 / 2)", "exec"),
    ];
    for (script, command) in cases {
        assert_eq!(custom("exec", script), command);
    }
}

#[test]
fn a_script_that_computes_its_command_is_shown_itself() {
    for command in ["cmd", "cmd: 'rm ' + a", "cmd: `rm ${a}`"] {
        let script = format!("tools.exec_command({{{command}}})");
        assert_eq!(custom("exec", &script), format!("exec {script}"));
    }
}

#[test]
fn a_script_never_shows_a_patch() {
    let script =
        format!("const p = {}; tools.apply_patch(p); tools.exec_command({{cmd}})", json!(PATCH));
    assert_eq!(custom("exec", &script), "apply_patch a.rs b.rs c.rs\nexec_command");
}
