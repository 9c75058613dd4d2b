//! Checking that a resumed conversation gets the workspace, profile and manifest that it had.
//!
//! The earlier turns could write in the workspace, so nothing is looked up from there again.

use std::path::Path;

use pinfold_policy::profile::{Catalog, LayerSource};
use pinfold_policy::{FsCache, Refusal, printable};
use pinfold_protocol::Context;
use pinfold_records::Start;
use pinfold_workspace::HostFiles;

use crate::worker::Worker;

/// Returns where the profile is to be read from, or nothing if its name is enough. With
/// `keeps_manifest`, the request names no other. Blocks.
pub(super) fn check(
    worker: &Worker,
    context: Option<Context>,
    earlier: &Start,
    keeps_manifest: bool,
) -> Result<Vec<LayerSource>, Refusal> {
    let fs_cache = FsCache::new(&HostFiles);
    require_real("workspace", Path::new(&earlier.workspace.0), &fs_cache)?;
    if keeps_manifest && let Some(manifest) = &earlier.manifest {
        require_real("manifest", Path::new(&manifest.path.0), &fs_cache)?;
    }
    if !earlier.profile_sources.is_empty() || !Catalog::is_path(&earlier.profile) {
        return Ok(earlier.profile_sources.clone());
    }

    // An older release recorded only what was typed.
    let unknown = |why: &str| {
        Refusal::new(
            format!(
                "cannot resume session {}: an older pinfold recorded its profile only as `{}`, {why}",
                earlier.id,
                printable(&earlier.profile)
            ),
            "start a new conversation with that profile",
        )
    };
    let typed = Path::new(&earlier.profile);
    if !typed.is_absolute() && !typed.starts_with("~") {
        return Err(unknown("a relative path"));
    }
    let caller = worker.services.caller(&worker.services.context(context, None), &fs_cache)?;
    let found = fs_cache.resolve(&caller.absolute(typed, Path::new("/")));
    if found.is_ok_and(|found| !found.hops.is_empty()) {
        return Err(unknown("and a link on that path may lead elsewhere by now"));
    }
    Ok(Vec::new())
}

/// `recorded` was a real path when it was recorded.
fn require_real(what: &str, recorded: &Path, fs_cache: &FsCache<'_>) -> Result<(), Refusal> {
    if fs_cache.locate(recorded) == recorded {
        return Ok(());
    }
    let shown = printable(&recorded.to_string_lossy());
    Err(Refusal::new(
        format!("the {what} {shown} is now reached through a link"),
        "put it back, or start a new conversation",
    ))
}
