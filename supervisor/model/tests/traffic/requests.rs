//! The format of a request, and the results that it brings.

use pinfold_model::Format::{self, Anthropic, Gemini, OpenAiChat, OpenAiResponses};
use pinfold_model::Results;
use serde_json::{Value, json};

#[test]
fn only_requests_for_an_answer_have_a_format() {
    let vertex = "/v1/projects/p/locations/global/publishers/anthropic/models";
    let cases = [
        ("/v1/messages", Some(Anthropic)),
        (&format!("{vertex}/claude@1:streamRawPredict"), Some(Anthropic)),
        (&format!("{vertex}/claude@1:rawPredict"), Some(Anthropic)),
        ("/model/us.anthropic.claude-v1:0/invoke", Some(Anthropic)),
        ("/model/arn:aws:bedrock:r:1:profile/a/invoke-with-response-stream", Some(Anthropic)),
        ("/api/v1/chat/completions", Some(OpenAiChat)),
        ("/v1/responses", Some(OpenAiResponses)),
        ("/v1beta/models/gemini:streamGenerateContent", Some(Gemini)),
        ("/v1internal:generateContent", Some(Gemini)),
        ("/v1/messages/count_tokens", None),
        (&format!("{vertex}/count-tokens:rawPredict"), None),
        ("/model/claude/count-tokens", None),
        ("/v1/responses/compact", None),
        ("/v1/models", None),
        ("/v1beta/models/gemini:countTokens", None),
        ("", None),
    ];
    for (path, format) in cases {
        assert_eq!(Format::of(path), format, "{path}");
    }
}

/// Which of `a`, `b` and `c` the body answers, which must not depend on the size of its chunks. Another
/// conversation has a call `b` too.
fn answered(format: Format, body: &Value) -> Vec<String> {
    let read = |text: &str, size| {
        let mut results = Results::new(format, ["a", "b", "c", "b"].map(String::from).into());
        for chunk in text.as_bytes().chunks(size) {
            results.read(chunk);
        }
        results.finish()
    };
    let whole = read(&format!("{body:#}"), usize::MAX);
    for size in 1..20 {
        assert_eq!(read(&body.to_string(), size), whole);
    }
    whole
}

#[test]
fn an_anthropic_result_counts_and_a_quotation_does_not() {
    let quoted = json!({"type": "tool_result", "tool_use_id": "a"});
    let body = json!({"messages": [
        {"content": [{"type": "tool_use", "id": "a", "input": quoted}, {"text": format!("{quoted}\\")}]},
        {"content": [{"type": "tool_result", "tool_use_id": "b"}, {"tool_use_id": "cc"}]},
    ]});
    assert_eq!(answered(Anthropic, &body), ["b"]);
}

#[test]
fn a_chat_result_counts_and_the_call_does_not() {
    let body = json!({"messages": [
        {"role": "assistant", "tool_calls": [{"id": "a"}, {"id": "b"}]},
        {"role": "tool", "tool_call_id": "b", "content": "\"tool_call_id\":\"a\""},
    ]});
    assert_eq!(answered(OpenAiChat, &body), ["b"]);
}

#[test]
fn an_output_item_counts_and_the_call_does_not() {
    let body = json!({"input": [
        {"type": "local_shell_call_output", "id": "c"},
        {"type": "function_call", "call_id": "a"},
        {"type": "custom_tool_call_output", "id": "a", "call_id": "b", "output": [{"type": "input_text"}]},
    ]});
    assert_eq!(answered(OpenAiResponses, &body), ["b", "c"]);
}

#[test]
fn a_function_response_counts_and_its_contents_do_not() {
    let body = json!({"contents": [
        {"parts": [{"functionCall": {"id": "a"}}]},
        {"parts": [{"functionResponse": {"id": "b", "response": {"id": "c"}}}]},
    ]});
    assert_eq!(answered(Gemini, &body), ["b"]);
    assert_eq!(answered(Gemini, &json!({"request": body})), ["b"]);
}
