//! What git ignores, by the host's own rules. A session's rules must not hide its changes.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

/// Git itself reads a larger file of rules, but no project has one.
const LARGEST_READ: u64 = 1 << 20;

pub(crate) struct Ignored<'a> {
    workspace: &'a Path,
    /// By the directory that has them.
    rules: HashMap<PathBuf, Option<Gitignore>>,
}

impl<'a> Ignored<'a> {
    pub(crate) fn new(workspace: &'a Path) -> Self {
        Self { workspace, rules: HashMap::new() }
    }

    /// The outermost ignored path that is or holds `path`.
    pub(crate) fn around<'p>(&mut self, path: &'p Path, is_directory: bool) -> Option<&'p Path> {
        let workspace = self.workspace;
        let way: Vec<&Path> = path
            .ancestors()
            .take_while(|step| *step != workspace && step.starts_with(workspace))
            .collect();
        way.into_iter().rev().find(|step| self.names(step, is_directory || *step != path))
    }

    /// Whether a rule names `path` itself. The nearest file that has a rule for it decides.
    pub(crate) fn names(&mut self, path: &Path, is_directory: bool) -> bool {
        let workspace = self.workspace;
        let mut above =
            path.ancestors().skip(1).take_while(|directory| directory.starts_with(workspace));
        let verdict = above.find_map(|directory| {
            if !self.rules.contains_key(directory) {
                self.rules.insert(directory.into(), read(directory));
            }
            let matched = self.rules.get(directory)?.as_ref()?.matched(path, is_directory);
            (!matched.is_none()).then(|| matched.is_ignore())
        });
        verdict.unwrap_or(false)
    }
}

/// The rules that one directory adds, if it has any.
pub(crate) fn read(directory: &Path) -> Option<Gitignore> {
    let files = [".git/info/exclude", ".gitignore"]
        .map(|name| pinfold_sys::read_real(&directory.join(name), LARGEST_READ).ok());
    let mut rules = GitignoreBuilder::new(directory);
    for text in files.iter().flatten() {
        for line in String::from_utf8_lossy(text).trim_start_matches('\u{feff}').lines() {
            // A pattern that is not valid matches nothing, as in git.
            let _ = rules.add_line(None, line);
        }
    }
    rules.build().ok().filter(|rules| !rules.is_empty())
}
