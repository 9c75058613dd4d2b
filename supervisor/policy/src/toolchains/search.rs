//! Finding the files that hold secrets among what PATH has brought into the view.
//!
//! An installed toolchain is too large to walk at each launch, so only the places where its tools keep
//! their settings are looked at. A directory that is itself on PATH may be anything, and is walked whole.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::cleaning::{self, Cleaned};
use crate::profile::Profile;
use crate::{Kind, Origin, View, wildcard};

const ORIGIN: Origin = Origin::Automatic("it may hold a secret, and came with your PATH");
const UNLISTED: Origin =
    Origin::Automatic("it came with your PATH, and cannot be listed to search it for secrets");

/// Each of these is an install, a version or an environment, and is searched as a toolchain is.
const INSTALLS: [&str; 14] = [
    // pyenv, rbenv, nodenv, asdf and mise
    "versions/*",
    "plugins/*",
    "installs/*/*",
    "installs/pipx-*/*/*",
    // conda, pyenv-virtualenv, pipx and uv
    "envs/*",
    "venvs/*",
    "tools/*",
    "python/*",
    // SDKMAN, Volta, pnpm, Go and opam
    "candidates/*/*",
    "image/*/*",
    "global/*",
    "sdk/*",
    ".opam/*",
    "libexec",
];

/// An install keeps settings directly in these.
const SETTINGS_DIRECTORIES: [&str; 12] = [
    ".git",
    "bin",
    "conf",
    "config",
    "etc",
    "etc/conda/activate.d",
    "init.d",
    "installs/*",
    "lib",
    "lib/node_modules/npm",
    "share",
    "shims",
];

/// These files seldom hold a secret and a program may need them, so their content decides.
const JUDGED_BY_CONTENT: [&str; 33] = [
    // A virtual environment's scripts, to which people add variables
    "activate",
    "activate.csh",
    "activate.fish",
    // Where pipx, uv, mise, Go and .NET note the address that they install from
    "pipx_metadata.json",
    "uv-receipt.toml",
    ".mise*",
    "go.env",
    "project.assets.json",
    // Package managers' settings
    ".bunfig.toml",
    "bunfig.toml",
    "gradle.properties",
    "*.gradle",
    "mise.toml",
    "uv.toml",
    // A program's own settings, and git's
    ".mcp.json",
    "appsettings*.json",
    "application*.properties",
    "application*.yml",
    "compose.yaml",
    "config",
    "config.ini",
    "config.json",
    "config.toml",
    "config.yaml",
    "config.yml",
    "database.yml",
    "docker-compose.yml",
    "settings.ini",
    "settings.json",
    "settings.toml",
    "settings.yaml",
    "settings.yml",
    "*.pem",
];

/// A repository has its remotes' logins, and every secret that was ever committed.
const REPOSITORIES: [&str; 4] = [".git", ".hg", ".jj", ".svn"];

/// A directory with one of these at its top is a project.
const PROJECT_FILES: [&str; 6] =
    [".git", "Cargo.toml", "Gemfile", "go.mod", "package.json", "pyproject.toml"];

/// A walk does not enter these, which hold published packages or what was compiled from them.
const PACKAGES: [&str; 3] = ["__pycache__", "node_modules", "site-packages"];

/// A directory with this file is a cache, and a walk goes no deeper.
const CACHE_TAG: &str = "CACHEDIR.TAG";

/// A file whose copy would be larger is hidden, since each copy is a part of the plan.
const LARGEST_COPY: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Action {
    Hide,
    Judge,
    SearchInstall,
    SearchSettings,
}

/// What to do with the paths that a pattern finds.
struct Rule {
    /// The pattern's first component, in lower case. NuGet, for one, accepts several spellings.
    name: String,
    rest: PathBuf,
    action: Action,
}

/// The rules, arranged so that most names cost one look-up.
#[derive(Default)]
struct Rules {
    by_name: HashMap<Vec<u8>, Vec<Rule>>,
    with_wildcard: Vec<Rule>,
}

impl Rules {
    fn add(&mut self, pattern: &Path, action: Action) {
        let mut parts = pattern.iter();
        let Some(first) = parts.find(|part| *part != ".") else { return };
        let name = first.to_string_lossy().to_ascii_lowercase();
        let rule = Rule { name, rest: parts.collect(), action };
        if rule.name.contains('*') {
            self.with_wildcard.push(rule);
        } else {
            self.by_name.entry(rule.name.clone().into()).or_default().push(rule);
        }
    }

    fn matching(&self, name: &OsStr) -> Vec<&Rule> {
        let name = name.to_ascii_lowercase();
        let exact = self.by_name.get(name.as_encoded_bytes()).into_iter().flatten();
        let others = self.with_wildcard.iter().filter(|rule| wildcard::matches(&rule.name, &name));
        exact.chain(others).collect()
    }
}

/// The real paths that PATH has brought along.
#[derive(Default)]
pub(super) struct Shown {
    /// The directories of programs, each of which is shown whole.
    pub(super) program_directories: BTreeSet<PathBuf>,
    /// The tops of toolchains, of which all or some is shown.
    pub(super) toolchains: BTreeSet<PathBuf>,
}

/// Hides the secrets in what is `shown`, or replaces their files by copies without them.
pub(super) fn hide_secrets(view: &mut View<'_>, profile: &Profile, shown: &Shown) {
    if shown.program_directories.is_empty() && shown.toolchains.is_empty() {
        return;
    }
    let mut rules = Rules::default();
    let mut named_in_full = Vec::new();
    for (pattern, _) in profile.each(|file| &file.toolchains.secrets) {
        match pattern.below() {
            Some(pattern) => rules.add(pattern, Action::Hide),
            None => named_in_full.extend(pattern.paths(view.caller, Path::new("/"), view.fs_cache)),
        }
    }
    for (patterns, action) in [
        (&JUDGED_BY_CONTENT[..], Action::Judge),
        (&INSTALLS, Action::SearchInstall),
        (&SETTINGS_DIRECTORIES, Action::SearchSettings),
    ] {
        for pattern in patterns {
            rules.add(Path::new(pattern), action);
        }
    }

    let mut search = Search { view, rules: &rules, shown, installs: BTreeSet::new() };
    for path in named_in_full {
        search.treat(&path, Action::Hide);
    }
    for directory in &shown.program_directories {
        search.walk(directory);
    }
    for top in &shown.toolchains {
        search.toolchain(top);
    }
}

struct Search<'a, 'v> {
    view: &'a mut View<'v>,
    rules: &'a Rules,
    shown: &'a Shown,
    /// Those that have been searched. Links can lead to one many times.
    installs: BTreeSet<PathBuf>,
}

impl Search<'_, '_> {
    /// Searches the directories under `top`, however many. One that was left out could hold a secret.
    fn walk(&mut self, top: &Path) {
        let mut pending = vec![top.to_owned()];
        while let Some(directory) = pending.pop() {
            let Ok(listing) = self.view.fs_cache.try_list_real(&directory) else {
                // A file there may still be opened by its name.
                if self.is_only_shown(&directory) {
                    self.view.hide_by_default(&directory, &UNLISTED);
                }
                continue;
            };
            let is_cache = listing.iter().any(|(name, _)| name == CACHE_TAG);
            for (name, kind) in listing.iter() {
                self.treat_entry(&directory, name, *kind);
                if *kind != Kind::Directory {
                    continue;
                }
                let path = directory.join(name);
                if REPOSITORIES.iter().any(|repository| name == *repository) {
                    self.treat(&path, Action::Hide);
                } else if !is_cache
                    && !PACKAGES.iter().any(|packages| name == *packages)
                    && !self.view.is_writable(&path)
                {
                    pending.push(path);
                }
            }
        }
    }

    fn has_project_file(&self, directory: &Path) -> bool {
        PROJECT_FILES.iter().any(|name| self.view.fs_cache.status(&directory.join(name)).is_ok())
    }

    fn toolchain(&mut self, top: &Path) {
        self.install(top);
        // What is shown beside a project's `bin` is its own source, and any `conf` is small.
        let is_project = !self.view.shows(top) && self.has_project_file(top);
        for (name, kind) in self.view.fs_cache.list_real(top).iter() {
            if *kind == Kind::Directory
                && (name == "conf" || (is_project && name != "bin"))
                && self.is_only_shown(&top.join(name))
            {
                self.walk(&top.join(name));
            }
        }
        // The top may itself be a directory of installs, such as pipx's `venvs`.
        if let (Some(directory), Some(name)) = (top.parent(), top.file_name()) {
            self.enter(directory, name);
        }
    }

    fn install(&mut self, real: &Path) {
        if !self.installs.insert(real.into()) {
            return;
        }
        for (name, kind) in self.view.fs_cache.list_real(real).iter() {
            self.treat_entry(real, name, *kind);
            if *kind != Kind::File {
                self.enter(real, name);
            }
        }
    }

    /// Searches the installs and the directories of settings to which an entry of `directory` leads.
    fn enter(&mut self, directory: &Path, name: &OsStr) {
        let fs_cache = self.view.fs_cache;
        for rule in self.rules.matching(name) {
            if !matches!(rule.action, Action::SearchInstall | Action::SearchSettings) {
                continue;
            }
            for path in self.paths(directory, name, rule) {
                let Ok(found) = fs_cache.resolve(&path) else { continue };
                if found.status.kind != Kind::Directory
                    || !self.is_only_shown(&found.real)
                    || self.shown.program_directories.contains(&found.real)
                {
                    continue;
                }
                if rule.action == Action::SearchInstall {
                    self.install(&found.real);
                    continue;
                }
                for (name, kind) in fs_cache.list_real(&found.real).iter() {
                    self.treat_entry(&found.real, name, *kind);
                }
            }
        }
    }

    fn treat_entry(&mut self, directory: &Path, name: &OsStr, kind: Kind) {
        for rule in self.rules.matching(name) {
            // A directory with a plain name such as `credentials` is usually source code.
            let is_source = kind == Kind::Directory
                && rule.rest.as_os_str().is_empty()
                && !rule.name.starts_with('.');
            if matches!(rule.action, Action::Hide | Action::Judge) && !is_source {
                for path in self.paths(directory, name, rule) {
                    self.treat(&path, rule.action);
                }
            }
        }
    }

    fn paths(&self, directory: &Path, name: &OsStr, rule: &Rule) -> Vec<PathBuf> {
        let mut pattern = directory.join(name);
        if rule.rest.as_os_str().is_empty() {
            return vec![pattern];
        }
        pattern.push(&rule.rest);
        self.view.fs_cache.expand(&pattern)
    }

    fn treat(&mut self, path: &Path, action: Action) {
        let fs_cache = self.view.fs_cache;
        let Ok(found) = fs_cache.resolve(path) else { return };
        let real = &found.real;
        // A link must not hide a part of the system.
        let leads_to_system = !found.hops.is_empty() && self.view.is_system(real);
        if !self.is_only_shown(real) || leads_to_system {
            return;
        }
        if found.status.kind == Kind::Directory {
            if action == Action::Hide && !self.is_needed(real) {
                self.view.hide_by_default(real, &ORIGIN);
            }
            return;
        }
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
        let is_program = found.status.is_executable()
            && !name.contains('.')
            && path.parent().is_some_and(|parent| {
                parent.ends_with("bin") || self.shown.program_directories.contains(parent)
            });
        if is_program && !cleaning::is_script_of_variables(&name) {
            return;
        }
        let cleaned = match fs_cache.read(real) {
            Ok(content) if action == Action::Hide => cleaning::of_secrets(&name, &content),
            Ok(content) => cleaning::of_settings(&name, &content),
            // One that is too large to be read whole is among these.
            Err(_) => Cleaned::Nothing,
        };
        match cleaned {
            Cleaned::Unchanged => {}
            Cleaned::Copy(text) if text.len() < LARGEST_COPY => {
                self.view.replace_by_default(&found, text, &ORIGIN);
            }
            Cleaned::Copy(_) | Cleaned::Nothing => {
                self.view.hide_by_default(real, &ORIGIN);
            }
        }
    }

    /// What the session works in has masks of its own.
    fn is_only_shown(&self, real: &Path) -> bool {
        self.view.shows(real) && !self.view.is_writable(real)
    }

    /// Whether the session needs something in `directory`. A virtual environment is often named `.env`.
    fn is_needed(&self, directory: &Path) -> bool {
        let shown = self.shown.program_directories.iter().chain(&self.shown.toolchains);
        shown.chain(self.view.writable()).any(|path| path.starts_with(directory))
            || self.view.fs_cache.status(&directory.join("pyvenv.cfg")).is_ok()
    }
}
