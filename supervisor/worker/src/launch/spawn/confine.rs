//! Putting a session's plan in force, and starting its command.
//!
//! The command is the last thing to start. By then its confinement, its limits and its network are in
//! place, and its start is on record.

use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;

use pinfold_changes::guard::Guard;
use pinfold_egress::{Egress, Observer, Route, Settings, Traffic, WaitingConnection};
use pinfold_planner::{ListenerKind, SessionSpec};
use pinfold_policy::{Limits, Plan, Refusal, Role};
use pinfold_protocol::{Failure, State};
use pinfold_records::{AuditEvent, End, Record, SessionStore};
use pinfold_sandbox::{HeadStart, Init, Limiter, Ready};
use tokio::sync::mpsc;

use super::host_side::HostSide;
use crate::diagnostics::{self, Fault};
use crate::host_command::RepeatedCommands;
use crate::job::{AgentStream, Job, StartMode};
use crate::launch::admit::Admitted;
use crate::launch::credentials::Credentials;
use crate::launch::planning::Planned;
use crate::launch::{no_namespaces, start_record};
use crate::session::{AccessLog, explain_exec_failure};
use crate::worker::Worker;

/// What there is once the command is running.
pub(super) struct Started {
    pub(super) records: Arc<SessionStore>,
    pub(super) record: Record,
    pub(super) program_sha256: Option<String>,
    pub(super) job: Arc<Job>,
    pub(super) egress: Egress,
    pub(super) observer: Arc<Observer>,
    pub(super) traffic: mpsc::UnboundedReceiver<Traffic>,
    pub(super) waiting_connections: mpsc::UnboundedReceiver<WaitingConnection>,
    pub(super) limiter: Option<Limiter>,
    pub(super) access_log: Option<AccessLog>,
    pub(super) gate_listener: Option<TcpListener>,
    pub(super) desktop_listener: Option<TcpListener>,
    pub(super) editor_listener: Option<TcpListener>,
    pub(super) ask_listener: Option<TcpListener>,
    pub(super) commands: RepeatedCommands,
}

pub(super) fn start(
    worker: &Worker,
    admitted: &Admitted,
    credentials: Credentials,
    host: &mut HostSide,
    guard: &Guard,
    head_start: HeadStart,
) -> Result<Started, Failure> {
    let Planned { id, request, context, config, store, spec, .. } = admitted.planned();
    let secrets = credentials.secrets(spec);
    let (observer, traffic) = Observer::new(spec.turns.acts_on_text);
    let (waiting, waiting_connections) = mpsc::unbounded_channel();
    let settings = network_settings(spec, credentials.routes, host, observer.clone(), waiting);
    let of_the_network =
        settings.listeners().into_iter().map(|listener| (ListenerKind::Network, listener));
    // The network's come last, since a kernel without IPv6 leaves some of those out.
    let (kinds, listeners): (Vec<_>, _) = spec.own_listeners().chain(of_the_network).unzip();
    host.plan.listeners = listeners;
    let plan = &host.plan;

    let preparing = worker.services.launcher()?.prepare(plan, head_start).map_err(Refusal::from)?;
    // These are done while the init confines itself.
    let records = Arc::new(SessionStore::open(store.clone(), id.clone(), config, secrets)?);
    diagnostics::redact_secrets_of(&records);
    let transcript = records.transcript(None, plan.streams.screen_size())?;
    let learn =
        || AccessLog::start(&preparing, always_shown(admitted, plan), context.protected.clone());
    let access_log = plan.is_watched.then(learn).transpose()?;

    let Ready { init, mut enforced, program, ends, listeners } =
        preparing.ready().map_err(Refusal::from)?;
    let mut confined = Confined { limiter: impose_limits(admitted, &init)?, init: Arc::new(init) };
    let mut sockets = Sockets::sort(kinds, listeners);
    sockets.network.extend(host.proxy.take().map(|proxy| OwnedFd::from(proxy.listener)));
    let egress = serve_network(settings, sockets.network, &confined.init, &records)
        .and_then(|egress| egress.publish(std::mem::take(&mut host.published)).map(|()| egress))
        .map_err(|error| Fault::new("serve the session's network", error))?;
    if plan.reduced.is_some() && context.caller.account.uid == 0 && !enforced.lost.is_empty() {
        enforced.lost.push(no_namespaces::LOST_BY_ROOT.into());
    }

    worker.shutdown.refuse_if_begun()?;
    let (record, program_sha256) = start_record::write(
        admitted,
        &records,
        plan,
        enforced,
        program,
        host.first_checkpoint.is_some(),
    )?;
    if let Err(error) = confined.init.go(Some(guard.session_file())) {
        let failure = explain_exec_failure(error, &plan.command, plan, &context.caller);
        let end = End::now(State::Exited, Some(failure.status()), Some(transcript.finish()));
        records.close(Record { end: Some(end), ..record });
        return Err(failure);
    }
    let speaks_in_messages = spec
        .running_agent()
        .filter(|it| it.tools.is_some() || request.start_mode == StartMode::Prompts);
    let stream =
        speaks_in_messages.map(|it| AgentStream { agent: it.agent, tier: it.tools.clone() });
    Ok(Started {
        job: Job::start(
            confined.init.clone(),
            ends,
            &plan.streams,
            transcript,
            request.start_mode,
            stream,
        ),
        records,
        record,
        program_sha256,
        egress,
        observer,
        traffic,
        waiting_connections,
        limiter: confined.limiter.take(),
        access_log,
        gate_listener: sockets.gate,
        desktop_listener: sockets.desktop,
        editor_listener: sockets.editor,
        ask_listener: sockets.ask,
        commands: credentials.commands,
    })
}

fn network_settings(
    spec: &SessionSpec,
    routes: Vec<Route>,
    host: &HostSide,
    observer: Arc<Observer>,
    waiting: mpsc::UnboundedSender<WaitingConnection>,
) -> Settings {
    Settings {
        network: spec.network.rules.clone(),
        routes,
        proxies: spec.network.proxies.clone(),
        trusted: spec.network.trusted.clone(),
        login: host.proxy.as_ref().map(|proxy| proxy.login.clone()),
        quarantine: spec.manifest.as_ref().map(|manifest| manifest.quarantine.clone()),
        interceptor: spec.manifest.as_ref().map(|manifest| manifest.traffic.clone() as _),
        observer,
        waiting,
    }
}

/// The paths that `--learn` would never have to propose.
fn always_shown(admitted: &Admitted, plan: &Plan) -> Vec<PathBuf> {
    let system =
        plan.view.iter().filter(|entry| entry.bind().is_some_and(|bind| bind.role == Role::System));
    system
        .map(|entry| entry.at.clone())
        .chain([admitted.context().workspace.root().into()])
        .collect()
}

fn impose_limits(admitted: &Admitted, init: &Init) -> Result<Option<Limiter>, Refusal> {
    let spec = admitted.spec();
    let asked = spec.limits.of_the_kernel();
    let imposed =
        (!asked.is_empty()).then(|| Limiter::impose(init, admitted.id().as_str(), &spec.limits));
    imposed.transpose().map_err(|error| {
        let Refusal { cause, fix } = error.into();
        let is_the_policys = !admitted.context().ceiling.limits().of_the_kernel().is_empty();
        let policy = is_the_policys.then(|| pinfold_policy::POLICY[0].into());
        let origin = Limits::origin(&spec.profile).map(ToString::to_string).or(policy);
        let origin = origin.map(|origin| format!(" (see {origin})")).unwrap_or_default();
        Refusal::new(format!("cannot enforce {}{origin}: {cause}", asked.join(" and ")), fix)
    })
}

/// An init whose command has not started. A cgroup can be removed only once that is gone.
struct Confined {
    init: Arc<Init>,
    limiter: Option<Limiter>,
}

impl Drop for Confined {
    fn drop(&mut self) {
        if self.limiter.is_some() {
            self.init.kill();
        }
    }
}

/// The sockets that the init has bound in the session.
#[derive(Default)]
struct Sockets {
    network: Vec<OwnedFd>,
    gate: Option<TcpListener>,
    desktop: Option<TcpListener>,
    editor: Option<TcpListener>,
    ask: Option<TcpListener>,
}

impl Sockets {
    /// The init returns one socket for each of the plan's listeners, in their order.
    fn sort(kinds: Vec<ListenerKind>, bound: Vec<OwnedFd>) -> Self {
        let mut sockets = Self::default();
        for (kind, socket) in kinds.into_iter().zip(bound) {
            match kind {
                ListenerKind::Network => sockets.network.push(socket),
                ListenerKind::Gate => sockets.gate = Some(socket.into()),
                ListenerKind::Desktop => sockets.desktop = Some(socket.into()),
                ListenerKind::Editor => sockets.editor = Some(socket.into()),
                ListenerKind::Ask => sockets.ask = Some(socket.into()),
            }
        }
        sockets
    }
}

fn serve_network(
    settings: Settings,
    listeners: Vec<OwnedFd>,
    init: &Arc<Init>,
    records: &Arc<SessionStore>,
) -> std::io::Result<Egress> {
    let records = Arc::downgrade(records);
    let note_refusal = Box::new(move |host: &str| {
        if let Some(records) = records.upgrade() {
            records.queue(AuditEvent::HostRefused { host: records.redact(host) });
        }
    });
    let init = init.clone();
    Egress::start(settings, listeners, Arc::new(move |ipv6| init.socket(ipv6)), note_refusal)
}
