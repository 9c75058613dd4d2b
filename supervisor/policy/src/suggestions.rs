//! `--learn`: from the paths that a session asked for, the few grants that would have let it have them.
//!
//! The session chooses what it asks for. So nothing is proposed that may hold a secret, or that would let
//! it change what runs outside.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::secrets::looks_like_credential;
use crate::{Access, Caller, Content, FsCache, Kind, Plan, ProtectedPaths, Role};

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

/// How many names under a directory are looked at for one that suggests a secret.
const MOST_LOOKED_AT: usize = 5000;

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
        for (real, access) in
            asked.into_iter().filter_map(|(path, access)| self.missed(&path, access))
        {
            if self.is_safe(&real, access) {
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
        let whole = siblings
            .into_iter()
            .filter(|&((directory, access), count)| count > 1 && self.is_safe(directory, access));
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

    fn is_safe(&self, real: &Path, access: Access) -> bool {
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
            && !self.holds_a_secret(real)
    }

    fn holds_a_secret(&self, top: &Path) -> bool {
        let mut pending = VecDeque::from([top.to_owned()]);
        let mut seen = 0;
        while let Some(directory) = pending.pop_front().filter(|_| seen < MOST_LOOKED_AT) {
            let listing = self.fs_cache.list(&directory);
            if listing.iter().any(|(name, _)| is_secret(name)) {
                return true;
            }
            seen += listing.len();
            pending.extend(
                listing
                    .iter()
                    .filter(|(_, kind)| *kind == Kind::Directory)
                    .map(|(name, _)| directory.join(name)),
            );
        }
        false
    }
}

fn is_dotted(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
}

fn is_secret(name: &OsStr) -> bool {
    let name = name.to_string_lossy().to_lowercase();
    looks_like_credential(&name)
        || SECRET_NAMES.iter().any(|start| name.starts_with(start))
        || SECRET_ENDINGS.iter().any(|end| name.ends_with(end))
}
