//! Commands that the worker is to run unconfined, as to get a credential.
//!
//! They start in an empty directory, and nothing that the session can write is on their PATH or
//! their command line.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use pinfold_policy::{Access, Entry, FsCache, Kind, Refusal, Variables, View};
use pinfold_records::RepoState;

#[derive(Clone)]
pub struct HostCommand {
    pub words: Vec<OsString>,
    pub variables: Variables,
    pub directory: PathBuf,
    /// What `~` means in its words.
    pub home: PathBuf,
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
            Err(_) => fs_cache.leads_into(view.writable(), path),
        };
        let command = Self {
            words,
            variables: caller.variables.clone(),
            directory: repo_state.directory.join("empty"),
            home: caller.home.clone(),
        };
        command.without_tainted_paths(view.writable(), is_tainted).map_err(|path| {
            Refusal::new(
                format!(
                    "will not use {} to get a credential: the session could change it",
                    caller.show(&path)
                ),
                "move it out of the workspace",
            )
        })
    }

    /// The command as it may be run while a session can also write the real paths `roots`. The error is a path
    /// there that it cannot do without.
    pub fn checked_against(
        &self,
        roots: &[PathBuf],
        fs_cache: &FsCache<'_>,
    ) -> Result<Self, PathBuf> {
        let is_tainted = |path: &Path| fs_cache.leads_into(roots, path);
        // With that directory gone from its PATH, it would fail later, or run another program.
        let search = self.search_path();
        let mut named = self.words.iter().flat_map(|word| self.paths_in(word, &search, roots));
        match named.find(|path| is_tainted(path) && fs_cache.resolve(path).is_ok()) {
            Some(path) => Err(path),
            None => self.without_tainted_paths(roots, is_tainted),
        }
    }

    /// The command with no tainted path in its variables. The error is such a path on its command line.
    fn without_tainted_paths(
        &self,
        roots: &[PathBuf],
        is_tainted: impl Fn(&Path) -> bool,
    ) -> Result<Self, PathBuf> {
        let mut search = self.search_path();
        search.retain(|directory| !is_tainted(directory));
        let tainted_in = |text: &OsStr| {
            self.paths_in(text, &search, roots).into_iter().find(|path| is_tainted(path))
        };
        if let Some(path) = self.words.iter().find_map(|word| tainted_in(word)) {
            return Err(path);
        }
        // A variable can name such a path too, as PYTHONPATH or NODE_OPTIONS may.
        let mut safe = self.clone();
        safe.variables.retain(|_, value| {
            !value.as_encoded_bytes().contains(&b'/') || tainted_in(value).is_none()
        });
        safe.variables.insert("PATH".into(), std::env::join_paths(&search).unwrap_or_default());
        Ok(safe)
    }

    fn search_path(&self) -> Vec<PathBuf> {
        let path = self.variables.get(OsStr::new("PATH"));
        let directories = path.into_iter().flat_map(std::env::split_paths);
        directories.filter(|directory| directory.is_absolute()).collect()
    }

    /// Whatever a shell might take `text` to name: a path, or a program in one of the directories to `search`.
    fn paths_in(&self, text: &OsStr, search: &[PathBuf], roots: &[PathBuf]) -> Vec<PathBuf> {
        let home = format!("{}/", self.home.display());
        let text = text.to_string_lossy().replace(['"', '\'', '\\'], "");
        let text = text.replace("${HOME}/", &home).replace("$HOME/", &home).replace("~/", &home);
        let words = text
            .split([' ', '\n', '=', ':', ';', '|', '&', '<', '(', ')', '`'])
            .filter(|word| !word.is_empty());
        let named = words.flat_map(|word| {
            if word.contains('/') {
                return vec![self.home.join(word)];
            }
            search.iter().map(|directory| directory.join(word)).collect()
        });
        // One of the writable `roots` may have a space in its name.
        let written_out =
            roots.iter().filter(|root| text.contains(&format!("{}/", root.display())));
        named.chain(written_out.cloned()).collect()
    }
}

/// The host's files and directories whose content a session with these `entries` can change.
pub fn writable_roots(entries: &[Entry]) -> Vec<PathBuf> {
    let binds = entries.iter().filter_map(Entry::bind);
    let writable = binds.filter(|bind| {
        bind.access == Access::Write
            && bind.layer.is_none()
            && matches!(bind.kind, Kind::Directory | Kind::File)
    });
    writable.map(|bind| bind.source.clone()).collect()
}
