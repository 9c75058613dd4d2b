//! A session's life: it is started, supervised and patrolled, and then its end is put on record.

mod desktop;
mod draft;
mod ending;
mod exec;
mod guarding;
mod hosts;
mod learn;
mod mount_points;
pub(crate) mod notices;
mod outline;
mod patrol;
mod realise;
mod reduce;
mod review;
mod stall;
mod start;
mod visit;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pinfold_changes::guard::Guard;
use pinfold_claude::Conversation;
use pinfold_egress::Egress;
use pinfold_policy::network::HostRule;
use pinfold_policy::registries::Registry;
use pinfold_policy::{Caller, CeilingRequest, Limits, Plan, Refusal, Variables};
use pinfold_protocol::{Failure, Run, Running};
use pinfold_sandbox::{Limiter, Order};
use pinfold_workspace::IndexWatch;
use tokio::sync::Notify;

use self::ending::Aftermath;
pub(crate) use self::hosts::demand_for;
use self::patrol::{Patrol, PatrolCalls};
use self::reduce::Scratch;
use self::review::OpenReview;
pub(crate) use self::visit::Visit;
use crate::audit::What;
use crate::gate::Gate;
use crate::inherited_limits::{self, Shortfall};
use crate::job::{Cause, Company, Job};
use crate::records::{Ledger, Record, SessionId};
use crate::registry::Place;
use crate::repository::Repository;
use crate::{Worker, blocking, lock};

/// Between SIGTERM and SIGKILL.
pub(crate) const GRACE: Duration = Duration::from_secs(5);

pub(crate) struct Request {
    pub(crate) run: Run,
    pub(crate) company: Company,
    /// Variables of the context that are passed as by `--env`, unless they are brokered.
    pub(crate) passed: Vec<String>,
    /// Whether the command has arguments that only Claude takes.
    pub(crate) needs_claude: bool,
    pub(crate) conversation: Option<Conversation>,
    /// The session that began the review which this one continues.
    pub(crate) review_of: Option<SessionId>,
}

pub(crate) struct Session {
    pub(crate) ledger: Arc<Ledger>,
    pub(crate) job: Arc<Job>,
    pub(crate) workspace: PathBuf,
    pub(crate) egress: Egress,
    pub(crate) repository: Repository,
    /// Those of its tier.
    pub(crate) tools: Option<Vec<String>>,
    pub(crate) program_sha256: Option<String>,
    pub(crate) gate: Option<Arc<Gate>>,
    place: Mutex<Option<Place>>,
    record: Mutex<Record>,
    /// Without their variables.
    pub(crate) caller: Caller,
    /// It keeps the plan that it started with.
    pub(crate) plan: Arc<Plan>,
    demand: CeilingRequest,
    limits: Limits,
    limiter: Mutex<Option<Limiter>>,
    reached: Mutex<BTreeSet<&'static str>>,
    guard: Guard,
    patrol_calls: PatrolCalls,
    /// The numbers of the held changes that are in the audit log.
    audited_holds: Mutex<HashSet<u64>>,
    review: Mutex<Option<OpenReview>>,
    index_watch: IndexWatch,
    scratch: Mutex<Option<Scratch>>,
    /// The address of its user's session bus, and what rings when a host is refused.
    pub(crate) desktop: Option<(String, Arc<Notify>)>,
    /// Refusals that are not worth mentioning.
    quiet: Vec<HostRule>,
    registries: Vec<Registry>,
    is_claude: bool,
    may_stall: bool,
    pupil: Option<learn::Pupil>,
    /// Where its stand-ins for the desktop's programs call, and what the real ones are given.
    errands: Mutex<Option<(std::net::TcpListener, Variables)>>,
    /// What it waits for a person to do.
    attention: Mutex<Option<&'static str>>,
    /// The further commands that are running, and how many there have been.
    execs: Mutex<(BTreeMap<u32, Arc<Job>>, u32)>,
    aftermath: Mutex<Option<Aftermath>>,
}

/// Returns once the command is running. The session then lives by itself.
pub(crate) async fn start(
    worker: &Arc<Worker>,
    request: Request,
) -> Result<(Arc<Session>, Running), Failure> {
    worker.shutdown.refuse_if_begun()?;
    let counted = worker.shutdown.sessions.begin();
    let starter = worker.clone();
    let (session, running) = blocking(move || {
        let shortfall = Shortfall::of(&request.run);
        let mut started = start::start(&starter, request);
        match &mut started {
            Ok((session, running)) => {
                running.notices.extend(shortfall.notice(&session.ledger.store.directory))
            }
            Err(Failure::Refused(refusal)) => inherited_limits::explain(refusal),
            Err(_) => {}
        }
        started
    })
    .await?;
    let (session, worker, busy) = (Arc::new(session), worker.clone(), worker.business.begin());
    worker.sessions.add(session.clone());
    worker.shutdown.stop_if_begun(&session.job);
    let living = session.clone();
    tokio::spawn(async move {
        living.live(&worker).await;
        drop((busy, counted));
    });
    Ok((session, running))
}

impl Session {
    /// Nothing here returns early: whatever happens, the auto-run files are checked.
    async fn live(self: Arc<Self>, worker: &Arc<Worker>) {
        let patrol = Patrol::start(worker.clone(), self.clone());
        if self.desktop.is_some() {
            tokio::spawn(self.clone().notify_of_refusals(worker.clone()));
        }
        if self.may_stall && self.job.has_screen {
            tokio::spawn(self.clone().watch_for_the_trust_prompt());
        }
        let keeper = self.gate.clone().map(|gate| tokio::spawn(gate.keep(self.clone())));
        let errands = lock(&self.errands)
            .take()
            .map(|(door, variables)| tokio::spawn(desktop::serve(self.clone(), door, variables)));
        let out_of_time = async {
            if let Some(timeout) = self.limits.timeout {
                tokio::time::sleep(timeout.0).await;
                self.job.end(Cause::Timeout, GRACE);
            }
            std::future::pending().await
        };
        let parting = tokio::select! {
            parting = self.job.supervise(Order::Terminate) => parting,
            never = out_of_time => never,
        };
        // The cause is fixed now: a client that goes while the end is written did not bring it on.
        let cause = self.job.cause();
        if !parting.is_over || lock(&self.limiter).is_some() {
            let session = self.clone();
            blocking(move || {
                session.check_limits();
                session.job.init.kill();
                *lock(&session.limiter) = None;
            })
            .await;
        }
        self.egress.close();
        keeper.iter().for_each(|keeper| keeper.abort());
        errands.iter().for_each(|errands| errands.abort());
        let recorded = ending::conclude(worker, &self, parting.status, cause, patrol).await;
        let (ledger, init, worker) = (self.ledger.clone(), self.job.init.clone(), worker.clone());
        let plan = self.plan.clone();
        drop(self);
        // What follows would only delay the client, which is about to be told.
        tokio::time::sleep(Duration::from_millis(1)).await;
        init.dismiss();
        drop(init);
        worker.launcher.iter().for_each(|launcher| launcher.make_spare(&plan));
        blocking(move || ledger.tidy(recorded)).await;
    }

    /// Tells of each limit the first time that it is reached. Blocks.
    fn check_limits(&self) {
        for limit in lock(&self.limiter).iter().flat_map(Limiter::reached) {
            let (name, notice) = notices::limit(limit, &self.limits);
            if lock(&self.reached).insert(name) {
                self.ledger.report(What::Limit { limit: name });
                notice.into_iter().for_each(|notice| self.job.tell(notice));
            }
        }
    }

    pub(crate) fn check_ports(&self) -> Result<(), Refusal> {
        self.gate.as_ref().map_or(Ok(()), |_| Err(crate::blueprint::no_ports()))?;
        self.plan.reduced.map_or(Ok(()), |_| Err(reduce::no_ports()))
    }

    pub(crate) fn is_named(&self, name: &str) -> bool {
        lock(&self.place).as_ref().is_some_and(|place| place.claim.name.as_deref() == Some(name))
    }

    pub(crate) fn record(&self) -> Record {
        lock(&self.record).clone()
    }

    pub(crate) fn summary(&self) -> pinfold_protocol::Session {
        let limits_reached = lock(&self.reached).iter().copied().map(String::from).collect();
        let is_asking = self.gate.as_ref().is_some_and(|gate| !gate.approvals.pending().is_empty());
        let attention =
            lock(&self.attention).or(is_asking.then_some("approval_required")).map(String::from);
        let mut summary =
            pinfold_protocol::Session { limits_reached, attention, ..self.record().summary() };
        summary.manifest.iter_mut().for_each(|manifest| manifest.tainted_by = self.tainted_by());
        summary
    }

    fn tainted_by(&self) -> Option<String> {
        Some(self.ledger.redact(&format!("{:.200}", self.gate.as_ref()?.tainted_by()?)))
    }

    /// The hosts that were refused, and have not been allowed since.
    pub(crate) fn refused(&self) -> Vec<String> {
        self.egress.refused().iter().map(|refused| self.ledger.redact(&refused.what)).collect()
    }

    /// Its own job, or a further command's while that runs.
    pub(crate) fn job_numbered(&self, exec: Option<u32>) -> Option<Arc<Job>> {
        exec.map_or(Some(self.job.clone()), |number| lock(&self.execs).0.get(&number).cloned())
    }
}
