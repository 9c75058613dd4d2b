//! Fuzzes the readers of answers and of requests, in every format.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use pinfold_fuzz::{Target, pieces, texts};

use crate::text::MAX_COMMAND;
use crate::{Answer, Format, Results, Stage, ToolCall};

pub const MODEL: Target = Target { name: "model", seeds, check };

const FORMATS: [Format; 4] =
    [Format::Anthropic, Format::OpenAiChat, Format::OpenAiResponses, Format::Gemini];

const ANTHROPIC: [&str; 4] = [
    r#"{"type":"content_block_start","index":1,"content_block":{"type":"tool_use","id":"a","name":"Bash","input":{}}}"#,
    r#"{"type":"content_block_delta","index":1,"delta":{"partial_json":"{\"command\":\"ls \\ud83d"}}"#,
    r#"{"type":"content_block_delta","index":1,"delta":{"partial_json":"\\ude00 é\ud800\"}"}}"#,
    r#"{"type":"content_block_stop","index":1}"#,
];

const CHAT: [&str; 3] = [
    r#"{"choices":[{"delta":{"tool_calls":[{"index":0,"id":"a","function":{"name":"shell","arguments":"{\"command\":"}}]}}]}"#,
    r#"{"choices":[{"delta":{"tool_calls":[{"index":0,"function":{"arguments":"[\"sh\",\"a b\"]}"}}]},"finish_reason":"stop"}]}"#,
    "[DONE]",
];

const RESPONSES: [&str; 2] = [
    r#"{"type":"response.output_item.done","item":{"type":"custom_tool_call","call_id":"a","name":"exec","input":"/* a */ tools.exec_command({cmd: 'ls\\x20'}); // b\ntools.apply_patch(`\n*** Add File: a\n+b`)"}}"#,
    r#"{"type":"response.completed","response":{"output":[{"type":"function_call"},{"type":"shell_call","action":{"commands":["a","b"]}}]}}"#,
];

const GEMINI: &str = r#"{"candidates":[{"content":{"parts":[{"functionCall":{"name":"replace","args":{"file_path":"a"}}}]}}]}"#;

fn seeds() -> Vec<Vec<u8>> {
    let sse = |events: &[&str], end: &str| -> String {
        events.iter().map(|event| format!(": a{end}event: b{end}data: {event}{end}{end}")).collect()
    };
    let mut seeds = texts(&[
        &sse(&ANTHROPIC, "\n"),
        &sse(&CHAT, "\r\n"),
        &sse(&RESPONSES, "\r"),
        &format!("\u{feff}{}", sse(&[GEMINI], "\n")),
        &format!("[{GEMINI},\n{GEMINI}]"),
        r#"{"content":[{"type":"tool_use","id":"a","name":"Edit","input":{"file_path":"a"}}]}"#,
        r#"{"messages":[{"tool_call_id":"a","content":[{"text":"\\\"\\","tool_use_id":"b"}]}]}"#,
        r#"{"input":[{"call_id":"a","type":"function_call_output"}],"contents":[{"parts":[{"functionResponse":{"id":"b"}}]}]}"#,
    ]);
    seeds.push(ANTHROPIC.map(|event| bedrock_frame(event.as_bytes())).concat());
    seeds
}

fn bedrock_frame(event: &[u8]) -> Vec<u8> {
    let payload = format!(r#"{{"bytes":"{}"}}"#, STANDARD.encode(event));
    let length = payload.len() as u32 + 16;
    [&length.to_be_bytes()[..], &[0; 8], payload.as_bytes(), &[0; 4]].concat()
}

fn check(input: &[u8]) {
    let pieces = pieces(input);
    let mut tokens = crate::Tokens::default();
    let counted: u64 = pieces.iter().map(|piece| tokens.read(piece)).sum();
    assert_eq!(counted, crate::Tokens::default().read(input));
    for format in FORMATS {
        assert_eq!(answer(format, &pieces), answer(format, &[input]));
        assert_eq!(results(format, &pieces), results(format, &[input]));
    }
}

fn answer(format: Format, pieces: &[&[u8]]) -> (Stage, Vec<ToolCall>) {
    let mut answer = Answer::new(format, "");
    let mut calls = Vec::new();
    for piece in pieces {
        let before = answer.stage();
        calls.extend(answer.read(piece));
        assert!(answer.stage() >= before);
        assert!(calls.is_empty() || answer.stage() == Stage::MayAct);
    }
    let stage = answer.stage();
    calls.extend(answer.finish());
    assert!(calls.iter().all(|call| !call.tool.is_empty() && call.command.len() <= MAX_COMMAND));
    (stage, calls)
}

fn results(format: Format, pieces: &[&[u8]]) -> Vec<String> {
    let mut results = Results::new(format, vec!["a".into(), "b".into()]);
    for piece in pieces {
        results.read(piece);
    }
    results.finish()
}

#[test]
fn traffic_survives_mutation() {
    MODEL.try_mutants(3000);
}
