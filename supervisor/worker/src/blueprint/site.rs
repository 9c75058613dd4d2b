//! Who asks, under which policy, and for which workspace.

use std::ffi::OsStr;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use pinfold_policy::os_text::OsText;
use pinfold_policy::{
    Account, Caller, Ceiling, CeilingRequest, FsCache, Origin, ProtectedPaths, Refusal,
};
use pinfold_protocol::socket::Sockets;
use pinfold_protocol::{Context, Options};
use pinfold_workspace::{HostFiles, Workspace};

use super::scratch;
use crate::audit::Keeper;
use crate::records::Store;
use crate::repository::Repository;
use crate::{Worker, lock};

pub(crate) struct Site {
    pub(crate) caller: Caller,
    pub(crate) ceiling: Ceiling,
    pub(crate) workspace: Workspace,
    pub(crate) repository: Repository,
    pub(crate) places: ProtectedPaths,
    /// What is asked for so far.
    pub(crate) demand: CeilingRequest,
}

impl Site {
    /// That of a session with these options.
    pub(crate) fn of(
        worker: &Worker,
        context: &Context,
        options: &Options,
        fs_cache: &FsCache<'_>,
    ) -> Result<Self, Refusal> {
        let Some(task) = &options.scratch else {
            return Self::find(worker, context, options.workspace.as_ref(), fs_cache);
        };
        if options.workspace.is_some() {
            return Err(Refusal::new(
                "a scratch task has a workspace of its own",
                "leave out --workspace, or --scratch",
            ));
        }
        let directory = scratch::workspace(task, &worker.caller(context, fs_cache)?)?;
        fs_cache.invalidate();
        Self::find(worker, context, Some(&OsText::from(&directory)), fs_cache)
    }

    pub(crate) fn find(
        worker: &Worker,
        context: &Context,
        named: Option<&OsText>,
        fs_cache: &FsCache<'_>,
    ) -> Result<Self, Refusal> {
        let ceiling = worker.ceiling(fs_cache)?;
        let caller = worker.caller(context, fs_cache)?;
        let sockets =
            Sockets::new(caller.account.uid, |name| caller.variable(name).map(OsStr::to_owned));
        let sockets = sockets.places().into_iter().chain(worker.socket.clone());
        let sockets: Vec<PathBuf> = sockets.map(|path| caller.directory.join(path)).collect();
        let places = ProtectedPaths::new(&caller, &sockets, &ceiling, fs_cache);
        let workspace =
            Workspace::find(named.map(|path| Path::new(&path.0)), &caller, &places, fs_cache)?;
        let demand = CeilingRequest {
            through_the_daemon: worker.keeper == Keeper::Daemon,
            workspace: Some(workspace.root().into()),
            paths: vec![(workspace.root().into(), Origin::Automatic("the workspace"))],
            ..CeilingRequest::default()
        };
        ceiling.judge(&demand, &caller, fs_cache)?;
        let repository = Repository::of(&workspace, &caller, fs_cache);
        Ok(Self { caller, ceiling, workspace, repository, places, demand })
    }

    /// Blocks the first time.
    pub(crate) fn store(&self, worker: &Worker, fs_cache: &FsCache<'_>) -> Arc<Store> {
        Store::of(worker, fs_cache.locate(&self.caller.state_directory()))
    }
}

impl Worker {
    /// The policy as it is now.
    pub(crate) fn ceiling(&self, fs_cache: &FsCache<'_>) -> Result<Ceiling, Refusal> {
        let is_in = |group: &str| pinfold_sys::is_in_group(group, &pinfold_sys::own_groups());
        let ceiling = Ceiling::parse(Ceiling::read(fs_cache)?, &self.account, &is_in)?;
        lock(&self.assigned_state).clone_from(&ceiling.state);
        Ok(ceiling)
    }

    /// Holds a further demand of a running session's against the policy as it is now. Blocks.
    pub(crate) fn judge(
        &self,
        demand: &CeilingRequest,
        caller: &Caller,
    ) -> Result<Vec<Refusal>, Refusal> {
        let fs_cache = FsCache::new(&HostFiles);
        let demand =
            CeilingRequest { through_the_daemon: self.keeper == Keeper::Daemon, ..demand.clone() };
        self.ceiling(&fs_cache)?.judge(&demand, caller, &fs_cache)
    }

    pub(crate) fn caller(
        &self,
        context: &Context,
        fs_cache: &FsCache<'_>,
    ) -> Result<Caller, Refusal> {
        let directory = PathBuf::from(&context.directory.0);
        if !directory.is_absolute() {
            return Err(Refusal::new(
                "the request's directory is not absolute",
                "give its whole path",
            ));
        }
        let variables =
            context.environment.iter().map(|(name, value)| (name.0.clone(), value.0.clone()));
        let assigned_state = lock(&self.assigned_state).clone();
        assigned_state.iter().try_for_each(|state| claim(state, self.account.uid))?;
        Ok(Caller {
            assigned_state,
            ..Caller::new(self.account.clone(), variables.collect(), directory, fs_cache)?
        })
    }

    /// For a request that has none: what a plain login would give, in the workspace if one is named.
    pub(crate) fn context(&self, given: Option<Context>, workspace: Option<&OsText>) -> Context {
        let Account { name, home, shell, .. } = &self.account;
        let variables = [
            ("HOME", home.as_deref()),
            ("USER", name.as_deref().map(Path::new)),
            ("LOGNAME", name.as_deref().map(Path::new)),
            ("SHELL", Some(shell)),
            ("LANG", Some(Path::new("C.UTF-8"))),
        ];
        let set =
            variables.into_iter().filter_map(|(name, value)| Some((name.into(), value?.into())));
        given.unwrap_or_else(|| Context {
            directory: workspace.cloned().unwrap_or("/".into()),
            environment: set.collect(),
        })
    }

    /// The caller's records. Under a broken policy, they are where they last were. Blocks.
    pub(crate) fn store(&self, context: Option<&Context>) -> Result<Arc<Store>, Refusal> {
        let fs_cache = FsCache::new(&HostFiles);
        let _ = self.ceiling(&fs_cache);
        let caller = self.caller(&self.context(context.cloned(), None), &fs_cache)?;
        Ok(Store::of(self, fs_cache.locate(&caller.state_directory())))
    }
}

/// Where every user may make their own, another may have been there first.
fn claim(state: &Path, uid: u32) -> Result<(), Refusal> {
    scratch::make_private(state, uid).map_err(|why| {
        Refusal::new(
            format!(
                "cannot use {}, which the policy gives you for pinfold's state: {why}",
                state.display()
            ),
            "if the policy is new, let your sessions end and your worker exit; else ask your administrator to make it yours, with mode 0700",
        )
    })
}
