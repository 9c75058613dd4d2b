//! Claude's logins to MCP servers. As with its own login, only the real Claude renews one.

use std::ffi::OsString;
use std::sync::Arc;

use pinfold_agent::{Login, Token};
use pinfold_policy::Variables;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::Logins;
use crate::{keychain, login, object};

/// Claude hashes a server's headers in the order in which they are written. Every order of this many is tried.
const MOST_HEADERS: usize = 5;

type Headers = Vec<(String, String)>;

/// What Claude files a login under.
pub(super) struct Identity<'a> {
    pub(super) name: &'a str,
    pub(super) kind: &'a str,
    pub(super) address: &'a str,
    pub(super) headers: &'a [(String, String)],
}

impl Logins {
    /// The name and the URL of each server that has one.
    pub(super) fn servers(&self) -> Vec<(String, String)> {
        let text = |login: &Value, key: &str| login[key].as_str().map(String::from);
        let named = |login: &Value| text(login, "serverName").zip(text(login, "serverUrl"));
        self.stored.values().filter_map(named).collect()
    }
}

impl Identity<'_> {
    /// `options` is the definition's `oauth`. `None` if the user has not logged in to this server.
    pub(super) fn login(&self, options: Option<Value>, logins: &Logins) -> Option<Box<Login>> {
        let has_token = |headers: &Headers| logins.stored.get(&self.key(headers)).and_then(token);
        let headers = orders(self.headers).into_iter().find(|it| has_token(it).is_some())?;
        let key = self.key(&headers);

        // Other users can read a command line, so the headers' values go in variables.
        let variable = |index: usize| format!("PINFOLD_HEADER_{index}");
        let mut renewal_variables = Variables::new();
        let mut references = Headers::new();
        for (index, (name, value)) in headers.into_iter().enumerate() {
            renewal_variables.insert(variable(index).into(), value.into());
            references.push((name, format!("${{{}}}", variable(index))));
        }
        let options = options.map(|it| format!(",\"oauth\":{it}")).unwrap_or_default();
        let members = self.members(&references);
        let servers = format!("{{\"mcpServers\":{{{}:{{{members}{options}}}}}}}", json!(self.name));
        let arguments = login::RENEW.into_iter().chain(["--mcp-config", &servers]);
        Some(Box::new(Login {
            fix: "claude mcp login",
            file: logins.file.clone(),
            keychain_command: logins.keychain_command.clone(),
            parse: Arc::new(move |stored| {
                token(object(&keychain::decode(stored)).get("mcpOAuth")?.get(&key)?)
            }),
            renewal_arguments: arguments.map(OsString::from).collect(),
            renewal_variables,
            stand_in: String::new(),
        }))
    }

    pub(super) fn key(&self, headers: &Headers) -> String {
        let digest = Sha256::digest(format!("{{{}}}", self.members(headers)));
        format!("{}|{}", self.name, hex::encode(&digest[..8]))
    }

    /// A `Value` would sort the keys.
    fn members(&self, headers: &Headers) -> String {
        let headers: Vec<String> = headers
            .iter()
            .map(|(name, value)| format!("{}:{}", json!(name), json!(value)))
            .collect();
        let (kind, address) = (json!(self.kind), json!(self.address));
        format!("\"type\":{kind},\"url\":{address},\"headers\":{{{}}}", headers.join(","))
    }
}

fn token(stored: &Value) -> Option<Token> {
    let value = stored["accessToken"].as_str().filter(|token| !token.is_empty())?;
    Some(Token { value: value.into(), is_due: login::is_due(&stored["expiresAt"]) })
}

fn orders(headers: &[(String, String)]) -> Vec<Headers> {
    if headers.len() < 2 || headers.len() > MOST_HEADERS {
        return vec![headers.to_vec()];
    }
    let starting_with = |first: usize| {
        let mut rest = headers.to_vec();
        let first = rest.remove(first);
        orders(&rest).into_iter().map(move |order| [vec![first.clone()], order].concat())
    };
    (0..headers.len()).flat_map(starting_with).collect()
}
