//! The calls and the stages that each format's answers give.

use pinfold_model::Format::{Anthropic, Gemini, OpenAiChat, OpenAiResponses};
use pinfold_model::Stage::{CallBegun, MayAct, Text};
use pinfold_model::{Answer, Format, Results, Stage};
use serde_json::{Value, json};

use crate::bodies::*;

fn ls() -> Value {
    json!({"command": "ls"})
}

fn stages(format: Format, events: &[Value]) -> Vec<Stage> {
    let mut answer = Answer::new(format, SSE);
    let stage_after = |event: &Value| {
        answer.read(format!("data: {event}\n\n").as_bytes());
        answer.stage()
    };
    events.iter().map(stage_after).collect()
}

#[test]
fn readers_can_cross_threads() {
    fn check<T: Send + Sync>() {}
    check::<(Answer, Results)>();
}

#[test]
fn the_stage_follows_a_streamed_call() {
    let expected: [&[Stage]; 4] = [
        &[Text, CallBegun, CallBegun, MayAct, MayAct],
        &[Text, CallBegun, CallBegun, MayAct],
        &[Text, CallBegun, CallBegun, CallBegun, MayAct],
        &[Text, MayAct],
    ];
    for (format, expected) in FORMATS.into_iter().zip(expected) {
        let events = [vec![text_event(format)], call_events(format, 1, "Bash", &ls(), 9)].concat();
        assert_eq!(stages(format, &events), expected, "{format:?}");
        for content_type in [SSE, "", JSON] {
            assert_eq!(read(format, content_type, sse(&events)), [call("id1", "Bash", "ls")]);
        }
    }
    let done = json!({"type": "response.function_call_arguments.done", "arguments": "{}"});
    assert_eq!(stages(OpenAiResponses, &[done]), [MayAct]);
}

#[test]
fn an_answer_of_text_stays_at_text() {
    for format in FORMATS {
        let mut answer = Answer::new(format, SSE);
        let body =
            format!(": hello\n\nid: 1\nretry: 5\n{}data: [DONE]\n\n", sse(&[text_event(format)]));
        assert_eq!(answer.read(body.as_bytes()), []);
        assert_eq!(answer.stage(), Text, "{format:?}");
    }
}

#[test]
fn a_plain_body_may_be_acted_on_from_its_first_byte() {
    for format in FORMATS {
        let body = plain(format, 2, "Bash", &ls());
        for content_type in [JSON, "", SSE] {
            let mut answer = Answer::new(format, content_type);
            answer.read(&body.as_bytes()[..1]);
            assert_eq!(answer.stage(), MayAct);
            let expected = [call("id0", "Bash", "ls"), call("id1", "Bash", "ls")];
            assert_eq!(answer.read(&body.as_bytes()[1..]), expected);
        }
    }
}

#[test]
fn what_cannot_be_understood_may_be_acted_on() {
    let bodies: [&[u8]; 7] =
        [b"<", b"\x1f", b"data: <", b"data: a\n", b"data: {\n\n", b"data: {\"a\":1}", &[0; 12]];
    for format in FORMATS {
        for body in bodies {
            let mut answer = Answer::new(format, SSE);
            assert_eq!(answer.read(body), []);
            assert_eq!(answer.stage(), MayAct, "{format:?} {}", body.escape_ascii());
        }
        let after = sse(&call_events(format, 0, "Bash", &ls(), 9));
        let body = format!("garbage\ndata: {{\"type\":\"a\n\n{after}");
        assert_eq!(read(format, SSE, body), [call("id0", "Bash", "ls")]);
    }
}

#[test]
fn data_may_span_lines_with_any_ending() {
    let event = &call_events(Gemini, 0, "Bash", &ls(), 9)[0];
    for end in ["\n", "\r\n", "\r"] {
        let lines = format!("{event:#}").replace('\n', &format!("{end}: comment{end}data:"));
        let body = format!("\u{feff}data:{lines}{end}{end}");
        assert_eq!(read(Gemini, SSE, body), [call("id0", "Bash", "ls")]);
    }
}

#[test]
fn surrogates_are_paired_or_replaced() {
    let body = plain(Anthropic, 1, "Bash", &json!({"command": "HERE"}));
    let body = body.replace("HERE", r"\ud83d\ude00 \ud83d \ude00\ud83d\ud83d\ude00\u00e9\ud83d");
    assert_eq!(read(Anthropic, JSON, body)[0].command, "😀 � ��😀é�");
}

#[test]
fn a_call_that_is_cut_off_is_not_reported() {
    for format in [Anthropic, OpenAiChat, OpenAiResponses] {
        let events = call_events(format, 0, "Bash", &json!({"command": "rm -r /tmp/a"}), 19);
        assert_eq!(read(format, SSE, sse(&events[..2])), []);
    }
}

#[test]
fn half_of_a_command_is_not_shown() {
    let mut events = call_events(Anthropic, 0, "Bash", &json!({"command": "rm -r /tmp/a"}), 19);
    events.remove(2);
    assert_eq!(read(Anthropic, SSE, sse(&events)), [call("id0", "Bash", "Bash")]);
}

#[test]
fn tools_that_the_api_runs_are_not_calls() {
    let mut events = call_events(Anthropic, 0, "web_search", &json!({"query": "a"}), 9);
    events[0]["content_block"]["type"] = "server_tool_use".into();
    assert_eq!(stages(Anthropic, &events).last(), Some(&Text));
    let items = [
        json!({"type": "web_search_call"}),
        json!({"type": "mcp_call", "name": "a"}),
        json!({"type": "tool_search_call", "execution": "server"}),
        json!({"type": "shell_call", "environment": {"type": "container_reference"}}),
    ];
    assert_eq!(stages(OpenAiResponses, &items.map(item_done)), [Text; 4]);
}

#[test]
fn an_anthropic_call_needs_no_delta() {
    let block = json!({"type": "tool_use", "id": "a", "name": "Bash", "input": ls()});
    let start = json!({"type": "content_block_start", "index": 0, "content_block": block});
    let events = [start, json!({"type": "content_block_stop", "index": 0})];
    assert_eq!(stages(Anthropic, &events), [MayAct; 2]);
    assert_eq!(read(Anthropic, SSE, sse(&events)), [call("a", "Bash", "ls")]);
    let start = json!({"type": "message_start", "message": {"content": [block]}});
    assert_eq!(read(Anthropic, SSE, sse(&[start])), [call("a", "Bash", "ls")]);

    let mut events = call_events(Anthropic, 0, "TaskList", &json!({}), 9);
    events.remove(1);
    assert_eq!(stages(Anthropic, &events), [CallBegun, MayAct]);
    assert_eq!(read(Anthropic, SSE, sse(&events)), [call("id0", "TaskList", "TaskList")]);
}

#[test]
fn bedrock_frames_hold_anthropic_events() {
    let mut answer = Answer::new(Anthropic, BEDROCK);
    answer.read(&bedrock(&[text_event(Anthropic)]));
    assert_eq!(answer.stage(), Text);
    let calls = answer.read(&bedrock(&call_events(Anthropic, 1, "Bash", &ls(), 5)));
    assert_eq!(calls, [call("id1", "Bash", "ls")]);
}

#[test]
fn tokens_are_counted_in_every_framing() {
    let usage = json!({"input_tokens": 10, "cache_read_input_tokens": 500, "output_tokens": 1});
    let events = [json!({"message": {"usage": usage}}), json!({"usage": {"output_tokens": 7}})];
    let plain = json!({"content": [{"input": {"usage": usage}}], "usage": {"input_tokens": 17}});
    for body in [sse(&events).into(), bedrock(&events), plain.to_string().into_bytes()] {
        let mut tokens = pinfold_model::Tokens::default();
        assert_eq!(body.chunks(3).map(|part| tokens.read(part)).sum::<u64>(), 17);
    }
}

#[test]
fn chat_calls_may_be_interleaved() {
    let first = call_events(OpenAiChat, 0, "Bash", &ls(), 3);
    let second = call_events(OpenAiChat, 1, "Bash", &json!({"command": "id"}), 3);
    let events: Vec<_> = first.into_iter().zip(second).flat_map(<[Value; 2]>::from).collect();
    let expected = [call("id0", "Bash", "ls"), call("id1", "Bash", "id")];
    assert_eq!(read(OpenAiChat, SSE, sse(&events)), expected);
}

#[test]
fn chat_calls_with_one_index_are_told_apart_by_id() {
    let delta = |id, arguments| {
        chat_delta(
            json!({"index": 0, "id": id, "function": {"name": "Bash", "arguments": arguments}}),
        )
    };
    let text = ls().to_string();
    let events = [delta("a", "{}"), delta("b", &text), delta("b", ""), delta("c", "")];
    let expected = [call("a", "Bash", "Bash"), call("b", "Bash", "ls"), call("c", "Bash", "Bash")];
    assert_eq!(read(OpenAiChat, SSE, sse(&events)), expected);
}

#[test]
fn a_finish_reason_or_done_ends_a_chat_call() {
    let input = "*** Begin Patch\n*** Delete File: a\n*** End Patch";
    let start = chat_delta(json!({"id": "a", "custom": {"name": "apply_patch", "input": input}}));
    for end in [r#"{"choices":[{"finish_reason":"tool_calls"}]}"#, "[DONE]"] {
        let mut answer = Answer::new(OpenAiChat, SSE);
        assert_eq!(answer.read(format!("data: {start}\n\n").as_bytes()), []);
        let calls = answer.read(format!("data: {end}").as_bytes());
        assert_eq!(calls, [call("a", "apply_patch", "apply_patch a")]);
    }
}

#[test]
fn the_completed_response_adds_only_the_calls_not_yet_seen() {
    let local =
        json!({"type": "local_shell_call", "id": "a", "action": {"command": ["ls", "a b"]}});
    let output = json!([
        {"type": "reasoning"},
        local,
        {"type": "shell_call", "call_id": "b", "action": {"commands": ["ls", "id"]}},
        {"type": "apply_patch_call", "call_id": "c", "operation": {"path": "a.rs", "diff": "+a"}},
        {"type": "function_call", "call_id": "d", "namespace": "mcp__x", "name": "shell", "arguments": ls().to_string()},
    ]);
    let completed = json!({"type": "response.completed", "response": {"output": output}});
    let expected = [
        call("a", "local_shell", "ls 'a b'"),
        call("b", "shell", "ls\nid"),
        call("c", "apply_patch", "apply_patch a.rs"),
        call("d", "mcp__x__shell", "mcp__x__shell"),
    ];
    assert_eq!(read(OpenAiResponses, SSE, sse(&[item_done(local), completed])), expected);
}

#[test]
fn gemini_can_stream_an_array_and_give_no_id() {
    let mut answer = Answer::new(Gemini, JSON);
    answer.read(format!("[{:#}\n,\r\n", text_event(Gemini)).as_bytes());
    assert_eq!(answer.stage(), Text);
    let part = json!({"functionCall": {"name": "run_shell_command", "args": ls()}});
    let event = json!({"candidates": [{"content": {"parts": [part]}}]});
    let calls = answer.read(event.to_string().as_bytes());
    assert_eq!((calls.len(), &calls[0].id, calls[0].command.as_str()), (1, &None, "ls"));
}

#[test]
fn an_error_in_the_middle_of_a_stream_is_noticed() {
    let mut answer = Answer::new(Anthropic, "text/event-stream");
    answer.read(b"data: {\"type\": \"ping\", \"error\": null}\n\n");
    assert!(!answer.has_failed());
    answer.read(b"data: {\"type\": \"error\", \"error\": {\"type\": \"overloaded_error\"}}\n\n");
    assert!(answer.has_failed());
}
