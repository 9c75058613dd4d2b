//! Sending what a session installs for its user to the private home, since the toolchains are read-only.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use pinfold_policy::profile::{SettingsFormat, Tool};
use pinfold_policy::{Origin, printable};

use crate::context::Context;
use crate::files;

const ORIGIN: Origin = Origin::Automatic("where a session installs its own tools");

/// It is relative to the private home.
const ROOT: &str = ".local/pinfold";

const README: &str =
    "Sessions of this repository install their own tools here. Nothing outside sees them.\n";

/// A session chooses how many programs there are, so only this many are compared with the user's.
const MOST_COMPARED: usize = 200;

pub(crate) fn redirect(context: &mut Context<'_, '_>, tools: &BTreeMap<&str, Tool>) {
    let in_the_view = context.view.caller.home.join(ROOT);
    if context.view.is_writable(&in_the_view) || may_install_on_the_host(context) {
        return;
    }
    let root = context.session.home.join(ROOT);
    for (name, tool) in tools {
        if let Some(file) = obstacle(context, tool) {
            context.view.tell_once(format!(
                "sessions cannot make global installs with {}: it would no longer read {}\n  \
                 move those settings to your own file of settings",
                printable(name),
                context.view.caller.show(&file)
            ));
            continue;
        }
        for (variable, within) in &tool.installs {
            let variable = variable.as_str();
            if context.has_variable(variable) {
                continue;
            }
            let place: PathBuf = root.join(within).components().collect();
            context.variables.insert(variable.into(), place.into());
            match variable {
                "NPM_CONFIG_PREFIX" => copy_npms_global_file(context, tool, &in_the_view),
                "GEM_HOME" => keep_the_users_gems(context),
                _ => {}
            }
        }
    }
    // npx fails if its prefix has no `lib`.
    context.view.supply(&in_the_view.join("lib/README"), README, &ORIGIN);
    note_hidden_programs(context, &root);
    // It comes last, so that nothing there takes the place of the agent, or of what the agent runs.
    let path = context.variables.entry("PATH".into()).or_default();
    *path = [path, root.join("bin").as_os_str()].join(OsStr::new(":"));
}

/// Whether the user has granted a directory on PATH for writing, and so wants installs to go there.
fn may_install_on_the_host(context: &Context<'_, '_>) -> bool {
    let view = &context.view;
    let granted = view.granted_for_writing();
    !granted.is_empty()
        && view.caller.search_path().any(|directory| {
            let real = view.fs_cache.locate(&directory);
            granted.iter().any(|root| real.starts_with(root))
        })
}

fn obstacle(context: &Context<'_, '_>, tool: &Tool) -> Option<PathBuf> {
    let view = &context.view;
    let patterns = tool.installs_unless.iter();
    let mut paths = patterns.flat_map(|it| it.paths(view.caller, Path::new("/"), view.fs_cache));
    paths.find(|path| view.fs_cache.resolve(path).is_ok_and(|found| view.shows(&found.real)))
}

/// npm reads `etc/npmrc` under its prefix, which is by default the install of Node.
fn copy_npms_global_file(context: &mut Context<'_, '_>, tool: &Tool, root: &Path) {
    let view = &context.view;
    let of_node = || {
        let mut candidates = view.caller.search_path().map(|directory| directory.join("node"));
        let (named, found) =
            candidates.find_map(|path| view.fs_cache.resolve(&path).ok().map(|it| (path, it)))?;
        // Homebrew's prefix is above the link, and not above the program.
        let prefixes = [&found.real, &named].map(|node| node.ancestors().nth(2));
        let mut files = prefixes.into_iter().flatten().map(|prefix| prefix.join("etc/npmrc"));
        files.find(|file| view.fs_cache.resolve(file).is_ok())
    };
    let named = ["npm_config_globalconfig", "NPM_CONFIG_GLOBALCONFIG"]
        .iter()
        .find_map(|name| view.caller.path_variable(name).map(PathBuf::from));
    let of_prefix = context.found.npm_prefix.as_ref().map(|prefix| prefix.join("etc/npmrc"));
    if let Some(file) = named.or(of_prefix).or_else(of_node) {
        files::copy(context, tool, SettingsFormat::Npm, &file, &root.join("etc/npmrc"));
    }
}

/// RubyGems looks in GEM_HOME and GEM_PATH, and in its usual places if GEM_PATH is unset or ends in a colon.
fn keep_the_users_gems(context: &mut Context<'_, '_>) {
    let caller = context.view.caller;
    let own_path = caller.variable("GEM_PATH");
    let of_xdg = caller.path_variable("XDG_DATA_HOME").map(|data| data.join("gem/ruby/*"));
    let of_xdg = of_xdg.iter().flat_map(|pattern| context.view.fs_cache.expand(pattern));
    let mut places: Vec<OsString> =
        caller.variable("GEM_HOME").map(Into::into).into_iter().collect();
    places.extend(of_xdg.map(OsString::from));
    if !places.is_empty() || own_path.is_some() {
        places.push(own_path.unwrap_or_default().into());
        context.variables.entry("GEM_PATH".into()).or_insert(places.join(OsStr::new(":")));
    }
}

/// Tells of each installed program that one of the user's own comes before on PATH.
fn note_hidden_programs(context: &Context<'_, '_>, root: &Path) {
    let view = &context.view;
    let private_home = view.fs_cache.locate(&context.session.private_home);
    let bin = private_home.join(ROOT).join("bin");
    if !view.fs_cache.resolve(&bin).is_ok_and(|found| found.real == bin) {
        return;
    }
    let is_the_users = |name: &&OsString| {
        let mut candidates = view.caller.search_path().map(|directory| directory.join(name));
        candidates.any(|path| view.fs_cache.resolve(&path).is_ok_and(|it| view.shows(&it.real)))
    };
    let listing = view.fs_cache.list(&bin);
    let names = listing.iter().map(|(name, _)| name).take(MOST_COMPARED).filter(is_the_users);
    let mut names: Vec<String> = names.map(|name| printable(&name.to_string_lossy())).collect();
    names.sort();
    names.truncate(8);
    if !names.is_empty() {
        view.tell_once(format!(
            "a session installed its own {}, but yours come first on PATH\n  to use the session's, run it from {}",
            names.join(", "),
            view.caller.show(&root.join("bin"))
        ));
    }
}
