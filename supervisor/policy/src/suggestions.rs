//! `--learn`: from the paths that a session asked for, the few grants that would have let it have them.
//!
//! The session chooses what it asks for. So nothing is proposed that may hold a secret, or that would let
//! it change what runs outside.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ffi::OsStr;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::secrets::looks_like_credential;
use crate::{Access, Caller, Content, FsCache, Kind, Plan, ProtectedPaths, Role, secret_files};

/// Programs look here whatever they are doing, and do without.
const NOISE: [&str; 6] = ["/dev", "/proc", "/run", "/sys", "/var/cache", "/var/lib/sss"];
const NOISE_AT_HOME: [&str; 20] = [
    ".bash_login",
    ".bash_logout",
    ".bash_profile",
    ".bashrc",
    ".cache",
    ".cargo",
    ".claude",
    ".claude.json",
    ".config/git",
    ".curlrc",
    ".gitconfig",
    ".inputrc",
    ".local/lib",
    ".local/share/fonts",
    ".local/state",
    ".npm",
    ".profile",
    ".terminfo",
    ".zshenv",
    ".zshrc",
];

/// These are looked for in each directory above the workspace, as is anything whose name starts with a dot.
const SOUGHT_UPWARDS: [&str; 9] = [
    "AGENTS.md",
    "CLAUDE.md",
    "CLAUDE.local.md",
    "Cargo.toml",
    "go.work",
    "node_modules",
    "package.json",
    "pyproject.toml",
    "tsconfig.json",
];

/// A name that starts with one of these suggests a secret, as do names such as `token`.
const SECRET_NAMES: [&str; 9] =
    [".env", ".npmrc", ".pgpass", ".pypirc", ".my.cnf", "auth.json", "hosts.yml", "id_", "shadow"];
const SECRET_ENDINGS: [&str; 6] = ["history", ".pem", ".p12", ".pfx", ".kdbx", ".tfstate"];

/// Package managers keep their logins among these settings, in forms that content does not always show.
const SETTINGS_WITH_LOGINS: [&str; 17] = [
    ".bundle",
    ".bunfig.toml",
    ".condarc",
    ".gemrc",
    ".netrc",
    ".yarnrc",
    ".yarnrc.yml",
    "auth.toml",
    "gradle.properties",
    "init.gradle",
    "init.gradle.kts",
    "npmrc",
    "nuget.config",
    "pip.conf",
    "settings-security.xml",
    "settings.xml",
    "uv.toml",
];

/// A directory with more names than this under it cannot be judged, and is not proposed.
const MOST_NAMES: usize = 100_000;

/// Of the files under a directory, the nearest this many are read. So is any other that looks like settings.
const MOST_FILES: usize = 1000;
const SETTINGS_ENDINGS: [&str; 9] =
    [".cfg", ".conf", ".config", ".ini", ".properties", ".toml", ".yaml", ".yml", "config"];

/// How much is read of a file that was asked for, and of one that only comes with its directory.
const READ_IF_ASKED_FOR: u64 = 1 << 20;
const READ_OTHERWISE: u64 = 64 << 10;

/// The session chooses what is judged, and its end waits for that. After this many bytes, no more is proposed.
const MOST_READ: usize = 256 << 20;
/// To open a file takes about as long as to judge this many bytes.
const COST_OF_OPENING: usize = 1024;

#[derive(Default)]
pub struct Suggestions {
    pub grants: BTreeMap<PathBuf, Access>,
    /// How many were left out for what they may hold.
    pub withheld: usize,
}

pub struct GrantSuggester<'a> {
    pub plan: &'a Plan,
    pub workspace: &'a Path,
    pub caller: &'a Caller,
    pub places: &'a ProtectedPaths,
    pub fs_cache: &'a FsCache<'a>,
}

impl GrantSuggester<'_> {
    pub fn suggest(&self, asked: BTreeMap<PathBuf, Access>) -> Suggestions {
        let mut missed = BTreeMap::<PathBuf, Access>::new();
        let mut withheld = BTreeSet::new();
        let mut budget = MOST_READ;
        for (real, access) in
            asked.into_iter().filter_map(|(path, access)| self.missed(&path, access))
        {
            if self.is_safe(&real, access, &mut budget) {
                missed
                    .entry(real)
                    .and_modify(|known| *known = access.max(*known))
                    .or_insert(access);
            } else {
                withheld.insert(real);
            }
        }
        let mut siblings = BTreeMap::<(&Path, Access), usize>::new();
        for key in missed.iter().filter_map(|(path, access)| Some((path.parent()?, *access))) {
            *siblings.entry(key).or_default() += 1;
        }
        let whole = siblings.into_iter().filter(|&((directory, access), count)| {
            count > 1 && self.is_safe(directory, access, &mut budget)
        });
        let whole: Vec<(PathBuf, Access)> =
            whole.map(|((directory, access), _)| (directory.into(), access)).collect();
        for (directory, access) in whole {
            missed
                .entry(directory)
                .and_modify(|known| *known = access.max(*known))
                .or_insert(access);
        }
        let is_covered = |path: &Path, access: Access| {
            path.ancestors().skip(1).any(|above| missed.get(above) >= Some(&access))
        };
        let grants = missed.iter().filter(|(path, access)| !is_covered(path, **access));
        Suggestions {
            grants: grants.map(|(path, access)| (path.clone(), *access)).collect(),
            withheld: withheld.len(),
        }
    }

    /// The host's real path, if the session could not have it so and it is no noise.
    fn missed(&self, path: &Path, access: Access) -> Option<(PathBuf, Access)> {
        // A file that was to be made needs its directory.
        let parent =
            || self.fs_cache.resolve(path.parent().filter(|_| access == Access::Write)?).ok();
        let real = self.fs_cache.resolve(path).ok().or_else(parent)?.real;
        let is_shown = self.plan.entry_for(&real).is_some_and(|entry| match &entry.content {
            Content::Host(home) if home.role == Role::Home => self
                .fs_cache
                .locate(path)
                .strip_prefix(&entry.at)
                .is_ok_and(|within| self.fs_cache.status(&home.source.join(within)).is_ok()),
            Content::Host(bind) => bind.access >= access || bind.role != Role::Granted,
            Content::Scratch => access == Access::Write,
            Content::Hidden(_) | Content::Text(_) | Content::EditableText(_) | Content::Link(_) => {
                true
            }
        });
        let is_on_the_way =
            self.plan.view.iter().any(|entry| entry.at.starts_with(&real) && entry.at != real);
        (!is_shown && !is_on_the_way && !self.is_noise(&real)).then_some((real, access))
    }

    fn is_noise(&self, real: &Path) -> bool {
        let home = &self.caller.home;
        let first_below = self
            .workspace
            .ancestors()
            .find_map(|above| Some((above, real.strip_prefix(above).ok()?.iter().next()?)));
        let is_sought = |(above, name): (&Path, &OsStr)| {
            SOUGHT_UPWARDS.iter().any(|sought| name == *sought)
                || (above != home && is_dotted(name))
        };
        NOISE.iter().any(|noise| real.starts_with(noise))
            || NOISE_AT_HOME.iter().any(|noise| real.starts_with(home.join(noise)))
            || [".config", ".local", ".local/share"].iter().any(|shared| real == home.join(shared))
            || first_below.is_some_and(is_sought)
    }

    fn is_safe(&self, real: &Path, access: Access, budget: &mut usize) -> bool {
        let within = real.strip_prefix(&self.caller.home).unwrap_or(real);
        let is_plain = real
            .to_str()
            .is_some_and(|text| !text.contains('*') && text.chars().all(crate::is_printable));
        let could_run = access == Access::Write
            && (within.iter().any(is_dotted)
                || real.ends_with("bin")
                || self.places.objection_to_workspace(real).is_some());
        is_plain
            && !could_run
            && self.places.may_offer(real)
            && !self.workspace.starts_with(real)
            && !self.is_noise(real)
            && !within.iter().any(is_secret)
            && !self.may_hold_a_secret(real, budget)
    }

    fn may_hold_a_secret(&self, top: &Path, budget: &mut usize) -> bool {
        if self.fs_cache.status(top).is_ok_and(|status| status.kind == Kind::File) {
            return self.file_may_hold_a_secret(top, READ_IF_ASKED_FOR, budget);
        }
        let mut pending = VecDeque::from([top.to_owned()]);
        let mut files = Vec::new();
        let mut names = 0;
        while let Some(directory) = pending.pop_front() {
            let listing = self.fs_cache.list_real(&directory);
            names += listing.len();
            if names > MOST_NAMES || listing.iter().any(|(name, _)| is_secret(name)) {
                return true;
            }
            for (name, kind) in listing.iter() {
                match kind {
                    Kind::Directory => pending.push_back(directory.join(name)),
                    Kind::File if files.len() < MOST_FILES || looks_like_settings(name) => {
                        files.push(directory.join(name));
                    }
                    _ => {}
                }
            }
        }
        files.iter().any(|file| self.file_may_hold_a_secret(file, READ_OTHERWISE, budget))
    }

    fn file_may_hold_a_secret(&self, real: &Path, limit: u64, budget: &mut usize) -> bool {
        if *budget == 0 {
            return true;
        }
        // What the user cannot read, no session of theirs can.
        let content = match self.fs_cache.read_start(real, limit) {
            Ok(content) => content,
            Err(error) => return error.kind() != ErrorKind::PermissionDenied,
        };
        let is_text = !content.contains(&0) || encoding_rs::Encoding::for_bom(&content).is_some();
        *budget = budget.saturating_sub(COST_OF_OPENING + if is_text { content.len() } else { 0 });
        is_text && secret_files::holds_secret(&content)
    }
}

fn looks_like_settings(name: &OsStr) -> bool {
    let name = name.to_string_lossy().to_lowercase();
    name.starts_with('.') || SETTINGS_ENDINGS.iter().any(|end| name.ends_with(end))
}

fn is_dotted(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
}

fn is_secret(name: &OsStr) -> bool {
    let name = name.to_string_lossy().to_lowercase();
    looks_like_credential(&name)
        || SECRET_NAMES.iter().any(|start| name.starts_with(start))
        || SETTINGS_WITH_LOGINS.contains(&name.as_str())
        || SECRET_ENDINGS.iter().any(|end| name.ends_with(end))
}
