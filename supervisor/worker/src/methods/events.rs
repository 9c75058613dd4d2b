//! Events: watching them happen, reading them back, and verifying them.

use std::collections::BTreeSet;
use std::sync::Arc;

use pinfold_audit::Event;
use pinfold_policy::Refusal;
use pinfold_protocol::{Failure, Happened, ReadAudit, Records, Verified, VerifyAudit, WatchEvents};
use pinfold_records::{read_audit_log, verify_audit_log};
use serde_json::json;
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::mpsc;

use crate::blocking::blocking;
use crate::call_error::CallError;
use crate::connection::Connection;
use crate::lookup;
use crate::worker::Worker;

/// How many records go in one reply.
const BATCH: usize = 256;

fn is(event: &Event, field: &str, value: &str) -> bool {
    event.get(field).is_some_and(|found| found == value)
}

pub(super) async fn watch(
    connection: &mut Connection,
    request: WatchEvents,
) -> Result<Happened, CallError> {
    let worker = connection.worker.clone();
    let mut events = worker.services.events.subscribe();
    let session = match &request.session {
        Some(wanted) => Some(lookup::find(&worker, request.context, wanted).await?.running()?),
        None => None,
    };
    connection.stream(&Happened::default()).await?;
    let concerns = |event: &Event| {
        session.as_ref().is_none_or(|s| is(event, "session", s.records.id.as_str()))
    };
    let _watching = session.is_none().then(|| worker.watchers.begin());
    let mut obsolete = std::pin::pin!(async {
        worker.until_replaced().await;
        worker.services.activity.none_but(&worker.watchers).await;
    });
    loop {
        let ended = async {
            match &session {
                Some(session) => drop(session.job.status().await),
                None => obsolete.as_mut().await,
            }
        };
        let next = async {
            tokio::select! {
                biased;
                next = events.recv() => next,
                // The session's end was among those that were missed, or no more will come.
                _ = ended => Err(RecvError::Closed),
            }
        };
        let happened = match connection.while_connected(next).await? {
            Ok(event) if !concerns(&event) => continue,
            Ok(event) => Happened { event: Some(Arc::unwrap_or_clone(event)), missed: 0 },
            Err(RecvError::Lagged(missed)) => Happened { event: None, missed },
            Err(RecvError::Closed) if session.is_none() => {
                let cause = "the worker that was watched is being replaced, and new sessions go to the next";
                return Err(Refusal::new(cause, "start watching again").into());
            }
            Err(RecvError::Closed) => return Ok(Happened::default()),
        };
        if session.is_some()
            && happened.event.as_ref().is_some_and(|event| is(event, "kind", "end"))
        {
            return Ok(happened);
        }
        connection.stream(&happened).await?;
    }
}

pub(super) async fn read(
    connection: &mut Connection,
    request: ReadAudit,
) -> Result<Records, CallError> {
    let (worker, ReadAudit { context, session, uid }) = (connection.worker.clone(), request);
    // The log outlasts a session's record, and another user's sessions have none here.
    let session = match session {
        Some(wanted) if uid.is_none() => {
            match lookup::find(&worker, context.clone(), &wanted).await {
                Err(CallError::Failure(Failure::NoSuchSession(_))) => Some(wanted),
                found => Some(found?.record().start.id),
            }
        }
        wanted => wanted,
    };
    let (found, mut records) = mpsc::channel(BATCH);
    let reading = tokio::spawn(blocking(move || {
        let (mut named, mut is_found) = (BTreeSet::new(), false);
        read_audit_log(
            &*worker.services.store(context.as_ref())?,
            worker.services.account.uid,
            uid,
            |record| {
                let id = record.event.get("session").and_then(|id| id.as_str()).unwrap_or_default();
                if session.as_ref().is_some_and(|wanted| is(&record.event, "name", wanted)) {
                    named.insert(id.to_owned());
                }
                if session
                    .as_ref()
                    .is_none_or(|wanted| id.starts_with(wanted) || named.contains(id))
                {
                    is_found = true;
                    // The client may have gone.
                    let _ = found.blocking_send(json!(record));
                }
            },
        )?;
        session.filter(|_| !is_found).map_or(Ok(()), |wanted| Err(lookup::no_such(&wanted)))
    }));
    let mut batch = Records::default();
    while records.recv_many(&mut batch.records, BATCH).await > 0 {
        connection.stream(&std::mem::take(&mut batch)).await?;
    }
    reading.await.map_err(|_| CallError::Gone)??;
    Ok(batch)
}

pub(super) async fn verify(
    worker: &Arc<Worker>,
    request: VerifyAudit,
) -> Result<Verified, CallError> {
    let worker = worker.clone();
    blocking(move || {
        let store = worker.services.store(request.context.as_ref())?;
        Ok(verify_audit_log(&store, worker.services.account.uid, request.uid)?)
    })
    .await
}
