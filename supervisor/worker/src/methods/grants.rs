//! `publish`, trust in a project's file, and what these share with `allow`.

use std::path::Path;
use std::sync::Arc;

use pinfold_egress::Publication;
use pinfold_policy::os_text::OsText;
use pinfold_policy::profile::{Catalog, PROJECT_FILE, Project};
use pinfold_policy::{Caller, CeilingRequest, FsCache, Refusal};
use pinfold_protocol::{Context, Publish, Published, TrustProject, Trusted};
use pinfold_records::{AuditEvent, Grant, Location};
use pinfold_workspace::HostFiles;

use crate::blocking::blocking;
use crate::call_error::CallError;
use crate::diagnostics::Fault;
use crate::lookup;
use crate::services::Services;
use crate::session::Session;
use crate::worker::Worker;

/// Holds a grant to later sessions against the policy, and puts it on record. Blocks.
pub(super) fn permit_for_later(
    services: &Services,
    caller: &Caller,
    request: &CeilingRequest,
    grant: Grant,
) -> Result<Vec<String>, Refusal> {
    let auditor = &services.store_of(caller, &FsCache::new(&HostFiles)).auditor;
    let audit = |refusal: &Refusal| {
        auditor.queue(
            services.log_owner,
            None,
            AuditEvent::RequestRefused { cause: refusal.cause.clone() },
        )
    };
    let reports = services.judge(request, caller).inspect_err(audit)?;
    let notices = auditor.report_only(
        services.log_owner,
        None,
        reports.into_iter().map(|report| report.cause),
    );
    auditor.write_or_refuse(services.log_owner, None, AuditEvent::Grant(grant)).map(|()| notices)
}

pub(super) async fn trust(
    worker: &Arc<Worker>,
    request: TrustProject,
) -> Result<Trusted, CallError> {
    let worker = worker.clone();
    Ok(blocking(move || change_trust(&worker, request)).await?)
}

fn change_trust(worker: &Worker, request: TrustProject) -> Result<Trusted, Refusal> {
    let (fs_cache, context) = (
        FsCache::new(&HostFiles),
        worker.services.context(request.context, request.workspace.as_ref()),
    );
    let request_context =
        worker.services.find_workspace(&context, request.workspace.as_ref(), &fs_cache)?;
    let (root, state) =
        (request_context.workspace.root(), |error| request_context.repo_state.refusal(error));
    let mut trusted = Trusted {
        path: root.join(PROJECT_FILE).as_path().into(),
        sha256: None,
        loosens: Vec::new(),
        notices: Vec::new(),
    };
    if request.revoke {
        return request_context
            .repo_state
            .update(|remembered| remembered.trusted.clear())
            .map(|()| trusted)
            .map_err(state);
    }
    let mut project =
        Project::read(root, &request_context.caller, &fs_cache)?.ok_or_else(|| {
            Refusal::new(
                format!("{} has no {PROJECT_FILE}", request_context.caller.show(root)),
                "run this in a project that has one",
            )
        })?;
    let sha256 = pinfold_audit::sha256(&project.bytes);
    let grant = Grant::Trust { path: trusted.path.clone(), sha256: sha256.clone() };
    trusted.notices = permit_for_later(
        &worker.services,
        &request_context.caller,
        &CeilingRequest::of_project_trust(),
        grant,
    )?;
    request_context
        .repo_state
        .update(|remembered| remembered.trusted.insert(sha256.clone()))
        .map_err(state)?;
    let base = Catalog::profiles(&request_context.caller, &fs_cache).load(Path::new("base"))?;
    Ok(Trusted {
        sha256: Some(sha256),
        loosens: project.tighten_only(
            &base,
            &request_context.ceiling,
            root,
            &request_context.caller,
            &fs_cache,
        ),
        ..trusted
    })
}

pub(super) async fn publish(
    worker: &Arc<Worker>,
    request: Publish,
) -> Result<Published, CallError> {
    let publication = Publication::parse(&request.port)?;
    let sessions =
        choose(worker, &worker.services.context(request.context, None), request.session.as_deref())
            .await?;
    let session = match &sessions[..] {
        [session] => session,
        [] => {
            return Err(Refusal::new(
                "no session is running in this workspace",
                "start one, with --publish PORT",
            )
            .into());
        }
        _ => {
            let fix = format!("name one with --session: {}", ids(&sessions).join(", "));
            return Err(Refusal::new("several sessions are running in this workspace", fix).into());
        }
    };
    session.check_ports()?;
    let listeners = publication.listen()?;
    let addresses: Vec<String> = listeners
        .iter()
        .filter_map(|listener| Some(listener.local_addr().ok()?.to_string()))
        .collect();
    let request = CeilingRequest::of_publishing();
    let notices =
        session.permit(request, Grant::Published { addresses: addresses.clone() }).await?;
    (session.egress.publish(listeners)).map_err(|error| Fault::new("publish the port", error))?;
    Ok(Published { session: session.records.id.to_string(), addresses, notices })
}

/// The caller's context, as if they were in `workspace`.
pub(super) fn context_in(
    worker: &Worker,
    context: Option<Context>,
    workspace: Option<OsText>,
) -> Context {
    let context = worker.services.context(context, None);
    Context { directory: workspace.unwrap_or(context.directory), ..context }
}

/// The session that is named, else those of the innermost workspace around the caller.
pub(super) async fn choose(
    worker: &Arc<Worker>,
    context: &Context,
    named: Option<&str>,
) -> Result<Vec<Arc<Session>>, CallError> {
    if let Some(named) = named {
        return Ok(vec![lookup::find(worker, Some(context.clone()), named).await?.running()?]);
    }
    let mut sessions = worker.sessions.running();
    sessions.retain(|session| Path::new(&context.directory.0).starts_with(&session.workspace));
    let innermost = sessions.iter().map(|session| session.workspace.clone()).max();
    sessions.retain(|session| Some(&session.workspace) == innermost.as_ref());
    if sessions.is_empty() {
        let (worker, context) = (worker.clone(), context.clone());
        blocking(move || look_elsewhere(&worker, &context)).await?;
    }
    Ok(sessions)
}

/// Fails with the worker that has a session around the caller, if another does.
fn look_elsewhere(worker: &Worker, context: &Context) -> Result<(), CallError> {
    let store = worker.services.store(Some(context))?;
    store.recover();
    for id in store.running() {
        if store.read(&id).is_ok_and(|record| {
            Path::new(&context.directory.0).starts_with(record.start.workspace.0)
        }) && let Ok(Location::With(peer)) = store.locate(&id)
        {
            return Err(CallError::Elsewhere(peer));
        }
    }
    Ok(())
}

pub(super) fn ids(sessions: &[Arc<Session>]) -> Vec<String> {
    sessions.iter().map(|session| session.records.id.to_string()).collect()
}
