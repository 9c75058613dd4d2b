//! Finding a gateway that an agent's own settings name. Those stay outside, so a session would go to the provider.

use std::path::Path;

use pinfold_policy::profile::{GatewayFormat, GatewaySettings, Route};
use pinfold_policy::{Kind, Refusal, View, wildcard};

use crate::tree::{Node, json, toml, yaml};

/// Refuses the launch if the user has chosen a gateway there. `is_exported` says that a variable names one, which
/// settles it unless the file would have to be shown.
pub fn check(
    route: &Route,
    is_exported: bool,
    view: &View<'_>,
    workspace: &Path,
) -> Result<(), Refusal> {
    for settings in route.gateway_settings.iter().filter(|it| it.works_if_shown || !is_exported) {
        let mut paths = settings.paths.iter().filter_map(|it| it.as_a_tool_reads_it(view.caller));
        let above = workspace.ancestors().skip(1);
        let above = above.flat_map(|directory| settings.above.iter().map(|it| directory.join(it)));
        for path in paths.next().into_iter().chain(above) {
            let Ok(found) = view.fs_cache.resolve(&path) else { continue };
            if found.status.kind == Kind::File
                && !(settings.works_if_shown && view.shows(&found.real))
            {
                check_file(&path, settings, route, view)?;
            }
        }
    }
    Ok(())
}

fn check_file(
    path: &Path,
    settings: &GatewaySettings,
    route: &Route,
    view: &View<'_>,
) -> Result<(), Refusal> {
    let name = view.caller.show(path);
    let variable = route.upstream_variable.last().map_or("its base URL", String::as_str);
    let fix = if settings.works_if_shown {
        format!("if it holds no key, show it to the session with --read {name}")
    } else {
        format!("export {variable} with the address that you mean, and the key for it")
    };
    let bytes = view.fs_cache.read(path).ok();
    let text = bytes.as_ref().map(|bytes| encoding_rs::UTF_8.decode(bytes).0);
    let Some(values) = text.and_then(|text| values_in(&text, settings, route)) else {
        let cause = format!("cannot read {name}, which may name a gateway for {}", route.host);
        return Err(Refusal::new(cause, format!("mend it, or {fix}")));
    };
    let is_the_provider = |value: &str| {
        settings.usual.iter().any(|usual| usual == value)
            || url::Url::parse(value)
                .is_ok_and(|url| url.host_str() == Some(&route.host.to_string()))
    };
    let Some((key, _)) = values.iter().find(|(_, it)| !it.is_empty() && !is_the_provider(it))
    else {
        return Ok(());
    };
    let host =
        if settings.works_if_shown { "another provider".into() } else { route.host.to_string() };
    let cause =
        format!("{name} sets {key}, but a session does not have that file, and would go to {host}");
    Err(Refusal::new(cause, fix))
}

/// The text that `key` finds in a JSON file. `None` if it finds several, since the wrong one is another account's.
pub fn text_in_json(file: &[u8], key: &str) -> Option<String> {
    let whole = json::parse(&encoding_rs::UTF_8.decode(file).0)?;
    let [only] = find(&whole, key)[..] else { return None };
    only.scalar().filter(|it| !it.is_empty()).map(String::from)
}

/// The keys and the variables that matter, with their values. `None` if the text is not of its format.
pub(crate) fn values_in(
    text: &str,
    settings: &GatewaySettings,
    route: &Route,
) -> Option<Vec<(String, String)>> {
    let assignment = |line: &str| {
        let (name, value) = line.split_once('=')?;
        let name = name.trim().trim_start_matches("export ").trim();
        let value = value.split(" #").next()?.trim().trim_matches(['"', '\'']);
        route.upstream_variable.iter().any(|it| it == name).then(|| (name.into(), value.into()))
    };
    let whole = match settings.format {
        GatewayFormat::Dotenv => return Some(text.lines().filter_map(assignment).collect()),
        GatewayFormat::Json => json::parse(text)?,
        GatewayFormat::Toml => toml::parse(text).ok()?,
        GatewayFormat::Yaml => yaml::parse(text).ok()?,
    };
    let texts_at = |key: &str| -> Vec<&str> {
        let node = find(&whole, key);
        node.into_iter()
            .flat_map(|it| it.items().iter().chain([it]))
            .filter_map(Node::scalar)
            .collect()
    };
    let mut values = Vec::new();
    for key in &settings.keys {
        values.extend(texts_at(key).into_iter().map(|value| (key.clone(), value.into())));
    }
    let assignments = settings.assignments.iter().flat_map(|key| texts_at(key));
    values.extend(assignments.filter_map(assignment));
    Some(values)
}

/// A key's parts are joined by dots, and `\.` is a dot in a name. `*` stands for each item or any part of a name, and
/// `$name` for the value of `name` at the top.
fn find<'a>(whole: &'a Node, key: &str) -> Vec<&'a Node> {
    let below = |node: &'a Node, part: &str| -> Vec<&'a Node> {
        match part.strip_prefix('$') {
            Some(name) => whole.text(name).and_then(|name| node.get(name)).into_iter().collect(),
            None if part == "*" => {
                node.entries().iter().map(|(_, it)| it).chain(node.items()).collect()
            }
            None if part.contains('*') => {
                let members =
                    node.entries().iter().filter(|(name, _)| wildcard::matches(part, name));
                members.map(|(_, it)| it).collect()
            }
            None => node.get(part).into_iter().collect(),
        }
    };
    let key = key.replace("\\.", "\0");
    let parts = key.split('.').map(|part| part.replace('\0', "."));
    parts.fold(vec![whole], |nodes, part| {
        nodes.into_iter().flat_map(|it| below(it, &part)).collect()
    })
}
