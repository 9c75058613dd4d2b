//! The main checkout's local settings, which Claude reads in a linked work tree too.
//!
//! A session does not see that checkout. It gets the file's rules alone, since the rest may hold
//! secrets.

use std::path::Path;

use pinfold_agent::Project;
use pinfold_policy::secrets::holds_secret;
use pinfold_policy::{Origin, View, printable};
use serde_json::Value;

use crate::settings::{LOCAL_SETTINGS, Settings};
use crate::{Object, edit, merge};

const IN_PERMISSIONS: [&str; 5] =
    ["allow", "ask", "deny", "disableAutoMode", "disableBypassPermissionsMode"];
const AT_THE_TOP: [&str; 7] = [
    "$schema",
    "deniedMcpServers",
    "disableAllHooks",
    "disabledMcpjsonServers",
    "enableAllProjectMcpServers",
    "enabledMcpjsonServers",
    "permissions",
];

/// These tools' rules name paths.
const FILE_TOOLS: [&str; 6] = ["Edit", "Glob", "Grep", "NotebookEdit", "Read", "Write"];

pub(crate) struct Rules<'a> {
    project: Project<'a>,
    settings: Object,
}

impl<'a> Rules<'a> {
    /// Returns `None` if the session sees the file itself, or there is none. Whatever else the file
    /// has is named in `left`.
    pub(crate) fn read(
        project: Project<'a>,
        view: &View<'_>,
        left: &mut Vec<String>,
    ) -> Option<Self> {
        let path = project.main_checkout.join(LOCAL_SETTINGS);
        if project.main_checkout == project.workspace || view.shows(&path) {
            return None;
        }
        view.fs_cache.resolve(&path).ok()?;
        let shown = view.caller.show(&path);
        let mut settings = match view.fs_cache.read(&path).map(|file| Settings::parse(&file, true))
        {
            Ok(Settings { all, is_broken: false, .. }) => all,
            _ => {
                left.push(format!("{shown}, which cannot be read as JSON"));
                return None;
            }
        };
        let mut others = keep(&mut settings, &AT_THE_TOP);
        edit(&mut settings, "permissions", |permissions| {
            others.extend(keep(permissions, &IN_PERMISSIONS));
            // An answer has the whole command that was asked about. Without it, Claude asks again.
            if let Some(Value::Array(allowed)) = permissions.get_mut("allow") {
                allowed.retain(|rule| rule.as_str().is_some_and(|rule| !holds_secret(rule)));
            }
        });
        if !others.is_empty() {
            left.push(format!("{:.200}, in {shown}", printable(&others.join(", "))));
        }
        Some(Self { project, settings })
    }

    /// Shows them at the file's own path, where they mean exactly what they do outside.
    pub(crate) fn supply(self, view: &mut View<'_>) {
        let origin = Origin::Automatic("the rules in your main checkout's local settings");
        let path = self.project.main_checkout.join(LOCAL_SETTINGS);
        view.supply(&path, format!("{:#}\n", Value::from(self.settings)), &origin);
    }

    /// Adds them to the user's settings, for a session that has no mounts.
    pub(crate) fn add_to(self, users: &mut Object) {
        let Self { project, mut settings } = self;
        edit(&mut settings, "permissions", |permissions| {
            for rules in permissions.values_mut().filter_map(Value::as_array_mut) {
                let texts = rules.iter().filter_map(Value::as_str);
                *rules = texts.flat_map(|rule| anchored(rule, project)).map(Value::from).collect();
            }
        });
        merge(users, settings);
    }
}

/// Removes all but `keys`, and returns the names of what it removed.
fn keep(settings: &mut Object, keys: &[&str]) -> Vec<String> {
    let removed = settings.keys().filter(|key| !keys.contains(&key.as_str())).cloned().collect();
    settings.retain(|key, _| keys.contains(&key.as_str()));
    removed
}

/// What one leading slash stands for depends on the file that a rule is in. Two stand for the root.
fn anchored(rule: &str, project: Project<'_>) -> Vec<String> {
    match rule.split_once("(/") {
        Some((tool, path)) if FILE_TOOLS.contains(&tool) && !path.starts_with('/') => {
            let at = |root: &Path| format!("{tool}(/{}/{path}", root.display());
            vec![at(project.start), at(project.workspace)]
        }
        _ => vec![rule.into()],
    }
}
