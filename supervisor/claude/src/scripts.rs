//! The user's own scripts that their hooks, status line and MCP servers run.

use std::path::{Path, PathBuf};

use pinfold_policy::{Kind, Origin, View};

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
        }
    }
    hidden
}

fn is_script(path: &Path) -> bool {
    path.extension().is_some_and(|ending| SCRIPT_ENDINGS.iter().any(|known| ending == *known))
}
