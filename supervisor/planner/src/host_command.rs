//! Commands that the worker is to run unconfined, as to get a credential.
//!
//! They start in an empty directory, and nothing that the session can write is on their PATH or
//! their command line.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use pinfold_policy::{Access, Caller, Entry, FsCache, Kind, Refusal, Variables, View};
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
            Err(_) => fs_cache.leads_into(view.writable(), path),
        };
        let writable = Writable { home: &caller.home, roots: view.writable(), is_tainted };
        let variables = caller.variables.clone();
        let command = Self { words, variables, directory: repo_state.directory.join("empty") };
        command.without(&writable).map_err(|path| {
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
    pub fn kept_from(
        &self,
        roots: &[PathBuf],
        caller: &Caller,
        fs_cache: &FsCache<'_>,
    ) -> Result<Self, PathBuf> {
        let is_tainted = |path: &Path| fs_cache.leads_into(roots, path);
        let writable = Writable { home: &caller.home, roots, is_tainted };
        // With that directory gone from its PATH, it would fail later, or run another program.
        let search = self.search_path();
        let mut named = self.words.iter().flat_map(|word| writable.paths_in(word, &search));
        match named.find(|path| is_tainted(path) && fs_cache.resolve(path).is_ok()) {
            Some(path) => Err(path),
            None => self.clone().without(&writable),
        }
    }

    /// Removes what is `writable` from its variables. The error is such a path on its command line.
    fn without(mut self, writable: &Writable<'_, impl Fn(&Path) -> bool>) -> Result<Self, PathBuf> {
        let mut search = self.search_path();
        search.retain(|directory| !(writable.is_tainted)(directory));
        let tainted_in = |text: &OsStr| {
            writable.paths_in(text, &search).into_iter().find(|path| (writable.is_tainted)(path))
        };
        if let Some(path) = self.words.iter().find_map(|word| tainted_in(word)) {
            return Err(path);
        }
        // A variable can name such a path too, as PYTHONPATH or NODE_OPTIONS may.
        self.variables.retain(|_, value| {
            !value.as_encoded_bytes().contains(&b'/') || tainted_in(value).is_none()
        });
        self.variables.insert("PATH".into(), std::env::join_paths(&search).unwrap_or_default());
        Ok(self)
    }

    fn search_path(&self) -> Vec<PathBuf> {
        let path = self.variables.get(OsStr::new("PATH"));
        let directories = path.into_iter().flat_map(std::env::split_paths);
        directories.filter(|directory| directory.is_absolute()).collect()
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

/// What a session can write.
struct Writable<'a, F> {
    home: &'a Path,
    roots: &'a [PathBuf],
    is_tainted: F,
}

impl<F> Writable<'_, F> {
    /// Whatever a shell might take `text` to name: a path, or a program in one of the directories to `search`.
    fn paths_in(&self, text: &OsStr, search: &[PathBuf]) -> Vec<PathBuf> {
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
        // A workspace's name may have a space in it.
        let written_out =
            self.roots.iter().filter(|root| text.contains(&format!("{}/", root.display())));
        named.chain(written_out.cloned()).collect()
    }
}
