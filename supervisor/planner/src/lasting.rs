//! The hosts and paths that the user has allowed for good: in this project, or everywhere.
//!
//! They are no request of one launch's. So one that can no longer be granted is left out, with a notice.

use std::path::{Path, PathBuf};

use pinfold_policy::network::HostRule;
use pinfold_policy::{Access, CeilingRequest, FsCache, Kind, Origin, Refusal, View};
use pinfold_records::{Remembered, RepoState};

use crate::context::RequestContext;

const ALWAYS: Origin = Origin::Option("pinfold allow --always");
const EVERYWHERE: Origin = Origin::Option("pinfold allow --everywhere");

/// What the project remembers, with the hosts that are allowed everywhere apart.
pub(crate) struct Lasting {
    hosts: Vec<(HostRule, Origin)>,
    paths: Vec<(PathBuf, Access, Origin)>,
}

impl Lasting {
    pub(crate) fn read(
        context: &RequestContext,
        of_the_project: &Remembered,
        fs_cache: &FsCache<'_>,
    ) -> Result<Self, Refusal> {
        let state = RepoState::everywhere(&context.caller, fs_cache);
        let everywhere = state.load().map_err(|error| state.refusal(error))?;
        let mut lasting = Self { hosts: Vec::new(), paths: Vec::new() };
        for (remembered, origin) in [(&everywhere, EVERYWHERE), (of_the_project, ALWAYS)] {
            let hosts = remembered.allowed_hosts.iter();
            lasting.hosts.extend(hosts.map(|rule| (rule.clone(), origin.clone())));
            for (path, access) in &remembered.allowed_paths {
                let path = context.workspace.root().join(&path.0);
                lasting.paths.push((path, *access, origin.clone()));
            }
        }
        Ok(lasting)
    }

    pub(crate) fn hosts(
        &self,
        context: &RequestContext,
        view: &View<'_>,
    ) -> Vec<(HostRule, Origin)> {
        let is_allowed = |(rule, origin): &&(HostRule, Origin)| {
            let judged =
                context.judge(&CeilingRequest::of_host(rule, origin.clone()), view.fs_cache);
            judged.inspect_err(|refusal| leave_out(&refusal.cause, view)).is_ok()
        };
        self.hosts.iter().filter(is_allowed).cloned().collect()
    }

    /// Call it before the launch's own grants are in the view, so that those decide where both name a path.
    pub(crate) fn add_paths(&self, context: &RequestContext, view: &mut View<'_>) {
        let workspace = context.workspace.root();
        for (path, access, origin) in &self.paths {
            // What is absent is absent outside too.
            let Ok(found) = view.fs_cache.resolve(path) else { continue };
            let is_its_own = match origin {
                // It was granted to show one project to another, and is not meant to limit that project itself.
                &EVERYWHERE => path.starts_with(workspace),
                _ => found.status.kind == Kind::Directory && path == workspace,
            };
            if is_its_own {
                continue;
            }
            if found.real != *path {
                let name = context.caller.show(path);
                leave_out(&format!("{name} ({origin}) has become a link"), view);
            } else if let Err(refusal) = add_path(context, view, path, *access, origin) {
                leave_out(&refusal.cause, view);
            }
        }
    }
}

fn add_path(
    context: &RequestContext,
    view: &mut View<'_>,
    path: &Path,
    access: Access,
    origin: &Origin,
) -> Result<(), Refusal> {
    context.judge(&CeilingRequest::of_path(path, origin.clone()), view.fs_cache)?;
    view.add_grant(path, access, origin).map(drop)
}

fn leave_out(cause: &str, view: &View<'_>) {
    view.add_notice(format!("{cause}, so it is left out\n  `pinfold revoke` forgets it"));
}
