//! A further command in a running session, with a transcript of its own.

use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use nix::sys::signal::Signal;
use pinfold_policy::os_text::OsText;
use pinfold_policy::{CeilingRequest, Command, FsCache, Origin, Refusal};
use pinfold_protocol::{Exec, Failure, State};
use pinfold_sandbox::{Order, Ready};
use pinfold_workspace::HostFiles;

use super::{Session, realise};
use crate::audit::{Sealed, What};
use crate::job::{Company, Job, KILLED, Seat, screen_size};
use crate::records::transcript_in;
use crate::{Worker, blocking, lock};

/// Once its client is gone, the command is killed, and its deputy has this long to say so.
const GRACE: Duration = Duration::from_secs(1);

/// These describe the caller's terminal, which may not be the one that the session started on.
const OF_THE_TERMINAL: [&str; 2] = ["TERM", "COLORTERM"];

impl Session {
    pub(crate) async fn exec(
        self: &Arc<Self>,
        worker: &Arc<Worker>,
        request: Exec,
    ) -> Result<(u32, Seat), Failure> {
        let (session, judge) = (self.clone(), worker.clone());
        let (notices, (number, job)) = blocking(move || {
            // It gets all that the session has, so the policy must still allow all of that.
            let hosts = session
                .egress
                .allowed_since()
                .into_iter()
                .map(|rule| (rule, Origin::Option("pinfold allow")));
            let demand = CeilingRequest {
                hosts: session.demand.hosts.iter().cloned().chain(hosts).collect(),
                ..session.demand.clone()
            };
            Ok::<_, Failure>((session.judge(&judge, &demand)?, session.start_exec(request)?))
        })
        .await?;
        notices.into_iter().for_each(|notice| job.tell(notice));
        lock(&self.execs).0.insert(number, job.clone());
        let (session, seat, busy) =
            (self.clone(), Seat::owner(&job, false, GRACE), worker.business.begin());
        tokio::spawn(async move {
            let exit_code =
                job.supervise(Order::Signal(Signal::SIGKILL as i32)).await.status.unwrap_or(KILLED);
            job.init.dismiss();
            let path = transcript_in(&session.ledger.directory(), Some(number), job.has_screen);
            let transcript =
                job.seal().await.map(|seal| Sealed { path: path.as_path().into(), seal });
            let ledger = session.ledger.clone();
            blocking(move || ledger.record(What::ExecEnd { number, exit_code, transcript })).await;
            job.conclude(exit_code, State::Exited);
            lock(&session.execs).0.remove(&number);
            drop(busy);
        });
        Ok((number, seat))
    }

    fn start_exec(&self, request: Exec) -> Result<(u32, Arc<Job>), Failure> {
        let Exec { context, command: words, streams, .. } = request;
        let Some((program, arguments)) = words.split_first() else {
            return Err(Refusal::new("there is no command to run", "give one after --").into());
        };
        let mut command = Command {
            program: program.clone(),
            arguments: arguments.into(),
            ..self.plan.command.clone()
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
            self.job.init.deputy(command.clone(), streams).map_err(Refusal::from)?;
        let number = {
            let count = &mut lock(&self.execs).1;
            *count += 1;
            *count
        };
        let transcript = self.ledger.transcript(Some(number), screen_size(&streams))?;
        let (program, program_sha256) = self.ledger.identify(program);
        self.ledger.commit(What::Exec {
            number,
            command: self.ledger.redact_command(&words),
            program,
            program_sha256,
        })?;
        init.go(None).map_err(|error| {
            let failure = realise::explain(
                error,
                &command,
                &self.plan,
                &self.caller,
                &FsCache::new(&HostFiles),
            );
            self.ledger.record(What::ExecEnd {
                number,
                exit_code: failure.status(),
                transcript: None,
            });
            failure
        })?;
        Ok((number, Job::start(Arc::new(init), ends, &streams, transcript, Company::Owner, None)))
    }

    /// Their processes are gone with the session's. Their ends go on record before its own.
    pub(super) async fn await_execs(&self) {
        let jobs: Vec<Arc<Job>> = lock(&self.execs).0.values().cloned().collect();
        for job in jobs {
            job.status().await;
        }
    }
}
