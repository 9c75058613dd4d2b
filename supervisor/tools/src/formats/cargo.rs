//! cargo's `config.toml` and variables. A registry's token is joined to its index by the registry's name.

use crate::found::CargoToken;
use crate::reader::Reader;
use crate::tree::Node;
use crate::{names, values};

const PROVIDERS: [&str; 2] = ["credential-provider", "global-credential-providers"];

pub(super) fn clean(reader: &mut Reader<'_, '_, '_>, mut settings: Node) -> Node {
    let registries = settings.get_mut("registries").map(Node::entries_mut).unwrap_or_default();
    for (name, registry) in registries {
        let name = names::in_a_variable(name);
        if let Some(index) = registry.text("index") {
            note_index(reader, &name, index);
        }
        if let Some(token) = registry.remove("token").as_ref().and_then(Node::scalar) {
            note_token(reader, &name, token);
        }
        remove_usual_providers(registry);
    }
    if let Some(registry) = settings.get_mut("registry") {
        remove_usual_providers(registry);
    }
    settings.cleaned(reader)
}

/// The session is given this provider with each stand-in, so its absence needs no notice.
fn remove_usual_providers(table: &mut Node) {
    let is_usual = |node: &Node| node.scalar() == Some("cargo:token");
    for key in PROVIDERS {
        let providers = table.get(key);
        if providers.is_some_and(|it| is_usual(it) || matches!(it.items(), [one] if is_usual(one)))
        {
            table.remove(key);
        }
    }
}

pub(crate) fn note_variable(reader: &mut Reader<'_, '_, '_>, name: &str, value: &str) {
    let Some(rest) = name.strip_prefix("CARGO_REGISTRIES_") else { return };
    if let Some(registry) = rest.strip_suffix("_INDEX") {
        note_index(reader, registry, value);
    } else if let Some(registry) = rest.strip_suffix("_TOKEN") {
        note_token(reader, registry, value);
    }
}

/// An index in git is fetched with git's own login, and does not say where its crates are.
fn note_index(reader: &mut Reader<'_, '_, '_>, name: &str, index: &str) {
    if let Some(url) = index.strip_prefix("sparse+").and_then(values::web_url)
        && reader.may_choose_a_host()
    {
        reader.context.found.cargo_indexes.insert(name.into(), url);
    }
}

fn note_token(reader: &mut Reader<'_, '_, '_>, name: &str, token: &str) {
    if reader.may_broker() {
        let token = CargoToken { token: token.into(), named_in: reader.named_in.clone() };
        reader.context.found.cargo_tokens.insert(name.into(), token);
    }
}
