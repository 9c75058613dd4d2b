//! `.yarnrc.yml`, which Yarn 2 and later read, and Yarn 1's `.yarnrc`.

use pinfold_policy::registries::{RegistryKind, STAND_IN};

use super::npm;
use crate::credential::Credential;
use crate::reader::Reader;
use crate::tree::Node;
use crate::values;

const SERVER: &str = "npmRegistryServer";
const TOKEN: &str = "npmAuthToken";
const IDENTITY: &str = "npmAuthIdent";

pub(super) fn clean(reader: &mut Reader<'_, '_, '_>, mut settings: Node) -> Node {
    reader.kind = RegistryKind::Npm;
    let usual = settings.text(SERVER).map(String::from);
    if reader.may_choose_a_host() {
        reader.context.found.yarn_registry = usual.as_ref().map(|it| reader.expand(it, false));
    }
    // The nearest login comes first, as Yarn would choose it.
    for (_, scope) in settings.get_mut("npmScopes").map(Node::entries_mut).unwrap_or_default() {
        let server = scope.text(SERVER).map(String::from).or(usual.clone());
        broker(reader, server.as_deref(), scope);
    }
    let registries = settings.get_mut("npmRegistries").map(Node::entries_mut);
    for (server, registry) in registries.unwrap_or_default() {
        broker(reader, Some(server), registry);
    }
    for (key, variable) in [(TOKEN, "YARN_NPM_AUTH_TOKEN"), (IDENTITY, "YARN_NPM_AUTH_IDENT")] {
        if reader.context.callers_variable(variable).is_some_and(|value| !value.is_empty()) {
            settings.remove(key);
        }
    }
    broker(reader, usual.as_deref(), &mut settings);
    settings.cleaned(reader)
}

/// Puts a stand-in in the place of the login in `table`. Any that stays is left out later, as a secret.
fn broker(reader: &mut Reader<'_, '_, '_>, server: Option<&str>, table: &mut Node) {
    for key in [TOKEN, IDENTITY] {
        let Some((server, written)) = server.zip(table.text(key)) else { continue };
        let value = reader.expand(written, true);
        if let Some(stand_in) = add_login(reader, &reader.expand(server, false), key, &value) {
            table.set(key, Node::Text(stand_in));
        }
    }
}

/// Returns the stand-in, if the login will be brokered.
fn add_login(
    reader: &mut Reader<'_, '_, '_>,
    server: &str,
    key: &str,
    value: &str,
) -> Option<String> {
    if value.is_empty() || (reader.is_own && value.contains("${")) {
        return None;
    }
    let (credential, stand_in) = match value.split_once(':') {
        _ if key == TOKEN => (Credential::bearer(value), STAND_IN.into()),
        Some((user, password)) => {
            (Credential::basic(user, password), format!("{STAND_IN}:{STAND_IN}"))
        }
        None => (Credential::encoded(value), STAND_IN.into()),
    };
    let is_brokered = match server.strip_prefix("//") {
        Some(place) => reader.add_login_by_host(place, credential),
        None if reader.file.is_none() => {
            reader.add_login_by_host(&npm::place_of(server)?, credential)
        }
        None => reader.add_login(&values::web_url(server)?, credential),
    };
    is_brokered.then_some(stand_in)
}

/// Returns the stand-in for `YARN_NPM_AUTH_TOKEN` or `YARN_NPM_AUTH_IDENT`.
pub(crate) fn login_in_variable(reader: &mut Reader<'_, '_, '_>, name: &str) -> Option<String> {
    let key = if name.ends_with("_TOKEN") { TOKEN } else { IDENTITY };
    let named = reader.context.callers_variable("YARN_NPM_REGISTRY_SERVER");
    let server = named.or(reader.context.found.yarn_registry.as_deref())?.to_owned();
    let value = reader.context.callers_variable(name)?.to_owned();
    add_login(reader, &server, key, &value)
}

/// Each line is a name and a value, either of which may be quoted.
pub(super) fn copy_classic(reader: &mut Reader<'_, '_, '_>, text: &str) -> String {
    reader.kind = RegistryKind::Npm;
    let mut copy = String::new();
    let mut table = String::new();
    for line in text.lines() {
        let words = shlex::split(line).unwrap_or_else(|| vec![line.into(); 3]);
        match words.as_slice() {
            [] => {}
            // Only `env` is a table, and its values may be anything.
            [name] => table = name.trim_end_matches(':').into(),
            _ if !table.is_empty() && line.starts_with(char::is_whitespace) => {
                reader.leave_out(&table);
            }
            [name, _] if name.starts_with("env.") => drop(reader.leave_out(name)),
            [name, _] if ["email", "username"].contains(&name.as_str()) => {}
            [name, value] => {
                let name = name.trim_end_matches(':');
                let Some(value) = reader.setting(name, value) else { continue };
                // In quotes, `false` would be a string, and so true.
                let is_bare = !line.trim_end().ends_with('"')
                    && (value.parse::<bool>().is_ok() || value.parse::<u64>().is_ok());
                let value =
                    if is_bare { value } else { serde_json::Value::from(value).to_string() };
                copy.push_str(&format!("{} {value}\n", serde_json::Value::from(name)));
            }
            _ => drop(reader.leave_out("a line that is no setting")),
        }
    }
    copy
}
