//! The hosts that a session was refused, and the ways in which its user can allow one.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use pinfold_bus::Desktop;
use pinfold_egress::Refused;
use pinfold_planner::ALLOWED_LATER;
use pinfold_policy::network::{Class, HostRule, Mode};
use pinfold_policy::registries::Registry;
use pinfold_policy::{CeilingRequest, Refusal};
use pinfold_records::{AuditEvent, Grant};
use tokio::sync::Notify;

use super::{Session, notices};
use crate::blocking::blocking;
use crate::diagnostics::OrLog;

/// A name is looked up first, and the connection that shows its port comes a moment later.
const UNTIL_THE_CONNECTION: Duration = Duration::from_millis(300);

/// A session must not be able to bury the desktop.
const MOST_NOTIFICATIONS: usize = 5;

/// What is needed to tell a session's user of the hosts that it was refused.
pub(crate) struct RefusedHosts {
    /// These are not worth mentioning.
    pub(crate) quiet: Vec<HostRule>,
    /// The package registries that the user's own configuration names.
    pub(crate) registries: Vec<Registry>,
    /// The address of the user's session bus, if they can be notified there.
    pub(crate) bus_address: Option<String>,
    /// It is notified of each refusal.
    pub(crate) on_refusal: Arc<Notify>,
}

impl Session {
    pub(super) fn worth_mentioning(&self) -> Vec<Refused> {
        let mut refused = self.egress.refused();
        refused.retain(|refused| {
            !self.refused_hosts.quiet.iter().any(|quiet| quiet.includes(&refused.rule))
        });
        refused
    }

    /// The notice for the session's end. Blocks.
    pub(super) fn about_refusals(&self) -> Option<String> {
        let refused = self.worth_mentioning();
        let mut offered: Vec<_> = self.refused_hosts.registries.iter().collect();
        offered.retain(|registry| {
            !self.egress.allows(&registry.rule) && refused.iter().all(|r| r.rule != registry.rule)
        });
        let is_possible = |rule: &HostRule| {
            self.services.judge(&CeilingRequest::of_host(rule, ALLOWED_LATER), &self.caller).is_ok()
        };
        notices::refused(&refused, &offered, self.egress.mode() == Mode::Off, &is_possible)
    }

    /// The refused hosts that may be allowed with one key or one click. Blocks.
    pub(crate) fn worth_offering(&self) -> Vec<HostRule> {
        let mut rules: Vec<_> =
            self.worth_mentioning().into_iter().map(|refused| refused.rule).collect();
        rules.dedup();
        // That should not open this machine's own services.
        rules.retain(|rule| {
            rule.addresses().into_iter().all(|address| Class::of(address) != Class::Local)
        });
        rules.retain(|rule| {
            self.egress.mode() != Mode::Off
                && self
                    .services
                    .judge(&CeilingRequest::of_host(rule, ALLOWED_LATER), &self.caller)
                    .is_ok()
        });
        let declined = rules
            .first()
            .and_then(|_| self.repo_state.load().ok())
            .unwrap_or_default()
            .declined_hosts;
        rules.retain(|rule| !declined.contains(rule));
        rules
    }

    /// Lets the running session reach a host. Returns what a report-only policy has to say.
    pub(crate) async fn allow(self: &Arc<Self>, rule: &HostRule) -> Result<Vec<String>, Refusal> {
        let notices = self
            .grant(
                CeilingRequest::of_host(rule, ALLOWED_LATER),
                Grant::Host { host: rule.to_string(), workspace: None },
            )
            .await?;
        self.egress.allow(rule.clone()).await.map_err(|error| {
            let cause = format!("session {} cannot be given {rule}: {error}", self.records.id);
            Refusal::new(cause, "stop the server that has that port in the session, and try again")
        })?;
        Ok(notices)
    }

    /// Lets its workspace's later sessions reach a host.
    pub(crate) async fn allow_always(
        self: &Arc<Self>,
        rule: &HostRule,
    ) -> Result<Vec<String>, Refusal> {
        let grant = Grant::Host {
            host: rule.to_string(),
            workspace: Some(self.workspace.as_path().into()),
        };
        let notices = self.grant(CeilingRequest::of_host(rule, ALLOWED_LATER), grant).await?;
        let (repo_state, rule) = (self.repo_state.clone(), rule.clone());
        blocking(move || {
            repo_state
                .update(|remembered| remembered.allowed_hosts.insert(rule))
                .map_err(|error| repo_state.refusal(error))
        })
        .await?;
        Ok(notices)
    }

    /// Holds a grant against the policy, and puts it on record.
    pub(crate) async fn grant(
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

    /// Offers each refused host in a notification, until the session ends.
    pub(super) async fn notify_of_refusals(self: Arc<Self>) -> Option<()> {
        let address = self.refused_hosts.bus_address.as_ref()?;
        let refusals = &self.refused_hosts.on_refusal;
        let mut offered = BTreeSet::new();
        let mut desktop = None;
        while offered.len() < MOST_NOTIFICATIONS {
            tokio::select! {
                () = async { (refusals.notified().await, tokio::time::sleep(UNTIL_THE_CONNECTION).await).0 } => {}
                _ = self.job.status() => break,
            }
            let session = self.clone();
            for rule in blocking(move || session.worth_offering()).await {
                if offered.len() < MOST_NOTIFICATIONS && offered.insert(rule.clone()) {
                    desktop = match desktop {
                        None => Desktop::connect(address).await,
                        known => known,
                    };
                    let offer = self.clone().offer(desktop.clone()?, rule);
                    tokio::spawn(async { offer.await.or_log("allow a host from a notification") });
                }
            }
        }
        Some(())
    }

    async fn offer(self: Arc<Self>, desktop: Desktop, rule: HostRule) -> Result<(), Refusal> {
        let summary = self.records.redact(&format!("Pinfold refused {rule}"));
        let body = format!(
            "Session {} in {} tried to reach it.",
            self.records.id,
            self.caller.show(&self.workspace)
        );
        let buttons = [["allow", "Allow"], ["always", "Always allow here"]];
        let answer = desktop.ask(&summary, &body, &buttons, self.job.status()).await;
        if answer.as_deref() == Some("always") {
            self.allow_always(&rule).await?;
        }
        if matches!(answer.as_deref(), Some("allow" | "always")) {
            self.allow(&rule).await?;
        }
        Ok(())
    }
}
