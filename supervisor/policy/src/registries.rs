//! The caller's npm, pip and cargo configuration, copied into a session without its tokens.

use std::path::{Path, PathBuf};

use toml::Value;

use crate::network::HostRule;
use crate::secrets::{holds_secret, looks_like_credential, without_logins};
use crate::{Origin, Variables, View};

const ORIGIN: Origin = Origin::Automatic("your package configuration, without its tokens");

/// Settings that hold a login, or that name a place the session does not have.
const NOT_COPIED: [&str; 13] = [
    "env",
    "cache",
    "cache-dir",
    "certfile",
    "client-cert",
    "email",
    "noproxy",
    "otp",
    "prefix",
    "target-dir",
    "build-dir",
    "username",
    "store-dir",
];

/// This takes the place of a URL that has a token in its path or query.
const WITHHELD: &str = "https://url-withheld-by-pinfold.invalid/";

/// Settings that name a company's certificate authorities.
const AUTHORITIES: [&str; 3] = ["cafile", "cert", "cainfo"];

const VARIABLES: [&str; 6] = [
    "NPM_CONFIG_REGISTRY",
    "YARN_REGISTRY",
    "PIP_INDEX_URL",
    "PIP_EXTRA_INDEX_URL",
    "UV_INDEX_URL",
    "UV_DEFAULT_INDEX",
];

/// A registry, and the file or variable that names it.
#[derive(Clone, Debug)]
pub struct Registry {
    pub rule: HostRule,
    pub named_in: String,
}

struct Copier<'a, 'v> {
    view: &'a mut View<'v>,
    source: String,
    found: Vec<Registry>,
}

/// Supplies the files, and adds the variables to `session`. It allows none of the registries.
pub fn copy(view: &mut View<'_>, session: &mut Variables) -> Vec<Registry> {
    let caller = view.caller;
    let home = |path: &str| caller.home.join(path);
    let named = |variable: &str| caller.path_variable(variable).map(PathBuf::from);
    let pip = caller.directory_for("XDG_CONFIG_HOME", ".config").join("pip/pip.conf");
    let cargo = caller.directory_for("CARGO_HOME", ".cargo");
    let files = [
        (named("NPM_CONFIG_USERCONFIG").unwrap_or_else(|| home(".npmrc")), Some(".npmrc")),
        (named("PIP_CONFIG_FILE").unwrap_or(pip), Some(".config/pip/pip.conf")),
        (home(".pip/pip.conf"), Some(".pip/pip.conf")),
        (cargo.join("config"), Some(".cargo/config.toml")),
        (cargo.join("config.toml"), Some(".cargo/config.toml")),
        // The session sees these as they are.
        ("/etc/npmrc".into(), None),
        ("/etc/pip.conf".into(), None),
    ];

    let mut copier = Copier { view, source: String::new(), found: Vec::new() };
    for (file, inside) in files {
        let Some(bytes) = copier.view.read_for_copy(&file) else { continue };
        copier.source = caller.show(&file);
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        let copy = if file.starts_with(&cargo) { copier.toml(&text) } else { copier.ini(&text) };
        if let Some(inside) = inside {
            copier.view.supply(&home(inside), copy, &ORIGIN);
        }
    }
    for (name, value) in &caller.variables {
        let (Some(text), Some(value)) = (name.to_str(), value.to_str()) else { continue };
        let is_cargo_index = text.starts_with("CARGO_REGISTRIES_") && text.ends_with("_INDEX");
        if is_cargo_index || VARIABLES.iter().any(|known| known.eq_ignore_ascii_case(text)) {
            copier.source = text.into();
            let value = copier.value("index", value);
            session.entry(name.clone()).or_insert(value.into());
        }
    }
    copier.found
}

impl Copier<'_, '_> {
    /// Copies the settings that hold no secret. Comments are left out too: an old token is often kept in one.
    fn ini(&mut self, text: &str) -> String {
        let mut copy = String::new();
        let mut key = String::new();
        for line in text.lines().filter(|line| !line.trim_start().starts_with(['#', ';'])) {
            // In pip's files, an indented line goes on with the value above it.
            let is_key = |name: &str| !name.contains("://") && !name.trim().is_empty();
            let setting = line
                .split_once('=')
                .or_else(|| line.split_once(": "))
                .filter(|(name, _)| is_key(name));
            if let Some((name, _)) = setting {
                key = name.trim().to_lowercase();
            }
            if line.starts_with('[') {
                copy.extend([line, "\n"]);
            } else if is_copied(&key) && (setting.is_some() || line.starts_with([' ', '\t'])) {
                let value = setting.map_or(line, |(_, value)| value);
                copy.extend([&line[..line.len() - value.len()], &self.value(&key, value), "\n"]);
            }
        }
        copy
    }

    fn toml(&mut self, text: &str) -> String {
        let mut whole = Value::Table(text.parse().unwrap_or_default());
        self.clean("", &mut whole);
        toml::to_string(&whole).unwrap_or_default()
    }

    fn clean(&mut self, key: &str, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.value(key, text),
            Value::Array(items) => {
                for item in items {
                    self.clean(key, item);
                }
            }
            Value::Table(table) => {
                // The keys of these are names that the user chose, such as `private`.
                table.retain(|name, _| matches!(key, "registries" | "source") || is_copied(name));
                for (name, item) in table {
                    self.clean(name, item);
                }
            }
            _ => {}
        }
    }

    fn value(&mut self, key: &str, value: &str) -> String {
        let value = without_logins(value);
        let path = Path::new(value.trim());
        if AUTHORITIES.contains(&key) && path.is_absolute() && !self.view.shows(path) {
            self.view.supply_certificates(path, path, &ORIGIN);
        }
        if ["registry", "index", "index-url", "index_url"].iter().any(|end| key.ends_with(end)) {
            for url in value.split_whitespace().map(|url| url.trim_matches(['"', '\''])) {
                // `url::Url` would drop a port of 443, and the rule would then allow port 80 too.
                let rule = url.split_once("://").and_then(|(scheme, rest)| {
                    format!("{}://{}", scheme.rsplit('+').next()?, rest.split('/').next()?)
                        .parse()
                        .ok()
                });
                let is_new = |rule: &HostRule| self.found.iter().all(|known| known.rule != *rule);
                if let Some(rule) = rule.filter(is_new) {
                    self.found.push(Registry { rule, named_in: self.source.clone() });
                }
            }
        }
        // The URL then leads nowhere, which is better than to the public registry.
        let is_url = |word: &str| word.contains("://");
        let words = value
            .split(' ')
            .map(|word| if is_url(word) && holds_secret(word) { WITHHELD } else { word });
        words.collect::<Vec<_>>().join(" ")
    }
}

fn is_copied(key: &str) -> bool {
    // npm's `@scope:registry` holds no secret, whatever the scope is called.
    let is_scope = key.starts_with('@') && key.ends_with(":registry");
    let is_login = key.starts_with("//") || key.contains("_auth") || looks_like_credential(key);
    is_scope || !(is_login || key.ends_with("proxy") || NOT_COPIED.contains(&key))
}
