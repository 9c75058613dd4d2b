//! Commands that the worker is to run unconfined, as to get a credential.
//!
//! They start in an empty directory, and nothing that the session can write is on their PATH or
//! their command line.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use pinfold_policy::{Refusal, Variables, View};
use pinfold_records::RepoState;

#[derive(Clone)]
pub struct HostCommand {
    pub words: Vec<OsString>,
    pub variables: Variables,
    pub directory: PathBuf,
}

impl HostCommand {
    pub(crate) fn new(
        words: Vec<OsString>,
        view: &View<'_>,
        repo_state: &RepoState,
    ) -> Result<Self, Refusal> {
        let (caller, fs_cache) = (view.caller, view.fs_cache);
        let is_tainted = |path: &Path| match fs_cache.resolve(path) {
            Ok(found) => view.is_tainted(&found),
            // The session could yet make it, or replace a link on the way.
            Err(_) => fs_cache.places_on_the_way(path).iter().any(|place| view.is_writable(place)),
        };
        let search = caller.variable("PATH").into_iter().flat_map(std::env::split_paths);
        let search: Vec<PathBuf> =
            search.filter(|directory| directory.is_absolute() && !is_tainted(directory)).collect();
        // Whatever a shell might take `text` to name: a path, or a program on PATH.
        let tainted_in = |text: &OsStr| {
            let home = format!("{}/", caller.home.display());
            let text = text.to_string_lossy().replace(['"', '\'', '\\'], "");
            let text =
                text.replace("${HOME}/", &home).replace("$HOME/", &home).replace("~/", &home);
            let words = text
                .split([' ', '\n', '=', ':', ';', '|', '&', '<', '(', ')', '`'])
                .filter(|w| !w.is_empty());
            let named = words.flat_map(|word| {
                if word.contains('/') {
                    return vec![caller.home.join(word)];
                }
                search.iter().map(|directory| directory.join(word)).collect()
            });
            // A workspace's name may have a space in it.
            let written_out = view
                .writable()
                .iter()
                .filter(|root| text.contains(&format!("{}/", root.display())));
            named.chain(written_out.cloned()).find(|path| is_tainted(path))
        };
        if let Some(path) = words.iter().find_map(|word| tainted_in(word)) {
            return Err(Refusal::new(
                format!(
                    "will not use {} to get a credential: the session could change it",
                    caller.show(&path)
                ),
                "move it out of the workspace",
            ));
        }

        // A variable can name such a path too, as PYTHONPATH or NODE_OPTIONS may.
        let mut variables = caller.variables.clone();
        variables.retain(|_, value| {
            !value.as_encoded_bytes().contains(&b'/') || tainted_in(value).is_none()
        });
        variables.insert("PATH".into(), std::env::join_paths(&search).unwrap_or_default());
        Ok(Self { words, variables, directory: repo_state.directory.join("empty") })
    }
}
