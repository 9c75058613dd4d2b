//! `.npmrc`, which npm, pnpm and Yarn 1 read.

use std::collections::{BTreeMap, BTreeSet};

use pinfold_policy::ini::{self, Line};
use pinfold_policy::registries::{RegistryKind, STAND_IN};

use crate::credential::{Credential, from_base64};
use crate::names::{self, Meaning};
use crate::reader::Reader;
use crate::values;

/// The fields of a login, in lower case. Without `//HOST/PATH:` before it, one is for the file's `registry`.
const FIELDS: [&str; 6] = ["_authtoken", "_auth", "username", "_password", "email", "always-auth"];

type Fields = BTreeMap<String, String>;

pub(super) fn copy(reader: &mut Reader<'_, '_, '_>, text: &str) -> String {
    reader.kind = RegistryKind::Npm;
    let mut copy = String::new();
    let mut logins: BTreeMap<String, Fields> = BTreeMap::new();
    let mut registries = Vec::new();
    let mut default_registry = None;
    let mut authorities = String::new();
    for line in ini::npm(text) {
        // What follows a section's name is no setting of npm's.
        let Line::Setting { name, start, values } = line else { break };
        let Some(written) = values.first() else {
            copy.extend([start, "\n"]);
            continue;
        };
        let value = unescaped(written);
        // A path has its case, which `name` has lost.
        let key = values::unquoted(start.trim_end().trim_end_matches('=').trim_end());
        let (place, field) = match key.strip_prefix("//").and_then(|it| it.rsplit_once(':')) {
            Some((place, field)) => (reader.expand(place, false), field.to_lowercase()),
            None => (String::new(), name.clone()),
        };
        if FIELDS.contains(&field.as_str()) && name != "always-auth" {
            if is_for_the_session(reader, &value) {
                copy.extend([start, written, "\n"]);
            } else {
                logins.entry(place).or_default().insert(field, reader.expand(&value, true));
            }
            continue;
        }
        match name.as_str() {
            "ca" => {
                authorities.extend([&value.replace("\\n", "\n"), "\n"]);
                continue;
            }
            "prefix" => reader.context.found.npm_prefix = Some(reader.path(&value)),
            "registry" => default_registry = Some(reader.expand(&value, false)),
            _ => {}
        }
        if names::meaning(&name) == Meaning::Registry {
            registries.extend(place_of(&reader.expand(&value, false)));
        }
        if let Some(clean) = reader.setting(&name, &value) {
            copy.extend([start, if clean == value { written } else { &clean }, "\n"]);
        }
    }
    if let Some(file) = reader.context.supply_authorities(authorities.as_bytes(), reader.is_own) {
        // npm prefers a `cafile`, and of two takes the later.
        copy.insert_str(0, &format!("cafile={file}\n"));
    }
    copy + &stand_ins(reader, logins, default_registry.as_deref(), registries)
}

/// Brokers the logins. Returns the lines that give npm a stand-in for each.
fn stand_ins(
    reader: &mut Reader<'_, '_, '_>,
    logins: BTreeMap<String, Fields>,
    default_registry: Option<&str>,
    registries: Vec<String>,
) -> String {
    let mut lines = String::new();
    let routed = |place: &str| {
        let host = place.split('/').next().unwrap_or_default().trim_end_matches(":443");
        let mut routes = reader.context.session.routes.iter();
        routes.find(|(routed, _)| routed.as_str().eq_ignore_ascii_case(host))
    };
    let places: BTreeSet<&String> = registries.iter().chain(logins.keys()).collect();
    let mut with_a_route = BTreeSet::new();
    for place in places {
        let Some((_, stand_in)) = routed(place) else { continue };
        lines.push_str(&format!("//{place}:_authToken={stand_in}\n"));
        with_a_route.insert(place.clone());
    }
    for (place, fields) in logins {
        let Some(credential) = credential(&fields) else {
            // No variable is expanded in a file that a session could have written. The user is told.
            if !reader.is_own && fields.values().any(|value| value.contains("${")) {
                reader.may_broker();
            }
            continue;
        };
        let place =
            if place.is_empty() { default_registry.and_then(place_of) } else { Some(place) };
        match place {
            None => drop(reader.leave_out("a login that names no registry")),
            Some(place) if with_a_route.contains(&place) => {}
            Some(place) => {
                let is_brokered = reader.add_login_by_host(&place, credential);
                // A path may hold a token too.
                if is_brokered && !place.split('/').skip(1).any(values::is_random) {
                    lines.push_str(&format!("//{place}:_authToken={STAND_IN}\n"));
                }
            }
        }
    }
    lines
}

/// The login that npm would choose. One that names a variable that is not set is none.
fn credential(fields: &Fields) -> Option<Credential> {
    let field = |name: &str| fields.get(name).filter(|it| !it.is_empty() && !it.contains("${"));
    let token = field("_authtoken").map(|token| Credential::bearer(token));
    token
        .or_else(|| field("_auth").map(|login| Credential::encoded(login)))
        .or_else(|| Some(Credential::basic(field("username")?, &from_base64(field("_password")?)?)))
}

/// Whether `value` is only the name of a variable that the session has.
fn is_for_the_session(reader: &Reader<'_, '_, '_>, value: &str) -> bool {
    let name = value.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
    name.is_some_and(|name| reader.context.has_variable(name.trim_end_matches('?')))
}

/// The `HOST[:PORT]/PATH/` by which npm knows a registry's login.
pub(super) fn place_of(registry: &str) -> Option<String> {
    let url = values::web_url(&values::with_clean_urls(registry))?;
    let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
    Some(format!("{}{port}{}/", url.host_str()?, url.path().trim_end_matches('/')))
}

/// `key` is what follows the slashes in a name such as `npm_config_//HOST/:_authToken`.
pub(crate) fn login_in_variable(reader: &mut Reader<'_, '_, '_>, key: &str, value: &str) {
    let Some((place, field)) = key.rsplit_once(':') else { return };
    if let Some(credential) = credential(&[(field.to_lowercase(), value.into())].into()) {
        reader.add_login_by_host(place, credential);
    }
}

fn unescaped(written: &str) -> String {
    if written.starts_with(['"', '\'']) {
        return serde_json::from_str(written).unwrap_or_else(|_| values::unquoted(written).into());
    }
    written.replace("\\;", ";").replace("\\#", "#").replace("\\\\", "\\")
}
