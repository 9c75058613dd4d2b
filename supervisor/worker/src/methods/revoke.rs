//! `allow --list` and `revoke`.

use std::path::Path;
use std::sync::Arc;

use pinfold_policy::os_text::OsText;
use pinfold_policy::{Caller, FsCache, Refusal, printable};
use pinfold_protocol::{Context, Extent, Grants, ListGrants, Revoke, Revoked};
use pinfold_records::{AuditEvent, Record};
use pinfold_workspace::HostFiles;

use super::grants::{choose, context_in};
use crate::blocking::blocking;
use crate::call_error::CallError;
use crate::grant::{LastingGrants, Named, Subject};
use crate::services::Services;
use crate::session::Session;
use crate::worker::Worker;

/// What has been granted for the later sessions around a caller.
struct Lasting {
    caller: Caller,
    grants: Vec<(LastingGrants, Subject)>,
}

pub(super) async fn list(worker: &Arc<Worker>, request: ListGrants) -> Result<Grants, CallError> {
    let context = context_in(worker, request.context, request.workspace);
    let sessions = choose(worker, &context, None).await?;
    let services = worker.services.clone();
    let Lasting { grants: lasting, .. } = blocking(move || lasting(&services, &context)).await?;
    let mut grants: Vec<_> =
        lasting.iter().map(|(from, subject)| subject.listed(from.extent(), None)).collect();
    for session in sessions {
        let own =
            session.granted().into_iter().filter(|own| lasting.iter().all(|(_, it)| it != own));
        grants
            .extend(own.map(|it| it.listed(Extent::Session, Some(session.records.id.to_string()))));
    }
    Ok(Grants { grants })
}

pub(super) async fn revoke(
    worker: &Arc<Worker>,
    Revoke { context, workspace, subject }: Revoke,
) -> Result<Revoked, CallError> {
    let context = context_in(worker, context, workspace);
    let here = choose(worker, &context, None).await?;
    let (services, word) = (worker.services.clone(), subject.clone());
    let (lasting, named, mut others) = blocking(move || {
        let mut lasting = lasting(&services, &context)?;
        let named = Named::new(Path::new(&word.0), &lasting.caller);
        let others = lasting.grants.extract_if(.., |(_, subject)| !named.is(subject));
        let others: Vec<Subject> = others.map(|(_, subject)| subject).collect();
        lasting.forget(&services).map(|()| (lasting, named, others))
    })
    .await?;
    let mut grants: Vec<_> =
        lasting.grants.iter().map(|(from, subject)| subject.listed(from.extent(), None)).collect();

    let mut notices = Vec::new();
    let mut refusals = Vec::new();
    for session in worker.sessions.running() {
        let is_here = here.iter().any(|it| Arc::ptr_eq(it, &session));
        let saved = lasting.given_to(&session);
        let is_revoked = |subject: &&Subject| {
            saved.contains(subject) || ((is_here || !saved.is_empty()) && named.is(subject))
        };
        for subject in session.granted().iter().filter(is_revoked) {
            match session.revoke(subject).await {
                Ok(more) => {
                    notices.extend(more);
                    grants.push(
                        subject.listed(Extent::Session, Some(session.records.id.to_string())),
                    );
                }
                Err(refusal) => refusals.push(refusal),
            }
        }
    }
    if let Some(refusal) = combine(refusals, !grants.is_empty()) {
        return Err(refusal.into());
    }
    let services = worker.services.clone();
    notices.extend(blocking(move || lasting.about_other_workers(&services)).await);
    if grants.is_empty() {
        others.extend(here.iter().flat_map(|session| session.granted()));
        let wider = others.iter().find(|other| named.is_within(other));
        return Err(not_granted(&subject, wider).into());
    }
    if grants.iter().any(|grant| grant.session.is_some()) {
        notices.push("a program keeps the files and connections that it already has open".into());
    }
    Ok(Revoked { grants, notices })
}

fn not_granted(subject: &OsText, wider: Option<&Subject>) -> Refusal {
    let show = |name: &OsText| printable(&name.0.to_string_lossy());
    let name = show(subject);
    match wider.map(|wider| show(&wider.name())) {
        Some(wider) => Refusal::new(
            format!("{name} has not been granted by itself, but as a part of {wider}"),
            "revoke that, and then allow the parts that are still needed",
        ),
        None => Refusal::new(
            format!("{name} has not been granted here"),
            format!(
                "`pinfold allow --list` lists the grants, and `pinfold why {name}` says whether a profile allows it"
            ),
        ),
    }
}

/// One refusal for all the sessions that keep what was to be revoked.
fn combine(refusals: Vec<Refusal>, has_lost_it_elsewhere: bool) -> Option<Refusal> {
    let mut all = refusals.into_iter().reduce(|all, next| {
        Refusal::new(format!("{}; {}", all.cause, next.cause), format!("{}; {}", all.fix, next.fix))
    })?;
    if has_lost_it_elsewhere {
        all.cause += "; it was revoked everywhere else";
    }
    Some(all)
}

impl Lasting {
    /// Blocks.
    fn forget(&self, services: &Services) -> Result<(), Refusal> {
        let auditor = &services.store_of(&self.caller, &FsCache::new(&HostFiles)).auditor;
        for (from, subject) in &self.grants {
            from.remove(subject)?;
            auditor.queue(services.log_owner, None, AuditEvent::Revoke(from.audited(subject)));
        }
        Ok(())
    }

    fn given_to(&self, session: &Session) -> Vec<Subject> {
        let given = |(from, subject): &(LastingGrants, Subject)| {
            from.given_in(subject, &session.repo_state, &session.workspace)
        };
        self.grants.iter().filter_map(given).collect()
    }

    /// Another worker's sessions may have started with one of these grants. Blocks.
    fn about_other_workers(&self, services: &Services) -> Vec<String> {
        if self.grants.is_empty() {
            return Vec::new();
        }
        let store = services.store_of(&self.caller, &FsCache::new(&HostFiles));
        let notice = |record: Record| {
            let id = record.start.id;
            format!(
                "another worker has session {id}, which keeps the grant if it had it\n  to be sure, end it: pinfold stop {id}"
            )
        };
        store.running_elsewhere().into_iter().map(notice).collect()
    }
}

/// Blocks.
fn lasting(services: &Services, context: &Context) -> Result<Lasting, Refusal> {
    let fs_cache = FsCache::new(&HostFiles);
    // Outside any project, there are still those that hold everywhere.
    let found = services.find_workspace(context, None, &fs_cache).ok();
    let project = found.map(|it| LastingGrants::of_project(&it.repo_state, it.workspace.root()));
    let caller = services.caller(context, &fs_cache)?;
    let mut grants = Vec::new();
    for from in [LastingGrants::everywhere(&caller)].into_iter().chain(project) {
        grants.extend(from.list()?.into_iter().map(|subject| (from.clone(), subject)));
    }
    Ok(Lasting { caller, grants })
}
