//! OpenAI's and Google's APIs, scripted, for the agents that speak them.

use serde_json::{Value, json};

use crate::{Model, Reply, Request, Server};

/// Has the agent run a shell command, where its API has tools, and then says `last_words`.
#[derive(Clone)]
pub struct OtherModel {
    pub command: String,
    pub last_words: String,
}

impl OtherModel {
    /// Serves at [`Model::URL`].
    pub fn serve(self) -> Server {
        let address = Model::URL.trim_start_matches("http://");
        Server::start(address, None, move |request| self.answer(request))
    }

    pub fn answer(&self, request: &Request) -> Reply {
        let path = request.path.split('?').next().unwrap();
        let body = String::from_utf8_lossy(&request.body);
        let events = match path.rsplit(['/', ':']).next().unwrap() {
            "responses" => self.response(body.contains("\"custom_tool_call_output\"")),
            "completions"
                if body.contains("\"name\":\"bash\"") && !body.contains("\"tool_call_id\"") =>
            {
                self.shell_call()
            }
            "completions" => self.completion(),
            "streamGenerateContent" => self.content(body.contains("\"functionResponse\"")),
            "messages" => return self.message(request),
            _ => return Reply::json(404, json!({"error": {"message": "not scripted"}})),
        };
        let events = events.iter().map(|event| format!("data: {event}\n\n"));
        Reply::new(200, "text/event-stream", events.collect::<String>())
    }

    /// Codex's tools are called from JavaScript.
    fn response(&self, has_run: bool) -> Vec<Value> {
        let item = if has_run {
            let text = json!({"type": "output_text", "text": self.last_words});
            json!({"type": "message", "role": "assistant", "content": [text]})
        } else {
            let call = json!({"cmd": self.command, "yield_time_ms": 30_000});
            let input = format!("text((await tools.exec_command({call})).output)");
            json!({"type": "custom_tool_call", "call_id": "call_1", "name": "exec", "input": input})
        };
        vec![
            json!({"type": "response.output_item.done", "item": item}),
            json!({"type": "response.completed", "response": {"id": "resp_1"}}),
        ]
    }

    fn completion(&self) -> Vec<Value> {
        chunks(json!({"role": "assistant", "content": self.last_words}), "stop")
    }

    /// Copilot CLI and opencode both call their shell `bash`.
    fn shell_call(&self) -> Vec<Value> {
        let arguments = json!({"command": self.command, "description": "Do the job"}).to_string();
        let call = json!({"index": 0, "id": "call_1", "type": "function", "function": {"name": "bash", "arguments": arguments}});
        chunks(json!({"role": "assistant", "tool_calls": [call]}), "tool_calls")
    }

    fn content(&self, has_run: bool) -> Vec<Value> {
        let part = if has_run {
            json!({"text": self.last_words})
        } else {
            json!({"functionCall": {"name": "run_shell_command", "args": {"command": self.command}}})
        };
        let content = json!({"role": "model", "parts": [part]});
        vec![json!({"candidates": [{"content": content, "finishReason": "STOP"}]})]
    }

    /// [`Model`] follows its script only in a request that offers tools.
    fn message(&self, request: &Request) -> Reply {
        let mut request = request.clone();
        request.body = json!({"model": "m", "messages": [], "tools": [{}]}).to_string().into();
        Model(json!([self.last_words])).answer(&request)
    }
}

/// The stream of a chat completion that says `delta`, and stops for this `reason`.
fn chunks(delta: Value, reason: &str) -> Vec<Value> {
    let chunk = |delta: Value, end: Value| {
        let choice = json!({"index": 0, "delta": delta, "finish_reason": end});
        json!({"id": "1", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [choice]})
    };
    vec![chunk(delta, Value::Null), chunk(json!({}), reason.into())]
}
