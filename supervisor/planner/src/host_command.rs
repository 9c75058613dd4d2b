//! Commands that the worker is to run unconfined, as to get a credential.
//!
//! They start in an empty directory, and nothing that the session can write is on their PATH or
//! their command line.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use pinfold_agent::KeyHelper;
use pinfold_policy::{Access, Caller, Entry, FsCache, Kind, Refusal, Variables, View, printable};
use pinfold_records::RepoState;

use crate::account_variables;

#[derive(Clone)]
pub struct HostCommand {
    pub words: Vec<OsString>,
    pub variables: Variables,
    /// Those of its variables without which it might use another account.
    pub account_variables: Vec<OsString>,
    pub directory: PathBuf,
    /// What `~` means in its words.
    pub home: PathBuf,
}

/// A path that a session could change, and that a command cannot do without.
struct NeededPath {
    path: PathBuf,
    /// The variable that names it, if the command line does not.
    variable: Option<OsString>,
}

impl HostCommand {
    /// For a command that pinfold has chosen, such as the agent's own program.
    pub(crate) fn new(
        words: Vec<OsString>,
        view: &View<'_>,
        repo_state: &RepoState,
    ) -> Result<Self, Refusal> {
        Self::unchecked(words, view.caller, repo_state).checked_in(view)
    }

    /// For a command that the user or a profile has chosen to print a credential. It also gets the variables
    /// `of_the_agent`, as it would from the agent's settings outside.
    pub(crate) fn helper(
        words: Vec<OsString>,
        of_the_agent: Variables,
        view: &View<'_>,
        repo_state: &RepoState,
    ) -> Result<Self, Refusal> {
        let mut command = Self::unchecked(words, view.caller, repo_state);
        command.variables.extend(of_the_agent);
        // What a session wrote must not decide this, so the files are those that the command finds once it is checked.
        let checked = command.checked_in(view)?;
        let search = checked.search_path();
        let paths_in = |text: &str| checked.paths_in(text.as_ref(), &search, &[]);
        command.account_variables =
            account_variables::among(&command.variables, &command.words, &search, &paths_in, view);
        command.checked_in(view)
    }

    fn unchecked(words: Vec<OsString>, caller: &Caller, repo_state: &RepoState) -> Self {
        Self {
            words,
            variables: caller.variables.clone(),
            account_variables: Vec::new(),
            directory: repo_state.directory.join("empty"),
            home: caller.home.clone(),
        }
    }

    fn checked_in(&self, view: &View<'_>) -> Result<Self, Refusal> {
        let is_tainted = |path: &Path| match view.fs_cache.resolve(path) {
            Ok(found) => view.is_tainted(&found),
            // The session could yet make it, or replace a link on the way.
            Err(_) => view.fs_cache.leads_into(view.writable(), path),
        };
        self.without_tainted_paths(view.writable(), is_tainted).map_err(|needed| {
            let mut refusal = could_be_changed(&needed.path, view.caller);
            if let Some(name) = needed.variable {
                refusal.fix +=
                    &format!("; or unset {} to use your default account", name.display());
            }
            refusal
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
            None => self.without_tainted_paths(roots, is_tainted).map_err(|needed| needed.path),
        }
    }

    /// The command with no tainted path in its variables.
    fn without_tainted_paths(
        &self,
        roots: &[PathBuf],
        is_tainted: impl Fn(&Path) -> bool,
    ) -> Result<Self, NeededPath> {
        let mut search = self.search_path();
        search.retain(|directory| !is_tainted(directory));
        let tainted_in = |text: &OsStr| {
            self.paths_in(text, &search, roots).into_iter().find(|path| is_tainted(path))
        };
        if let Some(path) = self.words.iter().find_map(|word| tainted_in(word)) {
            return Err(NeededPath { path, variable: None });
        }
        // A variable can name such a path too, as PYTHONPATH or NODE_OPTIONS may.
        let mut safe = self.clone();
        let with_paths =
            self.variables.iter().filter(|(_, value)| value.as_encoded_bytes().contains(&b'/'));
        for (name, value) in with_paths {
            let Some(path) = tainted_in(value) else { continue };
            if self.account_variables.contains(name) {
                return Err(NeededPath { path, variable: Some(name.clone()) });
            }
            safe.variables.remove(name);
        }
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

/// The worker never gives a helper a project's variables, which are `missed`, each with the name of its file. Without
/// one that it reads, the helper would use another account than it does outside.
pub(crate) fn refuse_if_helper_misses_its_account(
    helper: KeyHelper,
    missed: &[(String, String)],
    view: &View<'_>,
    repo_state: &RepoState,
) -> Result<(), Refusal> {
    if missed.is_empty() {
        return Ok(());
    }
    let names = missed.iter().map(|(name, _)| (name.into(), OsString::new()));
    let names = names.filter(|(name, _): &(OsString, _)| name != "PATH").collect();
    let needed = HostCommand::helper(helper.command, names, view, repo_state)?.account_variables;
    let Some((name, file)) = missed.iter().find(|(name, _)| needed.contains(&name.into())) else {
        return Ok(());
    };
    let (helper, name) = (helper.name, printable(name));
    Err(Refusal::new(
        format!(
            "your {helper} would run without {name} from {file}, since a project could choose it"
        ),
        "if that value is yours, export it in your shell, and leave it out of your own settings; if not, remove it from that file",
    ))
}

pub(crate) fn could_be_changed(path: &Path, caller: &Caller) -> Refusal {
    Refusal::new(
        format!(
            "will not use {} to get a credential: the session could change it",
            caller.show(path)
        ),
        "move it out of the workspace, and out of what `pinfold allow --list` or --write lets the session write",
    )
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
