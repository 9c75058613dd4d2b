//! The least of the model's API that Claude needs, so that it can be checked with no network.

use pinfold_agent::MockResponse;
use serde_json::json;

/// A prompt with this word in it is answered with an error.
pub(crate) const FAIL: &str = "pinfold-please-fail";

pub(crate) fn respond(path: &str, body: &str) -> MockResponse {
    let usage = json!({ "input_tokens": 1, "output_tokens": 1 });
    let message = json!({ "id": "msg_1", "type": "message", "role": "assistant", "model": "none", "content": [], "usage": usage });
    let events = [
        json!({ "type": "message_start", "message": message }),
        json!({ "type": "content_block_start", "index": 0, "content_block": { "type": "text", "text": "" } }),
        json!({ "type": "content_block_delta", "index": 0, "delta": { "type": "text_delta", "text": "ok" } }),
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": "end_turn" }, "usage": usage }),
        json!({ "type": "message_stop" }),
    ];
    let error = |status: u16, kind: &str| MockResponse {
        status,
        content_type: "application/json",
        body: json!({ "type": "error", "error": { "type": kind, "message": "as asked" } })
            .to_string(),
    };
    if !path.starts_with("/v1/messages") {
        return error(404, "not_found_error");
    }
    if body.contains(FAIL) {
        return error(400, "invalid_request_error");
    }
    let events = events.map(|event| {
        format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap_or_default())
    });
    MockResponse { status: 200, content_type: "text/event-stream", body: events.concat() }
}
