//! Listing and answering the calls that wait for a session's owner.

use std::sync::Arc;

use pinfold_policy::{Refusal, printable};
use pinfold_protocol::{Approval, Approvals, Client, Context, Failure, ListApprovals, Settled};
use pinfold_records::Location;

use crate::blocking::blocking;
use crate::call_error::CallError;
use crate::diagnostics::Fault;
use crate::lookup;
use crate::worker::Worker;

pub(super) async fn list(
    worker: &Arc<Worker>,
    request: ListApprovals,
) -> Result<Approvals, CallError> {
    let mut approvals = Vec::new();
    let sessions = match request.session {
        Some(wanted) => vec![lookup::find(worker, request.context, &wanted).await?.running()?],
        None => {
            let asker = worker.clone();
            approvals = blocking(move || list_elsewhere(&asker, request.context)).await?;
            worker.sessions.running()
        }
    };
    let gates = sessions.iter().filter_map(|session| session.gate.as_ref());
    approvals.extend(gates.flat_map(|gate| gate.pending()));
    Ok(Approvals { approvals })
}

/// The calls that wait in the sessions of the user's other workers on this machine. Blocks.
fn list_elsewhere(worker: &Worker, context: Option<Context>) -> Result<Vec<Approval>, Failure> {
    let store = worker.services.store(context.as_ref())?;
    let mut approvals = Vec::new();
    for id in store.running() {
        let has_gate = store.read(&id).is_ok_and(|record| record.start.manifest.is_some());
        let Ok(Location::With(peer)) = store.locate(&id) else { continue };
        if !has_gate || peer.connect().is_err() {
            continue;
        }
        let connect = || {
            peer.connect()
                .map_err(|error| Fault::new("reach another of your workers", error).into())
        };
        let request = ListApprovals { context: context.clone(), session: Some(id.to_string()) };
        match Client::call(connect, &request) {
            Ok((listed, _)) => approvals.extend(listed.approvals),
            Err(_) if matches!(store.locate(&id), Ok(Location::Ended(_))) => {}
            Err(failure) => return Err(failure),
        }
    }
    Ok(approvals)
}

/// A request's id is its session's, and a number.
pub(super) async fn answer(
    worker: &Arc<Worker>,
    context: Option<Context>,
    id: String,
    approved: bool,
) -> Result<Settled, CallError> {
    let unknown = || {
        Refusal::new(
            format!("there is no request `{:.40}`", printable(&id)),
            "`pinfold approvals` lists them",
        )
    };
    let (wanted, number) = id.rsplit_once('-').ok_or_else(unknown)?;
    let session = lookup::find(worker, context, wanted).await?.running()?;
    let (gate, id) =
        (session.gate.clone().ok_or_else(unknown)?, format!("{}-{number}", session.records.id));
    Ok(Settled { approval: blocking(move || gate.answer(&id, approved, "request")).await? })
}
