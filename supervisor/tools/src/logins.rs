//! Joining each login to its registry, where the user keeps the two in different places.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use pinfold_policy::printable;
use pinfold_policy::profile::{SettingsFormat, Tool};
use pinfold_policy::registries::{RegistryKind, STAND_IN};
use url::Url;

use crate::context::{Context, ORIGIN};
use crate::credential::Credential;
use crate::found::{CargoToken, LoginWithoutScheme};
use crate::{names, netrc, values};

/// Call it once every tool's settings have been read.
pub(crate) fn complete(context: &mut Context<'_, '_>, tools: &BTreeMap<&str, Tool>) {
    for login in std::mem::take(&mut context.found.without_scheme) {
        choose_scheme(context, login);
    }
    add_uv_variables(context);
    if context.found.own_registries.iter().any(|registry| registry.uses_netrc) {
        add_netrc(context);
        add_uv_store(context);
        supply_netrc(context);
    }
    let is_cargo = |tool: &&Tool| tool.files.iter().any(|it| it.format == SettingsFormat::Cargo);
    let mut with_cargo = tools.values().filter(is_cargo);
    if context.session.is_online && with_cargo.any(|tool| tool.logins != Some(false)) {
        add_cargo_tokens(context);
    }
    let mut logins = std::mem::take(&mut context.found.logins);
    // Of two logins for one registry the broker takes the first, and a tool prefers a variable to a file.
    // Yarn's variables replace only the login at the top of its file, which has been left out.
    let overrides =
        |name: &str| context.callers_variable(name).is_some() && !name.starts_with("YARN_");
    logins.sort_by_key(|login| !overrides(&login.named_in));
    context.found.logins = logins;
}

/// A login travels in the clear only where a file of the user's own names its registry with `http://`.
fn choose_scheme(context: &mut Context<'_, '_>, login: LoginWithoutScheme) {
    let LoginWithoutScheme { place, credential, kind, named_in } = login;
    let Some(secure) = values::web_url(&format!("https://{place}")) else { return };
    let plain = values::web_url(&format!("http://{place}"));
    let found = &mut context.found;
    let named = found.own_registries.iter().filter(|it| it.is_from_a_file).map(|it| &it.url);
    let mut urls: Vec<Url> = Vec::new();
    for url in named {
        if kind == RegistryKind::Gems && !place.contains([':', '/']) && url.host() == secure.host()
        {
            // To Bundler, a host by itself means any of its ports.
            urls.extend(url.join("/"));
        } else {
            urls.extend(plain.clone().filter(|plain| plain.origin() == url.origin()));
        }
    }
    if urls.iter().all(|url| url.port_or_known_default() != secure.port_or_known_default()) {
        urls.push(secure);
    }
    found.logins.extend(urls.iter().filter_map(|url| credential.clone().at(url, kind, &named_in)));
}

fn add_uv_variables(context: &mut Context<'_, '_>) {
    for (name, url) in std::mem::take(&mut context.found.uv_indexes) {
        let [user, password] = ["USERNAME", "PASSWORD"].map(|it| format!("UV_INDEX_{name}_{it}"));
        let Some(secret) = context.callers_variable(&password) else { continue };
        if context.has_variable(&password) {
            continue;
        }
        let credential = Credential::basic(context.callers_variable(&user).unwrap_or(""), secret);
        context.found.logins.extend(credential.at(&url, RegistryKind::Files, &password));
        // With a name and no password, uv would send a credential that is not a stand-in.
        context.variables.remove(std::ffi::OsStr::new(&user));
    }
}

/// Of all the machines in it, only those that a tool's settings name as a registry are used.
fn add_netrc(context: &mut Context<'_, '_>) {
    let caller = context.view.caller;
    let path = caller.directory_for("NETRC", ".netrc");
    let Some(text) = read_logins(context, &path) else { return };
    let machines = netrc::parse(&text);
    let found = &mut context.found;
    for registry in found.own_registries.iter().filter(|registry| registry.uses_netrc) {
        let url = &registry.url;
        let host = url.host_str().unwrap_or_default();
        // Go looks for the port too.
        let with_port = format!("{host}:{}", url.port_or_known_default().unwrap_or_default());
        let machine = machines.iter().find(|it| it.name == host || it.name == with_port);
        let credential = machine.map(|it| Credential::basic(&it.login, &it.password));
        let named_in = caller.show(&path);
        found.logins.extend(credential.and_then(|it| it.at(url, RegistryKind::Files, &named_in)));
    }
}

/// What `uv auth login` has saved.
fn add_uv_store(context: &mut Context<'_, '_>) {
    let caller = context.view.caller;
    let usual = caller.directory_for("XDG_DATA_HOME", ".local/share").join("uv/credentials");
    let path =
        caller.path_variable("UV_CREDENTIALS_DIR").unwrap_or(&usual).join("credentials.toml");
    let Some(store) = read_table(context, &path) else { return };
    let found = &mut context.found;
    for entry in store.get("credential").and_then(toml::Value::as_array).into_iter().flatten() {
        let text = |key: &str| entry.get(key).and_then(toml::Value::as_str);
        let Some(service) = text("service").and_then(values::web_url) else { continue };
        let credential = match (text("token"), text("password")) {
            (Some(token), _) => Credential::bearer(token),
            (None, Some(password)) => Credential::basic(text("username").unwrap_or(""), password),
            (None, None) => continue,
        };
        let urls = found.own_registries.iter().filter(|it| it.uses_netrc).map(|it| &it.url);
        let is_within = |url: &&Url| {
            url.origin() == service.origin()
                && url.path().starts_with(service.path().trim_end_matches('/'))
        };
        let login = |url| credential.clone().at(url, RegistryKind::Files, &caller.show(&path));
        found.logins.extend(urls.filter(is_within).filter_map(login));
    }
}

/// With `authenticate = "always"`, uv makes no request until it has found some login.
fn supply_netrc(context: &mut Context<'_, '_>) {
    let found = &context.found;
    let urls = found.own_registries.iter().filter(|it| it.uses_netrc).map(|it| &it.url);
    let has_login =
        |host: &&str| found.logins.iter().any(|it| it.destination.host.to_string() == *host);
    let hosts: BTreeSet<&str> = urls.filter_map(Url::host_str).filter(has_login).collect();
    let line = |host: &&str| format!("machine {host} login {STAND_IN} password {STAND_IN}\n");
    let text: String = hosts.iter().map(line).collect();
    let at = context.view.caller.home.join(".netrc");
    if !text.is_empty() && !context.view.has_rule_at(&at) {
        context.view.supply(&at, text, &ORIGIN);
    }
}

fn add_cargo_tokens(context: &mut Context<'_, '_>) {
    let caller = context.view.caller;
    let home = caller.directory_for("CARGO_HOME", ".cargo");
    let mut tokens = std::mem::take(&mut context.found.cargo_tokens);
    // Of the two, cargo prefers the older name.
    let saved = ["credentials", "credentials.toml"].iter().find_map(|name| {
        Some((read_table(context, &home.join(name))?, caller.show(&home.join(name))))
    });
    if let Some((table, named_in)) = saved {
        let registries = table.get("registries").and_then(toml::Value::as_table);
        for (name, entry) in registries.into_iter().flatten() {
            let Some(token) = entry.get("token").and_then(toml::Value::as_str) else { continue };
            let name = names::in_a_variable(name);
            // A variable wins over this file, and this file over the settings.
            if context.callers_variable(&format!("CARGO_REGISTRIES_{name}_TOKEN")).is_none() {
                tokens.insert(name, CargoToken { token: token.into(), named_in: named_in.clone() });
            }
        }
    }
    for (name, CargoToken { token, named_in }) in tokens {
        let variable = format!("CARGO_REGISTRIES_{name}_TOKEN");
        if context.has_variable(&variable) {
            continue;
        }
        let Some(index) = context.found.cargo_indexes.get(&name) else {
            context.view.tell_once(format!(
                "the token in {named_in} for the registry {} is not used: your own settings give it no sparse index\n  \
                 add its `index` to {}, since a project's file cannot choose where a token goes",
                printable(&name.to_lowercase()),
                caller.show(&home.join("config.toml"))
            ));
            continue;
        };
        let login = Credential::bare(&token).at(index, RegistryKind::Files, &named_in);
        context.found.logins.extend(login);
        // cargo makes no request to such a registry until a provider has given it some token.
        let provider = format!("CARGO_REGISTRIES_{name}_CREDENTIAL_PROVIDER");
        context.variables.insert(variable.into(), STAND_IN.into());
        context.variables.insert(provider.into(), "cargo:token".into());
    }
}

fn read_table(context: &Context<'_, '_>, path: &Path) -> Option<toml::Table> {
    let table = read_logins(context, path)?.parse().ok();
    if table.is_none() {
        context.view.note_left_out(path, "it is not valid TOML", "mend it, or log in again");
    }
    table
}

/// Reads a file of logins, unless the session has it or could have written it.
fn read_logins(context: &Context<'_, '_>, path: &Path) -> Option<String> {
    let view = &context.view;
    let found = view.fs_cache.resolve(path).ok()?;
    if view.was_ever_tainted(&found) {
        let fix = "keep it in a place that is in no workspace, or write a route in a profile";
        view.note_left_out(path, "a session could have written it", fix);
        return None;
    }
    if view.is_kept_back(&found.real) || view.shows(&found.real) {
        return None;
    }
    Some(encoding_rs::UTF_8.decode(&view.read_optional(&found.real)?).0.into())
}
