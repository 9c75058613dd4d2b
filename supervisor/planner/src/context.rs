//! Who asks, under which policy, and for which workspace.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use pinfold_policy::{Account, Caller, Ceiling, CeilingRequest, FsCache, ProtectedPaths, Refusal};
use pinfold_protocol::socket::Sockets;
use pinfold_records::RepoState;
use pinfold_workspace::Workspace;

pub struct RequestContext {
    pub caller: Caller,
    pub ceiling: Ceiling,
    pub workspace: Workspace,
    pub repo_state: RepoState,
    pub protected: ProtectedPaths,
    pub is_through_the_daemon: bool,
}

/// The policy as it is now, for the account that this process runs as.
pub fn read_ceiling(account: &Account, fs_cache: &FsCache<'_>) -> Result<Ceiling, Refusal> {
    // Most policies name no group, and looking them up may be slow.
    let groups = std::cell::LazyCell::new(|| {
        pinfold_sys::current_groups(account.uid, &pinfold_sys::own_groups())
    });
    let is_in = |group: &str| pinfold_sys::is_in_group(group, &groups);
    let has = |group: &str| pinfold_sys::is_in_group(group, &pinfold_sys::own_groups());
    Ceiling::parse_for_a_process(Ceiling::read(fs_cache)?, account, &is_in, &has)
}

pub fn protected_paths(
    caller: &Caller,
    ceiling: &Ceiling,
    worker_socket: Option<&Path>,
    fs_cache: &FsCache<'_>,
) -> ProtectedPaths {
    let sockets =
        Sockets::new(caller.account.uid, |name| caller.variable(name).map(OsStr::to_owned));
    let sockets = sockets.places().into_iter().chain(worker_socket.map(PathBuf::from));
    let sockets: Vec<PathBuf> = sockets.map(|path| caller.directory.join(path)).collect();
    ProtectedPaths::new(caller, &sockets, ceiling, fs_cache)
}

impl RequestContext {
    /// Finds the workspace that is `named`, or the one around the caller. It must be one that the policy allows.
    /// No session is shown `worker_socket`.
    pub fn find(
        caller: Caller,
        ceiling: Ceiling,
        named: Option<&Path>,
        worker_socket: Option<&Path>,
        is_through_the_daemon: bool,
        fs_cache: &FsCache<'_>,
    ) -> Result<Self, Refusal> {
        let protected = protected_paths(&caller, &ceiling, worker_socket, fs_cache);
        let workspace = Workspace::find(named, &caller, &protected, fs_cache)?;
        ceiling.judge(
            &CeilingRequest::of_workspace(workspace.root(), is_through_the_daemon),
            &caller,
            fs_cache,
        )?;
        let repo_state = RepoState::of(&workspace, &caller, fs_cache);
        Ok(Self { caller, ceiling, workspace, repo_state, protected, is_through_the_daemon })
    }

    /// Where sessions keep what they write over the user's package caches, each in a directory named by its id.
    pub fn cache_layers(&self) -> PathBuf {
        self.repo_state.directory.join("caches")
    }

    /// Refuses what is above the ceiling. Returns what a report-only policy would have refused.
    pub fn judge(
        &self,
        request: &CeilingRequest,
        fs_cache: &FsCache<'_>,
    ) -> Result<Vec<Refusal>, Refusal> {
        self.ceiling.judge(request, &self.caller, fs_cache)
    }
}
