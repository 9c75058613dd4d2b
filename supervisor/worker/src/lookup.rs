//! Finding any session by what it is called: here, among the records, or with another worker.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::sync::Arc;

use pinfold_policy::{Refusal, printable};
use pinfold_protocol::{Context, Failure};
use pinfold_records::{Location, Record, SessionId, Store};

use crate::blocking::blocking;
use crate::call_error::CallError;
use crate::session::Session;
use crate::worker::Worker;

pub(crate) enum Found {
    Running(Arc<Session>),
    Ended(Box<Record>),
}

impl Found {
    pub(crate) fn record(self) -> Record {
        match self {
            Self::Running(session) => session.record(),
            Self::Ended(record) => *record,
        }
    }

    pub(crate) fn running(self) -> Result<Arc<Session>, Refusal> {
        match self {
            Self::Running(session) => Ok(session),
            Self::Ended(record) => Err(Refusal::new(
                format!("session {} has ended", record.start.id),
                format!("start another; `pinfold logs {}` shows what it printed", record.start.id),
            )),
        }
    }
}

/// Finds a session by its id, its name, or the start of its id, in that order. Of those that have
/// had a name, it is the one that is running, else the newest.
pub(crate) async fn find(
    worker: &Arc<Worker>,
    context: Option<Context>,
    wanted: &str,
) -> Result<Found, CallError> {
    if let Some(session) = worker.sessions.by_id_or_name(wanted) {
        return Ok(Found::Running(session));
    }
    let (worker, wanted) = (worker.clone(), wanted.to_owned());
    blocking(move || {
        let finished = worker.sessions.store_of_finished(&wanted);
        let store = finished.map_or_else(|| worker.services.store(context.as_ref()), Ok)?;
        store.recover();
        let id = identify(&worker, &store, &wanted)?;
        if let Some(session) = worker.sessions.by_id_or_name(id.as_str()) {
            return Ok(Found::Running(session));
        }
        match store.locate(&id) {
            Ok(Location::Ended(record)) => Ok(Found::Ended(record)),
            Ok(Location::With(peer)) => Err(CallError::Elsewhere(peer)),
            Ok(Location::Here) => {
                Err(Refusal::new(format!("session {id} is still starting"), "try again").into())
            }
            Err(error) if error.kind() == ErrorKind::NotFound => Err(no_such(&wanted).into()),
            Err(error) => Err(Refusal::new(
                format!("cannot read session {id}: {error}"),
                "remove its directory, or use the pinfold that wrote it",
            )
            .into()),
        }
    })
    .await
}

fn identify(worker: &Worker, store: &Store, wanted: &str) -> Result<SessionId, Failure> {
    if let Some(id) = SessionId::parse(wanted) {
        return Ok(id);
    }
    let named = |ids: &[SessionId]| {
        let records = ids.iter().filter_map(|id| Some((store.read(id).ok()?.start, id)));
        let named = records.filter(|(start, _)| start.name.as_deref() == Some(wanted));
        named.max_by(|(one, _), (other, _)| one.time.cmp(&other.time)).map(|(_, id)| id.clone())
    };
    if let Some(id) = named(&store.running()) {
        return Ok(id);
    }
    let all = store.all();
    if let Some(id) = named(&all) {
        return Ok(id);
    }
    let own = worker.sessions.running().into_iter().map(|session| session.records.id.clone());
    let ids = all
        .into_iter()
        .chain(own)
        .filter(|id| !wanted.is_empty() && id.as_str().starts_with(wanted));
    let mut ids: BTreeSet<SessionId> = ids.collect();
    match ids.len() {
        0 | 1 => ids.pop_first().ok_or_else(|| no_such(wanted)),
        count => {
            let some: Vec<&str> = ids.iter().take(5).map(SessionId::as_str).collect();
            let cause = format!("{count} sessions have an id that starts with {wanted}");
            Err(Refusal::new(cause, format!("give more of it, as in {}", some.join(", "))).into())
        }
    }
}

pub(crate) fn no_such(wanted: &str) -> Failure {
    Failure::NoSuchSession(Refusal::new(
        format!("you have no session `{:.80}`", printable(wanted)),
        "`pinfold ps --all` lists them",
    ))
}
