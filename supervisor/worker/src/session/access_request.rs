//! Putting a request for hosts or a path in the queue of approvals, and granting them on a yes.

use std::path::PathBuf;
use std::sync::Arc;

use pinfold_policy::Refusal;
use pinfold_protocol::Extent;
use pinfold_records::AuditEvent;
use pinfold_sys::lock;
use serde_json::Map;

use super::Session;
use crate::approvals::{Draft, Patience, State};
use crate::blocking::blocking;
use crate::grant::Subject;

pub(super) struct AccessRequest {
    /// Some hosts, or one path.
    pub(super) subjects: Vec<Subject>,
    /// How the session named that path.
    pub(super) spelling: Option<PathBuf>,
    /// `connection` or `ask`.
    pub(super) rule: &'static str,
    pub(super) reason: Option<String>,
    /// What the user is shown. It is safe to print.
    pub(super) text: String,
}

impl Session {
    /// The request is withdrawn once `moot` is ready. If it is approved, the grants have been made.
    pub(super) async fn request_access(
        self: &Arc<Self>,
        request: AccessRequest,
        patience: Patience,
        moot: impl Future,
    ) -> Result<State, Refusal> {
        let action = request.subjects.first().map_or("host", Subject::kind);
        let names: Vec<String> =
            request.subjects.iter().map(|it| it.name().0.to_string_lossy().into()).collect();
        let draft = self.draft(&request, action, &names);
        let (session, reason) = (self.clone(), request.reason.clone());
        let queued = blocking(move || {
            let records = &session.records;
            session.approvals.add(draft, |id| {
                records.write_or_refuse(AuditEvent::Ask {
                    request: id.into(),
                    action,
                    subjects: names.iter().map(|name| records.redact(name)).collect(),
                    reason: reason.map(|reason| records.redact(&reason)),
                })
            })
        });
        let queued = queued.await?;
        if request.rule == "ask" && !self.job.is_attended() {
            // The asker may be a command of `pinfold exec`, whose client is asked nothing.
            for job in lock(&self.state.execs).running.values() {
                job.tell(self.approvals.hint(&queued));
            }
        }
        let answer = async {
            tokio::select! {
                state = self.approvals.wait(&queued, patience) => state,
                _ = moot => State::Void,
            }
        };
        let state = self.while_asking(answer).await;
        let State::Approved(extent, _) = state else { return Ok(state) };
        let granted = self.grant_all(&request, extent).await;
        queued.conclude(granted.clone());
        granted.map(|()| state)
    }

    async fn grant_all(
        self: &Arc<Self>,
        request: &AccessRequest,
        extent: Extent,
    ) -> Result<(), Refusal> {
        for subject in &request.subjects {
            let mut notices = self.allow(subject, request.spelling.as_deref()).await?;
            notices.extend(self.remember(subject, extent).await?);
            notices.dedup();
            notices.into_iter().for_each(|notice| self.job.tell(notice));
        }
        Ok(())
    }

    fn draft(&self, request: &AccessRequest, action: &str, names: &[String]) -> Draft {
        let mut arguments = Map::new();
        match (action, names) {
            ("host", _) => arguments.insert("hosts".into(), names.into()),
            _ => arguments.insert("path".into(), names.concat().into()),
        };
        arguments.extend(request.reason.clone().map(|reason| ("reason".into(), reason.into())));
        let what = match (action, names) {
            ("host", [host]) => host,
            ("host", _) => "new hosts",
            _ => "a path",
        };
        Draft {
            tool: "pinfold".into(),
            action: action.into(),
            rule: request.rule.into(),
            arguments,
            text: request.text.clone(),
            name: format!("a request for {what}"),
            opening: "",
            question: if names.len() == 1 { "Allow it?" } else { "Allow them?" }.into(),
            summary: format!("Allow {what} in {}?", self.caller.show(&self.workspace)),
            can_last: true,
        }
    }
}
