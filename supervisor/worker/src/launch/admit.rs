//! The second step of a launch: holding the planned session against the administrator's policy.

use pinfold_planner::{RequestContext, SessionSpec};
use pinfold_policy::{AgentRequest, CeilingRequest, FsCache, Refusal};
use pinfold_records::{SessionId, Store, Stores};

use super::Request;
use super::planning::Planned;
use crate::diagnostics::OrLog;
use crate::host_command::{self, Runnable};
use crate::reservations::{Claim, Reservation};
use crate::worker::Worker;

/// A session that the policy allows. Its fields are private, so only [`admit`] makes one, and nothing changes
/// its spec afterwards.
pub(super) struct Admitted {
    planned: Planned,
    reservation: Reservation,
    /// What a report-only policy would have refused.
    reports: Vec<Refusal>,
}

pub(super) fn admit(
    mut planned: Planned,
    Worker { reservations, services, .. }: &Worker,
    fs_cache: &FsCache<'_>,
) -> Result<Admitted, Refusal> {
    learn_the_agents_version(&mut planned, &services.stores, fs_cache)?;
    let Planned { request, context, store, spec, .. } = &planned;
    let conversation = request.conversation.as_ref().map(|conversation| conversation.id.clone());
    let claim = Claim { name: request.run.name.clone(), conversation };
    let judge = |sessions| {
        context.judge(&CeilingRequest { sessions, ..spec.ceiling_request.clone() }, fs_cache)
    };
    let (reservation, reports) =
        reservations.reserve(claim, store, context.ceiling.restricts_count(), judge)?;
    let agent = spec.ceiling_request.agent.as_ref().filter(|agent| agent.kind.is_some());
    if let Some((manifest, agent)) = spec.manifest.as_ref().zip(agent) {
        manifest.hook.check_version(agent.version.as_deref())?;
    }
    Ok(Admitted { planned, reservation, reports })
}

/// The program is run for that only once all else about the session has been allowed.
fn learn_the_agents_version(
    Planned { context, spec, .. }: &mut Planned,
    stores: &Stores,
    fs_cache: &FsCache<'_>,
) -> Result<(), Refusal> {
    let Some((command, agent)) =
        spec.version_command.take().zip(spec.ceiling_request.agent.clone())
    else {
        return Ok(());
    };
    let of_any_version = AgentRequest { kind: None, ..agent.clone() };
    context.judge(
        &CeilingRequest { agent: Some(of_any_version), ..spec.ceiling_request.clone() },
        fs_cache,
    )?;
    let command = Runnable::check(&command?, stores).map_err(|error| {
        Refusal::new(
            format!("cannot ask the agent for its version: {error}"),
            "end that session first",
        )
    })?;
    let printed = host_command::run(&command).or_log("ask the agent for its version");
    let version = printed.and_then(|text| text.split_whitespace().next().map(String::from));
    spec.ceiling_request.agent = Some(AgentRequest { version, ..agent });
    Ok(())
}

impl Admitted {
    pub(super) fn planned(&self) -> &Planned {
        &self.planned
    }

    pub(super) fn id(&self) -> &SessionId {
        &self.planned.id
    }

    pub(super) fn request(&self) -> &Request {
        &self.planned.request
    }

    pub(super) fn context(&self) -> &RequestContext {
        &self.planned.context
    }

    pub(super) fn spec(&self) -> &SessionSpec {
        &self.planned.spec
    }

    pub(super) fn store(&self) -> &Store {
        &self.planned.store
    }

    /// Gives up the admission, so that the session can be planned again.
    pub(super) fn into_planned(self) -> Planned {
        self.planned
    }

    /// Also returns what a report-only policy would have refused.
    pub(super) fn into_parts(self) -> (Planned, Reservation, Vec<Refusal>) {
        (self.planned, self.reservation, self.reports)
    }
}
