//! The model's API, scripted. It is the only part of a test that is not the real thing.

use serde_json::{Value, json};

use crate::{Reply, Request, Server};

/// Step N answers the request whose history holds N of the model's messages, so retries and resumed
/// conversations work. A step is a text, or a pair of a tool's name and its input.
#[derive(Clone)]
pub struct Model(pub Value);

impl Model {
    pub const URL: &str = "http://127.0.0.1:8788";

    /// Serves at [`Self::URL`].
    pub fn serve(self) -> Server {
        Server::start("127.0.0.1:8788", None, move |request| self.answer(request))
    }

    pub fn serve_at(self, address: &str) -> Server {
        Server::start(address, None, move |request| self.answer(request))
    }

    pub fn is_turn(request: &Request) -> bool {
        let path = request.path.split('?').next().unwrap();
        request.method == "POST" && (path.ends_with("/v1/messages") || path.ends_with("awPredict"))
    }

    /// The last request of the conversation itself, which is the one that offers tools.
    pub fn last_turn(server: &Server) -> Value {
        let turns = server.requests().into_iter().filter(Self::is_turn);
        let mut bodies =
            turns.map(|request| serde_json::from_slice::<Value>(&request.body).unwrap());
        bodies.rfind(|body| body["tools"][0].is_object()).expect("the model was never asked")
    }

    /// What each tool call gave, in order.
    pub fn tool_results(server: &Server) -> Vec<String> {
        let turn = Self::last_turn(server);
        let blocks = turn["messages"]
            .as_array()
            .unwrap()
            .iter()
            .filter_map(|m| m["content"].as_array())
            .flatten();
        blocks
            .filter(|block| block["type"] == "tool_result")
            .map(|block| block["content"].to_string())
            .collect()
    }

    pub fn answer(&self, request: &Request) -> Reply {
        if !Self::is_turn(request) {
            return Reply::json(
                404,
                json!({"type": "error", "error": {"type": "not_found_error"}}),
            );
        }
        let body: Value = serde_json::from_slice(&request.body).unwrap();
        let said = body["messages"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|m| m["role"] == "assistant")
            .count();
        let step = if body["tools"][0].is_object() { &self.0[said] } else { &Value::Null };
        let (block, delta, stop) = match step {
            Value::Array(call) => (
                json!({"type": "tool_use", "id": format!("toolu_{said:04}"), "name": call[0], "input": {}}),
                json!({"type": "input_json_delta", "partial_json": call[1].to_string()}),
                "tool_use",
            ),
            text => (
                json!({"type": "text", "text": ""}),
                json!({"type": "text_delta", "text": text.as_str().unwrap_or("ok")}),
                "end_turn",
            ),
        };
        let usage = json!({"input_tokens": 1, "output_tokens": 1});
        let id = format!("msg_{}", std::time::UNIX_EPOCH.elapsed().unwrap().as_nanos());
        let message = json!({"id": id, "type": "message", "role": "assistant", "model": body["model"], "content": [], "usage": usage});
        let events = [
            json!({"type": "message_start", "message": message}),
            json!({"type": "content_block_start", "index": 0, "content_block": block}),
            json!({"type": "content_block_delta", "index": 0, "delta": delta}),
            json!({"type": "content_block_stop", "index": 0}),
            json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}),
            json!({"type": "message_stop"}),
        ];
        let text = events
            .map(|event| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap()));
        Reply::new(200, "text/event-stream", text.concat())
    }
}
