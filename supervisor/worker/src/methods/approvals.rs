//! Listing and answering the requests that wait for a session's owner.

use std::sync::Arc;

use pinfold_policy::{Refusal, printable};
use pinfold_protocol::{
    Approval, Approvals, Approve, Client, Context, Extent, Failure, ListApprovals, Reject, Settled,
};
use pinfold_records::Location;

use crate::blocking::blocking;
use crate::call_error::CallError;
use crate::diagnostics::Fault;
use crate::job::Answer;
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
    approvals.extend(sessions.iter().flat_map(|session| session.approvals.pending()));
    Ok(Approvals { approvals })
}

/// The requests that wait in the sessions of the user's other workers on this machine. Blocks.
fn list_elsewhere(worker: &Worker, context: Option<Context>) -> Result<Vec<Approval>, Failure> {
    let store = worker.services.store(context.as_ref())?;
    let mut approvals = Vec::new();
    for id in store.running() {
        let Ok(Location::With(peer)) = store.locate(&id) else { continue };
        if peer.connect().is_err() {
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

pub(super) async fn approve(worker: &Arc<Worker>, request: Approve) -> Result<Settled, CallError> {
    let yes = Answer::Yes(Extent::of(request.always, request.everywhere));
    answer(worker, request.context, request.request, yes).await
}

pub(super) async fn reject(worker: &Arc<Worker>, request: Reject) -> Result<Settled, CallError> {
    answer(worker, request.context, request.request, Answer::No).await
}

/// A request's id is its session's, and a number.
async fn answer(
    worker: &Arc<Worker>,
    context: Option<Context>,
    id: String,
    answer: Answer,
) -> Result<Settled, CallError> {
    let unknown = || {
        Refusal::new(
            format!("there is no request `{:.40}`", printable(&id)),
            "`pinfold approvals` lists them",
        )
    };
    let (wanted, number) = id.rsplit_once('-').ok_or_else(unknown)?;
    let session = lookup::find(worker, context, wanted).await?.running()?;
    let id = format!("{}-{number}", session.records.id);
    Ok(Settled { approval: session.approvals.settle(id, answer).await? })
}
