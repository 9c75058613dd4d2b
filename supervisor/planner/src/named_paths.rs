//! The paths that the caller names in the agent's own flags. Each is a grant, as with `--read` or `--write`.

use std::path::Path;

use pinfold_agent::{NamedPath, PathUse, names_a_descriptor};
use pinfold_policy::{Access, Origin, Refusal, View};

pub(crate) const AGENTS_FLAG: Origin = Origin::Option("a flag of the agent's");

/// `start` is where the agent starts.
pub(crate) fn grant(named: &[NamedPath], start: &Path, view: &mut View<'_>) -> Result<(), Refusal> {
    for NamedPath { path, used } in named {
        let path = view.caller.absolute(path, start);
        if names_a_descriptor(&path) {
            continue;
        }
        let real = view.fs_cache.locate(&path);
        let exists = view.fs_cache.status(&real).is_ok();
        if view.is_writable(&real) || (view.is_system(&real) && *used == PathUse::Input) {
            // A grant would take a file's mask away. Only a link on the way may be missing.
            view.show_if_safe(&path, &AGENTS_FLAG);
        } else if exists {
            let access = match used {
                PathUse::Input => Access::Read,
                PathUse::Output => Access::Write,
                PathUse::Work => view.work,
            };
            view.add_grant(&path, access, &AGENTS_FLAG)?;
        } else if *used == PathUse::Output {
            return Err(Refusal::new(
                format!("the session cannot create {} ({AGENTS_FLAG})", view.caller.show(&path)),
                "name a file in the workspace, or create that one first",
            ));
        }
    }
    Ok(())
}
