//! The first step of a launch: finding the workspace, settling what earlier sessions left there, and asking
//! the planner.

use std::sync::Arc;

use pinfold_planner::{RequestContext, SessionSpec};
use pinfold_policy::{Config, FsCache, Refusal};
use pinfold_protocol::Failure;
use pinfold_records::{SessionId, Store};
use pinfold_sys::Directory;

use super::{Request, guard, keychain};
use crate::diagnostics::{Fault, OrLog};
use crate::job::StartMode;
use crate::services::Services;
use crate::session::waiting_review;

/// A session that has been planned, and that the policy has yet to judge.
pub(super) struct Planned {
    pub(super) id: SessionId,
    pub(super) request: Request,
    pub(super) context: RequestContext,
    pub(super) config: Config,
    pub(super) store: Arc<Store>,
    /// The repository's private home.
    pub(super) home: Directory,
    pub(super) spec: SessionSpec,
}

pub(super) fn plan(
    services: &Services,
    mut request: Request,
    fs_cache: &FsCache<'_>,
) -> Result<Planned, Failure> {
    let run = &mut request.run;
    if run.command.is_empty() {
        return Err(Refusal::new("there is no command to run", "give one after --").into());
    }
    let find = || match &request.policy_of_the_self_test {
        Some(policy) => services.find_workspace_under(policy, &run.context, fs_cache),
        None => services.open_workspace(&run.context, &run.options, fs_cache),
    };
    let mut context = find()?;
    let store = services.store_of(&context.caller, fs_cache);
    if guard::recover(services, &context, &store)? {
        fs_cache.invalidate();
        context = find()?;
    }
    if request.review_of.is_none() {
        request.review_of =
            run.name.as_deref().and_then(|name| waiting_review(&store, name, &context));
    }
    run.options.review |= request.review_of.is_some();
    services.launcher()?;

    if cfg!(target_os = "macos") && request.policy_of_the_self_test.is_none() {
        keychain::keep_authorities(keychain::PROGRAMS.as_ref(), &store.directory)
            .or_log("read the keychain's authorities");
    }
    let home = open_home(&context, fs_cache).map_err(|error| context.repo_state.refusal(error))?;
    let config = Config::load(&context.caller, fs_cache)?;
    let id = SessionId::new().map_err(|error| Fault::new("make an id", error))?;
    let spec = ask_the_planner(services, &id, &request, &context, &[], fs_cache)?;
    Ok(Planned { id, request, context, config, store, home, spec })
}

/// Plans it once more, now that its preparation has been made. `keychain` is what that has read.
pub(super) fn plan_again(
    services: &Services,
    planned: Planned,
    keychain: &[Option<String>],
    fs_cache: &FsCache<'_>,
) -> Result<Planned, Failure> {
    fs_cache.invalidate();
    let spec = ask_the_planner(
        services,
        &planned.id,
        &planned.request,
        &planned.context,
        keychain,
        fs_cache,
    )?;
    if spec.preparation.is_needed() {
        return Err(Fault::new(
            "prepare the session",
            "its profile or its plugins changed meanwhile",
        )
        .into());
    }
    Ok(Planned { spec, ..planned })
}

fn open_home(context: &RequestContext, fs_cache: &FsCache<'_>) -> std::io::Result<Directory> {
    let home = context.repo_state.open_home()?;
    context.repo_state.follow_renames()?;
    // It may have been made just now.
    if fs_cache.resolve(&context.repo_state.home()).is_err() {
        fs_cache.invalidate();
    }
    Ok(home)
}

fn ask_the_planner(
    services: &Services,
    id: &SessionId,
    request: &Request,
    context: &RequestContext,
    keychain: &[Option<String>],
    fs_cache: &FsCache<'_>,
) -> Result<SessionSpec, Failure> {
    let request = pinfold_planner::Request {
        options: &request.run.options,
        command: &request.run.command,
        passed: &request.passed,
        streams: request.run.streams,
        is_running: false,
        is_detached: request.start_mode == StartMode::Nobody,
        needs_the_agent: request.needs_the_agent,
        session_id: id.as_str(),
        keychain,
    };
    let machine = services.machine(request.options.allow_reduced);
    pinfold_planner::plan(context, request, machine, fs_cache)
}
