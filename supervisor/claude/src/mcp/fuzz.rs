//! Fuzzes the carrying of MCP servers' definitions, with their `${...}` references and their logins, into a session.

use std::path::PathBuf;

use pinfold_agent::{KeySource, ServerKey};
use pinfold_fuzz::{Target, texts};
use pinfold_policy::empty_host::EmptyHost;
use pinfold_policy::{Ceiling, FsCache, ProtectedPaths, Variables, View};
use serde_json::{Value, json};

use super::oauth::Identity;
use super::{Author, Carrier, Logins};
use crate::{Object, object};

pub const MCP_SERVERS: Target = Target { name: "mcp-servers", seeds, check };

/// Two variables have this value outside. Only their names show that it is a secret.
const SECRET: &str = "plainlooking";

/// The user has logged in to a server named `g` here.
const LOGGED_IN: &str = "https://login.example.com/mcp";

fn seeds() -> Vec<Vec<u8>> {
    texts(&[
        r#"{"a":{"command":"npx","args":["serve","--key","${API_KEY}","${REGION:-eu}"],"env":{"GITHUB_TOKEN":"${GITHUB_TOKEN}","PLAIN":"x${API_KEY}${REGION}"}}}"#,
        r#"{"b":{"type":"http","url":"https://${REGION}.example.com/mcp","headers":{"Authorization":"Bearer ${API_KEY}","X":"${NONE:-y}"}}}"#,
        r#"{"c":{"type":"sse","url":"https://example.com/sse?k=${API_KEY}","headersHelper":"/bin/helper","oauth":{"clientId":"a"}}}"#,
        r#"{"d":{"command":"./serve","env":{"MY_KEY":"${API_KEY:-none}","MY_URL":"example.com:8443","PINFOLD_KEY_HOSTS":"example.org, ${REGION}.example.org"}}}"#,
        r#"{"e":{"type":"ws","url":"ws://${API_KEY}.example.com/","headers":{"X-Key":"${GITHUB_TOKEN}"}}}"#,
        r#"{"f":{"command":"serve","env":{"MY_TOKEN":"${GITHUB_TOKEN}","MY_URL":"https://example.com/${API_KEY}"}}}"#,
        r#"{"g":{"type":"http","url":"https://login.example.com/mcp","headers":{},"oauth":{"clientId":"a"},"headersHelper":"/bin/helper"}}"#,
    ])
}

fn check(input: &[u8]) {
    if String::from_utf8_lossy(input).contains(SECRET) {
        return;
    }
    let servers = Value::from(object(input));
    let (seen, _) = carry(&servers, Author::User);
    assert!(!seen.contains(SECRET), "the session gets a secret: {seen}");

    // A project may have written these. They choose no variable and no command outside, even for the worker.
    let (seen, keys) = carry(&servers, Author::Caller);
    assert!(!seen.contains(SECRET), "the session gets a secret: {seen}");
    for key in keys {
        assert!(key.endpoints.iter().all(|it| !it.destination.to_string().contains(SECRET)));
        assert!(!brokered(&key).contains(SECRET), "a project has chosen a variable");
        assert!(!matches!(key.source, KeySource::Headers { helper: Some(_), .. }));
        if let KeySource::Headers { login: Some(login), .. } = key.source {
            assert!(
                key.endpoints
                    .iter()
                    .all(|it| it.destination.to_string() == "login.example.com:443")
            );
            // Claude is run outside with this definition.
            let renewed = login.renewal_arguments.last().map(|it| object(it.as_encoded_bytes()));
            let expected =
                json!({"mcpServers": {"g": {"type": "http", "url": LOGGED_IN, "headers": {}}}});
            assert_eq!(renewed.map(Value::from), Some(expected));
        }
    }
}

fn logins() -> Logins {
    let identity = Identity { name: "g", kind: "http", address: LOGGED_IN, headers: &[] };
    let login = json!({"serverName": "g", "serverUrl": LOGGED_IN, "accessToken": SECRET});
    let stored = Object::from_iter([(identity.key(&Vec::new()), login)]);
    Logins { stored, file: PathBuf::new(), keychain_command: None }
}

fn brokered(key: &ServerKey) -> String {
    match &key.source {
        KeySource::Variable { value, .. } => value.clone(),
        KeySource::Headers { fixed, paths, .. } => json!([fixed, paths]).to_string(),
    }
}

/// Returns the definitions as the session gets them, and what the worker keeps.
fn carry(servers: &Value, author: Author) -> (String, Vec<ServerKey>) {
    let caller = EmptyHost::caller(Variables::new());
    let fs_cache = FsCache::new(&EmptyHost);
    let places = ProtectedPaths::new(&caller, &[], &Ceiling::default(), &fs_cache);
    let mut carrier = Carrier {
        view: &mut View::new(&caller, &fs_cache, &places, &[]),
        outside: &|name| match name {
            "REGION" => Some("eu".into()),
            "API_KEY" | "GITHUB_TOKEN" => Some(SECRET.into()),
            _ => None,
        },
        inside: &Variables::new(),
        may_run: &|_, _| true,
        logins: logins(),
        keys: Vec::new(),
        left: &mut Vec::new(),
    };
    let carried = carrier.carry(servers, "user", author);
    // As if a project's `.mcp.json` had them too.
    carrier.bind_logins(servers);
    (Value::from(carried).to_string(), carrier.keys)
}

#[test]
fn no_definition_brings_a_secret_variable_into_the_session() {
    for seed in &seeds()[..2] {
        let (seen, keys) = carry(&object(seed).into(), Author::User);
        assert!(seen.contains("pinfold-stand-in") && brokered(&keys[0]).contains(SECRET), "{seen}");
    }
    let (_, keys) = carry(&object(&seeds()[6]).into(), Author::Caller);
    let has_login =
        |key: &&ServerKey| matches!(key.source, KeySource::Headers { login: Some(_), .. });
    assert_eq!(keys.iter().filter(has_login).count(), 2);
    MCP_SERVERS.try_mutants(600);
}
