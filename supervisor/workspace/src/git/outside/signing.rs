//! Signing commits and tags in a session, or noting that they go unsigned.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use pinfold_policy::{SUPPLIED, View};

use super::found::Configuration;
use super::way::{first_unseen, named_by};
use super::{ORIGIN, Trust};
use crate::autorun::Repository;
use crate::git::as_path;
use crate::git::config::{self, Setting};

/// Each key that makes git sign, by its section and its name.
const COMMITS: [(&str, &str); 1] = [("commit", "gpgsign")];
const TAGS: [(&str, &str); 2] = [("tag", "gpgsign"), ("tag", "forcesignannotated")];

/// How a public key of SSH begins.
const KEY_STARTS: [&str; 3] = ["ssh-", "ecdsa-", "sk-"];

/// A repository in which the caller's git would sign, and a session's does not.
#[derive(Clone, Debug)]
pub struct Unsigned {
    pub repository: Repository,
    pub work_tree: PathBuf,
    pub commits: bool,
    pub tags: bool,
    /// Whether the key is one of SSH, with which an agent could sign.
    pub is_ssh: bool,
    /// The committer's, by which their commits are told from those that were fetched.
    pub email: Option<Vec<u8>>,
}

/// Adds to `overrides` what makes the session's git sign, or else keeps it from failing for want of a key.
pub(super) fn arrange(
    view: &mut View<'_>,
    found: &Configuration<'_>,
    ssh_signing: bool,
    overrides: &mut Vec<Setting>,
) -> Option<Unsigned> {
    let is_ssh = value_of(found, "gpg", "format") == Some(b"ssh");
    let mut settings = Vec::new();
    if is_ssh && ssh_signing {
        settings.extend(public_key(view, found));
    }
    let mut goes_unsigned = |keys: &[(&str, &str)]| {
        let mut is_unsigned = false;
        for &(section, name) in keys {
            let deciding = [false, true].map(|branch| found.deciding(section, name, branch));
            let Some((_, source)) = deciding.into_iter().flatten().find(|(it, _)| it.is_true())
            else {
                continue;
            };
            // Without an agent, a copy has no such setting.
            let is_dropped = source.is_copied && !ssh_signing;
            if is_dropped || !has_a_key(view, found, is_ssh, ssh_signing) {
                is_unsigned = true;
                let mut in_place = found.settings().filter(|(_, source)| !source.is_copied);
                if ssh_signing || in_place.any(|(setting, _)| setting.is(section, name)) {
                    settings.push(Setting::new(section, None, name, "false"));
                }
            }
        }
        is_unsigned
    };
    let commits = goes_unsigned(&COMMITS);
    let tags = goes_unsigned(&TAGS);

    let repository = found.repository;
    if !settings.is_empty() {
        let at = Path::new(SUPPLIED).join(format!("gitconfig-signing-{}", overrides.len()));
        view.supply(&at, config::render(&settings), &ORIGIN);
        for condition in repository.conditions_for_all_trees() {
            let path = at.as_os_str().as_bytes();
            overrides.push(Setting::new("includeif", Some(condition), "path", path));
        }
    }
    (commits || tags).then(|| {
        let email = view.caller.variable("GIT_COMMITTER_EMAIL").map(OsStrExt::as_bytes);
        let email = email.or(value_of(found, "committer", "email"));
        Unsigned {
            repository: Repository {
                own: repository.own.clone(),
                common: repository.common.clone(),
            },
            work_tree: repository.work_tree.clone(),
            commits,
            tags,
            is_ssh,
            email: email.or(value_of(found, "user", "email")).map(Vec::from),
        }
    })
}

fn value_of<'a>(found: &Configuration<'a>, section: &str, name: &str) -> Option<&'a [u8]> {
    found.deciding(section, name, true).map(|(setting, _)| setting.bytes())
}

/// Whether the session has been given the means to sign.
fn has_a_key(view: &View<'_>, found: &Configuration<'_>, is_ssh: bool, ssh_signing: bool) -> bool {
    let is_shown = |path: &Path| view.fs_cache.resolve(path).is_ok_and(|it| view.shows(&it.real));
    if is_ssh {
        let key = value_of(found, "user", "signingkey").filter(|key| !key.ends_with(b".pub"));
        let path = key.map(|key| named_by(key, &found.repository.work_tree, view.caller));
        return ssh_signing || path.is_some_and(|path| is_shown(&path));
    }
    let program = value_of(found, "gpg", "program").and_then(|it| as_path(it).file_name());
    let is_gnupg = program.is_none_or(|name| name.as_bytes().starts_with(b"gpg"));
    is_shown(&view.caller.directory_for("GNUPGHOME", ".gnupg")) || (ssh_signing && !is_gnupg)
}

/// The setting that names the public half of the signing key, if the session's git would not find that by itself.
/// Given a public key, ssh-keygen asks the agent.
fn public_key(view: &mut View<'_>, found: &Configuration<'_>) -> Option<Setting> {
    let (setting, source) = found.deciding("user", "signingkey", true)?;
    let mut path = named_by(setting.bytes(), Path::new(""), view.caller);
    let is_public = path.extension().is_some_and(|extension| extension == "pub");
    if !is_public {
        path.as_mut_os_string().push(".pub");
    }
    let key = view.fs_cache.resolve(Some(&path).filter(|path| path.is_absolute())?).ok()?;
    if !view.shows(&key.real) && source.trust == Trust::Personal {
        let text = view.read_for_copy(&path)?;
        let line = text.split(|&byte| byte == b'\n').next()?;
        KEY_STARTS.iter().find(|start| line.starts_with(start.as_bytes()))?;
        view.supply(&first_unseen(view, &key)?, line, &ORIGIN);
    }
    (!is_public && !source.is_copied)
        .then(|| Setting::new("user", None, "signingkey", path.as_os_str().as_bytes()))
}
