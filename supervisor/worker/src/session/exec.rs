//! A further command in a running session, with a transcript of its own.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use nix::sys::signal::Signal;
use pinfold_planner::{ALLOWED_LATER, granted_paths};
use pinfold_policy::os_text::OsText;
use pinfold_policy::{
    Caller, CeilingRequest, Command, Content, FsCache, Origin, Plan, REVOKED, Refusal, Role,
    printable,
};
use pinfold_protocol::{Exec, Failure, State};
use pinfold_records::{AuditEvent, Sealed, transcript_in};
use pinfold_sandbox::{LaunchError, Order, Ready};
use pinfold_sys::lock;
use pinfold_workspace::HostFiles;

use super::Session;
use crate::blocking::blocking;
use crate::job::{ClientRole, Job, KILLED, StartMode};

/// Once its client is gone, the command is killed, and its exec helper has this long to say so.
const GRACE: Duration = Duration::from_secs(1);

/// These describe the caller's terminal, which may not be the one that the session started on.
const OF_THE_TERMINAL: [&str; 2] = ["TERM", "COLORTERM"];

impl Session {
    pub(crate) async fn exec(
        self: &Arc<Self>,
        request: Exec,
    ) -> Result<(u32, ClientRole), Failure> {
        let session = self.clone();
        let (notices, (number, job)) = blocking(move || {
            // It gets all that the session has, so the policy must still allow all of that.
            Ok::<_, Failure>((
                session.judge(&session.all_that_it_has())?,
                session.start_exec(request)?,
            ))
        })
        .await?;
        for notice in notices {
            job.tell(notice);
        }
        lock(&self.state.execs).running.insert(number, job.clone());
        let role = ClientRole::owner(&job, false, GRACE);
        let session = self.clone();
        let busy = self.services.activity.begin();
        tokio::spawn(async move {
            let exit_code =
                job.supervise(Order::Signal(Signal::SIGKILL as i32)).await.status.unwrap_or(KILLED);
            job.init.dismiss();
            let path = transcript_in(&session.records.directory(), Some(number), job.has_screen);
            let transcript =
                job.seal().await.map(|seal| Sealed { path: path.as_path().into(), seal });
            let records = session.records.clone();
            blocking(move || records.write(AuditEvent::ExecEnd { number, exit_code, transcript }))
                .await;
            job.conclude(exit_code, State::Exited);
            lock(&session.state.execs).running.remove(&number);
            drop(busy);
        });
        Ok((number, role))
    }

    /// What it was started with, less what has been revoked, and with what has been granted since.
    fn all_that_it_has(&self) -> CeilingRequest {
        let mut has = self.ceiling_request.clone();
        let plan = self.plan();
        let granted_hosts = self.egress.granted();
        has.hosts.retain(|(rule, origin)| {
            !matches!(origin, Origin::Option(_)) || granted_hosts.contains(rule)
        });
        has.hosts.extend(self.egress.allowed_since().into_iter().map(|rule| (rule, ALLOWED_LATER)));
        let is_revoked =
            |path: &Path| plan.entry_for(path).is_some_and(|entry| entry.origin == Some(REVOKED));
        has.paths.retain(|(path, _)| !is_revoked(path));
        has.paths.extend(granted_paths(&plan).map(|(path, _)| (path, ALLOWED_LATER)));
        has.publishes |= self.egress.has_published();
        has
    }

    fn start_exec(&self, request: Exec) -> Result<(u32, Arc<Job>), Failure> {
        let Exec { context, command: words, streams, .. } = request;
        let Some((program, arguments)) = words.split_first() else {
            return Err(Refusal::new("there is no command to run", "give one after --").into());
        };
        let mut command = Command {
            program: program.clone(),
            arguments: arguments.into(),
            ..self.plan().command.clone()
        };
        if let Some(mut context) = context {
            let names = OF_THE_TERMINAL.map(|name| OsText::from(OsStr::new(name)));
            command
                .environment
                .extend(names.iter().filter_map(|name| context.environment.remove_entry(name)));
            if Path::new(&context.directory.0).starts_with(&self.workspace) {
                command.directory = context.directory.0.into();
            }
        }
        let Ready { init, program, ends, .. } =
            self.job.init.start_exec_helper(command.clone(), streams).map_err(Refusal::from)?;
        let number = {
            let count = &mut lock(&self.state.execs).started;
            *count += 1;
            *count
        };
        let transcript = self.records.transcript(Some(number), streams.screen_size())?;
        let (program, program_sha256) =
            program.map(|it| self.records.identify(&it.path, it.file.as_ref())).unzip();
        self.records.write_or_refuse(AuditEvent::Exec {
            number,
            command: self.records.redact_command(&words),
            program,
            program_sha256: program_sha256.flatten(),
        })?;
        init.go(None).map_err(|error| {
            let failure = explain_exec_failure(error, &command, &self.plan(), &self.caller);
            self.records.write(AuditEvent::ExecEnd {
                number,
                exit_code: failure.status(),
                transcript: None,
            });
            failure
        })?;
        Ok((number, Job::start(Arc::new(init), ends, &streams, transcript, StartMode::Owner, None)))
    }

    /// Their processes are gone with the session's. Their ends go on record before its own.
    pub(super) async fn await_execs(&self) {
        let jobs: Vec<Arc<Job>> = lock(&self.state.execs).running.values().cloned().collect();
        for job in jobs {
            job.status().await;
        }
    }
}

/// A program that exists outside looks merely absent, which would puzzle the user.
pub(crate) fn explain_exec_failure(
    error: LaunchError,
    command: &Command,
    plan: &Plan,
    caller: &Caller,
) -> Failure {
    let LaunchError::Exec(number) = error else { return Refusal::from(error).into() };
    let fs_cache = FsCache::new(&HostFiles);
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
