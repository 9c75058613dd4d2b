//! The one queue of a session's questions for its owner: a manifest's tool calls, hosts and paths.
//!
//! A request can be answered on an attached terminal, on the desktop, or by `pinfold approve`. The first answer
//! counts, and it is on record before it does.

mod asking;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod text;

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, Weak};
use std::time::SystemTime;

use pinfold_planner::APPROVAL_LAPSE;
use pinfold_policy::{Refusal, printable};
use pinfold_protocol::{Approval, Extent};
use pinfold_records::{AuditEvent, SessionStore};
use pinfold_sys::lock;
use serde_json::{Map, Value};
use tokio::sync::watch;
use tokio::time::Instant;

pub(crate) use self::asking::Patience;
pub(crate) use self::text::{describe, quote};
use crate::job::{Answer, Job};

/// A session must not be able to bury its owner.
const MOST_PENDING: usize = 8;

pub(crate) struct Queue {
    records: Arc<SessionStore>,
    pub(crate) job: Arc<Job>,
    /// The address of its user's session bus, if they can be notified there.
    bus_address: Option<String>,
    /// A request is withdrawn when whoever made it drops it.
    requests: Mutex<Vec<Weak<Request>>>,
    count: Mutex<u64>,
}

/// What a request says.
pub(crate) struct Draft {
    pub(crate) tool: String,
    pub(crate) action: String,
    pub(crate) rule: String,
    pub(crate) arguments: Map<String, Value>,
    /// It is safe to print, and so are the next four.
    pub(crate) text: String,
    /// What a notice calls it.
    pub(crate) name: String,
    /// On a terminal, these come before and after the text.
    pub(crate) opening: &'static str,
    pub(crate) question: String,
    /// The title of its notification.
    pub(crate) summary: String,
    /// Whether it is for a grant, which can be kept for later sessions.
    pub(crate) can_last: bool,
}

pub(crate) struct Request {
    pub(crate) id: String,
    pub(crate) draft: Draft,
    expires: SystemTime,
    deadline: Instant,
    state: watch::Sender<State>,
    /// It is set by the one answer that counts, before that is audited.
    is_answered: AtomicBool,
    /// Whether the grant that was approved could be made.
    result: watch::Sender<Option<Result<(), Refusal>>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum State {
    /// When a wait ends with this, nobody has answered in time.
    Pending,
    Approved(Extent, Instant),
    Rejected,
    /// Spent, or no longer about anything that can be done.
    Void,
}

impl Queue {
    pub(crate) fn new(
        records: Arc<SessionStore>,
        job: Arc<Job>,
        bus_address: Option<String>,
    ) -> Self {
        Self { records, job, bus_address, requests: Mutex::default(), count: Mutex::default() }
    }

    /// Whether a question would be put before someone, and not only listed.
    pub(crate) fn can_reach_someone(&self) -> bool {
        self.job.is_attended() || self.bus_address.is_some()
    }

    /// `record` is given its id, once whoever hears of it can find it listed.
    pub(crate) fn add(
        &self,
        draft: Draft,
        record: impl FnOnce(&str) -> Result<(), Refusal>,
    ) -> Result<Arc<Request>, Refusal> {
        let mut count = lock(&self.count);
        if self.pending_requests().len() >= MOST_PENDING {
            return Err(Refusal::new(
                format!("{MOST_PENDING} calls are already waiting for the user"),
                "wait",
            ));
        }
        *count += 1;
        let request = Arc::new(Request {
            id: format!("{}-{count}", self.records.id),
            draft,
            expires: SystemTime::now() + APPROVAL_LAPSE,
            deadline: Instant::now() + APPROVAL_LAPSE,
            state: watch::Sender::new(State::Pending),
            is_answered: AtomicBool::new(false),
            result: watch::Sender::new(None),
        });
        lock(&self.requests).push(Arc::downgrade(&request));
        drop(count);
        record(&request.id).inspect_err(|_| request.void()).map(|()| request)
    }

    pub(crate) fn pending(&self) -> Vec<Approval> {
        self.pending_requests().iter().map(|request| self.shown(request)).collect()
    }

    /// Answers for `pinfold approve` or `reject`. A grant has been made by the time that this returns.
    pub(crate) async fn settle(
        self: &Arc<Self>,
        id: String,
        answer: Answer,
    ) -> Result<Approval, Refusal> {
        let queue = self.clone();
        let request =
            crate::blocking::blocking(move || queue.answer(&id, answer, "request")).await?;
        let (shown, can_last) = (self.shown(&request), request.draft.can_last);
        let mut result = request.result.subscribe();
        drop(request);
        if can_last && answer != Answer::No {
            let withdrawn =
                || Refusal::new("the session has stopped waiting for that", "use `pinfold allow`");
            let result = result.wait_for(Option::is_some).await.ok().and_then(|it| it.clone());
            result.unwrap_or_else(|| Err(withdrawn()))?;
        }
        Ok(shown)
    }

    /// `by` says where the answer came from. Blocks.
    fn answer(&self, id: &str, answer: Answer, by: &'static str) -> Result<Arc<Request>, Refusal> {
        let gone = || {
            Refusal::new(
                format!("no request `{:.40}` is waiting", printable(id)),
                "it has been answered, or has lapsed; `pinfold approvals` lists the rest",
            )
        };
        let request =
            self.pending_requests().into_iter().find(|it| it.id == id).ok_or_else(gone)?;
        if matches!(answer, Answer::Yes(extent) if extent != Extent::Session)
            && !request.draft.can_last
        {
            return Err(Refusal::new(
                "a tool call can only be approved once",
                "leave out --always and --everywhere, or change the manifest",
            ));
        }
        if request.is_answered.swap(true, SeqCst) {
            return Err(gone());
        }
        let event = AuditEvent::Approval { request: id.into(), approved: answer != Answer::No, by };
        self.records
            .write_or_refuse(event)
            .inspect_err(|_| request.is_answered.store(false, SeqCst))?;
        let answered = match answer {
            Answer::Yes(extent) => State::Approved(extent, Instant::now()),
            Answer::No => State::Rejected,
        };
        let was_pending = request.state.send_if_modified(|state| {
            (*state == State::Pending).then(|| *state = answered).is_some()
        });
        was_pending.then_some(request).ok_or_else(gone)
    }

    fn pending_requests(&self) -> Vec<Arc<Request>> {
        let mut requests = lock(&self.requests);
        requests.retain(|request| request.upgrade().is_some_and(|it| it.is_pending()));
        requests.iter().filter_map(Weak::upgrade).collect()
    }

    fn shown(&self, Request { id, draft, expires, .. }: &Request) -> Approval {
        Approval {
            id: id.clone(),
            session: self.records.id.to_string(),
            tool: draft.tool.clone(),
            action: draft.action.clone(),
            rule: draft.rule.clone(),
            arguments: draft.arguments.clone(),
            text: draft.text.clone(),
            expires: humantime::format_rfc3339_seconds(*expires).to_string(),
        }
    }
}

impl Request {
    pub(crate) fn state(&self) -> State {
        *self.state.borrow()
    }

    pub(crate) fn is_pending(&self) -> bool {
        self.state() == State::Pending && Instant::now() < self.deadline
    }

    pub(crate) fn void(&self) {
        self.state.send_replace(State::Void);
    }

    /// Tells whoever approved it whether the grant was made.
    pub(crate) fn conclude(&self, result: Result<(), Refusal>) {
        self.result.send_replace(Some(result));
    }
}
