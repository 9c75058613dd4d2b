//! `pinfold ask`: giving a session the command, and deciding which paths it may ask for.
//!
//! Whoever is asked often enough says yes without reading. So a session can never ask for a place that holds
//! secrets, nor to write one whose files run outside. Its user can still grant those by name.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use pinfold_policy::profile::Profile;
use pinfold_policy::{
    Access, Caller, Content, Entry, FsCache, GrantSuggester, Kind, Origin, Plan, REVOKED, Role,
    SUPPLIED,
};
use pinfold_workspace::is_package_directory;
use pinfold_workspace::secret_files::{Format, needs_a_mask};

use crate::context::RequestContext;
use crate::program::own_program;
use crate::spec::SessionSpec;

/// Marks the empty directory that stands in for the workspace's parent. It hides nothing in particular.
pub const BESIDE_THE_WORKSPACE: Origin =
    Origin::Automatic("what lies beside the workspace is not shown");

const PROGRAM: &str = "pinfold";

const SECRET_NAMES: [&str; 14] = [
    ".aws",
    ".git-credentials",
    ".gnupg",
    ".kube",
    ".netrc",
    ".pgpass",
    ".pypirc",
    ".ssh",
    "credentials",
    "credentials.json",
    "id_ecdsa",
    "id_ed25519",
    "id_rsa",
    "secrets.json",
];
const SECRET_ENDINGS: [&str; 6] = [".kdbx", ".key", ".p12", ".pfx", ".tfstate", ".tfvars"];

/// A directory with more names than this under it cannot be judged.
const MOST_NAMES: usize = 500_000;

/// Puts pinfold at the end of the session's PATH, unless the caller has it on theirs.
pub(crate) fn add_program(spec: &mut SessionSpec, caller: &Caller, fs_cache: &FsCache<'_>) {
    if caller.search_path().any(|directory| fs_cache.resolve(&directory.join(PROGRAM)).is_ok()) {
        return;
    }
    let Ok(program) = own_program(fs_cache) else { return };
    let directory = Path::new(SUPPLIED).join("ask");
    let role = if program.real.starts_with(&caller.home) { Role::Personal } else { Role::System };
    spec.view.push(Entry::showing(&directory.join(PROGRAM), &program, Access::Read, role));
    spec.view.sort_by(|one, other| one.at.cmp(&other.at));
    let path = spec.variables.entry("PATH".into()).or_default();
    *path = [path, directory.as_os_str()].join(":".as_ref());
}

/// Whether the session with this plan may ask for the real path `path`.
pub fn may_ask_for(
    path: &Path,
    access: Access,
    plan: &Plan,
    profile: &Profile,
    context: &RequestContext,
    fs_cache: &FsCache<'_>,
) -> bool {
    let RequestContext { caller, workspace, protected, .. } = context;
    let is_kept_from_it = plan.entry_for(path).is_some_and(|entry| {
        matches!(entry.content, Content::Hidden(_) | Content::Text(_) | Content::EditableText(_))
            && ![Some(REVOKED), Some(BESIDE_THE_WORKSPACE)].contains(&entry.origin)
    });
    let is_its_own = workspace.directories().iter().any(|top| path.starts_with(top));
    let hidden = profile.each(|file| &file.files.hide);
    let mut hidden =
        hidden.flat_map(|(pattern, _)| pattern.paths(caller, workspace.root(), fs_cache));
    let is_hidden = hidden.any(|it| path.starts_with(fs_cache.locate(&it)));
    let lies_among_secrets = path.ancestors().any(has_a_secrets_name);
    if is_kept_from_it
        || is_hidden
        || lies_among_secrets
        || is_its_own
        || !protected.may_offer(path)
    {
        return false;
    }
    let is_dotted = |name: &OsStr| name.as_encoded_bytes().starts_with(b".");
    let is_among_settings = path.strip_prefix(&caller.home).unwrap_or(path).iter().any(is_dotted);
    let holds_programs = || caller.search_path().any(|it| fs_cache.locate(&it).starts_with(path));
    if access == Access::Write
        && (is_among_settings
            || protected.objection_to_workspace(path).is_some()
            || holds_programs())
    {
        return false;
    }
    let is_a_directory = fs_cache.status(path).is_ok_and(|status| status.kind == Kind::Directory);
    if is_a_directory && !is_among_settings {
        return !has_secret_files(path, access, workspace.root(), fs_cache);
    }
    // Settings hold logins under any name, so they are judged by their content, as for `--learn`.
    let suggester =
        GrantSuggester { plan, workspace: workspace.root(), caller, places: protected, fs_cache };
    suggester.suggest(BTreeMap::from([(path.into(), access)])).grants.contains_key(path)
}

fn has_secret_files(top: &Path, access: Access, workspace: &Path, fs_cache: &FsCache<'_>) -> bool {
    let mut pending: Vec<PathBuf> = vec![top.into()];
    let mut names = 0;
    while let Some(directory) = pending.pop() {
        for (name, kind) in fs_cache.list(&directory).iter() {
            names += 1;
            let path = directory.join(name);
            let (file, format) = match name.to_str() {
                Some(".git") => (path.join("config"), Some(Format::GitConfig)),
                _ => (path.clone(), Format::of_path(&path)),
            };
            // In what a session can write, such a file is masked.
            let shows_secrets =
                access == Access::Read && format.is_some_and(|it| needs_a_mask(&file, it));
            if names > MOST_NAMES || has_a_secrets_name(&path) || shows_secrets {
                return true;
            }
            let is_passed_over = name == ".git" || is_package_directory(name) || path == workspace;
            if *kind == Kind::Directory && !is_passed_over {
                pending.push(path);
            }
        }
    }
    false
}

fn has_a_secrets_name(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    SECRET_NAMES.contains(&name.as_str()) || SECRET_ENDINGS.iter().any(|end| name.ends_with(end))
}
