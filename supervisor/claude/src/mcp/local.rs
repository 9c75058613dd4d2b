//! A key in a local server's `env`. The server gets a stand-in, which becomes the key at the service's own hosts.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use pinfold_agent::{Endpoint, KeySource, ServerKey};
use pinfold_policy::printable;
use pinfold_policy::secrets::may_be_secret;
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::references::is_literal;
use super::{Author, Carrier, label, words_of};
use crate::Object;

/// In a server's `env`, this names the hosts that its keys are for.
const HOSTS: &str = "PINFOLD_KEY_HOSTS";

static KNOWN: LazyLock<Known> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../../profiles/mcp-keys.toml"))
        .expect("the built-in list of services' keys is valid")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Known {
    not_in_a_header: Vec<String>,
    address_endings: Vec<String>,
    hosts: BTreeMap<String, Vec<String>>,
}

impl Carrier<'_, '_> {
    pub(super) fn bind_variables(
        &mut self,
        name: &str,
        tag: &str,
        server: &mut Object,
        author: Author,
    ) {
        let Some(Value::Object(mut variables)) = server.get("env").cloned() else { return };
        for (key, value) in &mut variables {
            let written = value.as_str().unwrap_or_default().to_owned();
            if key == HOSTS || !may_be_secret(key, &written) || self.is_handed_over(&written) {
                continue;
            }
            if is_an_amount(key, &written) {
                continue;
            }
            let shown = printable(key);
            if self.is_handed_over(&format!("${{{key}}}")) && author == Author::User {
                *value = format!("${{{key}}}").into();
                continue;
            }
            let Some(real) = self.expand(&written, author).filter(|real| !real.is_empty()) else {
                continue;
            };
            let endpoints = self.endpoints(key, server, author);
            let fix = if !can_be_brokered(key, &real) {
                format!("export it and use --secret-env {shown}")
            } else if endpoints.is_empty() {
                format!(
                    "name the host that it is for in the server's env, as {HOSTS}=api.example.com"
                )
            } else {
                *value = self.bind(name, tag, key, real, endpoints).into();
                continue;
            };
            if author == Author::Caller && is_literal(&written) {
                let notice = format!("the session can read {shown}, of {}", label(name));
                self.view.tell_once(format!(
                    "{notice}\n  it is brokered only if it goes in a header, to a host in {HOSTS}"
                ));
                continue;
            }
            if is_literal(&written) {
                *value = format!("${{{key}:-}}").into();
            }
            self.left.push(format!("{shown}, for {}; {fix}", label(name)));
        }
        server.insert("env".into(), variables.into());
    }

    /// Returns the stand-in.
    fn bind(
        &mut self,
        name: &str,
        tag: &str,
        key: &str,
        value: String,
        endpoints: Vec<Endpoint>,
    ) -> String {
        // Some servers check that a key starts as their service's do, as with `xoxb-`.
        let start = value.split_inclusive(['-', '_']).next().filter(|start| {
            let letters = start.trim_end_matches(['-', '_']);
            start.len() <= 5 && *start != value && letters.bytes().all(|it| it.is_ascii_lowercase())
        });
        let words = key.to_lowercase().replace(|it: char| !it.is_ascii_alphanumeric(), "-");
        let stand_in = format!("{}pinfold-stand-in-for-{words}-{tag}", start.unwrap_or_default());
        let hosts: Vec<String> = endpoints.iter().map(|it| it.destination.to_string()).collect();
        self.view.tell_once(format!(
            "{} has a stand-in for {}, which works at {} once that is allowed\n  to name other hosts, set {HOSTS} in its env",
            label(name),
            printable(key),
            hosts.join(" and ")
        ));
        let source = KeySource::Variable { stand_in: stand_in.clone(), value };
        self.keys.push(ServerKey { endpoints, source });
        stand_in
    }

    /// The first of these that gives any: the hosts that the user has named, the addresses in variables that start as
    /// the key does, its service's usual hosts, and then any address in the definition that is not another key's.
    fn endpoints(&self, key: &str, server: &Object, author: Author) -> Vec<Endpoint> {
        let variables = server.get("env").and_then(Value::as_object).into_iter().flatten();
        let variables =
            variables.filter_map(|(name, it)| Some((name, self.expand(it.as_str()?, author)?)));
        let variables: Vec<_> = variables.collect();
        let is_a_key = |(name, value): &&(&String, String)| {
            *name != HOSTS && may_be_secret(name, "") && !is_an_amount(name, value)
        };
        let keys: Vec<&str> =
            variables.iter().filter(is_a_key).map(|(name, _)| name.as_str()).collect();
        let (mut named, mut akin, mut others) = (Vec::new(), Vec::new(), Vec::new());
        for (name, value) in &variables {
            if *name == HOSTS {
                named.extend(value.split([',', ' ']).filter_map(endpoint));
            } else if KNOWN.address_endings.iter().any(|ending| name.ends_with(ending))
                && !name.to_uppercase().contains("PROXY")
            {
                let address = endpoint(value).filter(|_| value.contains(['.', ':']));
                let nearest = keys.iter().map(|other| shared_words(name, other)).max().unwrap_or(0);
                if shared_words(name, key) >= nearest.max(1) {
                    akin.extend(address);
                } else if nearest == 0 {
                    others.extend(address);
                }
            }
        }
        let usual = KNOWN.hosts.iter().filter(|(start, _)| key.starts_with(*start));
        let usual = usual.flat_map(|(_, hosts)| hosts).filter_map(|host| endpoint(host)).collect();
        let urls = words_of(server).filter(|word| word.starts_with("http") && word.contains("://"));
        let choices = [named, akin, usual, others, urls.filter_map(endpoint).collect()];
        let mut chosen: Vec<_> = choices.into_iter().find(|it| !it.is_empty()).unwrap_or_default();
        chosen.dedup();
        chosen
    }
}

/// How many words both names start with. A later `API` says nothing of which service is meant.
fn shared_words(one: &str, other: &str) -> usize {
    let [one, other] = [one, other].map(|name| name.replace("_API_", "_"));
    one.split('_').zip(other.split('_')).take_while(|(one, other)| one == other).count()
}

/// Whether it is like `MAX_TOKENS=4096`, whose name only sounds like a key's.
fn is_an_amount(name: &str, value: &str) -> bool {
    ["_LIMIT", "_TIMEOUT", "_TOKENS", "_TTL"].iter().any(|end| name.ends_with(end))
        && value.parse::<u32>().is_ok()
}

/// A bare host means HTTPS.
fn endpoint(text: &str) -> Option<Endpoint> {
    let whole = if text.contains("://") { text.into() } else { format!("https://{text}") };
    Endpoint::of(&Url::parse(&whole).ok()?)
}

/// Only a single word that is sent as it is can be. A path, an address or a key that signs cannot.
fn can_be_brokered(key: &str, value: &str) -> bool {
    may_be_secret(key, "")
        && value.bytes().all(|byte| byte.is_ascii_graphic())
        && !value.contains("://")
        && !value.starts_with(['/', '~', '{'])
        && !KNOWN.not_in_a_header.iter().any(|part| key.contains(part))
}
