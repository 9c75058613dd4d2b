//! The last step of a launch: making what the session needs on the host, confining it, and starting its command.

mod confine;
mod host_side;

use std::io;
use std::sync::{Arc, Mutex};

use pinfold_changes::guard::Guard;
use pinfold_planner::SessionSpec;
use pinfold_policy::{Enforced, FsCache};
use pinfold_protocol::{Failure, Running};
use pinfold_records::Remembered;
use pinfold_sandbox::HeadStart;
use pinfold_sys::Directory;
use pinfold_workspace::IndexWatch;

use self::confine::Started;
use self::host_side::HostSide;
use super::admit::Admitted;
use super::credentials::Credentials;
use super::planning::Planned;
use super::{checkpoints, guard, mount_points, notices_once, secret_files};
use crate::approvals::Queue;
use crate::diagnostics::OrLog;
use crate::gate::{Gate, GateContext};
use crate::inherited_limits::Shortfall;
use crate::services::Services;
use crate::session::{
    FirstRequest, KeptOutside, LimitWatch, RefusedHosts, Resources, Session, TurnSource,
    notice_of_reduction, notice_of_trust_prompt, separate_hard_links,
};
use crate::worker::Worker;

pub(super) struct Spawned {
    pub(super) session: Session,
    pub(super) resources: Resources,
    pub(super) turns: TurnSource,
    /// What the client is told.
    pub(super) running: Running,
}

pub(super) fn spawn(
    worker: &Worker,
    admitted: Admitted,
    credentials: Credentials,
    head_start: HeadStart,
    fs_cache: &FsCache<'_>,
) -> Result<Spawned, Failure> {
    let services = &worker.services;
    let (context, spec) = (admitted.context(), admitted.spec());
    let state = |error| context.repo_state.refusal(error);
    let remembered = context.repo_state.load().map_err(state)?;
    let mut host = HostSide::make(services, &admitted, &credentials, &remembered, fs_cache)?;
    let about_links = separate_hard_links(
        services,
        &context.caller,
        &spec.survey,
        spec.layers(),
        &mut host.plan,
    )?;
    host.notices.extend(about_links);
    let guard = guard::begin(services, &admitted, &mut host.plan.view, fs_cache)?;
    if host.plan.reduced.is_none() {
        mount_points::tidy(
            &host.plan,
            &context.caller.home,
            &remembered.mount_points,
            &context.repo_state,
            &guard,
        )
        .or_log("tidy the private home");
    }
    make_git_config(&admitted.planned().home).or_log("make the private home's .gitconfig");
    let index_watch = IndexWatch::start(admitted.spec().git_masks.clone(), &host.plan);
    let abandon = || guard::abandon(services, context, admitted.store(), &guard);
    host.first_checkpoint =
        checkpoints::begin(services, &admitted, &guard).inspect_err(|_| abandon())?;
    let started = confine::start(worker, &admitted, credentials, &mut host, &guard, head_start);
    let started = started.inspect_err(|_| {
        host.first_checkpoint.iter_mut().for_each(checkpoints::abandon);
        abandon();
    })?;
    Ok(assemble(services, admitted, host, guard, index_watch, started, remembered))
}

/// Without this file, `git config --global` would try to write the read-only `~/.config/git/config`.
fn make_git_config(private_home: &Directory) -> io::Result<()> {
    match private_home.create(".gitconfig".as_ref(), b"", 0o644) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        created => created,
    }
}

/// Nothing here can fail: the command is running.
fn assemble(
    services: &Arc<Services>,
    admitted: Admitted,
    mut host: HostSide,
    guard: Guard,
    index_watch: IndexWatch,
    started: Started,
    remembered: Remembered,
) -> Spawned {
    let about_secrets = secret_files::notices(admitted.spec(), admitted.context(), &remembered);
    let repo_state = &admitted.context().repo_state;
    let new = notices_once::untold(&admitted.spec().notices_once, repo_state, &remembered);
    let mut notices = guard::take_pending_notices(admitted.context(), remembered, &guard);
    notices.extend(about_secrets);
    notices.extend(new);
    notices.append(&mut host.notices);
    let trust_prompt = host.trust_prompt.filter(|_| started.job.has_screen);
    notices.extend(notices_at_the_start(&admitted, &started, trust_prompt.is_some()));
    let (Planned { request, context, spec, store, .. }, reservation, reports) =
        admitted.into_parts();
    notices.extend(started.records.report_only(reports));
    notices.extend(Shortfall::of(&request.run).notice(&store.directory));
    if let Some(review) = &mut host.review {
        review.note_started();
    }

    let is_unattended = request.run.options.unattended;
    let mut caller = context.caller;
    let bus_address = caller.variable("DBUS_SESSION_BUS_ADDRESS").filter(|_| !is_unattended);
    let bus_address = bus_address.map(|address| address.to_string_lossy().into_owned());
    caller.variables.clear();
    let plan = Arc::new(host.plan);
    let kept_outside = KeptOutside::new(&spec, started.commands);
    let SessionSpec {
        profile,
        manifest,
        network,
        mut agent,
        limits,
        ceiling_request,
        desktop,
        secret_files,
        git_masks,
        turns,
        ..
    } = spec;
    let approvals = Arc::new(Queue::new(started.records.clone(), started.job.clone(), bus_address));
    // A tier asks nothing.
    let may_ask = !is_unattended && agent.as_ref().is_none_or(|agent| agent.tools.is_none());
    let gate = manifest.map(|manifest| {
        let context = GateContext {
            records: started.records.clone(),
            approvals: approvals.clone(),
            plan: plan.clone(),
            workspace: context.workspace.root().into(),
            caller: caller.clone(),
            repo_state: context.repo_state.clone(),
            is_unattended,
        };
        Arc::new(Gate::new(manifest, context))
    });
    let enforced: Enforced = started.record.start.enforced.clone();
    let running = Running {
        id: started.records.id.to_string(),
        conversation: request.conversation.map(|conversation| conversation.id),
        notices,
        enforced,
    };
    let resources = Resources {
        reservation,
        review: host.review,
        temporary: host.temporary,
        cache_layers: host.cache_layers,
        index_watch,
        signing: host.signing,
        conversations: agent.as_ref().and_then(|agent| agent.conversations.clone()),
        access_log: started.access_log,
        gate_listener: started.gate_listener,
        ask_listener: started.ask_listener,
        waiting_connections: may_ask.then_some(started.waiting_connections),
        desktop_listener: started.desktop_listener.zip(desktop),
        editor_listener: started
            .editor_listener
            .zip(agent.as_mut().map(|it| std::mem::take(&mut it.editors))),
        trust_prompt,
    };
    let turns = TurnSource {
        observer: started.observer,
        traffic: started.traffic,
        follows_its_model: turns.follows_its_model,
        first: host.first_checkpoint,
    };
    let quiet = profile.each(|file| &file.network.quiet).map(|(rule, _)| rule.clone()).collect();
    let session = Session {
        services: services.clone(),
        records: started.records,
        record: Mutex::new(started.record),
        job: started.job,
        first_plan: plan.clone(),
        plan: Mutex::new(plan),
        first_request: FirstRequest {
            profile,
            context: request.run.context,
            options: request.run.options,
            command: request.run.command,
            passed: request.passed,
            is_attended: request.run.attended,
        },
        ceiling_request,
        caller,
        workspace: context.workspace.root().into(),
        repo_state: context.repo_state,
        agent: agent.map(|it| it.agent),
        program_sha256: started.program_sha256,
        egress: started.egress,
        kept_outside,
        refused_hosts: RefusedHosts { quiet, registries: network.registries },
        approvals,
        may_ask,
        gate,
        guard,
        secret_files,
        git_masks: git_masks.into(),
        limits: LimitWatch::new(limits, started.limiter),
        state: Default::default(),
    };
    Spawned { session, resources, turns, running }
}

fn notices_at_the_start(
    admitted: &Admitted,
    started: &Started,
    may_ask_for_trust: bool,
) -> Vec<String> {
    let (request, spec) = (admitted.request(), admitted.spec());
    let mut notices = spec.notices.clone();
    notices.extend(request.review_of.as_ref().map(|first| {
        format!("this session continues the review {first}, so its changes will wait too\n  it does not see what you have changed since that began")
    }));
    notices.extend(notice_of_reduction(&started.record.start.enforced));
    if let Some(agent) = spec.running_agent() {
        let is_unattended = request.run.options.unattended;
        notices.extend(
            (may_ask_for_trust && is_unattended)
                .then(|| notice_of_trust_prompt(agent.agent.name())),
        );
        if agent.tools.is_some() || is_unattended {
            notices.extend(admitted.store().doubt_about(started.program_sha256.as_deref()));
        }
    }
    notices
}
