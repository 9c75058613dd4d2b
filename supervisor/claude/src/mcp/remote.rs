//! A remote server's headers, its `headersHelper` and its login. The worker adds them, on the server's own path.

use std::ffi::OsString;

use pinfold_agent::{Endpoint, KeySource, ServerKey};
use pinfold_policy::Variables;
use pinfold_policy::secrets::may_be_secret;
use serde_json::{Value, json};
use url::Url;

use super::oauth::Identity;
use super::references::is_literal;
use super::{Author, Carrier, label};
use crate::Object;

impl Carrier<'_, '_> {
    pub(super) fn bind_headers(
        &mut self,
        name: &str,
        tag: &str,
        server: &mut Object,
        author: Author,
    ) {
        let written = server.get("headers").and_then(Value::as_object).cloned().unwrap_or_default();
        let kind = server.get("type").and_then(Value::as_str).unwrap_or("http").to_owned();
        let address =
            server.get("url").and_then(Value::as_str).and_then(|url| self.expand(url, author));
        let Some((address, (endpoint, paths))) =
            address.and_then(|address| Some((address.clone(), locate(&address, &kind)?)))
        else {
            return self.leave_headers_out(name, server, author);
        };
        let place = endpoint.destination.to_string();
        if let Some(port) =
            ["localhost:", "127.0.0.1:", "[::1]:"].iter().find_map(|it| place.strip_prefix(it))
        {
            self.view.tell_once(format!(
                "{} is on this machine, which a session reaches only if you allow it\n  use: pinfold allow --always localhost:{port}",
                label(name)
            ));
        }
        let expanded = |(header, value): (&String, &Value)| {
            let text = value.as_str().unwrap_or_default();
            (header.clone(), self.expand(text, author).unwrap_or_else(|| text.into()))
        };
        let fixed: Vec<(String, String)> = written.iter().map(expanded).collect();
        let has_its_own =
            fixed.iter().any(|(header, _)| header.eq_ignore_ascii_case("authorization"));
        let options = server.remove("oauth").filter(|_| author == Author::User);
        let identity = Identity { name, kind: &kind, address: &address, headers: &fixed };
        let login = identity.login(options, &self.logins).filter(|_| !has_its_own);
        let helper =
            (author == Author::User).then(|| self.take_helper(name, &address, server)).flatten();
        let is_private = |(header, value): (&String, &Value)| {
            let text = value.as_str().unwrap_or_default();
            !self.is_handed_over(text) && (may_be_secret(header, text) || text.contains("${"))
        };
        if login.is_none() && helper.is_none() && !written.iter().any(is_private) {
            return;
        }
        // With this header Claude offers no login inside, which would put a real token there.
        let stand_in = format!("pinfold-stand-in-for-an-mcp-server-{tag}");
        server.insert("headers".into(), json!({ "Authorization": format!("Bearer {stand_in}") }));
        let source = KeySource::Headers { stand_in: Some(stand_in), paths, fixed, helper, login };
        self.keys.push(ServerKey { endpoints: vec![endpoint], source });
    }

    /// Brokers the user's logins to the `servers` of a project, and to those of their plugins. These definitions
    /// reach Claude as they are, and choose nothing but which login is meant.
    pub(crate) fn bind_logins(&mut self, servers: &Value) {
        for (name, server) in servers.as_object().into_iter().flatten() {
            self.name_what_is_missing(&server.to_string(), name);
        }
        for (name, address) in self.logins.servers() {
            let server = &servers[&name];
            if server["url"] != *address && !name.starts_with("plugin:") {
                continue;
            }
            let written = server["headers"].as_object().into_iter().flatten();
            let headers: Vec<(String, String)> = written
                .filter_map(|(name, it)| Some((name.clone(), it.as_str()?.into())))
                .collect();
            let found = ["http", "sse"].into_iter().find_map(|kind| {
                let identity = Identity { name: &name, kind, address: &address, headers: &headers };
                Some((identity.login(None, &self.logins)?, locate(&address, kind)?))
            });
            let Some((login, (endpoint, paths))) = found else { continue };
            let login = Some(login);
            let source = KeySource::Headers {
                stand_in: None,
                paths,
                fixed: Vec::new(),
                helper: None,
                login,
            };
            self.keys.push(ServerKey { endpoints: vec![endpoint], source });
        }
    }

    /// One that the session could change stays in the definition, and so runs inside. So does one with a relative
    /// path, which means a file of the project's.
    fn take_helper(
        &self,
        name: &str,
        address: &str,
        server: &mut Object,
    ) -> Option<(Vec<OsString>, Variables)> {
        let line = server.get("headersHelper")?.as_str()?;
        let words: Vec<OsString> = ["/bin/sh", "-c", line].map(OsString::from).into();
        let variables = Variables::from([
            ("CLAUDE_CODE_MCP_SERVER_NAME".into(), name.into()),
            ("CLAUDE_CODE_MCP_SERVER_URL".into(), address.into()),
        ]);
        let is_relative = |word: &str| {
            word.contains('/')
                && !word.contains(':')
                && !word.trim_start_matches(['"', '\'']).starts_with(['/', '~', '$'])
        };
        let mut paths = line.split_whitespace().take(2);
        (!paths.any(is_relative) && (self.may_run)(self.view, &words)).then(|| {
            server.remove("headersHelper");
            (words, variables)
        })
    }

    fn leave_headers_out(&mut self, name: &str, server: &mut Object, author: Author) {
        let Some(Value::Object(headers)) = server.get_mut("headers") else { return };
        let count = headers.len();
        headers.retain(|_, it| author == Author::Caller || !it.as_str().is_none_or(is_literal));
        if headers.len() < count {
            self.left.push(format!("the headers of {}, since its URL is not valid", label(name)));
        }
    }
}

/// Where a server is, and the paths that are its own.
fn locate(address: &str, kind: &str) -> Option<(Endpoint, Vec<String>)> {
    let url = Url::parse(&address.replacen("ws", "http", usize::from(kind == "ws"))).ok()?;
    let path = url.path().trim_end_matches('/');
    let query = url.query().unwrap_or_default();
    let mut paths = vec![format!("{path}?{query}"), format!("{path}/?{query}")];
    if kind == "sse" {
        // Such a server names the path to post to. By custom it is below its own, or one of these beside it.
        let above = path.rsplit_once('/').map_or("", |(above, _)| above);
        paths.extend(["message", "messages", "messages/"].map(|name| format!("{above}/{name}")));
        paths.extend(["message", "messages", "messages/"].map(|name| format!("{path}/{name}")));
    }
    Some((Endpoint::of(&url)?, paths))
}
