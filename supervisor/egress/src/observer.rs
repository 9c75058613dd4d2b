//! Telling the worker which hosts a session reaches, and what its model asks it to do.

use std::collections::{HashSet, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use pinfold_model::ToolCall;
use pinfold_policy::network::Destination;
use pinfold_sys::lock;
use tokio::sync::{mpsc, oneshot};

/// No agent has more calls running. Beyond these, the oldest are taken to have been abandoned.
pub const MOST_OPEN_CALLS: usize = 256;

/// Between two calls of [`Observer::forget_hosts`], further hosts are only counted.
const MOST_HOSTS: usize = 1024;

/// Each request to the model has a number, by which its `answer` is known.
#[derive(Debug)]
pub enum Traffic {
    /// A connection has been made.
    Reached {
        destination: Destination,
        is_the_models: bool,
    },
    /// The agent has asked its model, and has given it the results of these calls.
    Asked {
        results: Vec<String>,
        /// Whether it is a turn of a conversation, and no question on the side. It is known only while calls are open.
        offers_tools: bool,
    },
    /// A tool call has begun to arrive.
    CallBegun,
    /// The agent could act on the next part of the answer, which waits until `proceed` is sent.
    MayAct {
        answer: u64,
        is_opaque: bool,
        proceed: oneshot::Sender<()>,
    },
    Called {
        answer: u64,
        call: ToolCall,
    },
    /// It comes only after [`Self::MayAct`]. An agent may drop the calls of an answer that broke off.
    Ended {
        answer: u64,
        is_broken: bool,
    },
    /// An answer with no tool call in it is over.
    Spoke,
}

pub struct Observer {
    traffic: mpsc::UnboundedSender<Traffic>,
    /// Whether the agent acts on the text of an answer, and not only on its tool calls.
    pub(crate) acts_on_text: bool,
    answers: AtomicU64,
    /// Each call's id, after the number of its answer.
    open_calls: Mutex<VecDeque<(u64, String)>>,
    reached: Mutex<HashSet<Destination>>,
    omitted_hosts: AtomicU64,
}

impl Observer {
    pub fn new(acts_on_text: bool) -> (Arc<Self>, mpsc::UnboundedReceiver<Traffic>) {
        let (traffic, receiver) = mpsc::unbounded_channel();
        let observer = Self {
            traffic,
            acts_on_text,
            answers: AtomicU64::new(0),
            open_calls: Mutex::default(),
            reached: Mutex::default(),
            omitted_hosts: AtomicU64::new(0),
        };
        (observer.into(), receiver)
    }

    /// A host is reported once, until this is called.
    pub fn forget_hosts(&self) {
        lock(&self.reached).clear();
    }

    /// How many connections went unreported because there were too many hosts.
    pub fn omitted_hosts(&self) -> u64 {
        self.omitted_hosts.load(Relaxed)
    }

    pub(crate) fn note_connection(&self, destination: &Destination, is_the_models: bool) {
        let mut reached = lock(&self.reached);
        if reached.contains(destination) {
            return;
        }
        if reached.len() == MOST_HOSTS {
            self.omitted_hosts.fetch_add(1, Relaxed);
            return;
        }
        reached.insert(destination.clone());
        self.report(Traffic::Reached { destination: destination.clone(), is_the_models });
    }

    pub(crate) fn has_understood_a_request(&self) -> bool {
        self.answers.load(Relaxed) > 0
    }

    /// Every answer in a format that is not known has the number 0.
    pub(crate) fn number_an_answer(&self) -> u64 {
        self.answers.fetch_add(1, Relaxed) + 1
    }

    pub(crate) fn open_calls(&self) -> Vec<String> {
        lock(&self.open_calls).iter().map(|(_, id)| id.clone()).collect()
    }

    pub(crate) fn note_call(&self, answer: u64, call: ToolCall) {
        let mut open = lock(&self.open_calls);
        open.extend(call.id.clone().map(|id| (answer, id)));
        if open.len() > MOST_OPEN_CALLS {
            open.pop_front();
        }
        self.report(Traffic::Called { answer, call });
    }

    pub(crate) fn note_request(&self, results: Vec<String>, offers_tools: bool) {
        let mut open = lock(&self.open_calls);
        let mut closed = Vec::new();
        for result in results {
            // Some gateways repeat ids. A result is for the calls of one answer, and another conversation's stay open.
            let Some(call) = open.iter().find(|(_, id)| *id == result).cloned() else { continue };
            closed.extend(open.iter().filter(|it| **it == call).map(|_| result.clone()));
            open.retain(|it| *it != call);
        }
        self.report(Traffic::Asked { results: closed, offers_tools });
    }

    pub(crate) fn report(&self, traffic: Traffic) {
        // This fails only once the session has ended.
        let _ = self.traffic.send(traffic);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_result_ends_the_calls_with_its_id_in_one_answer() {
        let (observer, mut traffic) = Observer::new(false);
        for answer in [1, 1, 2] {
            let call = ToolCall { id: Some("a".into()), tool: "exec".into(), command: "ls".into() };
            observer.note_call(answer, call);
        }
        observer.note_request(vec!["a".into()], true);
        assert_eq!(observer.open_calls(), ["a"]);
        let last = std::iter::from_fn(|| traffic.try_recv().ok()).last();
        assert!(matches!(last, Some(Traffic::Asked { results, .. }) if results == ["a", "a"]));
    }
}
