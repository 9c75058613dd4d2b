//! The hosts that a session was refused, and the ways in which its user can allow one.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use pinfold_bus::Desktop;
use pinfold_egress::Refused;
use pinfold_policy::network::{Class, HostRule, Mode};
use pinfold_policy::{CeilingRequest, Origin, Refusal};

use super::{Session, notices};
use crate::audit::{Grant, What};
use crate::{Worker, blocking};

/// A name is looked up first, and the connection that shows its port comes a moment later.
const UNTIL_THE_CONNECTION: Duration = Duration::from_millis(300);

/// A session must not be able to bury the desktop.
const MOST_NOTIFICATIONS: usize = 5;

pub(crate) fn demand_for(rule: &HostRule) -> CeilingRequest {
    CeilingRequest {
        hosts: vec![(rule.clone(), Origin::Option("pinfold allow"))],
        ..CeilingRequest::default()
    }
}

impl Session {
    pub(super) fn worth_mentioning(&self) -> Vec<Refused> {
        let mut refused = self.egress.refused();
        refused.retain(|refused| !self.quiet.iter().any(|quiet| quiet.includes(&refused.rule)));
        refused
    }

    /// Blocks.
    pub(super) fn about_refusals(&self, worker: &Worker) -> Option<String> {
        let refused = self.worth_mentioning();
        let mut offered: Vec<_> = self.registries.iter().collect();
        offered.retain(|registry| {
            !self.egress.allows(&registry.rule) && refused.iter().all(|r| r.rule != registry.rule)
        });
        let is_possible = |rule: &HostRule| worker.judge(&demand_for(rule), &self.caller).is_ok();
        notices::refused(&refused, &offered, self.egress.mode() == Mode::Off, &is_possible)
    }

    /// The refused hosts that may be allowed with one key or one click. Blocks.
    pub(super) fn worth_offering(&self, worker: &Worker) -> Vec<HostRule> {
        let mut rules: Vec<_> =
            self.worth_mentioning().into_iter().map(|refused| refused.rule).collect();
        rules.dedup();
        // That should not open this machine's own services.
        rules.retain(|rule| {
            rule.addresses().into_iter().all(|address| Class::of(address) != Class::Local)
        });
        rules.retain(|rule| {
            self.egress.mode() != Mode::Off && worker.judge(&demand_for(rule), &self.caller).is_ok()
        });
        let declined = rules
            .first()
            .and_then(|_| self.repository.recall().ok())
            .unwrap_or_default()
            .declined_hosts;
        rules.retain(|rule| !declined.contains(rule));
        rules
    }

    /// Lets the running session reach a host. Returns what a report-only policy has to say.
    pub(crate) async fn allow(
        self: &Arc<Self>,
        worker: &Arc<Worker>,
        rule: &HostRule,
    ) -> Result<Vec<String>, Refusal> {
        let notices = self
            .grant(
                worker,
                demand_for(rule),
                Grant::Host { host: rule.to_string(), workspace: None },
            )
            .await?;
        self.egress.allow(rule.clone()).await.map_err(|error| {
            let cause = format!("session {} cannot be given {rule}: {error}", self.ledger.id);
            Refusal::new(cause, "stop the server that has that port in the session, and try again")
        })?;
        Ok(notices)
    }

    /// Lets its workspace's later sessions reach a host.
    pub(crate) async fn allow_always(
        self: &Arc<Self>,
        worker: &Arc<Worker>,
        rule: &HostRule,
    ) -> Result<Vec<String>, Refusal> {
        let grant = Grant::Host {
            host: rule.to_string(),
            workspace: Some(self.workspace.as_path().into()),
        };
        let notices = self.grant(worker, demand_for(rule), grant).await?;
        let (repository, rule) = (self.repository.clone(), rule.clone());
        blocking(move || {
            repository
                .remember(|memory| memory.allowed_hosts.insert(rule))
                .map_err(|error| repository.refusal(error))
        })
        .await?;
        Ok(notices)
    }

    /// Holds a grant against the policy, and puts it on record.
    pub(crate) async fn grant(
        self: &Arc<Self>,
        worker: &Arc<Worker>,
        demand: CeilingRequest,
        grant: Grant,
    ) -> Result<Vec<String>, Refusal> {
        let (session, worker) = (self.clone(), worker.clone());
        blocking(move || {
            let reports = session.judge(&worker, &demand)?;
            session.ledger.commit(What::Grant(grant)).map(|()| reports)
        })
        .await
    }

    /// Blocks. Returns what a report-only policy has to say.
    pub(super) fn judge(
        &self,
        worker: &Worker,
        demand: &CeilingRequest,
    ) -> Result<Vec<String>, Refusal> {
        let audit = |refusal: &Refusal| {
            self.ledger.report(What::Denial { cause: self.ledger.redact(&refusal.cause) })
        };
        Ok(self.ledger.report_only(worker.judge(demand, &self.caller).inspect_err(audit)?))
    }

    /// Offers each refused host in a notification, until the session ends.
    pub(super) async fn notify_of_refusals(self: Arc<Self>, worker: Arc<Worker>) -> Option<()> {
        let (address, refusals) = self.desktop.as_ref()?;
        let (mut offered, mut desktop) = (BTreeSet::new(), None);
        while offered.len() < MOST_NOTIFICATIONS {
            tokio::select! {
                () = async { (refusals.notified().await, tokio::time::sleep(UNTIL_THE_CONNECTION).await).0 } => {}
                _ = self.job.status() => break,
            }
            let (session, judge) = (self.clone(), worker.clone());
            for rule in blocking(move || session.worth_offering(&judge)).await {
                if offered.len() < MOST_NOTIFICATIONS && offered.insert(rule.clone()) {
                    desktop = match desktop {
                        None => Desktop::connect(address).await,
                        known => known,
                    };
                    tokio::spawn(self.clone().offer(worker.clone(), desktop.clone()?, rule));
                }
            }
        }
        Some(())
    }

    async fn offer(
        self: Arc<Self>,
        worker: Arc<Worker>,
        desktop: Desktop,
        rule: HostRule,
    ) -> Result<(), Refusal> {
        let summary = self.ledger.redact(&format!("Pinfold refused {rule}"));
        let body = format!(
            "Session {} in {} tried to reach it.",
            self.ledger.id,
            self.caller.show(&self.workspace)
        );
        let buttons = [["allow", "Allow"], ["always", "Always allow here"]];
        let answer = desktop.ask(&summary, &body, &buttons, self.job.status()).await;
        if answer.as_deref() == Some("always") {
            self.allow_always(&worker, &rule).await?;
        }
        if matches!(answer.as_deref(), Some("allow" | "always")) {
            self.allow(&worker, &rule).await?;
        }
        Ok(())
    }
}
