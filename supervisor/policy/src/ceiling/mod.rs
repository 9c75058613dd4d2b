//! The administrator's policy, which no request may exceed.
//!
//! For each key, the tables that name the user come first, then those of the user's groups, then
//! `[ceiling]`. The first of these tiers that sets the key decides, and all of its tables must be met.

mod demand;
mod schema;

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sha2::{Digest, Sha256};

pub use self::demand::{AgentRequest, CeilingRequest};
use self::schema::{PolicyFile, PolicyPath, Rules};
use crate::network::HostRule;
use crate::profile::ProfileFile;
use crate::{Account, Caller, FsCache, Limits, Refusal, document, letter_case, wildcard};

/// The first is a file, and the second a directory of them.
pub const POLICY: [&str; 2] = ["/etc/pinfold/policy.toml", "/etc/pinfold/policy.d"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Tier {
    /// That of a group which only the user's process has. Its rules must be met as well, and permit nothing.
    FormerGroup,
    Everyone,
    Group,
    User,
}

#[derive(Clone, Debug)]
struct Table {
    file: String,
    tier: Tier,
    rules: Rules,
}

#[derive(Debug, Default)]
struct Tables {
    rules: Vec<Table>,
    /// The files that do not let this user use the daemon.
    denying_daemon: Vec<String>,
}

/// Someone whom a policy names.
#[derive(Debug)]
pub enum Named {
    User(String),
    Group(String),
}

/// The policy, as it applies to one user.
#[derive(Debug, Default)]
pub struct Ceiling {
    /// Each file's name and content.
    pub files: Vec<(String, Vec<u8>)>,
    pub report_only: Vec<String>,
    /// The user's state directory, if the policy names one.
    pub state: Option<PathBuf>,
    /// All who are named, whether or not that concerns this user, each after its file.
    pub named: Vec<(String, Named)>,
    pub(crate) defaults: Vec<(String, Arc<ProfileFile>)>,
    binding: Tables,
    /// The tables that would bind if no file were report-only.
    proposed: Tables,
}

impl Ceiling {
    /// The policy's files, in order. One that cannot be read is a refusal, never an absent one.
    pub fn read(fs_cache: &FsCache<'_>) -> Result<Vec<(String, Vec<u8>)>, Refusal> {
        let [main, directory] = POLICY.map(PathBuf::from);
        let unreadable = |path: &Path, error: std::io::Error| {
            let name = path.display().to_string();
            document::unreadable(&name, error, |error| {
                if error.kind() == ErrorKind::NotFound {
                    let cause = format!("cannot read {name}: it is a link that leads nowhere");
                    return Refusal::new(cause, "ask your administrator to mend or remove it");
                }
                Refusal::new(
                    format!("cannot read {name}: {error}"),
                    "ask your administrator to make it readable by every user",
                )
            })
        };
        let mut paths = vec![main];
        match fs_cache.try_list(&directory) {
            Ok(listing) => paths.extend(listing.iter().map(|(name, _)| directory.join(name))),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(unreadable(&directory, error)),
        }
        paths.retain(|path| {
            Self::is_policy(path)
                && !fs_cache.status(path).is_err_and(|e| e.kind() == ErrorKind::NotFound)
        });
        let read = |path: &PathBuf| fs_cache.read(path).map_err(|error| unreadable(path, error));
        paths.iter().map(|path| Ok((path.display().to_string(), read(path)?))).collect()
    }

    /// Whether `path` names a policy file, and not an editor's lock or backup.
    pub fn is_policy(path: &Path) -> bool {
        let is_hidden =
            path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        path.extension().is_some_and(|extension| extension == "toml") && !is_hidden
    }

    /// `is_in` says whether the user is in the group with some name or number.
    pub fn parse(
        files: Vec<(String, Vec<u8>)>,
        account: &Account,
        is_in: &dyn Fn(&str) -> bool,
    ) -> Result<Self, Refusal> {
        Self::parse_for_a_process(files, account, is_in, &|_| false)
    }

    /// `has` says whether the process has a group. It may have got that at login, or the user may have left it since.
    pub fn parse_for_a_process(
        files: Vec<(String, Vec<u8>)>,
        account: &Account,
        is_in: &dyn Fn(&str) -> bool,
        has: &dyn Fn(&str) -> bool,
    ) -> Result<Self, Refusal> {
        let is_named =
            |name: &str| account.name.as_deref() == Some(name) || name.parse() == Ok(account.uid);
        let mut ceiling = Self::default();
        for (name, bytes) in &files {
            let file: PolicyFile = document::parse(name, bytes)?;
            ceiling.named.extend(file.named().map(|named| (name.clone(), named)));
            let groups = file.groups.into_iter().filter_map(|(group, rules)| {
                if is_in(&group) {
                    Some((Tier::Group, rules))
                } else {
                    has(&group).then(|| (Tier::FormerGroup, rules.without_permissions()))
                }
            });
            let users = file
                .users
                .into_iter()
                .filter(|(user, _)| is_named(user))
                .map(|(_, rules)| (Tier::User, rules));
            let tables = [(Tier::Everyone, file.ceiling)].into_iter().chain(groups).chain(users);
            let tables: Vec<Table> =
                tables.map(|(tier, rules)| Table { file: name.clone(), tier, rules }).collect();
            let admits =
                |entry: &String| entry.strip_prefix('@').map_or_else(|| is_named(entry), is_in);
            let denies_daemon = account.uid != 0
                && file.daemon.users.is_some_and(|users| !users.iter().any(admits));
            ceiling.proposed.add(name, &tables, denies_daemon);
            if file.report_only {
                ceiling.report_only.push(name.clone());
            } else {
                ceiling.binding.add(name, &tables, denies_daemon);
            }
            if let Some(defaults) = file.defaults {
                ceiling.defaults.push((name.clone(), Arc::new(defaults)));
            }
            if let Some(directory) = file.state.directory {
                ceiling.state = Some(directory.of(account, Path::new("/")));
            }
        }
        Ok(Self { files, ..ceiling })
    }

    /// Refuses what is above the ceiling. Returns what a report-only file would have refused.
    pub fn judge(
        &self,
        request: &CeilingRequest,
        caller: &Caller,
        fs_cache: &FsCache<'_>,
    ) -> Result<Vec<Refusal>, Refusal> {
        match self.binding.objections(request, caller, fs_cache).into_iter().next() {
            Some(refusal) => Err(refusal),
            None if self.report_only.is_empty() => Ok(Vec::new()),
            None => Ok(self.proposed.objections(request, caller, fs_cache)),
        }
    }

    /// Returns the hash of the files' contents, one after another, or `None` if there are no files.
    pub fn sha256(&self) -> Option<String> {
        if self.files.is_empty() {
            return None;
        }
        let mut digest = Sha256::new();
        for (_, bytes) in &self.files {
            digest.update(bytes);
        }
        Some(hex::encode(digest.finalize()))
    }

    /// The hosts that `[defaults]` gives every session and that are too much for this user, each with the file that says so.
    pub fn default_hosts_above_it(&self) -> impl Iterator<Item = (&HostRule, &str)> {
        self.binding.each(|rules| rules.hosts.as_ref()).into_iter().flat_map(|(hosts, file)| {
            let defaults = self.defaults.iter().flat_map(|(_, defaults)| &defaults.network.allow);
            defaults.filter(|rule| !rule.is_within(hosts)).map(move |rule| (rule, file))
        })
    }

    pub fn may_use_the_daemon(&self) -> bool {
        self.binding.denying_daemon.is_empty()
    }

    /// Whether this user is exempt from `pinfold enforce`.
    pub fn allows_unconfined(&self) -> bool {
        let values = self.binding.each(|rules| rules.allow_unconfined);
        !values.is_empty() && values.iter().all(|(allows, _)| *allows)
    }

    /// Whether any file restricts Claude's version, which takes some time to learn.
    pub fn restricts_version(&self) -> bool {
        self.proposed.rules.iter().any(|table| table.rules.claude_versions.is_some())
    }

    /// Whether any file limits the number of sessions.
    pub fn restricts_count(&self) -> bool {
        self.proposed.rules.iter().any(|table| table.rules.sessions_per_user.is_some())
    }

    /// The limits of a session that asks for none.
    pub fn limits(&self) -> Limits {
        fn least<T: Ord>(values: Vec<(T, &str)>) -> Option<T> {
            values.into_iter().map(|(value, _)| value).min()
        }
        Limits {
            memory: least(self.binding.each(|rules| rules.limits.memory)),
            pids: least(self.binding.each(|rules| rules.limits.pids)),
            cpus: least(self.binding.each(|rules| rules.limits.cpus)),
            timeout: least(self.binding.each(|rules| rules.limits.timeout)),
        }
    }

    /// The real paths that no session is shown, each with the file that says so.
    pub(crate) fn never(&self, caller: &Caller, fs_cache: &FsCache<'_>) -> Vec<(PathBuf, String)> {
        self.binding.never(Path::new("/"), caller, fs_cache)
    }

    /// Each key that is set for this user, with its value and its file.
    pub fn in_effect(&self) -> Vec<(String, toml::Value, String)> {
        let mut settings: Vec<(Tier, String, toml::Value, &String)> = Vec::new();
        for Table { file, tier, rules } in &self.proposed.rules {
            let mut keys = toml::Table::try_from(rules).unwrap_or_default();
            let limits = keys
                .remove("limits")
                .and_then(|limits| limits.as_table().cloned())
                .unwrap_or_default();
            let limits = limits.into_iter().map(|(key, value)| (format!("limits.{key}"), value));
            settings.extend(
                keys.into_iter().chain(limits).map(|(key, value)| (*tier, key, value, file)),
            );
        }
        let is_replaced = |tier: Tier, key: &str| {
            settings.iter().any(|(other, same, _, file)| {
                same == key
                    && *other > tier
                    && (tier != Tier::FormerGroup || *other == Tier::User)
                    && !self.report_only.contains(file)
            })
        };
        let in_effect = settings.iter().filter(|(tier, key, ..)| !is_replaced(*tier, key));
        in_effect
            .map(|(_, key, value, file)| (key.clone(), value.clone(), (*file).clone()))
            .collect()
    }
}

impl Tables {
    fn add(&mut self, file: &str, tables: &[Table], denies_daemon: bool) {
        self.rules.extend_from_slice(tables);
        if denies_daemon {
            self.denying_daemon.push(file.into());
        }
    }

    /// The values of one key that bind this user, each with its file.
    fn each<'a, T>(&'a self, key: impl Fn(&'a Rules) -> Option<T>) -> Vec<(T, &'a str)> {
        let set = || self.rules.iter().filter_map(|table| Some((key(&table.rules)?, table)));
        let deciding = set().map(|(_, table)| table.tier).max();
        set()
            .filter(|(_, table)| {
                Some(table.tier) == deciding
                    || (table.tier == Tier::FormerGroup && deciding != Some(Tier::User))
            })
            .map(|(value, table)| (value, table.file.as_str()))
            .collect()
    }

    fn never(
        &self,
        near: &Path,
        caller: &Caller,
        fs_cache: &FsCache<'_>,
    ) -> Vec<(PathBuf, String)> {
        // HOME is the caller's to set, so `~` is both that and the account's.
        let homes = || caller.account.home.iter().chain([&caller.home]);
        let mut paths = Vec::new();
        for (policy_paths, file) in self.each(|rules| rules.never.as_ref()) {
            let real = homes()
                .flat_map(|home| real_paths(policy_paths, near, &caller.account, home, fs_cache));
            paths.extend(real.map(|path| (path, file.to_owned())));
        }
        paths
    }
}

/// A directory may be entered and not listed, so each `*` is also tried with the name that `near` has there.
fn real_paths(
    policy_paths: &[PolicyPath],
    near: &Path,
    account: &Account,
    home: &Path,
    fs_cache: &FsCache<'_>,
) -> Vec<PathBuf> {
    let towards = |pattern: &Path| -> PathBuf {
        let mut names = near.iter();
        let mut path = PathBuf::new();
        for part in pattern {
            let name = names.next().and_then(|name| {
                let exact = wildcard::matches(part, name).then(|| name.to_owned());
                exact.or_else(|| letter_case::as_in_pattern(part, name))
            });
            path.push(name.as_deref().unwrap_or(part));
        }
        path
    };
    let patterns = policy_paths.iter().map(|policy_path| policy_path.of(account, home));
    let patterns: BTreeSet<PathBuf> =
        patterns.flat_map(|pattern| [towards(&pattern), pattern]).collect();
    patterns
        .iter()
        .flat_map(|pattern| fs_cache.expand_wholly(pattern))
        .map(|path| fs_cache.locate(&path))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_that_only_the_process_has_restricts_and_permits_nothing() {
        let account =
            Account { uid: 1, gid: 1, name: None, group: None, home: None, shell: PathBuf::new() };
        let judged = |rules: &str, is_in: bool, has: bool| {
            let text =
                format!("ceiling.limits.pids = 100\n[groups.g]\nallow_unconfined = true\n{rules}");
            let files = vec![("policy.toml".into(), text.into_bytes())];
            let ceiling =
                Ceiling::parse_for_a_process(files, &account, &|_| is_in, &|_| has).unwrap();
            (ceiling.limits().pids.unwrap().to_string(), ceiling.allows_unconfined())
        };
        assert_eq!(judged("limits.pids = 500", true, false), ("500".into(), true));
        assert_eq!(judged("limits.pids = 500", false, true), ("100".into(), false));
        assert_eq!(judged("limits.pids = 50", false, true), ("50".into(), false));
        assert_eq!(judged("limits.pids = 50", false, false), ("100".into(), false));
    }
}
