//! A running session: it is supervised and monitored, and then its end is put on record.

mod access_request;
mod ask_socket;
mod checkpoints;
mod conversations;
mod desktop;
mod edited_settings;
mod editor;
mod ending;
mod exec;
mod git_masks;
mod grants;
mod guard;
mod hard_links;
mod host_questions;
mod hosts;
mod kept_outside;
mod late_masks;
mod learn;
mod left;
mod limits;
mod live_paths;
mod monitor;
mod motion;
mod notices;
mod pauses;
mod replaced_grants;
mod resources;
mod review;
mod revoked_paths;
mod supervise;
mod temporary;
mod tree_watch;
mod trust_prompt;
mod turn_signals;
mod turns;
mod unsigned;
mod waiting;

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use pinfold_agent::Agent;
use pinfold_changes::guard::Guard;
use pinfold_egress::Egress;
use pinfold_policy::{Caller, CeilingRequest, Plan, Refusal};
use pinfold_records::{Record, RepoState, SessionStore};
use pinfold_sys::lock;
use pinfold_workspace::secret_files::SecretFile;
use pinfold_workspace::{GitMasks, IndexWatch};

pub(crate) use self::checkpoints::FirstCheckpoint;
pub(crate) use self::ending::PendingPrompts;
pub(crate) use self::exec::explain_exec_failure;
pub(crate) use self::grants::NotGranted;
pub(crate) use self::hard_links::separate as separate_hard_links;
pub(crate) use self::hosts::RefusedHosts;
pub(crate) use self::kept_outside::KeptOutside;
pub(crate) use self::learn::AccessLog;
pub(crate) use self::limits::LimitWatch;
pub(crate) use self::live_paths::FirstRequest;
use self::monitor::MonitorSignals;
pub(crate) use self::notices::reduced as notice_of_reduction;
use self::pauses::Pauses;
pub(crate) use self::resources::Resources;
pub(crate) use self::review::{ReviewCopy, remove_in_the_background, waiting_review};
pub(crate) use self::temporary::TemporaryDirectories;
pub(crate) use self::trust_prompt::notice as notice_of_trust_prompt;
use self::turn_signals::TurnSignals;
pub(crate) use self::turn_signals::beside_sessions;
pub(crate) use self::turns::TurnSource;
pub(crate) use self::unsigned::SigningWatch;
use crate::approvals::Queue;
use crate::gate::Gate;
use crate::job::Job;
use crate::services::Services;

pub(crate) struct Session {
    pub(crate) services: Arc<Services>,
    pub(crate) records: Arc<SessionStore>,
    pub(crate) record: Mutex<Record>,
    pub(crate) job: Arc<Job>,
    /// The plan that it started with, and the paths that have been granted or revoked since.
    pub(crate) plan: Mutex<Arc<Plan>>,
    /// The plan before any of those changes, which a revoke restores from.
    pub(crate) first_plan: Arc<Plan>,
    pub(crate) first_request: FirstRequest,
    /// What it asked of the policy, which a further command asks again.
    pub(crate) ceiling_request: CeilingRequest,
    /// Their variables are not kept.
    pub(crate) caller: Caller,
    pub(crate) workspace: PathBuf,
    pub(crate) repo_state: RepoState,
    /// The agent that its profile is for.
    pub(crate) agent: Option<&'static dyn Agent>,
    pub(crate) program_sha256: Option<String>,
    pub(crate) egress: Egress,
    pub(crate) kept_outside: KeptOutside,
    pub(crate) refused_hosts: RefusedHosts,
    pub(crate) approvals: Arc<Queue>,
    /// Whether its user is ever asked for a host or a path.
    pub(crate) may_ask: bool,
    pub(crate) gate: Option<Arc<Gate>>,
    pub(crate) guard: Guard,
    /// Those that were found at its start.
    pub(crate) secret_files: Vec<SecretFile>,
    /// All that its git is to pass over.
    pub(crate) git_masks: Mutex<GitMasks>,
    pub(crate) limits: LimitWatch,
    pub(crate) state: State,
}

/// What comes about while a session runs.
#[derive(Default)]
pub(crate) struct State {
    monitor_signals: MonitorSignals,
    turn_signals: TurnSignals,
    pauses: Mutex<Pauses>,
    /// Whether the next check is to survey the whole tree, although that is not due.
    is_a_survey_wanted: AtomicBool,
    /// Whether another session of this worker's has run in the same repository meanwhile.
    has_had_company: AtomicBool,
    /// The numbers of the held changes that are in the audit log.
    audited_holds: Mutex<HashSet<u64>>,
    /// What it waits for a person to do.
    attention: Mutex<Option<&'static str>>,
    execs: Mutex<Execs>,
    changing_paths: tokio::sync::Mutex<()>,
    /// The files that have been masked since its start. Its plan does not show those masks.
    masked_late: Mutex<HashSet<PathBuf>>,
    /// These watch the paths that have been masked since its start.
    index_watches: Mutex<Vec<IndexWatch>>,
    pending_prompts: Mutex<Option<PendingPrompts>>,
}

/// The further commands of a session.
#[derive(Default)]
struct Execs {
    running: BTreeMap<u32, Arc<Job>>,
    started: u32,
}

impl Session {
    pub(crate) fn plan(&self) -> Arc<Plan> {
        lock(&self.plan).clone()
    }

    pub(crate) fn check_ports(&self) -> Result<(), Refusal> {
        if self.gate.is_some() {
            return Err(pinfold_planner::refuse_ports());
        }
        self.plan()
            .reduced
            .map_or(Ok(()), |_| Err(self.services.machine(false).platform.refuse_ports()))
    }

    pub(crate) fn is_named(&self, name: &str) -> bool {
        lock(&self.record).start.name.as_deref() == Some(name)
    }

    pub(crate) fn record(&self) -> Record {
        lock(&self.record).clone()
    }

    pub(crate) fn summary(&self) -> pinfold_protocol::Session {
        let is_asking = !self.approvals.pending().is_empty();
        let attention = lock(&self.state.attention)
            .or(is_asking.then_some("approval_required"))
            .map(String::from);
        let mut summary = pinfold_protocol::Session {
            limits_reached: self.limits.reached(),
            attention,
            ..self.record().summary()
        };
        if let Some(manifest) = &mut summary.manifest {
            manifest.tainted_by = self.tainted_by();
        }
        summary
    }

    fn tainted_by(&self) -> Option<String> {
        Some(self.records.redact(&format!("{:.200}", self.gate.as_ref()?.tainted_by()?)))
    }

    /// The hosts that were refused, and have not been allowed since.
    pub(crate) fn refused(&self) -> Vec<String> {
        self.egress.refused().iter().map(|refused| self.records.redact(&refused.what)).collect()
    }

    /// Its own job, or a further command's while that runs.
    pub(crate) fn job_numbered(&self, exec: Option<u32>) -> Option<Arc<Job>> {
        exec.map_or(Some(self.job.clone()), |number| {
            lock(&self.state.execs).running.get(&number).cloned()
        })
    }

    /// Only one client gets them, once the session has ended.
    pub(crate) fn take_pending_prompts(&self) -> Option<PendingPrompts> {
        lock(&self.state.pending_prompts).take()
    }
}
