//! Finding a gateway that an agent's own settings name. Those stay outside, so a session would go to the provider.

use pinfold_policy::profile::{GatewayFormat, GatewaySettings, Route};
use pinfold_policy::{Refusal, View};

use crate::tree::{Node, toml, yaml};

/// Refuses the launch if the user has chosen a gateway there. Call it if no variable names one.
pub fn check(route: &Route, view: &View<'_>) -> Result<(), Refusal> {
    let variable = route.upstream_variable.last().map_or("its base URL", String::as_str);
    let fix = format!("export {variable} with the address that you mean, and the key for it");
    for settings in &route.gateway_settings {
        let mut paths = settings.paths.iter().filter_map(|it| it.as_a_tool_reads_it(view.caller));
        let Some(path) = paths.next().filter(|path| view.fs_cache.resolve(path).is_ok()) else {
            continue;
        };
        let name = view.caller.show(&path);
        let bytes = view.fs_cache.read(&path).ok();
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
        if let Some((key, _)) = values.iter().find(|(_, it)| !it.is_empty() && !is_the_provider(it))
        {
            let cause = format!(
                "{name} sets {key}, but a session does not have that file, and would go to {}",
                route.host
            );
            return Err(Refusal::new(cause, fix));
        }
    }
    Ok(())
}

/// The keys and the variables that matter, with their values. `None` if the text is not of its format.
fn values_in(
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

/// A key's parts are joined by dots. `$name` stands for the value of `name` at the top.
fn find<'a>(whole: &'a Node, key: &str) -> Option<&'a Node> {
    key.split('.').try_fold(whole, |node, part| match part.strip_prefix('$') {
        Some(name) => node.get(whole.text(name)?),
        None => node.get(part),
    })
}
