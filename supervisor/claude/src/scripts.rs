//! The user's own scripts that their hooks, status line and MCP servers run.

use std::path::{Path, PathBuf};

use pinfold_policy::{Kind, Origin, View};
use pinfold_workspace::autorun::{show_its_environment, show_what_it_loads};
use serde_json::Value;

use crate::Object;

const ORIGIN: Origin = Origin::Automatic("a script that your Claude set-up runs");

const SCRIPT_ENDINGS: [&str; 8] = ["cjs", "jar", "js", "mjs", "py", "rb", "sh", "ts"];

/// Shows each script that one of `words` names. Returns the paths that stay hidden: any other file
/// or directory on a command line is data, and only the user can grant it.
pub(crate) fn offer<'a>(view: &mut View<'_>, words: impl Iterator<Item = &'a str>) -> Vec<String> {
    let caller = view.caller;
    let mut hidden = Vec::new();
    for word in words.map(|word| word.replace(['"', '\''], "")) {
        let in_home =
            ["~/", "$HOME/", "${HOME}/"].iter().find_map(|start| word.strip_prefix(start));
        let path = in_home.map_or_else(|| PathBuf::from(&word), |rest| caller.home.join(rest));
        if path.starts_with(&caller.home) {
            show_its_environment(&path, &ORIGIN, view);
        }
        let found = view.fs_cache.resolve(&path).ok().filter(|found| {
            let is_own = found.real.starts_with(&caller.home) || found.status.kind == Kind::File;
            path.is_absolute()
                && is_own
                && !view.is_system(&found.real)
                && !view.is_writable(&found.real)
        });
        let Some(found) = found else { continue };
        let runs =
            found.status.is_executable() || (found.status.kind == Kind::File && is_script(&path));
        if !runs || view.show_if_safe(&path, &ORIGIN).is_none() {
            hidden.push(caller.show(&found.real));
        } else if !show_what_it_loads(&found.real, &ORIGIN, view) {
            hidden.extend(found.real.parent().map(|directory| caller.show(directory)));
        }
    }
    hidden
}

/// Shows the scripts that some settings run. What they name and stays hidden is added to `left`.
pub(crate) fn offer_for_settings(view: &mut View<'_>, settings: &Object, left: &mut Vec<String>) {
    let mut words = Vec::new();
    settings.values().for_each(|value| words_of_commands(value, &mut words));
    for path in offer(view, words.into_iter()) {
        left.push(format!(
            "{path}, which a hook, the status line or a server names; use --read {path}"
        ));
    }
    let directories = settings.get("permissions").map(|it| &it["additionalDirectories"]);
    for named in
        directories.and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str)
    {
        let path = view.caller.absolute(Path::new(named), Path::new("/"));
        let found = view.fs_cache.resolve(&path).ok().filter(|_| named.starts_with(['/', '~']));
        if found.is_some_and(|found| !view.shows(&found.real)) {
            let path = view.caller.show(&path);
            left.push(format!("{path}, in additionalDirectories; use --add-dir {path}"));
        }
    }
}

/// The words of every `command` and its `args`, at any depth.
fn words_of_commands<'a>(value: &'a Value, words: &mut Vec<&'a str>) {
    let arguments = value["args"].as_array().into_iter().flatten().filter_map(Value::as_str);
    if let Some(command) = value["command"].as_str() {
        words.extend(command.split_whitespace().chain(arguments));
    }
    let members = value.as_object().into_iter().flat_map(Object::values);
    for inner in value.as_array().into_iter().flatten().chain(members) {
        words_of_commands(inner, words);
    }
}

fn is_script(path: &Path) -> bool {
    path.extension().is_some_and(|ending| SCRIPT_ENDINGS.iter().any(|known| ending == *known))
}
