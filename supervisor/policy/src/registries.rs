//! The caller's npm, pip and cargo configuration, copied into a session without its tokens.

use std::path::{Path, PathBuf};

use toml::Value;

use crate::ini::{self, Line};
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

/// Besides the registries, these decide where packages come from.
const SOURCE_SETTINGS: [&str; 4] = ["cafile", "cert", "find-links", "trusted-host"];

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

#[derive(Clone, Copy)]
enum Format {
    Npm,
    Pip,
    Cargo,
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
    let npm = named("NPM_CONFIG_USERCONFIG").unwrap_or_else(|| home(".npmrc"));
    let files = [
        (Format::Npm, npm, Some(".npmrc")),
        (Format::Pip, named("PIP_CONFIG_FILE").unwrap_or(pip), Some(".config/pip/pip.conf")),
        (Format::Pip, home(".pip/pip.conf"), Some(".pip/pip.conf")),
        (Format::Cargo, cargo.join("config"), Some(".cargo/config.toml")),
        (Format::Cargo, cargo.join("config.toml"), Some(".cargo/config.toml")),
        // The session sees these as they are.
        (Format::Npm, "/etc/npmrc".into(), None),
        (Format::Pip, "/etc/pip.conf".into(), None),
    ];

    let mut copier = Copier { view, source: String::new(), found: Vec::new() };
    for (format, file, inside) in files {
        let Some(bytes) = copier.view.read_for_copy(&file) else { continue };
        copier.source = caller.show(&file);
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        let copy = match format {
            Format::Npm => write_ini(ini::npm(&text), |key, value| copier.value(key, value)),
            Format::Pip => write_ini(ini::pip(&text), |key, value| copier.value(key, value)),
            Format::Cargo => copier.toml(&file, &text),
        };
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

/// Returns an installed `npmrc` or `pip.conf` with only its sources, switches and numbers.
pub(crate) fn sources_only(mut lines: Vec<Line<'_>>) -> String {
    let is_plain = |value: &&str| value.parse::<bool>().is_ok() || value.parse::<u16>().is_ok();
    let is_source = |value: &&str| value.is_empty() || value.contains("://");
    lines.retain(|line| match line {
        Line::Section(_) => true,
        Line::Setting { name, values, .. } if names_a_registry(name) => {
            values.iter().all(is_source)
        }
        Line::Setting { name, values, .. } => {
            SOURCE_SETTINGS.contains(&name.as_str()) || values.iter().all(is_plain)
        }
    });
    write_ini(lines, |_, value| without_tokens(value))
}

fn names_a_registry(key: &str) -> bool {
    ["registry", "index", "index-url"].iter().any(|end| key.ends_with(end))
}

/// Writes the settings that hold no secret. `clean` is given each one's name and each line of its value.
fn write_ini(lines: Vec<Line<'_>>, mut clean: impl FnMut(&str, &str) -> String) -> String {
    let mut copy = String::new();
    for line in lines {
        match line {
            Line::Section(name) => copy.extend(["[", name, "]\n"]),
            Line::Setting { name, start, values } if is_copied(&name) => {
                let mut values: Vec<String> = values.iter().map(|it| clean(&name, it)).collect();
                values.retain(|value| !value.split_whitespace().any(is_loose_token));
                if !values.is_empty() {
                    copy.extend([start, &values.join("\n    "), "\n"]);
                }
            }
            Line::Setting { .. } => {}
        }
    }
    copy
}

/// A path or a host's name may well hold a hash.
fn is_loose_token(word: &str) -> bool {
    !word.contains(['/', '.']) && holds_secret(word)
}

fn without_tokens(value: &str) -> String {
    // The URL then leads nowhere, which is better than to the public registry.
    let is_url = |word: &str| word.contains("://");
    let value = without_logins(value);
    let words = value
        .split(' ')
        .map(|word| if is_url(word) && holds_secret(word) { WITHHELD } else { word });
    words.collect::<Vec<_>>().join(" ")
}

impl Copier<'_, '_> {
    fn toml(&mut self, file: &Path, text: &str) -> String {
        let Ok(table) = text.parse() else {
            self.view.note_left_out(file, "it is not valid TOML", "mend it; cargo names the line");
            return String::new();
        };
        let mut whole = Value::Table(table);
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
        if names_a_registry(key) {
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
        without_tokens(&value)
    }
}

fn is_copied(key: &str) -> bool {
    // npm's `@scope:registry` holds no secret, whatever the scope is called.
    let is_scope = key.starts_with('@') && key.ends_with(":registry");
    let is_login = key.starts_with("//") || key.contains("_auth") || looks_like_credential(key);
    is_scope || !(is_login || key.ends_with("proxy") || NOT_COPIED.contains(&key))
}
