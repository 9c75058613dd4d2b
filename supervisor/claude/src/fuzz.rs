//! Fuzzes the readers of Claude's stream, and of the settings and state that a session can write.

use std::path::Path;

use pinfold_fuzz::{Target, pieces, texts};
use serde_json::{Value, json};

pub use crate::command_line::fuzz::COMMAND_LINE;
pub use crate::crossing::fuzz::CONVERSATION;
use crate::events::events;
use crate::first_run::Own;
pub use crate::ide::fuzz::EDITOR;
pub use crate::mcp::fuzz::MCP_SERVERS;
use crate::settings::Settings;
use crate::stream::{self, Lines, Outcome};
use crate::{Object, api, merge, object};

pub const CLAUDE: Target = Target { name: "claude", seeds, check };

fn seeds() -> Vec<Vec<u8>> {
    texts(&[
        concat!(
            r#"{"type":"system","subtype":"init","model":"m","tools":["Bash"]}"#,
            "\n",
            r#"{"type":"result","result":"é","errors":["e"],"is_error":true,"total_cost_usd":0.5}"#,
            "\n",
        ),
        concat!(
            r#"{"type":"assistant","message":{"content":[{"type":"text","text":"a"},"#,
            r#"{"type":"tool_use","name":"Read","input":{}},"#,
            r#"{"type":"tool_result","is_error":true,"content":[{"text":"b"}]}]}}"#,
            "\n",
        ),
        r#"{"max_tokens":1, "tools" : [{"name":"mcp__a__b"},{"name":"Read"}],"stream":true}"#,
        r#"{"apiKeyHelper":"run","env":{"Https_Proxy":"p"},"permissions":{"defaultMode":"plan"}}"#,
        concat!(
            r#"{"projects":{"/project":{"hasTrustDialogAccepted":true,"pinfoldVouched":true}},"#,
            r#""mcpServers":{"old":{}},"pinfoldCarriedServers":["old"],"#,
            r#""customApiKeyResponses":{"approved":["k"]}}"#,
        ),
    ])
}

fn check(input: &[u8]) {
    check_stream(input);
    check_request(input);
    check_settings(input);
    check_state(object(input));
}

fn check_stream(input: &[u8]) {
    let mut reader = Lines::default();
    let lines = pieces(input).into_iter().flat_map(|piece| reader.read(piece));
    let lines: Vec<Vec<u8>> = lines.map(|(_, line)| line).collect();
    let expected = input.split_inclusive(|&byte| byte == b'\n');
    assert!(expected.filter(|line| line.ends_with(b"\n")).eq(&lines));
    for line in lines {
        let (outcome, tools) = (Outcome::of(&line), stream::tools(&line));
        let Ok(message @ Value::Object(_)) = serde_json::from_slice(&line) else { continue };
        assert!(outcome.is_none() || message["type"] == "result");
        assert!(tools.is_none() || message["subtype"] == "init");
        assert!(events(&message).iter().all(|event| event.text.len() <= 2000 + "…".len()));
    }

    // A prompt is one message, whatever it holds.
    let text = String::from_utf8_lossy(input);
    let prompt = Lines::default().read(&stream::prompt(&text, true));
    let [(_, line)] = prompt.as_slice() else { panic!("{} lines", prompt.len()) };
    assert_eq!(object(line)["message"]["content"], *text);
}

/// A request loses its MCP tools, and nothing else.
fn check_request(input: &[u8]) {
    let amended = api::without_mcp_tools(input, |_| false);
    let Ok(mut expected) = serde_json::from_slice::<Object>(input) else { return };
    let Some(Value::Array(tools)) = expected.get_mut("tools") else { return };
    tools.retain(|tool| !tool["name"].as_str().is_some_and(|name| name.starts_with("mcp__")));
    let mut amended = object(&amended.expect("a request with tools"));
    // A number may come back with another last digit.
    let names = |request: &mut Object| -> Vec<Option<String>> {
        let tools = request.remove("tools").unwrap_or_default();
        let tools = tools.as_array().into_iter().flatten();
        tools.map(|tool| tool["name"].as_str().map(Into::into)).collect()
    };
    assert_eq!(names(&mut amended), names(&mut expected));
    assert_eq!(amended, expected);
}

fn check_settings(input: &[u8]) {
    let suspect = Settings::parse(input, true);
    assert_eq!(suspect.key_helper().or(suspect.variable("Https_Proxy")), None);

    let settings = Settings::parse(input, false);
    let changed = settings.without_what_the_worker_does(&["HTTPS_PROXY"]);
    let given =
        Settings::parse(json!(changed.unwrap_or(settings.all)).to_string().as_bytes(), false);
    assert!(given.key_helper().is_none_or(
        |helper| helper.is_empty() || helper.ends_with(crate::settings::HELPER_STAND_IN)
    ));
    assert_eq!(given.variable("Https_Proxy"), None);

    let mut merged = Object::new();
    merge(&mut merged, given.all.clone());
    let once = merged.clone();
    merge(&mut merged, given.all);
    assert_eq!(merged, once);
}

/// Whatever was left, the user's own answers hold afterwards, and the next launch writes nothing.
fn check_state(mut state: Object) {
    let servers = [object(br#"{"docs":{"command":"serve"}}"#), Object::new()];
    let own = Own::new(&json!({ "theme": "dark" }), Path::new("/project"), servers);
    own.prepare(&mut state, Some("stand-in"), true);
    assert_eq!(state["theme"], "dark");
    assert_eq!(state["mcpServers"]["docs"], json!({ "command": "serve" }));
    assert_eq!(state["projects"]["/project"]["hasTrustDialogAccepted"], true);
    let once = state.clone();
    own.prepare(&mut state, Some("stand-in"), true);
    assert_eq!(state, once);
}

#[test]
fn claudes_json_survives_mutation() {
    CLAUDE.try_mutants(2000);
}
