//! What a tool answers: a job's status, made from its session's record and Claude's output.

use std::collections::VecDeque;

use pinfold_claude::events::{Event, events};
use pinfold_claude::stream::{Lines, Outcome};
use pinfold_policy::Refusal;
use pinfold_protocol::frame::Kind;
use pinfold_protocol::{Answer, Inspected, Piece, Session, State};
use serde::Serialize;
use serde_json::{Value, json};

use crate::changes::Changes;

/// Older events are compacted away: the caller is a model, and pays for each.
const MOST_EVENTS: usize = 100;

/// How much of the end of standard error is given as a reason.
const LONGEST_COMPLAINT: usize = 1000;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Report {
    pub(crate) job_id: String,
    pub(crate) session_id: Option<String>,
    pub(crate) status: &'static str,
    pub(crate) events: Vec<Event>,
    pub(crate) cursor: u64,
    /// The first event that is still kept, if that is past the cursor that was given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cursor_reset_to: Option<u64>,
    pub(crate) result: Option<String>,
    /// Why it failed or was interrupted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) error: Option<String>,
    pub(crate) permission_denials: Vec<Value>,
    /// Once an `execute` job has ended.
    #[serde(flatten)]
    pub(crate) changes: Option<Changes>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cost_usd: Option<f64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) notices: Vec<String>,
}

/// What Claude has printed so far.
#[derive(Default)]
pub(crate) struct History {
    lines: Lines,
    latest: VecDeque<Event>,
    count: u64,
    outcome: Option<Outcome>,
    denials: Vec<Value>,
    complaint: String,
    /// The last answer unredacted, if the rest is from the transcript.
    pub(crate) exact: Option<Answer>,
}

impl History {
    pub(crate) fn read(&mut self, pieces: Vec<Piece>) {
        for piece in pieces {
            match piece.stream {
                Kind::Stdout => self
                    .lines
                    .read(&piece.into_bytes())
                    .into_iter()
                    .for_each(|(_, line)| self.take(&line)),
                Kind::Stderr => {
                    self.complaint += &piece.text;
                    self.complaint.drain(
                        ..self.complaint.ceil_char_boundary(
                            self.complaint.len().saturating_sub(LONGEST_COMPLAINT),
                        ),
                    );
                }
                _ => {}
            }
        }
    }

    fn take(&mut self, line: &[u8]) {
        let message: Value = serde_json::from_slice(line).unwrap_or_default();
        for event in events(&message) {
            self.count += 1;
            self.latest.push_back(event);
        }
        self.latest.drain(..self.latest.len().saturating_sub(MOST_EVENTS));
        if message["type"] == "result" {
            let denials =
                message["permission_denials"].as_array().into_iter().flatten().take(MOST_EVENTS);
            self.denials = denials.map(|denial| json!({ "by": "claude", "tool": denial["tool_name"], "input": denial["tool_input"] })).collect();
            self.outcome = Outcome::of(line);
        }
    }
}

impl Report {
    pub(crate) fn started(job_id: String, session_id: Option<String>) -> Self {
        Self { job_id, session_id, status: "running", ..Self::default() }
    }

    pub(crate) fn new(
        job: Inspected,
        history: History,
        cursor: Option<u64>,
    ) -> Result<Self, Refusal> {
        let cursor = cursor.unwrap_or(0);
        let first = history.count - history.latest.len() as u64;
        if cursor > history.count {
            let cause = format!("the cursor {cursor} is past the job's {} events", history.count);
            return Err(Refusal::new(cause, "use the one that the last answer gave, or none"));
        }
        let (status, error) = verdict(&job.session, &history);
        let hosts = job.refused.iter().map(|host| json!({ "by": "pinfold", "host": host }));
        let held = job.held.iter().map(|path| json!({ "by": "pinfold", "held": path }));
        let outcome = history.outcome.filter(|_| status != "running");
        Ok(Self {
            status,
            error,
            events: history
                .latest
                .into_iter()
                .skip(cursor.saturating_sub(first) as usize)
                .collect(),
            cursor: history.count,
            cursor_reset_to: (first > cursor).then_some(first),
            cost_usd: outcome.as_ref().and_then(|outcome| outcome.cost_usd),
            result: outcome.map(|outcome| history.exact.map_or(outcome.text, |answer| answer.text)),
            permission_denials: history.denials.into_iter().chain(hosts).chain(held).collect(),
            notices: job.session.notices,
            ..Self::started(job.session.id, job.session.conversation)
        })
    }
}

/// The status, and why if it is no good one.
fn verdict(session: &Session, history: &History) -> (&'static str, Option<String>) {
    let told = || {
        [session.notices.join("\n"), history.complaint.trim().into()].join("\n").trim().to_owned()
    };
    let code = session.exit_code.unwrap_or_default();
    match (session.state, session.reason.as_deref(), &history.outcome) {
        (State::Running, ..) => ("running", None),
        (State::Lost, ..) => (
            "interrupted",
            Some("its worker died; claude_reply can take the conversation up again".into()),
        ),
        (State::Stopped, Some("request"), _) => ("cancelled", None),
        (State::Stopped, Some("shutdown"), _) => (
            "interrupted",
            Some(
                "its worker was shut down; claude_reply can take the conversation up again".into(),
            ),
        ),
        (State::Stopped, ..) => ("failed", Some(told())),
        (State::Exited, _, Some(outcome)) if outcome.is_error => (
            "failed",
            Some(format!(
                "{}: {:.1000}",
                outcome.reason.as_deref().unwrap_or("error"),
                outcome.text
            )),
        ),
        (State::Exited, _, Some(_)) if code == 0 => ("completed", None),
        (State::Exited, _, Some(_)) => {
            ("failed", Some(format!("Claude exited with status {code}. {}", told()).trim().into()))
        }
        (State::Exited, _, None) => (
            "failed",
            Some(
                format!("Claude exited with status {code}, and gave no result. {}", told())
                    .trim()
                    .into(),
            ),
        ),
    }
}
