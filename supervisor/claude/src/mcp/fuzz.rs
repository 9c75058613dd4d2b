//! Fuzzes the carrying of MCP servers' definitions, with their `${...}` references, into a session.

use std::path::PathBuf;

use pinfold_agent::{KeySource, ServerKey};
use pinfold_fuzz::{Target, texts};
use pinfold_policy::empty_host::EmptyHost;
use pinfold_policy::{Ceiling, FsCache, ProtectedPaths, Variables, View};
use serde_json::{Value, json};

use super::{Author, Carrier, Logins};
use crate::{Object, object};

pub const MCP_SERVERS: Target = Target { name: "mcp-servers", seeds, check };

/// Two variables have this value outside. Only their names show that it is a secret.
const SECRET: &str = "plainlooking";

fn seeds() -> Vec<Vec<u8>> {
    texts(&[
        r#"{"a":{"command":"npx","args":["serve","--key","${API_KEY}","${REGION:-eu}"],"env":{"GITHUB_TOKEN":"${GITHUB_TOKEN}","PLAIN":"x${API_KEY}${REGION}"}}}"#,
        r#"{"b":{"type":"http","url":"https://${REGION}.example.com/mcp","headers":{"Authorization":"Bearer ${API_KEY}","X":"${NONE:-y}"}}}"#,
        r#"{"c":{"type":"sse","url":"https://example.com/sse?k=${API_KEY}","headersHelper":"/bin/helper","oauth":{"clientId":"a"}}}"#,
        r#"{"d":{"command":"./serve","env":{"MY_KEY":"${API_KEY:-none}","MY_URL":"example.com:8443","PINFOLD_KEY_HOSTS":"example.org, ${REGION}.example.org"}}}"#,
        r#"{"e":{"type":"ws","url":"ws://${API_KEY}.example.com/","headers":{"X-Key":"${GITHUB_TOKEN}"}}}"#,
        r#"{"f":{"command":"serve","env":{"MY_TOKEN":"${GITHUB_TOKEN}","MY_URL":"https://example.com/${API_KEY}"}}}"#,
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
    }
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
        logins: Logins { stored: Object::new(), file: PathBuf::new(), keychain_command: None },
        keys: Vec::new(),
        left: &mut Vec::new(),
    };
    let carried = carrier.carry(servers, "user", author);
    (Value::from(carried).to_string(), carrier.keys)
}

#[test]
fn no_definition_brings_a_secret_variable_into_the_session() {
    for seed in &seeds()[..2] {
        let (seen, keys) = carry(&object(seed).into(), Author::User);
        assert!(seen.contains("pinfold-stand-in") && brokered(&keys[0]).contains(SECRET), "{seen}");
    }
    MCP_SERVERS.try_mutants(600);
}
