//! The keys of a policy file. `docs/administration.md` says what each means.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Named;
use crate::network::{HostRule, Mode};
use crate::profile::ProfileFile;
use crate::{Account, Limits, wildcard};

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct PolicyFile {
    pub(super) report_only: bool,
    pub(super) ceiling: Rules,
    pub(super) groups: BTreeMap<String, Rules>,
    pub(super) users: BTreeMap<String, Rules>,
    pub(super) daemon: Daemon,
    pub(super) state: State,
    pub(super) defaults: Option<ProfileFile>,
}

impl PolicyFile {
    pub(super) fn named(&self) -> impl Iterator<Item = Named> {
        let of_the_daemon =
            self.daemon.users.iter().flatten().map(|entry| match entry.strip_prefix('@') {
                Some(group) => Named::Group(group.into()),
                None => Named::User(entry.clone()),
            });
        let users = self.users.keys().cloned().map(Named::User);
        users.chain(self.groups.keys().cloned().map(Named::Group)).chain(of_the_daemon)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Rules {
    pub(super) workspace_roots: Option<Vec<PolicyPath>>,
    pub(super) never: Option<Vec<PolicyPath>>,
    pub(super) hosts: Option<Vec<HostRule>>,
    pub(super) proxies: Option<Vec<HostRule>>,
    pub(super) network_modes: Option<Vec<Mode>>,
    pub(super) publish: Option<bool>,
    pub(super) program_directories: Option<Vec<PolicyPath>>,
    pub(super) claude_versions: Option<Vec<Versions>>,
    pub(super) limits: Limits,
    pub(super) sessions_per_user: Option<NonZeroU32>,
    pub(super) secret_env: Option<bool>,
    pub(super) allow_reduced: Option<bool>,
    pub(super) add_ons: Option<Selection>,
    pub(super) require_manifest: Option<Selection>,
    pub(super) project_trust: Option<bool>,
    pub(super) allow_unconfined: Option<bool>,
}

impl Rules {
    /// Most keys only restrict. These also permit something, merely by being set.
    pub(super) fn without_permissions(self) -> Self {
        let only_if_false = |key: Option<bool>| key.filter(|is_allowed| !is_allowed);
        Self {
            proxies: None,
            allow_reduced: only_if_false(self.allow_reduced),
            allow_unconfined: only_if_false(self.allow_unconfined),
            ..self
        }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Daemon {
    /// Each entry is a user's name or id, or a group's after an `@`.
    pub(super) users: Option<Vec<String>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct State {
    #[serde(deserialize_with = "one_for_each_user")]
    pub(super) directory: Option<PolicyPath>,
}

fn one_for_each_user<'de, D: serde::Deserializer<'de>>(
    from: D,
) -> Result<Option<PolicyPath>, D::Error> {
    let policy_path = PolicyPath::deserialize(from)?;
    let (parent, name) = policy_path.0.rsplit_once('/').unwrap_or_default();
    let has_fixed_parent = parent.starts_with('/') && !parent.contains('$');
    if name.contains('$') && has_fixed_parent && !policy_path.0.contains('*') {
        Ok(Some(policy_path))
    } else {
        Err(serde::de::Error::custom("each user needs their own, as in \"/var/lib/pinfold/$UID\""))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected true, false, or a list")]
pub(super) enum Selection {
    All(bool),
    Only(Vec<String>),
}

/// A path that no user can steer: it may have `~/`, `$USER`, `$UID` and `*`, and no other variable.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct PolicyPath(String);

impl PolicyPath {
    /// The path for one user. It may still have a `*`.
    pub(super) fn of(&self, account: &Account, home: &Path) -> PathBuf {
        let uid = account.uid.to_string();
        let text =
            self.0.replace("$USER", account.name.as_ref().unwrap_or(&uid)).replace("$UID", &uid);
        let path = Path::new(&text);
        path.strip_prefix("~")
            .map_or_else(|_| path.to_owned(), |rest| home.join(rest))
            .components()
            .collect()
    }
}

impl TryFrom<String> for PolicyPath {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let path = Path::new(text.trim());
        if !(path.is_absolute() || path.starts_with("~")) || text.contains('\0') {
            return Err(format!("{text:?} must start with / or ~/"));
        }
        let is_understood = |after_a_dollar: &str| {
            let rest = after_a_dollar.strip_prefix("USER").or(after_a_dollar.strip_prefix("UID"));
            rest.is_some_and(|rest| !rest.starts_with(|it: char| it.is_ascii_uppercase()))
        };
        if !text.split('$').skip(1).all(is_understood) {
            return Err(format!(
                "{text:?}: a user could set that; only $USER and $UID are understood"
            ));
        }
        wildcard::check(&text)?;
        Ok(Self(path.components().collect::<PathBuf>().to_string_lossy().into()))
    }
}

impl Display for PolicyPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// One version, or a range such as `>=2.1.300, <3`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(super) struct Versions(semver::VersionReq);

impl Versions {
    pub(super) fn include(&self, version: &str) -> bool {
        version.parse().is_ok_and(|version| self.0.matches(&version))
    }
}

impl TryFrom<String> for Versions {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // By itself, the library would take a version for all that are compatible with it.
        let exactly = if text.trim().starts_with(|c: char| c.is_ascii_digit()) { "=" } else { "" };
        (format!("{exactly}{}", text.trim()).parse().map(Self)).map_err(|_| {
            format!("{text:?} is not a version, nor a range such as \">=2.1.300, <3\"")
        })
    }
}

impl From<Versions> for String {
    fn from(versions: Versions) -> Self {
        versions.to_string()
    }
}

impl Display for Versions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
