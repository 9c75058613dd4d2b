//! Builds response bodies, and reads them. Keys come out sorted, which puts types and indexes last.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use pinfold_model::{Answer, Format, ToolCall};
use serde_json::{Value, json};

pub(crate) const SSE: &str = "text/event-stream; charset=utf-8";
pub(crate) const JSON: &str = "application/json";
pub(crate) const BEDROCK: &str = "application/vnd.amazon.eventstream";

pub(crate) const FORMATS: [Format; 4] =
    [Format::Anthropic, Format::OpenAiChat, Format::OpenAiResponses, Format::Gemini];

pub(crate) fn call(id: &str, tool: &str, command: &str) -> ToolCall {
    ToolCall { id: Some(id.into()), tool: tool.into(), command: command.into() }
}

pub(crate) fn read(format: Format, content_type: &str, body: impl AsRef<[u8]>) -> Vec<ToolCall> {
    let mut answer = Answer::new(format, content_type);
    let mut calls: Vec<_> = body.as_ref().chunks(4093).flat_map(|c| answer.read(c)).collect();
    calls.extend(answer.finish());
    calls
}

pub(crate) fn sse(events: &[Value]) -> String {
    events.iter().map(|event| format!("data: {event}\n\n")).collect()
}

pub(crate) fn bedrock(events: &[Value]) -> Vec<u8> {
    let headers = b"\x0b:event-type\x07\x00\x05chunk";
    let frame = |event: &Value| {
        let payload = json!({"bytes": STANDARD.encode(event.to_string()), "p": "abc"}).to_string();
        let lengths = [16 + headers.len() + payload.len(), headers.len(), 0];
        let prelude = lengths.map(|length| (length as u32).to_be_bytes()).concat();
        [&prelude[..], headers, payload.as_bytes(), &[0; 4]].concat()
    };
    events.iter().flat_map(frame).collect()
}

pub(crate) fn text_event(format: Format) -> Value {
    let text = r#"I could say {"type":"tool_use","functionCall":{}}"#;
    match format {
        Format::Anthropic => {
            json!({"type": "content_block_delta", "index": 0, "delta": {"text": text}})
        }
        Format::OpenAiChat => {
            json!({"choices": [{"delta": {"content": text, "tool_calls": null}}]})
        }
        Format::OpenAiResponses => json!({"type": "response.output_text.delta", "delta": text}),
        Format::Gemini => json!({"candidates": [{"content": {"parts": [{"text": text}]}}]}),
    }
}

pub(crate) fn chat_delta(call: Value) -> Value {
    json!({"choices": [{"index": 0, "delta": {"tool_calls": [call]}, "finish_reason": null}]})
}

pub(crate) fn item_done(item: Value) -> Value {
    json!({"type": "response.output_item.done", "item": item})
}

/// The events of a call whose id is `id{index}`, with at most `step` characters in each delta.
pub(crate) fn call_events(
    format: Format,
    index: usize,
    tool: &str,
    arguments: &Value,
    step: usize,
) -> Vec<Value> {
    let id = format!("id{index}");
    let text = arguments.to_string();
    let characters: Vec<char> = text.chars().collect();
    let parts = characters.chunks(step).map(String::from_iter);
    let mut events = Vec::new();
    match format {
        Format::Anthropic => {
            let block = json!({"type": "tool_use", "id": id, "name": tool, "input": {}});
            events.push(
                json!({"type": "content_block_start", "index": index, "content_block": block}),
            );
            events.extend(parts.map(|part| {
                let delta = json!({"type": "input_json_delta", "partial_json": part});
                json!({"type": "content_block_delta", "index": index, "delta": delta})
            }));
            events.push(json!({"type": "content_block_stop", "index": index}));
        }
        Format::OpenAiChat => {
            let function = json!({"name": tool, "arguments": ""});
            events.push(chat_delta(json!({"index": index, "id": id, "function": function})));
            events.extend(
                parts.map(|part| {
                    chat_delta(json!({"index": index, "function": {"arguments": part}}))
                }),
            );
        }
        Format::OpenAiResponses => {
            let item = |text| json!({"type": "function_call", "id": "fc", "call_id": id, "name": tool, "arguments": text});
            events.push(json!({"type": "response.output_item.added", "item": item("")}));
            events.extend(parts.map(
                |part| json!({"type": "response.function_call_arguments.delta", "delta": part}),
            ));
            events.push(item_done(item(&text)));
        }
        Format::Gemini => {
            let part = json!({"functionCall": {"id": id, "name": tool, "args": arguments}});
            events.push(json!({"candidates": [{"content": {"parts": [part]}}]}));
        }
    }
    events
}

/// A body that is not streamed, with the same call `count` times.
pub(crate) fn plain(format: Format, count: usize, tool: &str, arguments: &Value) -> String {
    let text = arguments.to_string();
    let calls = (0..count).map(|index| format!("id{index}")).map(|id| match format {
        Format::Anthropic => {
            json!({"type": "tool_use", "id": id, "name": tool, "input": arguments})
        }
        Format::OpenAiChat => json!({"id": id, "function": {"name": tool, "arguments": text}}),
        Format::OpenAiResponses => {
            json!({"type": "function_call", "call_id": id, "name": tool, "arguments": text})
        }
        Format::Gemini => json!({"functionCall": {"id": id, "name": tool, "args": arguments}}),
    });
    let calls: Value = calls.collect();
    let body = match format {
        Format::Anthropic => json!({"type": "message", "content": calls}),
        Format::OpenAiChat => json!({"choices": [{"message": {"tool_calls": calls}}]}),
        Format::OpenAiResponses => json!({"object": "response", "output": calls}),
        Format::Gemini => json!({"candidates": [{"content": {"parts": calls}}]}),
    };
    format!("{body:#}")
}
