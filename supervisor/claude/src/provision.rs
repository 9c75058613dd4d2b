//! What a profile's `[claude]` table adds to a session: plugins, channels, hooks and managed settings.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use pinfold_policy::profile::Claude;
use pinfold_policy::{Origin, View};
use serde_json::{Value, json};

use crate::{Object, edit, extend_list, object};

const ORIGIN: Origin = Origin::Automatic("what the profile provisions");

/// Claude's lists of what is installed, and the table in each that has the entries.
const LISTS: [(&str, Option<&str>); 2] = [
    ("plugins/installed_plugins.json", Some("plugins")),
    ("plugins/known_marketplaces.json", None),
];

/// The arguments of each run of Claude that installs what is `wanted`, in order.
pub(crate) fn steps(wanted: &Claude, marketplaces: &[OsString]) -> Vec<Vec<OsString>> {
    let step = |words: &[&str], last: OsString| {
        words.iter().map(OsString::from).chain(["--".into(), last]).collect()
    };
    let mut plugins: Vec<_> = wanted.plugins.iter().chain(&wanted.channels).collect();
    plugins.sort();
    plugins.dedup();
    let added =
        marketplaces.iter().map(|source| step(&["plugin", "marketplace", "add"], source.clone()));
    added
        .chain(
            plugins
                .into_iter()
                .map(|plugin| step(&["plugin", "install"], plugin.to_string().into())),
        )
        .collect()
}

/// Shows what was installed in `directory`, listed beside the user's own plugins from `own`.
pub(crate) fn show(directory: &Path, own: Option<&Path>, inside: &Path, view: &mut View<'_>) {
    view.show_own(&directory.join("plugins"), &ORIGIN);
    for (name, table) in LISTS {
        let mut list =
            object(&own.and_then(|own| view.read_for_copy(&own.join(name))).unwrap_or_default());
        let mut added = object(&view.fs_cache.read(&directory.join(name)).unwrap_or_default());
        // A marketplace that is a directory is used where it is.
        let places =
            added.values().filter_map(|entry| entry["installLocation"].as_str().map(PathBuf::from));
        places.collect::<Vec<_>>().iter().for_each(|place| drop(view.show_if_safe(place, &ORIGIN)));
        if let Some((table, Value::Object(entries))) =
            table.and_then(|table| added.remove_entry(table))
        {
            edit(&mut list, &table, |all| all.extend(entries));
        }
        list.extend(added);
        view.supply(&inside.join(name), Value::from(list).to_string(), &ORIGIN);
    }
}

/// The settings that hold for this session alone.
pub(crate) fn settings(wanted: &Claude) -> Object {
    let mut settings = Object::new();
    for plugin in wanted.enable_plugins.iter().chain(&wanted.channels) {
        edit(&mut settings, "enabledPlugins", |enabled| {
            enabled.insert(plugin.to_string(), true.into())
        });
    }
    settings.extend((!wanted.hooks.is_empty()).then(|| ("hooks".into(), json!(wanted.hooks))));
    settings
}

pub(crate) fn arguments(wanted: &Claude) -> impl Iterator<Item = OsString> {
    wanted.channels.iter().map(|plugin| format!("--channels=plugin:{plugin}").into())
}

/// The profile's managed settings. An administrator's own take their place, key by key.
pub(crate) fn managed_settings(wanted: &Claude) -> Object {
    let mut settings = json!(wanted.managed_settings).as_object().cloned().unwrap_or_default();
    for (plugin, marketplace) in wanted.channels.iter().map(|channel| channel.parts()) {
        settings.entry("channelsEnabled").or_insert(true.into());
        extend_list(
            &mut settings,
            "allowedChannelPlugins",
            [json!({ "marketplace": marketplace, "plugin": plugin })],
        );
    }
    settings
}
