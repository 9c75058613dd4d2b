//! The steps from a request to its [`SessionSpec`], in order.

mod steps;

use std::ffi::{OsStr, OsString};
use std::path::Path;

use pinfold_changes::Git;
use pinfold_policy::profile::Profile;
use pinfold_policy::{CeilingRequest, Entry, FsCache, Limits, Refusal, Variables, View};
use pinfold_protocol::Failure;
use pinfold_workspace::autorun::Listed;
use pinfold_workspace::{GitMasks, Workspace};

use self::steps::Planner;
use crate::context::RequestContext;
use crate::lasting::Lasting;
use crate::manifest::ActiveManifest;
use crate::request::{Machine, Platform, Request};
use crate::select_profile::{Selection, select_profile};
use crate::spec::{Isolation, Preparation, SessionSpec};
use crate::{ask, ceiling_request, codex_login, desktop, no_namespaces, program};

const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

pub fn plan(
    context: &RequestContext,
    request: Request<'_>,
    machine: Machine,
    fs_cache: &FsCache<'_>,
) -> Result<SessionSpec, Failure> {
    let RequestContext { caller, workspace, repo_state, ceiling, protected, .. } = context;
    let remembered = repo_state.load().map_err(|error| repo_state.refusal(error))?;
    let ever_writable = repo_state.ever_writable().map_err(|error| repo_state.refusal(error))?;
    let mut selection =
        select_profile(context, request.options, request.command.first(), &remembered, fs_cache)?;
    if selection.profile.agent().login.is_some() && codex_login::find(caller, fs_cache).is_some() {
        selection.profile.use_the_login();
    }
    let profile = &selection.profile;
    let limits = Limits::choose(request.options.limits(), profile)?.or(ceiling.limits());
    let manifest =
        ActiveManifest::find(context, request.options, profile, machine.agents, fs_cache)?;
    let mut planner = Planner {
        context,
        request,
        machine,
        profile,
        remembered: &remembered,
        lasting: Lasting::read(context, &remembered, fs_cache)?,
        manifest: manifest.as_ref(),
        view: View::new(caller, fs_cache, protected, &ever_writable),
        variables: Variables::new(),
        notices: Vec::new(),
        preparation: Preparation::default(),
    };

    // A manifest says itself which paths there are.
    if manifest.is_none() {
        planner.lasting.add_paths(context, &mut planner.view);
    }
    selection.notices_once.iter().for_each(|notice| planner.view.tell_once(notice.clone()));
    let furnished = planner.show_files(selection.notice.clone())?;
    let masked_before =
        remembered.masked.iter().map(|(path, format)| (workspace.root().join(&path.0), *format));
    let (survey, secret_files) = Workspace::survey(
        &mut planner.view,
        &Listed::of(profile),
        masked_before.collect(),
        has_mounts(request, machine),
    )?;
    planner.view.add_caches(profile, &context.cache_layers().join(request.session_id))?;
    let (program, mut command) = program::resolve(profile, request.command, &planner.view)?;
    let (agent_request, version_command) =
        ceiling_request::agent(context, request, machine, profile, program.as_ref(), &planner.view);
    planner.view.add_toolchains(profile, program.as_ref());
    let mut agent = planner.read_agent(program.as_ref(), &command)?;
    planner.choose_variables(agent.as_ref())?;
    planner.direct_agent(agent.as_mut(), &mut command, !secret_files.is_empty())?;
    if let Some(manifest) = &manifest {
        manifest.add_hook(profile, &planner.variables, &mut planner.view)?;
        if let Some(program) =
            profile.agent().program.filter(|_| machine.agents.of(profile).is_none())
        {
            planner.view.tell_once(format!(
                "the manifest does not judge the tool calls of {program}, and only its mounts and its network hold\n  \
                 its rules for tools work only with Claude"
            ));
        }
    }
    if let Some(agent) = &mut agent {
        planner.bind_server_keys(agent, &mut command);
    }
    let (network, proxies) =
        planner.plan_network(agent.as_mut(), program.as_ref(), &furnished.git.authorities)?;
    let agent = agent.map(|agent| planner.show_agent(agent));
    let git_masks = workspace.keep_masks_out_of_git(
        &mut planner.view,
        &furnished.git.patterns,
        has_mounts(request, machine),
    );
    furnished.git.add_variables(&mut planner.variables);
    add_own_variables(context, profile, &planner.view, &git_masks, &mut planner.variables);
    let streams = planner.choose_streams(agent.as_ref(), &command);

    let is_the_agent =
        program.as_ref().is_some_and(|it| command.first().is_some_and(|run| *run == it.real));
    let turns = planner.plan_turns(is_the_agent, &network)?;

    let Planner { view, mut variables, mut notices, preparation, .. } = planner;
    notices.extend(view.take_notices());
    let notices_once = view.take_notices_once();
    variables.insert("PINFOLD_SESSION".into(), request.session_id.into());
    let newly_writable =
        view.writable().iter().filter(|root| !ever_writable.contains(root)).cloned().collect();
    let git = Git::find(&view);
    let view = view.resolve();
    let Selection { profile, is_trusted, .. } = selection;
    let mut spec = SessionSpec {
        secret_variables: secret_variables(&variables, &profile, request),
        profile,
        command,
        variables,
        streams,
        limits,
        view,
        isolation: Isolation::Review,
        survey: survey.into(),
        secret_files,
        network,
        agent,
        manifest,
        turns,
        desktop: None,
        git_masks,
        unsigned: furnished.git.unsigned,
        git,
        ever_writable,
        newly_writable,
        notices,
        notices_once,
        ceiling_request: CeilingRequest::of_nothing(),
        version_command,
        preparation,
    };
    let found =
        ceiling_request::Found { agent: agent_request, proxies, is_project_trusted: is_trusted };
    spec.ceiling_request =
        ceiling_request::of_session(&spec, context, request.options, machine.platform, found);
    isolate(&mut spec, context, request, machine, fs_cache)?;
    Ok(spec)
}

fn has_mounts(request: Request<'_>, machine: Machine) -> bool {
    let is_reduced =
        machine.platform == Platform::LinuxWithoutNamespaces && request.options.allow_reduced;
    !is_reduced && machine.platform != Platform::MacOs
}

/// Decides how the session is kept from the host, and adds what only a session with mounts can have.
fn isolate(
    spec: &mut SessionSpec,
    context: &RequestContext,
    request: Request<'_>,
    machine: Machine,
    fs_cache: &FsCache<'_>,
) -> Result<(), Refusal> {
    if !has_mounts(request, machine) {
        let layout = no_namespaces::lay_out(spec, context, request, machine, fs_cache)?;
        spec.isolation = Isolation::NoNamespaces(Box::new(layout));
        return Ok(());
    }
    Workspace::unprotect_hooks(&mut spec.view);
    pinfold_workspace::git::make_global_config_editable(&mut spec.view, &context.caller);
    if let Some(agent) = &spec.agent {
        let settings = context.caller.home.join(agent.agent.editable_settings());
        spec.view.iter_mut().filter(|entry| entry.at == settings).for_each(Entry::make_editable);
    }
    if !request.options.unattended && spec.streams.screen_size().is_some() {
        spec.desktop = desktop::add_stand_ins(spec, &context.caller, fs_cache);
    }
    if !request.options.unattended {
        ask::add_program(spec, &context.caller, fs_cache);
    }
    if !request.options.review {
        spec.isolation = Isolation::Direct {
            layers: context.workspace.layers(
                &spec.view,
                &spec.profile,
                &spec.secret_files,
                fs_cache,
            ),
        };
    }
    Ok(())
}

fn secret_variables(
    variables: &Variables,
    profile: &Profile,
    request: Request<'_>,
) -> Vec<OsString> {
    let is_secret = |name: &&OsString| {
        let mut rules = profile.each(|file| &file.env.secret);
        request.options.secret_env.iter().any(|named| named.0 == **name)
            || rules.any(|(rule, _)| rule.matches(&name.to_string_lossy()))
    };
    variables.keys().filter(is_secret).cloned().collect()
}

fn add_own_variables(
    context: &RequestContext,
    profile: &Profile,
    view: &View<'_>,
    git_masks: &GitMasks,
    variables: &mut Variables,
) {
    let defaults: [(&str, OsString); 3] = [
        ("PATH", DEFAULT_PATH.into()),
        ("PWD", context.workspace.start().into()),
        ("XDG_RUNTIME_DIR", view.runtime_directory().into()),
    ];
    for (name, value) in defaults {
        variables.entry(name.into()).or_insert(value);
    }
    let home = variables.entry("HOME".into()).or_default();
    if !Path::new(home).is_absolute() {
        *home = context.caller.named_home.clone().into();
    }
    // The git wrapper ends up first, and goes on to a profile's wrapper for git if there is one.
    for wrappers in View::wrappers(profile).iter().chain(&git_masks.wrapper_directory) {
        let path = variables.entry("PATH".into()).or_default();
        *path = [wrappers.as_os_str(), path].join(OsStr::new(":"));
    }
}
