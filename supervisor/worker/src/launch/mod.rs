//! Launching a session: plan it, admit it, fetch its credentials, spawn it.
//!
//! Nothing is run outside, and no credential is fetched, for a request that the policy refuses: each step that
//! does either needs the [`admit::Admitted`] that only admission makes.

mod admit;
mod checkpoints;
mod credentials;
mod guard;
mod keychain;
mod mount_points;
mod no_namespaces;
mod notices_once;
mod plan_summary;
mod planning;
mod prepare;
mod secret_files;
mod spawn;
mod start_record;

use std::sync::Arc;

use pinfold_agent::Conversation;
use pinfold_policy::{FsCache, Refusal};
use pinfold_protocol::{Failure, Run, Running};
use pinfold_records::{AuditEvent, SessionId};
use pinfold_sandbox::Launcher;
use pinfold_workspace::HostFiles;
use tokio::task::JoinHandle;

use self::prepare::Prepared;
use self::spawn::Spawned;
use crate::blocking::blocking;
use crate::diagnostics::OrLog;
use crate::job::StartMode;
use crate::session::Session;
use crate::worker::Worker;
use crate::{held, inherited_limits};

pub(crate) struct Request {
    pub(crate) run: Run,
    pub(crate) start_mode: StartMode,
    /// Variables of the context that are passed as by `--env`, unless they are brokered.
    pub(crate) passed: Vec<String>,
    /// Whether the command has arguments that only the usual agent takes.
    pub(crate) needs_the_agent: bool,
    pub(crate) conversation: Option<Conversation>,
    /// The session that began the review which this one continues.
    pub(crate) review_of: Option<SessionId>,
    /// The self-test runs only pinfold's own scripts, in a home of its own, under this policy and not the machine's.
    pub(crate) policy_of_the_self_test: Option<String>,
}

/// Returns once the command is running. The session then lives by itself, in a task that ends after its last write.
pub(crate) async fn start(
    worker: &Arc<Worker>,
    request: Request,
) -> Result<(Arc<Session>, Running, JoinHandle<()>), Failure> {
    worker.shutdown.refuse_if_begun()?;
    let counted = worker.shutdown.sessions.begin();
    let launching = worker.clone();
    let Spawned { session, resources, turns, running } = blocking(move || {
        let context = request.run.context.clone();
        let mut launched = launch(&launching, request);
        if let Err(Failure::Refused(refusal)) = &mut launched {
            audit_refusal(&launching, &context, refusal);
            inherited_limits::explain(refusal);
        }
        launched
    })
    .await?;

    let session = Arc::new(session);
    for other in worker.sessions.running() {
        if other.repo_state.directory == session.repo_state.directory {
            other.note_company();
            session.note_company();
        }
    }
    worker.sessions.add(session.clone());
    worker.shutdown.stop_if_begun(&session.job);
    let busy = worker.services.activity.begin();
    let (worker, supervised) = (worker.clone(), session.clone());
    let supervision = tokio::spawn(async move {
        let recorded = supervised.supervise(resources, turns).await;
        worker.sessions.retire(&supervised, !supervised.job.has_owner());
        supervised.clean_up(recorded).await;
        drop((busy, counted));
    });
    Ok((session, running, supervision))
}

/// Blocks.
fn launch(worker: &Worker, request: Request) -> Result<Spawned, Failure> {
    let services = &worker.services;
    let fs_cache = FsCache::new(&HostFiles);
    // An init makes its namespaces while the session is planned.
    let head_start = services.launcher.as_deref().map(Launcher::head_start).unwrap_or_default();

    let planned = planning::plan(services, request, &fs_cache)?;
    let mut admitted = admit::admit(planned, worker, &fs_cache)?;
    if admitted.spec().preparation.is_needed() {
        let Prepared { keychain, notice } = prepare::run(&admitted, &services.stores)?;
        let mut planned =
            planning::plan_again(services, admitted.into_planned(), &keychain, &fs_cache)?;
        planned.spec.notices.extend(notice);
        admitted = admit::admit(planned, worker, &fs_cache)?;
    }
    let credentials = credentials::fetch(services, &admitted, &fs_cache)?;
    spawn::spawn(worker, admitted, credentials, head_start, &fs_cache)
}

fn audit_refusal(worker: &Worker, context: &pinfold_protocol::Context, refusal: &Refusal) {
    // A caller whose state directory is unknown has no log.
    if let Ok(store) = worker.services.store(Some(context)) {
        let event = AuditEvent::RequestRefused { cause: held::redact(&refusal.cause) };
        store.auditor.write_or_refuse(store.log_owner, None, event).or_log("audit a refusal");
    }
}
