//! What a session asks of the administrator's policy.

use std::path::Path;

use pinfold_policy::network::{HostRule, Mode};
use pinfold_policy::profile::Profile;
use pinfold_policy::{AgentRequest, CeilingRequest, Origin, Refusal, Resolved, Role, View};
use pinfold_protocol::Options;

use crate::context::RequestContext;
use crate::host_command::HostCommand;
use crate::network::rule_for_only;
use crate::request::{Machine, Platform, Request};
use crate::spec::{NetworkSpec, SessionSpec};

/// What planning has found, and the spec does not keep.
pub(crate) struct Found {
    pub(crate) agent: Option<AgentRequest>,
    pub(crate) proxies: Vec<HostRule>,
    pub(crate) is_project_trusted: bool,
}

pub(crate) fn of_session(
    spec: &SessionSpec,
    context: &RequestContext,
    options: &Options,
    platform: Platform,
    found: Found,
) -> CeilingRequest {
    // Neither list may have `..`. A new option, or a new rule of the policy's, must be decided on here.
    let Options {
        // These are judged by what they have made of the spec.
        workspace: _,
        scratch: _,
        profile: _,
        profile_sources: _,
        read: _,
        write: _,
        secret_env: _,
        network: _,
        allow_host: _,
        publish: _,
        memory: _,
        pids: _,
        cpus: _,
        timeout: _,
        manifest: _,
        // These give a session nothing that the policy limits. A name that `env` passes is never a secret's.
        env: _,
        unattended: _,
        simulate: _,
        review: _,
        learn: _,
        checkpoints: _,
        // These are judged as they are.
        with,
        allow_reduced,
    } = options;
    let mode = spec.network.rules.mode;
    let is_online = mode != Mode::Off;
    CeilingRequest {
        through_the_daemon: context.is_through_the_daemon,
        workspace: Some(context.workspace.root().into()),
        paths: paths(spec),
        network: Some(mode),
        hosts: if is_online { hosts(&spec.network) } else { Vec::new() },
        proxies: if is_online { found.proxies } else { Vec::new() },
        shares_the_network: is_online
            && *allow_reduced
            && platform == Platform::LinuxWithoutNamespaces,
        publishes: !spec.network.publications.is_empty(),
        agent: found.agent,
        limits: Some(spec.limits),
        // Admission counts them.
        sessions: None,
        secret: spec.secret_variables.first().map(|name| name.to_string_lossy().into()),
        allow_reduced: *allow_reduced,
        add_ons: with.iter().map(|name| name.0.to_string_lossy().into()).collect(),
        project_trust: found.is_project_trusted,
        manifest: Some(spec.manifest.as_ref().map(|manifest| manifest.world.sha256().into())),
    }
}

fn paths(spec: &SessionSpec) -> Vec<(std::path::PathBuf, Origin)> {
    let shown = spec.view.iter().filter_map(|entry| Some((entry.bind()?, entry.origin.clone()?)));
    // What the policy keeps back is hidden in the built-in system directories.
    let is_asked_for = |role: Role, origin: &Origin| {
        role != Role::Home && !(role == Role::System && matches!(origin, Origin::BuiltIn(_)))
    };
    let asked_for = shown.filter(|(bind, origin)| is_asked_for(bind.role, origin));
    asked_for.map(|(bind, origin)| (bind.source.clone(), origin)).collect()
}

fn hosts(network: &NetworkSpec) -> Vec<(HostRule, Origin)> {
    let mut hosts = network.rules.rules.clone();
    let redirected = || network.routes.iter().filter(|route| route.upstream.is_some());
    // Such a route's own host is never reached, and its alias is no host at all.
    for name in redirected().flat_map(|route| route.alias.iter().chain([&route.host])) {
        hosts.retain(|(rule, _)| rule.to_string() != format!("{name}:443"));
    }
    for upstream in redirected().flat_map(|route| &route.upstream) {
        hosts.push((rule_for_only(upstream.destination()), Origin::Automatic("your base URL")));
    }
    hosts
}

/// The agent that the session has at hand. If the policy or a manifest depends on its version, also returns
/// the command that prints that.
pub(crate) fn agent(
    context: &RequestContext,
    request: Request<'_>,
    machine: Machine,
    profile: &Profile,
    program: Option<&Resolved>,
    view: &View<'_>,
) -> (Option<AgentRequest>, Option<Result<HostCommand, Refusal>>) {
    let Some(typed) = request.command.first().map(|typed| Path::new(&typed.0)) else {
        return (None, None);
    };
    let name = profile.agent().program;
    let is_the_profiles = |wanted: &str| name.as_deref() == Some(wanted);
    let typed_agent = machine.agents.all().find(|agent| typed.ends_with(agent.program()));
    if let Some(agent) =
        typed_agent.filter(|agent| !is_the_profiles(agent.program()) || program.is_none())
    {
        // It is run under another's profile, so nothing is known of which program it is.
        return (
            Some(AgentRequest { paths: Vec::new(), kind: Some(agent.kind()), version: None }),
            None,
        );
    }
    let Some(program) = program else { return (None, None) };
    let named = machine.agents.all().find(|agent| is_the_profiles(agent.program()));
    let kind = machine.agents.of(profile).or(named).map(|agent| agent.kind());
    let mut links = program.hops.iter().map(|hop| &hop.link);
    let link = links.find(|link| link.file_name() == name.as_deref().map(AsRef::as_ref));
    let paths = [&program.real].into_iter().chain(link).cloned().collect();
    let has_manifest =
        request.options.manifest.is_some() || profile.manifest(&context.caller).is_some();
    let needs_version = has_manifest || context.ceiling.restricts_version();
    let version_command = (kind.is_some() && needs_version).then(|| {
        HostCommand::new(
            vec![program.real.clone().into(), "--version".into()],
            view,
            &context.repo_state,
        )
    });
    (Some(AgentRequest { paths, kind, version: None }), version_command)
}
