//! Bundler's settings, which have the same names in its file and as variables.

use pinfold_policy::registries::RegistryKind;

use crate::credential::Credential;
use crate::reader::Reader;
use crate::tree::Node;
use crate::values;

/// Any other name with a dot in it is a host's, or a URL.
const FAMILIES: [&str; 5] = ["build.", "gem.", "local.", "mirror.", "override."];

pub(super) fn clean(reader: &mut Reader<'_, '_, '_>, settings: Node) -> Node {
    let mut entries = settings.entries().to_vec();
    entries.retain(|(name, value)| !take_login(reader, name, value.scalar().unwrap_or_default()));
    Node::Map(entries).cleaned(reader)
}

/// Returns whether the setting is a login, and brokers it if so.
pub(crate) fn take_login(reader: &mut Reader<'_, '_, '_>, name: &str, value: &str) -> bool {
    let Some(key) = name.strip_prefix("BUNDLE_") else { return false };
    let key = key.replace("___", "-").replace("__", ".").to_ascii_lowercase();
    let is_a_host = key.contains('.') || key.contains("://") || key == "localhost";
    // A host's name may start as a family's does, but has a further dot. So has a mirror's setting.
    let is_a_setting = FAMILIES.iter().filter_map(|family| key.strip_prefix(family)).any(|rest| {
        !rest.contains('.') || value.contains("://") || rest.ends_with(".fallback_timeout")
    });
    if !is_a_host || is_a_setting {
        return false;
    }
    reader.kind = RegistryKind::Gems;
    let credential = Credential::escaped(value);
    match values::web_url(&key) {
        Some(url) => reader.add_login(&url, credential),
        None => reader.add_login_by_host(&key, credential),
    };
    true
}
