//! Listing, inspecting, awaiting, stopping and removing sessions.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use pinfold_policy::os_text::OsText;
use pinfold_policy::{Caller, FsCache, Refusal, printable};
use pinfold_protocol::{
    Failure, Found, Inspect, Inspected, ListSessions, Listed, Prune, Pruned, State, Terminate, Wait,
};
use pinfold_records::{AuditEvent, SessionId, Store};
use pinfold_workspace::HostFiles;

use super::other_users;
use crate::blocking::blocking;
use crate::call_error::CallError;
use crate::connection::Connection;
use crate::job::{Cause, GRACE};
use crate::lookup;
use crate::table::table;
use crate::worker::Worker;

pub(super) async fn list(worker: &Arc<Worker>, request: ListSessions) -> Result<Listed, CallError> {
    let (lister, all) = (worker.clone(), request.all);
    let mut listed = blocking(move || {
        let store = lister.services.store(request.context.as_ref())?;
        store.recover();
        let own = lister.sessions.running();
        let known: BTreeSet<&SessionId> = own.iter().map(|session| &session.records.id).collect();
        let mut ids = if all { store.all() } else { store.running() };
        ids.retain(|id| !known.contains(id));
        let mut listed = read_all(&store, &ids);
        listed.sessions.extend(own.iter().map(|session| session.summary()));
        Ok::<_, Refusal>(listed)
    })
    .await?;
    listed.merge(other_users::list(worker).await);
    listed.sessions.retain(|session| all || session.state == State::Running);
    listed.sessions.sort_unstable_by(|one, other| other.started.cmp(&one.started));
    Ok(listed)
}

fn read_all(store: &Store, ids: &[SessionId]) -> Listed {
    let mut listed = Listed::default();
    for id in ids {
        match store.read(id) {
            Ok(record) => listed.sessions.push(record.summary()),
            // It is only starting, or has just been pruned.
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => listed.notices.push(format!("cannot read session {id}: {error}")),
        }
    }
    listed
}

pub(super) async fn inspect(
    worker: &Arc<Worker>,
    request: Inspect,
) -> Result<Inspected, CallError> {
    let (session, refused, record) = match lookup::find(worker, request.context, &request.session)
        .await?
    {
        lookup::Found::Running(session) => (session.summary(), session.refused(), session.record()),
        lookup::Found::Ended(record) => {
            let refused = record.end.as_ref().map(|end| end.refused.clone()).unwrap_or_default();
            (record.clone().summary(), refused, *record)
        }
    };
    let held = record.end.as_ref().map(|end| end.held.clone()).unwrap_or_default();
    Ok(Inspected { session, refused, held, plan: blocking(move || record.plan()).await })
}

pub(super) async fn wait(connection: &mut Connection, request: Wait) -> Result<Found, CallError> {
    let found = lookup::find(&connection.worker, request.context, &request.session).await?;
    if let lookup::Found::Running(session) = &found {
        let longest = request.wait_seconds.map_or(Duration::MAX, |span| span.0);
        // When the time is up, the reply says that the session still runs.
        let _ =
            connection.while_connected(tokio::time::timeout(longest, session.job.status())).await?;
    }
    Ok(Found { session: found.record().summary() })
}

pub(super) async fn terminate(
    connection: &mut Connection,
    request: Terminate,
) -> Result<Found, CallError> {
    let worker = connection.worker.clone();
    let found = match lookup::find(&worker, request.context.clone(), &request.session).await {
        Err(CallError::Failure(unknown @ Failure::NoSuchSession(_))) => {
            return Ok(other_users::terminate(&worker, &request).await.unwrap_or(Err(unknown))?);
        }
        found => found?,
    };
    // A name of root's that has ended must not hide another user's running session.
    if !matches!(found, lookup::Found::Running(_))
        && SessionId::parse(&request.session).is_none()
        && let Some(stopped) = other_users::terminate(&worker, &request).await
    {
        return Ok(stopped?);
    }
    if let lookup::Found::Running(session) = &found {
        session.records.queue(AuditEvent::Stop { by: connection.caller });
        session.job.end(Cause::Request, request.grace_seconds.map_or(GRACE, |span| span.0));
        connection.while_connected(session.job.status()).await?;
    }
    Ok(Found { session: found.record().summary() })
}

pub(super) async fn prune(worker: &Arc<Worker>, request: Prune) -> Result<Pruned, CallError> {
    let worker = worker.clone();
    blocking(move || {
        let store = worker.services.store(request.context.as_ref())?;
        store.recover();
        let pruned = store.prune(request.older_than.map_or(Duration::ZERO, |span| span.0));
        let mut pruned = pruned.map_err(|error| {
            Refusal::new(
                format!("removed the sessions, but not all of their checkpoints: {error}"),
                "mend that, and prune again",
            )
        })?;
        let context = worker.services.context(request.context, None);
        let caller = worker.services.caller(&context, &FsCache::new(&HostFiles))?;
        prune_homes(&store, &caller, request.homes, &mut pruned);
        Ok(pruned)
    })
    .await
}

/// Removes what is kept for projects that are gone if that is `asked`, and else says that it could.
fn prune_homes(store: &Store, caller: &Caller, asked: bool, pruned: &mut Pruned) {
    let mut free = Vec::new();
    let mut spared = Vec::new();
    for gone in store.gone_projects(caller) {
        let project = caller.show(&gone.project);
        let directory = caller.show(&gone.directory);
        match gone.why_it_stays {
            Some(why) => spared.push((project, format!("{why}; its state is {directory}"))),
            None if !asked => free.push((project, directory)),
            None => match store.remove_state_of(&gone) {
                Ok(bytes) => {
                    pruned.homes.push(OsText::from(&gone.project));
                    pruned.bytes += bytes;
                }
                Err(error) => spared.push((project, printable(&error.to_string()))),
            },
        }
    }
    if !free.is_empty() {
        pruned.notices.push(format!(
            "these projects are gone, and still have a private home and grants{}\n  if you have moved one, run a session in it; then free the rest with `pinfold prune --homes`",
            table(&free)
        ));
    }
    if asked && !spared.is_empty() {
        pruned.notices.push(format!(
            "these projects are not where they were, but what is kept for them stays{}\n  if you have moved one, run a session in it; if you want nothing of it, remove that directory",
            table(&spared)
        ));
    }
}
