//! Asking a session's user about a new host, while the connection to it waits.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pinfold_egress::WaitingConnection;
use pinfold_policy::network::HostRule;
use pinfold_policy::printable;
use pinfold_sys::lock;
use tokio::sync::mpsc;

use super::Session;
use super::access_request::AccessRequest;
use crate::approvals::{Patience, State};
use crate::blocking::blocking;
use crate::grant::Subject;
use crate::table::table;

/// The hosts that come within this time of the first are in one question.
const TOGETHER: Duration = Duration::from_millis(250);
const MOST_IN_ONE: usize = 8;

/// After this many questions in a row that got no yes, the user is asked no more.
const MOST_UNWANTED: usize = 5;

/// A connection, with the rule that would allow it.
type Waiting = (HostRule, WaitingConnection);

#[derive(Default)]
struct Unwanted {
    hosts: BTreeSet<HostRule>,
    in_a_row: usize,
}

/// Serves until it is dropped. Dropping a connection lets it go on, to be allowed or refused.
pub(super) async fn serve(
    session: Arc<Session>,
    mut connections: mpsc::UnboundedReceiver<WaitingConnection>,
) {
    let unwanted = Mutex::new(Unwanted::default());
    let is_open = |rule: &HostRule| {
        let unwanted = lock(&unwanted);
        unwanted.in_a_row < MOST_UNWANTED
            && !unwanted.hosts.contains(rule)
            && !session.egress.allows(rule)
    };
    let (to_ask, mut worth_asking) = mpsc::unbounded_channel::<Waiting>();
    // What needs no question must not wait for the answer to another.
    let sorting = async {
        while let Some(connection) = connections.recv().await {
            let rule = HostRule::from(&connection.destination);
            // The command may be quicker than the client that started it.
            let is_about_to_attend = session.first_request.is_attended && session.job.has_owner();
            if (is_about_to_attend || session.approvals.can_reach_someone()) && is_open(&rule) {
                let (asker, asked) = (session.clone(), rule.clone());
                if blocking(move || asker.is_worth_offering(&asked)).await {
                    // The receiver lasts as long as this does.
                    let _ = to_ask.send((rule, connection));
                }
            }
        }
    };
    let asking = async {
        let mut waiting: Vec<Waiting> = Vec::new();
        loop {
            if waiting.is_empty() {
                waiting.extend(worth_asking.recv().await);
                tokio::time::sleep(TOGETHER).await;
            }
            waiting.extend(std::iter::from_fn(|| worth_asking.try_recv().ok()));
            waiting.retain(|(rule, _)| is_open(rule));
            let rules: BTreeSet<&HostRule> = waiting.iter().map(|(rule, _)| rule).collect();
            let rules: Vec<HostRule> = rules.into_iter().take(MOST_IN_ONE).cloned().collect();
            if let Some((_, first)) = waiting.iter().find(|(rule, _)| rules.contains(rule)) {
                let is_allowed = session.ask_about_hosts(&rules, first.client_port).await;
                let mut unwanted = lock(&unwanted);
                if is_allowed {
                    unwanted.in_a_row = 0;
                } else {
                    unwanted.in_a_row += 1;
                    unwanted.hosts.extend(rules);
                }
            }
        }
    };
    tokio::select! {
        () = sorting => {}
        () = asking => {}
    }
}

impl Session {
    /// Returns whether they are now allowed.
    async fn ask_about_hosts(self: &Arc<Self>, rules: &[HostRule], client_port: u16) -> bool {
        let session = self.clone();
        let program = blocking(move || {
            session.services.launcher().ok()?.program_at(&session.job.init, client_port)
        });
        let who = match program.await {
            Some(name) => format!("a program named `{}`", printable(&name)),
            None => "the session".into(),
        };
        let rows: Vec<_> =
            rules.iter().map(|rule| (rule.to_string(), self.purpose_of(rule))).collect();
        let hosts = if rules.len() == 1 { "a new host" } else { "new hosts" };
        let text = format!(
            "{who} wants to reach {hosts}{}\n  N is remembered for this project, and Ctrl-C refuses only this time",
            table(&rows)
        );
        let request = AccessRequest {
            subjects: rules.iter().cloned().map(Subject::Host).collect(),
            spelling: None,
            rule: "connection",
            reason: None,
            text: text.lines().map(str::trim_end).collect::<Vec<_>>().join("\n"),
        };
        // A host that is allowed in another way meanwhile needs no answer.
        let is_moot = async {
            while !rules.iter().all(|rule| self.egress.allows(rule)) {
                tokio::time::sleep(TOGETHER).await;
            }
        };
        let outcome = self.request_access(request, Patience::WhileSomeoneIsAsked, is_moot).await;
        let result = match outcome {
            Ok(State::Rejected) => self.decline(rules.into()).await,
            other => other.map(drop),
        };
        if let Err(refusal) = result {
            self.job.tell(refusal.to_string());
        }
        rules.iter().all(|rule| self.egress.allows(rule))
    }
}
