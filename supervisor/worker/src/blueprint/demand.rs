//! What a blueprint asks of the administrator's policy.

use std::path::Path;

use pinfold_policy::network::{HostRule, Mode};
use pinfold_policy::profile::{Agent, AgentKind, Profile};
use pinfold_policy::{AgentRequest, CeilingRequest, Origin, Refusal, Resolved, Role, View};
use pinfold_protocol::Options;

use super::outside::Outside;
use super::{Blueprint, Site};

impl Blueprint {
    /// Adds all that the finished blueprint has to its demand.
    pub(super) fn complete_demand(&mut self, options: &Options) {
        let shown =
            self.view.iter().filter_map(|entry| Some((entry.bind()?, entry.origin.clone()?)));
        // What the policy keeps back is hidden in the built-in system directories.
        let is_asked_for = |role: Role, origin: &Origin| {
            role != Role::Home && !(role == Role::System && matches!(origin, Origin::BuiltIn(_)))
        };
        let paths = shown.filter(|(bind, origin)| is_asked_for(bind.role, origin));
        self.demand.paths = paths.map(|(bind, origin)| (bind.source.clone(), origin)).collect();

        let network = &self.egress.network;
        let mut hosts = network.rules.clone();
        for route in &self.egress.routes {
            let Some(upstream) = &route.upstream else { continue };
            // The route's own host is then never reached.
            hosts.retain(|(rule, _)| rule.to_string() != format!("{}:443", route.host));
            hosts
                .push((HostRule::from(upstream.destination()), Origin::Automatic("your base URL")));
        }
        self.demand.hosts = hosts;
        if network.mode == Mode::Off {
            (self.demand.hosts, self.demand.proxies) = Default::default();
        }
        self.demand.network = Some(network.mode);
        self.demand.publishes = !self.publications.is_empty();
        self.demand.limits = Some(self.limits);
        let secret = self.given_secrets().next().map(|(name, _)| name.to_string_lossy().into());
        self.demand.secret = secret;
        self.demand.allow_reduced = options.allow_reduced;
        self.demand.add_ons =
            options.with.iter().map(|name| name.0.to_string_lossy().into()).collect();
    }
}

/// The agent that the session has at hand. Its version is asked only of a program that is allowed.
pub(super) fn agent(
    site: &Site,
    profile: &Profile,
    program: Option<&Resolved>,
    typed: &Path,
    view: &View<'_>,
) -> Result<Option<AgentRequest>, Refusal> {
    let Agent { program: name, kind, .. } = profile.agent();
    let is_named_so = name.as_deref() == Some("claude");
    let is_claude = kind == Some(AgentKind::Claude) || is_named_so;
    if typed.ends_with("claude") && !(is_named_so && program.is_some()) {
        return Ok(Some(AgentRequest { is_claude: true, ..AgentRequest::default() }));
    }
    let Some(program) = program else { return Ok(None) };
    let link = program
        .hops
        .iter()
        .map(|hop| &hop.link)
        .find(|link| link.file_name() == name.as_deref().map(AsRef::as_ref));
    let mut agent = AgentRequest {
        paths: [&program.real].into_iter().chain(link).cloned().collect(),
        is_claude: false,
        version: None,
    };
    if is_claude && site.ceiling.minds_the_version() {
        site.ceiling.judge(
            &CeilingRequest { agent: Some(agent.clone()), ..CeilingRequest::default() },
            &site.caller,
            view.fs_cache,
        )?;
        let printed = Outside::new(
            vec![program.real.clone().into(), "--version".into()],
            view,
            &site.repository,
        )?
        .run();
        agent.version =
            printed.ok().and_then(|text| text.split_whitespace().next().map(String::from));
    }
    Ok(Some(AgentRequest { is_claude, ..agent }))
}
