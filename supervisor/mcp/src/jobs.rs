//! Jobs, as sessions of the worker's. All of this blocks.

use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use pinfold_policy::{Refusal, Span, printable};
use pinfold_protocol::*;

use crate::changes::{Changes, UndoReport};
use crate::report::{History, Report};
use crate::tools::{self, Cancel, Reply, Run, Status, Tier};

/// Clients commonly give up on a call after a minute.
const LONGEST_WAIT: f64 = 45.0;

/// Half of what a worker reads of a request.
const LONGEST_PROMPT: usize = 512 << 10;

pub struct Jobs {
    pub connect: fn() -> Result<UnixStream, Refusal>,
    /// The server's own, less whatever jobs must not have.
    pub context: Context,
    /// Real paths.
    pub roots: Vec<PathBuf>,
}

impl Jobs {
    pub(crate) fn run(&self, run: Run) -> Result<Report, Failure> {
        let Run { tier, prompt, workspace, model, effort, max_turns, max_budget_usd, wait_seconds } =
            run;
        let workspace = Some(self.workspace(&workspace)?.as_path().into());
        let profile = Some(tier.profile().into());
        self.start(
            CreateSession {
                workspace,
                profile,
                model,
                effort,
                max_turns,
                max_budget_usd,
                ..Default::default()
            },
            prompt,
            wait_seconds,
        )
    }

    pub(crate) fn reply(
        &self,
        Reply { job_id, prompt, model, effort, max_turns, max_budget_usd, wait_seconds }: Reply,
    ) -> Result<Report, Failure> {
        // A link may have been put in its place since.
        self.workspace(&self.find(&job_id)?.session.workspace.0.to_string_lossy())?;
        self.start(
            CreateSession {
                resume: Some(job_id),
                model,
                effort,
                max_turns,
                max_budget_usd,
                ..Default::default()
            },
            prompt,
            wait_seconds,
        )
    }

    pub(crate) fn cancel(&self, Cancel { job_id }: Cancel) -> Result<Report, Failure> {
        self.find(&job_id)?;
        self.call(|context| Terminate { context, session: job_id.clone(), grace_seconds: None })?;
        self.status(Status { job_id, cursor: None, wait_seconds: None })
    }

    pub(crate) fn status(
        &self,
        Status { job_id, cursor, wait_seconds }: Status,
    ) -> Result<Report, Failure> {
        let mut job = self.find(&job_id)?;
        if let Some(wait_seconds) =
            wait_time(wait_seconds)?.filter(|_| job.session.state == State::Running)
        {
            match self.call(|context| Wait {
                context,
                session: job_id.clone(),
                wait_seconds: Some(wait_seconds),
            }) {
                // The next worker says what became of it.
                Ok(_) | Err(Failure::Unanswered) => job = self.find(&job_id)?,
                Err(failure) => return Err(failure),
            }
        }
        let has_changes =
            job.session.state != State::Running && job.session.profile == Tier::Execute.profile();
        // After its state, so that a job that has ended has all of its history.
        let mut report = Report::new(job, self.history(&job_id)?, cursor)?;
        if has_changes {
            let session = Some(job_id);
            match self.call(|context| GetDiff {
                context,
                session,
                brief: true,
                ..GetDiff::default()
            }) {
                Ok(diff) => report.changes = Some(Changes::new(diff.files, diff.git)),
                Err(failure) => report.notices.push(failure.into_refusal().cause),
            }
        }
        Ok(report)
    }

    pub(crate) fn undo(
        &self,
        tools::Undo { job_id, paths, dry_run }: tools::Undo,
    ) -> Result<UndoReport, Failure> {
        let workspace =
            self.workspace(&self.find(&job_id)?.session.workspace.0.to_string_lossy())?;
        let paths = paths.iter().map(|path| workspace.join(path).as_path().into()).collect();
        let session = Some(job_id);
        let request = Undo { session, paths, dry_run, ..Undo::default() };
        // The refusal of a conflict names options that this tool does not have.
        let planned = self.call(|context| Undo { context, dry_run: true, ..request.clone() })?;
        if dry_run || !planned.conflicts.is_empty() {
            return Ok(UndoReport::new(planned, false));
        }
        Ok(UndoReport::new(self.call(|context| Undo { context, ..request })?, true))
    }

    fn start(
        &self,
        request: CreateSession,
        prompt: String,
        wait_seconds: Option<f64>,
    ) -> Result<Report, Failure> {
        if prompt.len() > LONGEST_PROMPT {
            return Err(Refusal::new(
                "the prompt is longer than 512 KiB",
                "put it in a file in the workspace, and name that",
            )
            .into());
        }
        let waits = wait_time(wait_seconds)?.is_some();
        let options = Options { unattended: true, ..Options::default() };
        let running = self.call(|context| CreateSession {
            context,
            prompt: Some(prompt),
            close: true,
            options,
            limits: limits::own_limits(),
            niceness: limits::own_niceness(),
            ..request
        })?;
        let started = Report::started(running.id.clone(), running.conversation);
        let status =
            waits.then(|| self.status(Status { job_id: running.id, cursor: None, wait_seconds }));
        let report = match status {
            None => started,
            Some(Ok(report)) => report,
            // The job runs. Without its id, the client could not stop it, and might start it again.
            Some(Err(failure)) => {
                let notice = format!(
                    "the job has started, but its status is unknown: {}",
                    failure.into_refusal()
                );
                Report { notices: vec![notice], ..started }
            }
        };
        Ok(Report { notices: [running.notices, report.notices].concat(), ..report })
    }

    /// Only a job under the roots: the user's other sessions are not this client's to read or stop.
    fn find(&self, id: &str) -> Result<Inspected, Failure> {
        let is_job = |Inspected { session, .. }: &Inspected| {
            let is_tier = Tier::ALL.iter().any(|tier| tier.profile() == session.profile);
            session.id == id
                && is_tier
                && session.conversation.is_some()
                && self.is_under_a_root(Path::new(&session.workspace.0))
        };
        match self.call(|context| Inspect { context, session: id.chars().take(64).collect() }) {
            Ok(job) if is_job(&job) => Ok(job),
            Err(failure) if id.len() == 12 && !matches!(failure, Failure::NoSuchSession(_)) => {
                Err(failure)
            }
            _ => Err(Refusal::new(
                format!("there is no job `{:.64}`", printable(id)),
                "use a jobId that claude_run or claude_reply gave",
            )
            .into()),
        }
    }

    fn history(&self, id: &str) -> Result<History, Failure> {
        let mut history = History::default();
        let output = self.call(|context| GetOutput {
            context,
            session: id.into(),
            cursor: Some(0),
            wait_seconds: None,
            until: Until::Output,
        })?;
        if output.missed == 0 {
            history.read(output.output);
            return Ok(history);
        }
        // Events are counted from the first, which only the transcript still has.
        let request = GetTranscript {
            context: Some(self.context.clone()),
            session: id.into(),
            exec: None,
            follow: false,
            verbatim: false,
        };
        let (first, mut client) = Client::call(self.connect, &request)?;
        history.read(first.output);
        while let Some(excerpt) = client.more::<GetTranscript>()? {
            history.read(excerpt.output);
        }
        history.exact = output.answers.into_iter().next_back();
        Ok(history)
    }

    fn workspace(&self, named: &str) -> Result<PathBuf, Refusal> {
        let roots = || {
            self.roots.iter().map(|root| root.display().to_string()).collect::<Vec<_>>().join(", ")
        };
        // What lies outside is not even said to exist or not.
        let real = Path::new(&self.context.directory.0).join(named).canonicalize().ok();
        real.filter(|real| !named.is_empty() && self.is_under_a_root(real)).ok_or_else(|| {
            Refusal::new(
                format!(
                    "the workspace `{:.300}` is not a directory under this server's roots",
                    printable(named)
                ),
                format!("use one under {}, or start the server with --root", roots()),
            )
        })
    }

    fn is_under_a_root(&self, real: &Path) -> bool {
        self.roots.iter().any(|root| real.starts_with(root))
    }

    fn call<M: Method>(
        &self,
        parameters: impl FnOnce(Option<Context>) -> M,
    ) -> Result<M::Reply, Failure> {
        Client::call(self.connect, &parameters(Some(self.context.clone()))).map(|(reply, _)| reply)
    }
}

/// `None` for no wait.
fn wait_time(seconds: Option<f64>) -> Result<Option<Span>, Refusal> {
    let wait = Duration::try_from_secs_f64(seconds.unwrap_or(0.0).min(LONGEST_WAIT));
    let wait =
        wait.map_err(|_| Refusal::new("waitSeconds is negative", "give a number from 0 to 45"))?;
    Ok((!wait.is_zero()).then_some(Span(wait)))
}
