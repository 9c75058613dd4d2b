//! The user's MCP servers, without the secrets in their definitions.

use pinfold_policy::secrets::{holds_secret, looks_like_credential, may_be_secret};
use pinfold_policy::{View, printable};
use serde_json::Value;

use crate::{Object, scripts};

/// The servers that can come along. What cannot is added to `left`, with the way to bring it.
pub(crate) fn copy(servers: &Value, view: &mut View<'_>, left: &mut Vec<String>) -> Object {
    let mut carried = Object::new();
    for (name, server) in servers.as_object().into_iter().flatten() {
        let Value::Object(mut server) = server.clone() else { continue };
        let label = format!("the MCP server {}", printable(name));
        let arguments = server.get("args").and_then(Value::as_array).into_iter().flatten();
        let words = ["command", "url"].iter().filter_map(|key| server.get(*key)).chain(arguments);
        let words: Vec<String> = words.filter_map(Value::as_str).map(String::from).collect();
        if words.iter().any(|word| has_secret(word)) {
            left.push(format!(
                "{label}, since its command or URL holds a secret; move that to its env"
            ));
            continue;
        }
        for path in scripts::offer(view, words.iter().map(String::as_str)) {
            left.push(format!("{path}, for {label}; use --read {path}"));
        }
        // Claude fills in `${NAME}` from its environment.
        for (key, value) in
            server.get_mut("env").and_then(Value::as_object_mut).into_iter().flatten()
        {
            if is_literal(value) && may_be_secret(key, value.as_str().unwrap_or_default()) {
                *value = format!("${{{key}:-}}").into();
                let key = printable(key);
                left.push(format!("{key}, for {label}; export it and use --secret-env {key}"));
            }
        }
        if let Some(Value::Object(headers)) = server.get_mut("headers") {
            let count = headers.len();
            headers.retain(|_, value| !is_literal(value));
            if headers.len() < count {
                left.push(format!(
                    "the headers of {label}; write them as ${{NAME}}, with --secret-env NAME"
                ));
            }
        }
        server.remove("oauth");
        carried.insert(name.clone(), server.into());
    }
    carried
}

fn is_literal(value: &Value) -> bool {
    value.as_str().is_none_or(|text| !text.contains("${") || text.contains(":-"))
}

/// After a flag such as `--api-key`, the next word is one.
fn has_secret(word: &str) -> bool {
    let is_flag = word.starts_with('-') && looks_like_credential(word);
    (is_flag || holds_secret(word)) && !word.contains("${")
}
