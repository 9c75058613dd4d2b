//! Finding the agent's program, which must be one that no session could have written.

use std::path::{Path, PathBuf};

use crate::profile::Agent;
use crate::{Refusal, Resolved, View};

/// The end of the path of the directory whose scripts make each agent's own name run it confined.
const SHIMS: &str = "pinfold/shim";

/// Finds the program that the caller typed as `typed`: a bare name or a path.
///
/// Returns `None` if it is not installed at all.
pub fn find(typed: &Path, agent: &Agent, view: &View<'_>) -> Result<Option<Resolved>, Refusal> {
    let caller = view.caller;
    let fs_cache = view.fs_cache;
    let allowed: Vec<PathBuf> = (agent.directories.iter())
        .flat_map(|pattern| pattern.paths(caller, Path::new("/"), fs_cache).into_iter().rev())
        .filter_map(|directory| Some(fs_cache.resolve(&directory).ok()?.real))
        .collect();
    let candidates: Vec<PathBuf> = if typed.components().count() > 1 {
        vec![caller.absolute(typed, &caller.directory)]
    } else {
        // PATH only chooses among the allowed directories.
        caller.search_path().chain(allowed.iter().cloned()).map(|d| d.join(typed)).collect()
    };

    let mut first_objection = None;
    for candidate in candidates {
        let Some(found) = fs_cache.resolve(&candidate).ok().filter(|f| {
            f.status.is_executable() && !f.real.parent().is_some_and(|it| it.ends_with(SHIMS))
        }) else {
            continue;
        };
        let directory = fs_cache.locate(candidate.parent().unwrap_or(&candidate));
        let why = if view.is_tainted(&found) {
            "a session could have written it"
        } else if !allowed.contains(&directory) {
            "it is not in one of the profile's program directories"
        } else {
            return Ok(Some(found));
        };
        first_objection.get_or_insert(Refusal::new(
            format!("will not run {} as the agent: {why}", caller.show(&candidate)),
            "install it outside the project, with a link to it in ~/.local/bin or /usr/local/bin",
        ));
    }
    first_objection.map_or(Ok(None), Err)
}
