//! The hosts that a session was refused, and which of them its user is asked about.

use std::sync::Arc;

use pinfold_egress::Refused;
use pinfold_planner::ALLOWED_LATER;
use pinfold_policy::network::{Class, HostRule, Mode};
use pinfold_policy::registries::Registry;
use pinfold_policy::{CeilingRequest, Refusal};

use super::{Session, notices};
use crate::blocking::blocking;

/// What is needed to tell a session's user of the hosts that it was refused.
pub(crate) struct RefusedHosts {
    /// These are not worth mentioning.
    pub(crate) quiet: Vec<HostRule>,
    /// The package registries that the user's own configuration names.
    pub(crate) registries: Vec<Registry>,
}

impl Session {
    pub(super) fn worth_mentioning(&self) -> Vec<Refused> {
        let mut refused = self.egress.refused();
        refused.retain(|refused| !self.is_quiet(&refused.rule));
        refused
    }

    /// The notice for the session's end. Blocks.
    pub(super) fn about_refusals(&self) -> Option<String> {
        let refused = self.worth_mentioning();
        let mut offered: Vec<_> = self.refused_hosts.registries.iter().collect();
        offered.retain(|registry| {
            !self.egress.allows(&registry.rule) && refused.iter().all(|r| r.rule != registry.rule)
        });
        let is_possible = |rule: &HostRule| self.is_within_the_ceiling(rule);
        notices::refused(&refused, &offered, self.egress.mode() == Mode::Off, &is_possible)
    }

    /// The refused hosts that may be allowed with one key. Blocks.
    pub(crate) fn worth_offering(&self) -> Vec<HostRule> {
        let mut rules: Vec<_> =
            self.egress.refused().into_iter().map(|refused| refused.rule).collect();
        rules.dedup();
        rules.retain(|rule| self.is_worth_offering(rule));
        rules
    }

    /// Blocks.
    pub(super) fn is_worth_offering(&self, rule: &HostRule) -> bool {
        // One key should not open this machine's own services.
        let is_local =
            rule.addresses().into_iter().any(|address| Class::of(address) == Class::Local);
        let is_declined =
            || self.repo_state.load().is_ok_and(|it| it.declined_hosts.contains(rule));
        !is_local
            && !self.is_quiet(rule)
            && self.egress.mode() != Mode::Off
            && self.is_within_the_ceiling(rule)
            && !is_declined()
    }

    /// What the user's own configuration has to do with a host, if anything.
    pub(crate) fn purpose_of(&self, rule: &HostRule) -> String {
        let registry = self.refused_hosts.registries.iter().find(|it| rule.includes(&it.rule));
        registry.map(|it| format!("the registry in {}", it.named_in)).unwrap_or_default()
    }

    /// The user is not asked about these again, in this project.
    pub(crate) async fn decline(self: &Arc<Self>, rules: Vec<HostRule>) -> Result<(), Refusal> {
        let state = self.repo_state.clone();
        let declined =
            blocking(move || state.update(|remembered| remembered.declined_hosts.extend(rules)));
        declined.await.map_err(|error| self.repo_state.refusal(error))
    }

    fn is_quiet(&self, rule: &HostRule) -> bool {
        self.refused_hosts.quiet.iter().any(|quiet| quiet.includes(rule))
    }

    fn is_within_the_ceiling(&self, rule: &HostRule) -> bool {
        self.services.judge(&CeilingRequest::of_host(rule, ALLOWED_LATER), &self.caller).is_ok()
    }
}
