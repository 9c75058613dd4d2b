//! Very large, very many and very deep calls.

use pinfold_model::Format;
use serde_json::json;

use crate::bodies::*;

#[test]
fn a_path_is_found_after_ten_megabytes() {
    let line = "x".repeat(999) + "\n";
    let arguments = json!({"content": line.repeat(10_000), "file_path": "a.rs"});
    let body = sse(&call_events(Format::Anthropic, 0, "Write", &arguments, usize::MAX));
    assert_eq!(read(Format::Anthropic, SSE, body), [call("id0", "Write", "Write a.rs")]);
}

#[test]
fn large_deltas_continue_their_own_call() {
    let arguments = json!({"content": "a \"b\"\n".repeat(30_000), "file_path": "a.rs"});
    let expected = [call("id0", "Write", "Write a.rs"), call("id1", "Write", "Write a.rs")];
    for format in FORMATS {
        let events = [0, 1].map(|index| call_events(format, index, "Write", &arguments, 100_000));
        assert_eq!(read(format, SSE, sse(&events.concat())), expected);
        assert_eq!(read(format, JSON, plain(format, 2, "Write", &arguments)), expected);
    }
}

#[test]
fn a_command_is_found_after_a_large_patch() {
    let patch = format!("*** Add File: a\n{}*** Add File: b\n", "+line\n".repeat(50_000));
    let input = format!("tools.apply_patch(`{patch}`); tools.exec_command({{cmd: 'ls'}})");
    let item = json!({"type": "custom_tool_call", "call_id": "a", "name": "exec", "input": input});
    let calls = read(Format::OpenAiResponses, SSE, sse(&[item_done(item)]));
    assert_eq!(calls, [call("a", "exec", "apply_patch a b\nls")]);
}

#[test]
fn a_long_command_is_cut_at_a_character() {
    let long = "€".repeat(10_000);
    for command in [json!(long), json!(["bash", "-lc", long])] {
        let body = plain(Format::Gemini, 1, "shell", &json!({"command": command}));
        assert_eq!(read(Format::Gemini, JSON, body)[0].command, "€".repeat(16 * 1024 / 3));
    }
}

#[test]
fn thousands_of_calls_are_all_reported() {
    let arguments = json!({"command": "ls"});
    let expected: Vec<_> = (0..2000).map(|n| call(&format!("id{n}"), "Bash", "ls")).collect();
    for format in FORMATS {
        let events = (0..2000).flat_map(|n| call_events(format, n, "Bash", &arguments, 99));
        assert_eq!(read(format, SSE, sse(&events.collect::<Vec<_>>())), expected);
        assert_eq!(read(format, JSON, plain(format, 2000, "Bash", &arguments)), expected);
    }
}

#[test]
fn deep_nesting_does_not_hide_a_command() {
    let body = plain(Format::Anthropic, 1, "Bash", &json!({"a": "HERE", "command": "ls"}));
    let deep = format!("{}\"]\"{}", "[".repeat(100_000), "]".repeat(100_000));
    let calls = read(Format::Anthropic, JSON, body.replace("\"HERE\"", &deep));
    assert_eq!(calls, [call("id0", "Bash", "ls")]);
}
