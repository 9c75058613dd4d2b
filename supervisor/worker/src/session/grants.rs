//! Granting a running session a host or a path, and taking that back.

use std::path::Path;
use std::sync::Arc;

use pinfold_planner::granted_paths;
use pinfold_policy::{CeilingRequest, Refusal};
use pinfold_protocol::Extent;
use pinfold_records::{AuditEvent, Grant};

use super::Session;
use crate::blocking::blocking;
use crate::grant::{LastingGrants, Subject};

/// Why a running session was not given something.
pub(crate) enum NotGranted {
    /// A session that started with it could have it.
    OnlyAtTheStart(Refusal),
    Refused(Refusal),
}

impl From<Refusal> for NotGranted {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<NotGranted> for Refusal {
    fn from(why: NotGranted) -> Self {
        let (NotGranted::OnlyAtTheStart(refusal) | NotGranted::Refused(refusal)) = why;
        refusal
    }
}

impl Session {
    /// `spelling` is the way by which a path was named, and its links lead there in the session too. Returns
    /// what the user is told.
    pub(crate) async fn allow(
        self: &Arc<Self>,
        subject: &Subject,
        spelling: Option<&Path>,
    ) -> Result<Vec<String>, NotGranted> {
        match subject {
            Subject::Path(real, access) => {
                self.add_path(spelling.unwrap_or(real), real, *access).await
            }
            Subject::Host(rule) if self.egress.allows(rule) => Ok(Vec::new()),
            Subject::Host(rule) => {
                let notices = self.permit(subject.ceiling_request(), subject.audited()).await?;
                self.egress.allow(rule.clone()).await.map_err(|error| {
                    let cause =
                        format!("session {} cannot be given {rule}: {error}", self.records.id);
                    let fix = "stop the server that has that port in the session, and try again";
                    NotGranted::OnlyAtTheStart(Refusal::new(cause, fix))
                })?;
                Ok(notices)
            }
        }
    }

    /// Keeps a grant for the later sessions that `extent` reaches.
    pub(crate) async fn remember(
        self: &Arc<Self>,
        subject: &Subject,
        extent: Extent,
    ) -> Result<Vec<String>, Refusal> {
        let session = self.clone();
        let subject = subject.clone();
        blocking(move || {
            let lasting = match extent {
                Extent::Session => return Ok(Vec::new()),
                Extent::Project => session.project_grants(),
                Extent::Everywhere => LastingGrants::everywhere(&session.caller),
            };
            let notices = session.judge(&subject.ceiling_request())?;
            session.records.write_or_refuse(AuditEvent::Grant(lasting.audited(&subject)))?;
            lasting.add(&subject).map(|()| notices)
        })
        .await
    }

    pub(crate) fn project_grants(&self) -> LastingGrants {
        LastingGrants::of_project(&self.repo_state, &self.workspace_now())
    }

    /// What a person has granted it, at its start or since. What its profile gives is not among these.
    pub(crate) fn granted(&self) -> Vec<Subject> {
        let mut hosts = self.egress.granted();
        hosts.sort();
        hosts.dedup();
        let plan = self.plan();
        let paths = granted_paths(&plan).map(|(path, access)| Subject::Path(path, access));
        hosts.into_iter().map(Subject::Host).chain(paths).collect()
    }

    /// `subject` is one of those. Returns what the user is told.
    pub(crate) async fn revoke(
        self: &Arc<Self>,
        subject: &Subject,
    ) -> Result<Vec<String>, Refusal> {
        let notices = match subject {
            Subject::Host(rule) => {
                self.egress.revoke(rule);
                Vec::new()
            }
            Subject::Path(path, _) => self.remove_path(path).await?,
        };
        self.records.queue(AuditEvent::Revoke(subject.audited()));
        Ok(notices)
    }

    /// Holds a grant against the policy, and puts it on record.
    pub(crate) async fn permit(
        self: &Arc<Self>,
        request: CeilingRequest,
        grant: Grant,
    ) -> Result<Vec<String>, Refusal> {
        let session = self.clone();
        blocking(move || {
            let reports = session.judge(&request)?;
            session.records.write_or_refuse(AuditEvent::Grant(grant)).map(|()| reports)
        })
        .await
    }

    /// Blocks. Returns what a report-only policy has to say.
    pub(super) fn judge(&self, request: &CeilingRequest) -> Result<Vec<String>, Refusal> {
        let audit = |refusal: &Refusal| {
            self.records
                .queue(AuditEvent::RequestRefused { cause: self.records.redact(&refusal.cause) })
        };
        Ok(self.records.report_only(self.services.judge(request, &self.caller).inspect_err(audit)?))
    }
}
