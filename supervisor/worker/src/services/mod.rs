//! What all of a worker's sessions and requests share: its account, its launcher, its records and its watchers.

mod scratch;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use pinfold_changes::guard::Witness;
use pinfold_planner::{Machine, Platform, RequestContext, read_ceiling};
use pinfold_policy::os_text::OsText;
use pinfold_policy::{Account, Caller, Ceiling, CeilingRequest, FsCache, Refusal};
use pinfold_protocol::{Context, Options};
use pinfold_records::{LogOwner, Store, Stores};
use pinfold_sandbox::Launcher;
use pinfold_sys::lock;
use pinfold_workspace::HostFiles;
use rustix::io::Errno;
use tokio::sync::broadcast;

use crate::activity::Activity;
use crate::agents::AGENTS;
use crate::diagnostics;
use crate::watcher::Watcher;

pub(crate) const SELF_TESTS_POLICY: &str = "the self-test's policy";

pub(crate) struct Services {
    pub(crate) account: Account,
    /// A worker that cannot launch still answers, so that its user learns why.
    pub(crate) launcher: Result<Arc<Launcher>, Refusal>,
    /// The one that it listens on.
    pub(crate) socket: Option<PathBuf>,
    pub(crate) log_owner: LogOwner,
    pub(crate) stores: Stores,
    pub(crate) events: broadcast::Sender<Arc<pinfold_audit::Event>>,
    pub(crate) activity: Activity,
    pub(crate) watcher: Watcher,
    #[cfg(all(target_os = "linux", not(feature = "macos-stand-in")))]
    pub(crate) file_events: crate::witness::FileEvents,
    /// The state directory that the policy named when it could last be read.
    pub(crate) assigned_state: Mutex<Option<PathBuf>>,
}

impl Services {
    pub(crate) fn launcher(&self) -> Result<&Launcher, Refusal> {
        self.launcher.as_deref().map_err(Refusal::clone)
    }

    /// Whether it has namespaces matters only if `allow_reduced`, and finding that out takes as long as a
    /// launch. Blocks.
    pub(crate) fn machine(&self, allow_reduced: bool) -> Machine {
        let platform = if pinfold_sandbox::IS_MACOS_BACK_END {
            Platform::MacOs
        } else if allow_reduced
            && self.launcher.as_ref().is_ok_and(|launcher| launcher.lacks_namespaces().is_some())
        {
            Platform::LinuxWithoutNamespaces
        } else {
            Platform::Linux
        };
        Machine { agents: AGENTS, platform }
    }

    /// What tells the guard who changed a file, where the kernel can.
    pub(crate) fn witness(&self) -> Option<Arc<dyn Witness>> {
        #[cfg(all(target_os = "linux", not(feature = "macos-stand-in")))]
        return self.file_events.witness(self.launcher.as_ref().ok()?);
        #[cfg(not(all(target_os = "linux", not(feature = "macos-stand-in"))))]
        None
    }

    /// The policy as it is now.
    pub(crate) fn ceiling(&self, fs_cache: &FsCache<'_>) -> Result<Ceiling, Refusal> {
        let ceiling = read_ceiling(&self.account, fs_cache)?;
        // Running sessions can still be listed and stopped if the policy has just named one that is not there yet.
        let is_missing =
            ceiling.state.as_ref().is_some_and(|state| claim(state, self.account.uid).is_err());
        if !(is_missing && self.stores.has_opened_any()) {
            lock(&self.assigned_state).clone_from(&ceiling.state);
        }
        Ok(ceiling)
    }

    /// Holds a further request of a running session's against the policy as it is now. Blocks.
    pub(crate) fn judge(
        &self,
        request: &CeilingRequest,
        caller: &Caller,
    ) -> Result<Vec<Refusal>, Refusal> {
        let fs_cache = FsCache::new(&HostFiles);
        let request = CeilingRequest {
            through_the_daemon: self.log_owner == LogOwner::Daemon,
            ..request.clone()
        };
        self.ceiling(&fs_cache)?.judge(&request, caller, &fs_cache)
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
        if let Some(state) = &assigned_state {
            claim(state, self.account.uid)?;
        }
        Ok(Caller {
            assigned_state,
            ..Caller::new(self.account.clone(), variables.collect(), directory, fs_cache)?
        })
    }

    /// A request that has no context gets what a plain login would give, in the workspace if one is named.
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

    /// Finds the workspace that is `named`, or the one around the caller. Blocks.
    pub(crate) fn find_workspace(
        &self,
        context: &Context,
        named: Option<&OsText>,
        fs_cache: &FsCache<'_>,
    ) -> Result<RequestContext, Refusal> {
        self.find_under(self.ceiling(fs_cache)?, context, named, fs_cache)
    }

    /// Finds the workspace around the caller, as if the machine's policy were this text. Blocks.
    pub(crate) fn find_workspace_under(
        &self,
        policy: &str,
        context: &Context,
        fs_cache: &FsCache<'_>,
    ) -> Result<RequestContext, Refusal> {
        let files = vec![(SELF_TESTS_POLICY.into(), policy.into())];
        self.find_under(Ceiling::parse(files, &self.account, &|_| false)?, context, None, fs_cache)
    }

    fn find_under(
        &self,
        ceiling: Ceiling,
        context: &Context,
        named: Option<&OsText>,
        fs_cache: &FsCache<'_>,
    ) -> Result<RequestContext, Refusal> {
        if let Some(state) = &ceiling.state {
            claim(state, self.account.uid)?;
        }
        let caller = self.caller(context, fs_cache)?;
        if cfg!(target_os = "macos") {
            check_privacy_settings(&caller, named)?;
        }
        let named = named.map(|path| Path::new(&path.0));
        RequestContext::find(
            caller,
            ceiling,
            named,
            self.socket.as_deref(),
            self.log_owner == LogOwner::Daemon,
            fs_cache,
        )
    }

    /// Finds the workspace of a session with these options. That of a scratch task is made. Blocks.
    pub(crate) fn open_workspace(
        &self,
        context: &Context,
        options: &Options,
        fs_cache: &FsCache<'_>,
    ) -> Result<RequestContext, Refusal> {
        let Some(task) = &options.scratch else {
            return self.find_workspace(context, options.workspace.as_ref(), fs_cache);
        };
        if options.workspace.is_some() {
            return Err(Refusal::new(
                "a scratch task has a workspace of its own",
                "leave out --workspace, or --scratch",
            ));
        }
        let directory = scratch::workspace(task, &self.caller(context, fs_cache)?)?;
        fs_cache.invalidate();
        self.find_workspace(context, Some(&OsText::from(&directory)), fs_cache)
    }

    /// The records of the caller with this context. Blocks.
    pub(crate) fn store(&self, context: Option<&Context>) -> Result<Arc<Store>, Refusal> {
        let fs_cache = FsCache::new(&HostFiles);
        // Under a broken policy, the records are where they last were.
        let _ = self.ceiling(&fs_cache);
        Ok(self
            .store_of(&self.caller(&self.context(context.cloned(), None), &fs_cache)?, &fs_cache))
    }

    /// Blocks the first time.
    pub(crate) fn store_of(&self, caller: &Caller, fs_cache: &FsCache<'_>) -> Arc<Store> {
        let directory = fs_cache.locate(&caller.state_directory());
        diagnostics::use_state_directory(&directory);
        self.stores.open(directory)
    }
}

/// macOS guards Desktop, Documents and Downloads for each application. A worker can lose its terminal's
/// permission when that terminal quits.
fn check_privacy_settings(caller: &Caller, named: Option<&OsText>) -> Result<(), Refusal> {
    let directory = caller.directory.join(named.map_or(".".as_ref(), |path| Path::new(&path.0)));
    match std::fs::read_dir(&directory) {
        Err(error) if Errno::from_io_error(&error) == Some(Errno::PERM) => Err(Refusal::new(
            format!("macOS's privacy settings keep your worker out of {}", caller.show(&directory)),
            "give pinfold Full Disk Access, or end your sessions and run `pkill -f 'pinfold worker'`, so that this terminal starts a new one",
        )),
        _ => Ok(()),
    }
}

/// Where every user may make their own, another may have been there first.
fn claim(state: &Path, uid: u32) -> Result<(), Refusal> {
    pinfold_sys::make_private_directory(state, uid).map_err(|why| {
        Refusal::new(
            format!(
                "cannot use {}, which the policy gives you for pinfold's state: {why}",
                state.display()
            ),
            "with the daemon, a new worker gets it: let your sessions end, and run `pkill -f 'pinfold worker'`\n  or ask your administrator to make it yours, with mode 0700",
        )
    })
}
