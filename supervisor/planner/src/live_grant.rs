//! From a path that is granted to a running session to the mounts that do that.
//!
//! The session is planned again with the grant among its options. What that plan has at and under the path is
//! what a launch would have given, with the same checks and the same masks.

use std::path::{Path, PathBuf};

use pinfold_policy::{
    Access, Bind, Caller, Content, Entry, FsCache, Graft, Kind, Plan, ProtectedPaths, REVOKED,
    Refusal, Resolved, Role, View,
};
use pinfold_records::RepoState;

use crate::ALLOWED_LATER;
use crate::spec::SessionSpec;

/// Checks `path` as `--read` or `--write` would, for no session in particular.
pub fn check_path(
    path: &Path,
    access: Access,
    caller: &Caller,
    protected: &ProtectedPaths,
    fs_cache: &FsCache<'_>,
) -> Result<Resolved, Refusal> {
    let state = RepoState::everywhere(caller, fs_cache);
    let ever_writable = state.ever_writable().map_err(|error| state.refusal(error))?;
    View::new(caller, fs_cache, protected, &ever_writable).add_grant(path, access, &ALLOWED_LATER)
}

/// Whether the session with this plan has the host's own file at the real path `path`.
pub fn has_access(plan: &Plan, path: &Path, access: Access) -> bool {
    let bind = plan.entry_for(path).and_then(Entry::bind);
    bind.is_some_and(|bind| !matches!(bind.role, Role::Home | Role::Layer) && bind.access >= access)
}

/// `spec` is the session as it would be with `found` granted. The first graft shows that, and any others are
/// the links that lead to it. The error says why only a new session can have it.
pub fn grafts_to_grant(
    found: &Resolved,
    access: Access,
    spec: &SessionSpec,
    plan: &Plan,
    fs_cache: &FsCache<'_>,
) -> Result<Vec<Graft>, &'static str> {
    let top = &found.real;
    if !matches!(found.status.kind, Kind::Directory | Kind::File) {
        return Err("the kernel's rules for a socket, a FIFO or a device are fixed at the start");
    }
    let is_a_layer = |entry: &Entry| {
        matches!(entry.content, Content::Link(_))
            || entry.bind().is_some_and(|bind| bind.role == Role::Layer)
    };
    if access == Access::Write {
        if plan.entry_for(top).is_some_and(is_a_layer) {
            return Err("the session has a private copy of it");
        }
        // A mount on a directory at the top hides the one that has the kernel's rule.
        let is_covered = |entry: &Entry| {
            entry.at.parent() == Some(Path::new("/"))
                && top.starts_with(&entry.at)
                && [Some(ALLOWED_LATER), Some(REVOKED)].contains(&entry.origin)
        };
        if !plan.can_become_writable(top) || plan.view.iter().any(is_covered) {
            return Err("the kernel's rule against writing there is fixed at the start");
        }
    }
    let is_a_cache_within =
        |entry: &Entry| entry.at.starts_with(top) && entry.bind().is_some_and(Bind::is_a_cache);
    if plan.view.iter().any(is_a_cache_within) {
        return Err("the session has a layer over a cache in it");
    }
    let within = spec.view.iter().filter(|entry| entry.at.starts_with(top));
    let mut entries: Vec<Entry> = within.cloned().collect();
    entries.retain(|entry| !matches!(entry.content, Content::EditableText(_)));
    let is_the_grant =
        |entry: &&mut Entry| entry.at == *top && entry.bind().is_some_and(|it| it.access >= access);
    let first = entries.first_mut().filter(is_the_grant);
    first.ok_or("that is hidden or protected, whoever names it")?.origin = Some(ALLOWED_LATER);

    // If an earlier grant of it were elsewhere by now, no revoke could reach that.
    let earlier = plan.view.iter().find(|entry| entry.at == *top).and_then(Entry::bind);
    let mut graft = Graft::onto(&without_replaced_grants(plan, top, fs_cache), entries);
    if let Some(earlier) = earlier.filter(|bind| bind.role == Role::Granted) {
        graft = graft.replacing(earlier);
    }
    if graft.kept.iter().any(is_a_layer) {
        return Err("the session has a private copy of a part of it");
    }
    let leads_to_it = |entry: &&Entry| {
        entry.content == Content::Link(top.into())
            && !entry.at.starts_with(top)
            && plan.view.iter().all(|known| known.at != entry.at)
    };
    let links =
        spec.view.iter().filter(leads_to_it).map(|link| Graft::onto(plan, vec![link.clone()]));
    Ok([graft].into_iter().chain(links).collect())
}

/// Whether `entry` is a grant of a file or a directory that the user has since removed or replaced.
pub fn is_replaced(entry: &Entry, fs_cache: &FsCache<'_>) -> bool {
    let is_there =
        |bind: &Bind| fs_cache.status(&bind.source).is_ok_and(|it| it.identity == bind.identity);
    entry.bind().is_some_and(|bind| bind.role == Role::Granted && !is_there(bind))
}

/// The plan without the grants to write beneath `top` that have been replaced. A graft need not keep their mounts.
pub(crate) fn without_replaced_grants(plan: &Plan, top: &Path, fs_cache: &FsCache<'_>) -> Plan {
    let mut plan = plan.clone();
    plan.view.retain(|entry| {
        let is_beneath = entry.at.starts_with(top) && entry.at != top;
        !(is_beneath && is_writable(entry) && is_replaced(entry, fs_cache))
    });
    plan
}

pub(crate) fn is_writable(entry: &Entry) -> bool {
    entry.bind().is_some_and(|bind| bind.access == Access::Write)
}

/// The paths that a person has granted to the session with this plan.
pub fn granted_paths(plan: &Plan) -> impl Iterator<Item = (PathBuf, Access)> {
    let named = plan.view.iter().filter(|entry| {
        matches!(entry.origin, Some(pinfold_policy::Origin::Option(option)) if is_a_grant(option))
            || entry.origin == Some(crate::named_paths::AGENTS_FLAG)
    });
    named.filter_map(|entry| Some((entry.at.clone(), entry.bind()?.access)))
}

fn is_a_grant(option: &str) -> bool {
    ["--read", "--write"].contains(&option) || option.starts_with("pinfold allow")
}
