//! Putting a session's plan in force, and starting its command. This blocks.
//!
//! The command is the last thing to start. By then its confinement, its limits and its network are in
//! place, and its start is on record.

use std::io::{self, ErrorKind};
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;

use pinfold_changes::guard::Guard;
use pinfold_egress::{Egress, Settings};
use pinfold_policy::{
    Caller, Command, Content, FsCache, Limits, Listener, Plan, Refusal, Role, printable,
};
use pinfold_protocol::{Failure, State, desktop};
use pinfold_sandbox::{Init, LaunchError, Launcher, Limiter, Program, Ready};
use pinfold_workspace::HostFiles;
use tokio::sync::Notify;

use super::draft::Draft;
use super::learn::{self, Asked};
use super::{Request, outline, reduce};
use crate::Worker;
use crate::audit::What;
use crate::blueprint::Governance;
use crate::gate::Gate;
use crate::job::{Job, screen_size};
use crate::records::{End, Ledger, Record, SessionId, Start, VERSION};

/// What is made for a session once it is planned.
pub(super) struct Parts {
    pub(super) ledger: Arc<Ledger>,
    pub(super) record: Record,
    pub(super) program_sha256: Option<String>,
    pub(super) asked: Option<Asked>,
    pub(super) desktop: Option<TcpListener>,
    pub(super) gate: Option<Arc<Gate>>,
    pub(super) job: Arc<Job>,
    pub(super) egress: Egress,
    pub(super) limiter: Option<Limiter>,
    pub(super) refusals: Arc<Notify>,
}

/// Sockets on the host's side.
pub(super) struct Sockets {
    pub(super) published: Vec<TcpListener>,
    /// That of a session with no network of its own.
    pub(super) proxy: Option<TcpListener>,
}

impl Draft {
    pub(super) fn realise(
        &mut self,
        worker: &Worker,
        launcher: &Launcher,
        id: SessionId,
        plan: &Plan,
        guard: &Guard,
        sockets: Sockets,
    ) -> Result<Parts, Failure> {
        let preparing =
            launcher.prepare(plan, std::mem::take(&mut self.head_start)).map_err(Refusal::from)?;
        let Self { request, site, blueprint, store, config, .. } = &*self;
        let ledger =
            Arc::new(Ledger::open(worker, store.clone(), id, config.records, blueprint.secrets())?);
        let transcript = ledger.transcript(None, screen_size(&plan.streams))?;

        let shown = plan
            .view
            .iter()
            .filter(|entry| entry.bind().is_some_and(|bind| bind.role == Role::System))
            .map(|entry| &entry.at);
        let shown = || shown.cloned().chain([site.workspace.root().into()]).collect();
        let asked = plan.is_watched.then(|| learn::watch(&preparing, shown())).transpose()?;
        let Ready { init, mut enforced, program, ends, mut listeners } =
            preparing.ready().map_err(Refusal::from)?;
        let mut confined =
            Confined { limiter: self.limit(&init, &ledger.id)?, init: Arc::new(init) };
        let desktop = listeners
            .pop_if(|_| plan.listeners.contains(&Listener::Tcp(desktop::ADDRESS)))
            .map(TcpListener::from);
        let gate = blueprint.governance.clone().and_then(|governance| {
            Some(Arc::new(Gate::new(
                governance,
                request.run.options.unattended,
                listeners.pop()?.into(),
            )))
        });
        let refusals = Arc::new(Notify::new());
        let egress = serve_network(
            blueprint.egress.clone(),
            listeners,
            sockets,
            &confined.init,
            &ledger,
            refusals.clone(),
        )?;
        if plan.reduced.is_some() && site.caller.account.uid == 0 && !enforced.lost.is_empty() {
            enforced.lost.push(reduce::LOST_BY_ROOT.into());
        }
        worker.shutdown.refuse_if_begun()?;
        let (record, program_sha256) = self.put_on_record(&ledger, plan, enforced, program)?;
        if let Err(error) = confined.init.go(Some(guard.session_file())) {
            let failure =
                explain(error, &plan.command, plan, &site.caller, &FsCache::new(&HostFiles));
            let end = End::now(State::Exited, Some(failure.status()), Some(transcript.finish()));
            ledger.close(Record { end: Some(end), ..record });
            return Err(failure);
        }
        let job = Job::start(
            confined.init.clone(),
            ends,
            &plan.streams,
            transcript,
            request.company,
            blueprint.tools.clone(),
        );
        Ok(Parts {
            ledger,
            record,
            program_sha256,
            asked,
            desktop,
            gate,
            job,
            egress,
            limiter: confined.limiter.take(),
            refusals,
        })
    }

    fn limit(&self, init: &Init, id: &SessionId) -> Result<Option<Limiter>, Refusal> {
        let (limits, asked) = (&self.blueprint.limits, self.blueprint.limits.of_the_kernel());
        let imposed = (!asked.is_empty()).then(|| Limiter::impose(init, id.as_str(), limits));
        imposed.transpose().map_err(|error| {
            let Refusal { cause, fix } = error.into();
            let policy = self
                .site
                .ceiling
                .limits()
                .of_the_kernel()
                .first()
                .map(|_| pinfold_policy::POLICY[0].into());
            let origin =
                Limits::origin(&self.blueprint.profile).map(ToString::to_string).or(policy);
            let origin = origin.map(|origin| format!(" (see {origin})")).unwrap_or_default();
            Refusal::new(format!("cannot enforce {}{origin}: {cause}", asked.join(" and ")), fix)
        })
    }

    fn put_on_record(
        &self,
        ledger: &Ledger,
        plan: &Plan,
        enforced: pinfold_policy::Enforced,
        program: Option<Program>,
    ) -> Result<(Record, Option<String>), Refusal> {
        let Self { request: Request { run, conversation, review_of, .. }, site, blueprint, .. } =
            self;
        let start = Start {
            version: VERSION,
            id: ledger.id.to_string(),
            name: run.name.clone(),
            uid: site.caller.account.uid,
            time: pinfold_audit::now(),
            workspace: site.workspace.root().into(),
            profile: blueprint.profile.name.clone(),
            profile_sources: conversation
                .as_ref()
                .map(|_| blueprint.profile.sources.clone())
                .unwrap_or_default(),
            command: ledger.redact_command(&run.command),
            terminal: screen_size(&plan.streams).is_some(),
            enforced,
            limits: blueprint.limits,
            audit: ledger.keeper,
            conversation: conversation.clone(),
            review: run.options.review,
            review_of: review_of.clone().map(String::from),
            manifest: blueprint.governance.as_ref().map(Governance::summary),
        };
        let (network, (program, program_sha256)) =
            (&blueprint.egress.network, ledger.identify(program));
        let Start { name, command, workspace, profile, enforced, limits, manifest, .. } =
            start.clone();
        let created = Record::create(ledger.directory(), start, outline::of(plan, network));
        let (record, plan_sha256) = created.map_err(|error| ledger.store.refusal(error))?;
        ledger.begin(What::Start {
            user: site.caller.account.name.clone(),
            name,
            command,
            program,
            program_sha256: program_sha256.clone(),
            workspace,
            profile,
            plan_sha256,
            policy_sha256: site.ceiling.sha256(),
            manifest_sha256: manifest.map(|manifest| manifest.sha256),
            enforced,
            limits,
            grants: outline::grants(plan, network, &run.options),
        })?;
        Ok((record, program_sha256))
    }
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

fn serve_network(
    settings: Settings,
    mut listeners: Vec<OwnedFd>,
    sockets: Sockets,
    init: &Arc<Init>,
    ledger: &Arc<Ledger>,
    refusals: Arc<Notify>,
) -> Result<Egress, Refusal> {
    let (maker, ledger) = (init.clone(), Arc::downgrade(ledger));
    let witness = Box::new(move |host: &str| {
        ledger
            .upgrade()
            .into_iter()
            .for_each(|ledger| ledger.report(What::Refusal { host: ledger.redact(host) }));
        refusals.notify_one();
    });
    listeners.extend(sockets.proxy.map(OwnedFd::from));
    Egress::start(settings, listeners, Arc::new(move |ipv6| maker.socket(ipv6)), witness)
        .and_then(|egress| egress.publish(sockets.published).map(|()| egress))
        .map_err(|error| {
            Refusal::new(format!("cannot serve the session's network: {error}"), "try again")
        })
}

/// A program that exists outside looks merely absent, which would puzzle the user.
pub(super) fn explain(
    error: LaunchError,
    command: &Command,
    plan: &Plan,
    caller: &Caller,
    fs_cache: &FsCache<'_>,
) -> Failure {
    let LaunchError::Exec(number) = error else { return Refusal::from(error).into() };
    let typed = Path::new(&command.program.0);
    let outside = fs_cache.resolve(&command.directory.join(typed)).ok().filter(|found| {
        let shown = plan.entry_for(&found.real).map(|entry| &entry.content);
        typed.components().count() > 1
            && !matches!(shown, Some(Content::Host(bind)) if bind.role != Role::Home)
    });
    let (status, why, fix) = match (io::Error::from_raw_os_error(number).kind(), outside) {
        (ErrorKind::NotFound, Some(found)) => (
            127,
            "the session cannot see it".into(),
            format!("add --read {}", caller.show(&found.real)),
        ),
        (ErrorKind::NotFound, None) => {
            (127, "not found".into(), "check its name, its interpreter and your PATH".into())
        }
        _ => (126, error.to_string(), Refusal::from(error).fix),
    };
    let cause = format!("cannot run {}: {why}", printable(&typed.to_string_lossy()));
    Failure::CannotExecute { status, cause, fix }
}
