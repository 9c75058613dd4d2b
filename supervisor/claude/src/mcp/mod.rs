//! The user's MCP servers. A session gets each definition with stand-ins, and the worker gets the credentials.

mod flags;
mod local;
mod oauth;
mod remote;

use std::ffi::OsString;
use std::path::PathBuf;

use pinfold_agent::ServerKey;
use pinfold_policy::secrets::{holds_secret, looks_like_credential};
use pinfold_policy::{Variables, View, printable};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::{Object, scripts};

/// Carries definitions into one session.
pub(crate) struct Carrier<'a, 'v> {
    pub(crate) view: &'a mut View<'v>,
    /// The value that a variable has for Claude outside.
    pub(crate) outside: &'a dyn Fn(&str) -> Option<String>,
    /// The session's variables. One that was handed over on purpose needs no stand-in.
    pub(crate) inside: &'a Variables,
    /// Whether a command may be run outside.
    pub(crate) may_run: &'a dyn Fn(&View<'_>, &[OsString]) -> bool,
    pub(crate) logins: Logins,
    pub(crate) keys: Vec<ServerKey>,
    /// What cannot come along, with the way to bring it.
    pub(crate) left: &'a mut Vec<String>,
}

/// Where Claude keeps its logins to servers.
pub(crate) struct Logins {
    pub(crate) stored: Object,
    pub(crate) file: PathBuf,
    pub(crate) keychain_command: Option<Vec<OsString>>,
}

/// Who wrote a definition.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Author {
    /// It is in the user's own set-up, so a secret that cannot be brokered stays outside.
    User,
    /// The caller gave it to this very session, so such a secret goes in.
    Caller,
}

impl Carrier<'_, '_> {
    /// The `servers` as the session gets them. `scope` tells those with one name apart.
    pub(crate) fn carry(&mut self, servers: &Value, scope: &str, author: Author) -> Object {
        let mut carried = Object::new();
        for (name, server) in servers.as_object().into_iter().flatten() {
            let Value::Object(mut server) = server.clone() else { continue };
            if author == Author::User && !self.offer_its_command(name, &server) {
                continue;
            }
            let tag = hex::encode(&Sha256::digest(format!("{scope}/{name}"))[..4]);
            self.bind_variables(name, &tag, &mut server, author);
            self.bind_headers(name, &tag, &mut server, author);
            carried.insert(name.clone(), server.into());
        }
        carried
    }

    /// Shows the scripts that a server runs. Returns whether the server can come along.
    fn offer_its_command(&mut self, name: &str, server: &Object) -> bool {
        let words: Vec<&str> = words_of(server).collect();
        let label = label(name);
        if words.iter().any(|word| has_secret(word)) {
            self.left.push(format!(
                "{label}, since its command or URL holds a secret; move that to its env or headers"
            ));
            return false;
        }
        for path in scripts::offer(self.view, words.into_iter()) {
            self.left.push(format!("{path}, for {label}; use --read {path}"));
        }
        true
    }

    /// Fills in `${NAME}` and `${NAME:-default}`, as Claude does outside. `None` if a variable is not set.
    fn expand(&self, text: &str) -> Option<String> {
        let mut parts = text.split("${");
        let mut expanded = String::from(parts.next()?);
        for part in parts {
            let (reference, rest) = part.split_once('}')?;
            let (name, default) = match reference.split_once(":-") {
                Some((name, default)) => (name, Some(default.into())),
                None => (reference, None),
            };
            expanded += &(self.outside)(name).or(default)?;
            expanded += rest;
        }
        Some(expanded)
    }

    /// Whether `text` takes its value from variables, and the session has each of them.
    fn is_handed_over(&self, text: &str) -> bool {
        let mut names = text.split("${").skip(1).filter_map(|it| it.split(['}', ':']).next());
        text.contains("${") && names.all(|name| self.inside.contains_key(&OsString::from(name)))
    }
}

fn label(name: &str) -> String {
    format!("the MCP server {}", printable(name))
}

fn words_of(server: &Object) -> impl Iterator<Item = &str> {
    let arguments = server.get("args").and_then(Value::as_array).into_iter().flatten();
    let words = ["command", "url"].into_iter().filter_map(|key| server.get(key)).chain(arguments);
    words.filter_map(Value::as_str)
}

/// Whether a value is written in the definition itself, if only as a default.
fn is_literal(text: &str) -> bool {
    !text.contains("${") || text.contains(":-")
}

/// After a flag such as `--api-key`, the next word is one.
fn has_secret(word: &str) -> bool {
    let is_flag = word.starts_with('-') && looks_like_credential(word);
    (is_flag || holds_secret(word)) && !word.contains("${")
}
