//! Every way from a work tree to a program that git would run.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use pinfold_policy::{Files, Kind};

use super::walk::{Interest, Visit, Walk};
use super::{Destinations, Route, Rule, WorkTree};
use crate::HostFiles;
use crate::git::config::{self, Setting};
use crate::git::{as_path, index, keys, path_in, pointer_in};

/// How every name that git runs as a hook begins.
const HOOK_NAMES: [&str; 12] = [
    "pre-",
    "post-",
    "prepare-",
    "commit-msg",
    "applypatch-msg",
    "update",
    "push-to-checkout",
    "proc-receive",
    "reference-transaction",
    "sendemail-validate",
    "fsmonitor-watchman",
    "p4-",
];

/// In a git directory, these hold no other.
const NOT_MODULES: [&str; 5] = ["hooks", "lfs", "logs", "objects", "refs"];

/// Git writes files in these directories, as it does at the top of its own.
const WRITTEN_BY_GIT: [&str; 9] = [
    "info",
    "logs",
    "rebase-apply",
    "rebase-merge",
    "refs",
    "reftable",
    "rr-cache",
    "sequencer",
    "objects/info",
];

/// What has been found and not yet visited.
enum Lead {
    /// A directory that may have a `.git`.
    Tree(PathBuf),
    /// A git directory, and the directory from which git runs its programs.
    Repository(PathBuf, PathBuf),
    /// A directory of git directories, which names with slashes nest.
    Modules(PathBuf),
}

/// The settings that are in force for one repository.
#[derive(Clone, Default)]
struct Settings {
    all: Vec<Setting>,
    /// The files that they could come from, as far as a session can write those.
    files: Vec<PathBuf>,
}

/// Git may be told to look for hooks in a directory that holds much else. This one holds only hooks.
pub(crate) fn is_only_for_hooks(directory: &Path) -> bool {
    directory.file_name().is_some_and(|name| name.to_string_lossy().contains("hook"))
}

/// Whether git may run a file of this name as a hook.
pub(crate) fn is_a_hooks_name(name: &OsStr) -> bool {
    HOOK_NAMES.iter().any(|start| name.as_encoded_bytes().starts_with(start.as_bytes()))
}

impl Walk<'_> {
    pub(super) fn visit_repositories(&mut self, sites: &[PathBuf]) {
        let mut everywhere = Settings::default();
        for path in &self.scope.git_configs {
            self.visit_config(Path::new(&path.0), true, &mut everywhere);
        }
        let named: Vec<PathBuf> =
            self.scope.trees.iter().map(|tree| tree.0.clone().into()).collect();
        let mut leads: Vec<Lead> =
            self.inspector.recorded_trees().into_iter().map(Lead::Tree).collect();
        for site in sites {
            if self.kind(&site.join(".git")).is_some() {
                leads.push(Lead::Tree(site.clone()));
            } else if self.is_a_bare_repository(site) {
                leads.push(Lead::Repository(site.clone(), site.clone()));
            }
        }
        for tree in &named {
            // Editors look for repositories one level down, and run git in each.
            for (name, kind) in self.list(tree).iter() {
                let below = tree.join(name);
                if *kind == Kind::Directory && name != ".git" && self.has_dot_git(&below) {
                    leads.push(Lead::Tree(below));
                }
            }
        }
        leads.extend(named.iter().rev().cloned().map(Lead::Tree));

        while let Some(lead) = leads.pop() {
            match lead {
                Lead::Tree(top) => self.visit_tree(&top, named.contains(&top), &mut leads),
                Lead::Repository(git, top) => {
                    self.visit_repository(&git, &top, &everywhere, &mut leads)
                }
                Lead::Modules(directory) => self.visit_modules(&directory, &mut leads),
            }
        }
    }

    fn is_a_bare_repository(&mut self, directory: &Path) -> bool {
        self.is_file(&directory.join("HEAD"))
            && ["objects", "commondir"]
                .iter()
                .any(|name| self.kind(&directory.join(name)).is_some())
    }

    fn visit_tree(&mut self, top: &Path, is_named: bool, leads: &mut Vec<Lead>) {
        self.tree = None;
        let Some(top) = self.follow(top) else { return };
        if !self.scope.exposes(&top)
            || self.kind(&top) != Some(Kind::Directory)
            || !self.visited.insert(Visit::Tree(top.clone()))
        {
            return;
        }
        let git = self.visit_dot_git(&top);
        if git.is_none() && !is_named {
            return;
        }
        // With a HEAD at its top, git takes the tree itself for a git directory if `.git` is broken.
        let head = top.join("HEAD");
        if self.visit_file(&head, &self.urgent_route(Rule::AbsentOr(None))).is_some()
            || self.inspector.accepted_link(&head).is_some()
        {
            leads.push(Lead::Repository(top.clone(), top.clone()));
        }
        leads.extend(git.clone().map(|git| Lead::Repository(git, top.clone())));
        // A directory that is only on the way to where the session started belongs to the tree around it.
        let around =
            top.ancestors().find_map(|outer| self.trees.get(outer)).filter(|_| git.is_none());
        let tree = around.cloned().unwrap_or(WorkTree { top: top.clone(), git });
        self.tree = Some(tree.clone());
        self.trees.insert(top.clone(), tree);
        self.visit_site(&top, is_named);
    }

    /// Returns the git directory that `.git` is, or points to.
    fn visit_dot_git(&mut self, top: &Path) -> Option<PathBuf> {
        let dot_git = self.follow(&top.join(".git"))?;
        let target = |walk: &mut Self, pointer: &[u8]| walk.follow(&top.join(pointer_in(pointer)?));
        // It may point anywhere that the session can write, since that place is checked itself.
        let allowed = self.read(&dot_git).filter(|pointer| {
            target(self, pointer).is_some_and(|target| self.scope.exposes(&target))
        });
        match self.visit_file(&dot_git, &self.urgent_route(Rule::AbsentOr(allowed))) {
            Some(pointer) => target(self, &pointer),
            None => (self.kind(&dot_git) == Some(Kind::Directory)).then_some(dot_git),
        }
    }

    fn visit_repository(
        &mut self,
        git: &Path,
        top: &Path,
        everywhere: &Settings,
        leads: &mut Vec<Lead>,
    ) {
        if self.kind(git) != Some(Kind::Directory)
            || !self.visited.insert(Visit::Repository { git: git.into(), top: top.into() })
        {
            return;
        }
        self.tree = Some(WorkTree { top: top.into(), git: Some(git.into()) });
        let exact = self.urgent_route(Rule::Exact);
        let mut settings = everywhere.clone();
        let common = self.visit_commondir(git);
        for directory in [git].into_iter().chain(common.as_deref()) {
            self.visit_config(&directory.join("config"), true, &mut settings);
            self.visit_hooks(&directory.join("hooks"), top);
            self.visit_own_files(directory);
            // The old ways to define a remote.
            self.visit_all(&directory.join("remotes"), &exact);
            self.visit_all(&directory.join("branches"), &exact);
            leads.push(Lead::Modules(directory.join("modules")));
            self.visit_worktrees(&directory.join("worktrees"), leads);
        }
        leads.extend(common.map(|common| Lead::Repository(common.clone(), common)));
        self.visit_config(&git.join("config.worktree"), true, &mut settings);
        self.visit_rebase(git);

        let destinations = Destinations::of(&settings.all);
        for file in &settings.files {
            self.inspector.note_destinations(file, &destinations);
        }
        for setting in &settings.all {
            if setting.is("core", "hookspath") {
                for path in keys::readings(setting.bytes()).filter(|path| !path.is_empty()) {
                    self.visit_hooks(&self.absolute(as_path(path), top), top);
                }
            } else if let Some((line, is_urgent)) = keys::command(setting) {
                for line in keys::readings(line) {
                    self.note_scripts_in_line(line, &git.join("config"), top, is_urgent);
                }
            } else if let Some(remote) = keys::local_repository(setting) {
                self.visit_remote(&self.absolute(remote, top), leads);
            }
        }
        // Git takes the name of a remote that is not defined for a path.
        for name in ["origin", "upstream"] {
            self.visit_remote(&top.join(name), leads);
        }
        self.visit_index(git, top, leads);
    }

    /// Git writes through a link among its own files, such as a log, to wherever that leads. It waits for
    /// ever at a FIFO. So both are guarded.
    fn visit_own_files(&mut self, git: &Path) {
        if !self.scope.exposes(git) || !self.visited.insert(Visit::OwnFiles(git.into())) {
            return;
        }
        let route = self.urgent_route(Rule::Exact);
        let mut pending = vec![git.to_owned()];
        pending.extend(WRITTEN_BY_GIT.iter().map(|name| git.join(name)));
        while let Some(directory) = pending.pop() {
            let listed = HostFiles.list(&directory).or_else(|error| match error.kind() {
                ErrorKind::PermissionDenied => {
                    self.inspector.reclaim(&directory).and_then(|()| HostFiles.list(&directory))
                }
                _ => Err(error),
            });
            let Ok(listed) = listed else { continue };
            self.inspector.watch(&directory, Interest::NewEntry);
            for (name, kind) in listed.iter() {
                let path = directory.join(name);
                match kind {
                    Kind::Directory if directory != git => pending.push(path),
                    Kind::Link | Kind::Fifo | Kind::Device if self.scope.exposes(&path) => {
                        self.inspector.guard(&path, &route);
                        self.inspector.inspect(&path, &route);
                    }
                    _ => {}
                }
            }
        }
    }

    /// A new `commondir` is what `git worktree add` writes, or it is a way to another configuration.
    fn visit_commondir(&mut self, git: &Path) -> Option<PathBuf> {
        let is_linked = git.parent().is_some_and(|parent| parent.ends_with("worktrees"));
        let file = self.follow(&git.join("commondir"))?;
        let rule = Rule::AbsentOr(is_linked.then(|| b"../..\n".into()));
        let content = self.visit_file(&file, &self.urgent_route(rule))?;
        self.follow(&git.join(path_in(&content)))
    }

    /// Adds the settings that are in force to `found`, those of included files too.
    fn visit_config(&mut self, path: &Path, is_urgent: bool, found: &mut Settings) {
        // The global files are visited before any tree.
        let own = self.tree.is_some().then_some(path);
        let mut pending = vec![path.to_owned()];
        let mut seen = HashSet::new();
        while let Some(path) = pending.pop() {
            let Some(real) = self.follow(&path) else { continue };
            // An include is relative to the directory that the file was named in.
            let beside = self.follow(path.parent().unwrap_or(&path)).unwrap_or_default();
            if !seen.insert((real.clone(), beside.clone())) {
                continue;
            }
            let route = self.route(Rule::GitConfig { is_shared: own != Some(&real) });
            self.guard_file(&real, &Route { is_urgent, ..route });
            let text = self.accepted_text(&real).unwrap_or_default();
            for setting in config::parse(&text).unwrap_or_default() {
                if setting.is_include() {
                    let paths = keys::readings(setting.bytes());
                    pending.extend(paths.map(|path| self.absolute(as_path(path), &beside)));
                }
                found.all.push(setting);
            }
            found.files.extend(self.scope.exposes(&real).then_some(real));
        }
    }

    /// Git runs them in `top`.
    fn visit_hooks(&mut self, directory: &Path, top: &Path) {
        let Some(real) = self.follow(directory) else { return };
        if !self.visited.insert(Visit::Hooks { directory: real.clone(), top: top.into() }) {
            return;
        }
        let route = self.urgent_route(Rule::Hook);
        let is_exposed = self.scope.exposes(&real);
        if is_exposed && is_only_for_hooks(&real) {
            self.visit_all(&real, &route);
            return self.note_scripts_in_hooks(&real, top);
        }
        let mut names = self.inspector.recorded_names(&real);
        names.extend(self.list(&real).iter().map(|(name, _)| name.clone()));
        if is_exposed {
            self.inspector.guard(&real, &route);
        }
        for name in names {
            if is_a_hooks_name(&name) || is_only_for_hooks(&real) {
                let hook = real.join(name);
                self.visit_all(&hook, &route);
                self.note_scripts_in_hooks(&hook, top);
            }
        }
    }

    /// A hook is often a link to a script in the project, which names others.
    fn note_scripts_in_hooks(&mut self, path: &Path, top: &Path) {
        let mut hooks = self.inspector.recorded_files(path, |it| it.extension().is_none());
        hooks.extend((!self.scope.exposes(path)).then(|| path.to_owned()));
        for hook in hooks {
            if let Some(real) = self.follow(&hook) {
                self.note_scripts_in(&real, Some(top));
            }
        }
    }

    /// These run only if the owner continues a rebase or a cherry-pick that the session left.
    fn visit_rebase(&mut self, git: &Path) {
        self.visit_config(&git.join("sequencer/opts"), false, &mut Settings::default());
        for (name, rule) in [
            ("rebase-merge/strategy", Rule::RebaseStrategy),
            ("rebase-merge/git-rebase-todo", Rule::RebaseSteps),
        ] {
            if let Some(file) = self.follow(&git.join(name)) {
                self.visit_file(&file, &self.route(rule));
            }
        }
    }

    fn visit_index(&mut self, git: &Path, top: &Path, leads: &mut Vec<Lead>) {
        let Some(file) = self.follow(&git.join("index")) else { return };
        if !self.scope.exposes(&file) || !self.is_file(&file) {
            return;
        }
        let summary = index::summarize(&file);
        if summary.incomplete {
            self.inspector.inspect(&file, &self.urgent_route(Rule::Exact));
        }
        leads.extend(summary.gitlinks.iter().map(|path| Lead::Tree(top.join(path))));
    }

    fn visit_modules(&mut self, directory: &Path, leads: &mut Vec<Lead>) {
        self.tree = None;
        let Some(real) = self.follow(directory) else { return };
        if !self.scope.exposes(&real) || !self.visited.insert(Visit::Modules(real.clone())) {
            return;
        }
        let listing = self.list(&real);
        let has = |wanted: &str| {
            listing.iter().any(|(name, kind)| name == wanted && *kind != Kind::Directory)
        };
        let is_repository = has("HEAD") || has("config") || has("commondir");
        for (name, kind) in listing.iter() {
            let is_gits_own = is_repository && NOT_MODULES.iter().any(|own| name == own);
            if *kind != Kind::File && !is_gits_own {
                leads.push(Lead::Modules(real.join(name)));
            }
        }
        leads.extend(is_repository.then(|| Lead::Repository(real.clone(), real)));
    }

    fn visit_worktrees(&mut self, directory: &Path, leads: &mut Vec<Lead>) {
        let Some(real) = self.follow(directory) else { return };
        if !self.scope.exposes(&real) || !self.visited.insert(Visit::LinkedTrees(real.clone())) {
            return;
        }
        for (name, _) in self.list(&real).iter() {
            let git = self.follow(&real.join(name)).filter(|git| self.scope.exposes(git));
            let Some(git) = git else { continue };
            let pointer = self.follow(&git.join("gitdir")).and_then(|file| self.read(&file));
            let dot_git = pointer.map(|pointer| git.join(path_in(&pointer)));
            leads.extend(
                dot_git.as_deref().and_then(Path::parent).map(|top| Lead::Tree(top.into())),
            );
            leads.push(Lead::Repository(git.clone(), git));
        }
    }

    /// Git tries the path as it is, and with `.git` added.
    fn visit_remote(&mut self, path: &Path, leads: &mut Vec<Lead>) {
        let mut suffixed = path.components().collect::<PathBuf>().into_os_string();
        suffixed.push(".git");
        for path in [path, Path::new(&suffixed)] {
            let Some(real) = self.follow(path).filter(|real| self.scope.exposes(real)) else {
                continue;
            };
            let pointer = self.read(&real);
            let target = pointer.as_deref().and_then(pointer_in).zip(real.parent());
            let target = target.and_then(|(target, beside)| self.follow(&beside.join(target)));
            let git = target.unwrap_or_else(|| real.clone());
            if self.is_file(&git.join("HEAD")) {
                leads.push(Lead::Repository(git.clone(), git));
            }
            leads.push(Lead::Tree(real));
        }
    }

    fn absolute(&self, path: &Path, base: &Path) -> PathBuf {
        path.strip_prefix("~").map_or_else(|_| base.join(path), |rest| self.scope.home.join(rest))
    }
}
