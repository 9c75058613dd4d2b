//! The user's MCP servers. A session gets each definition with stand-ins, and the worker gets the credentials.

mod flags;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod local;
mod oauth;
mod references;
mod remote;

use std::ffi::OsString;
use std::path::PathBuf;

use pinfold_agent::ServerKey;
use pinfold_policy::secrets::may_be_secret;
use pinfold_policy::{Variables, View, printable};
use serde_json::Value;
use sha2::{Digest, Sha256};

use self::references::has_secret;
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
    /// The caller gave it to this very session, so such a secret goes in. The caller may have it from a project, so it
    /// chooses no variable and no command outside.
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
            self.fill_in_what_is_harmless(name, &mut server, author);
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
        if has_secret(&words) {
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
}

/// Whether a variable or a header of the `server`'s has a key written out in it.
pub(crate) fn has_a_literal_key(server: &Object) -> bool {
    let settings = ["env", "headers"].into_iter().filter_map(|key| server.get(key)?.as_object());
    settings.flatten().any(|(name, it)| is_a_literal_key(name, it.as_str().unwrap_or_default()))
}

pub(crate) fn is_a_literal_key(name: &str, value: &str) -> bool {
    !value.contains("${") && may_be_secret(name, value)
}

fn label(name: &str) -> String {
    format!("the MCP server {}", printable(name))
}

fn words_of(server: &Object) -> impl Iterator<Item = &str> {
    let arguments = server.get("args").and_then(Value::as_array).into_iter().flatten();
    let words = ["command", "url"].into_iter().filter_map(|key| server.get(key)).chain(arguments);
    words.filter_map(Value::as_str)
}
