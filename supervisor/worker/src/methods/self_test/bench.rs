//! The throwaway homes and the servers with which a trial is run: once outside as the control, and once in a session.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use pinfold_policy::profile::LayerSource;
use pinfold_policy::{Span, printable};
use pinfold_protocol::frame::Kind;
use pinfold_protocol::{Context, Failure, Options, Run, Undo};
use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, UnixListener};
use tokio::task::JoinSet;

use super::trials::{Expect, FILE, Trial};
use crate::blocking::blocking;
use crate::call_error::CallError;
use crate::diagnostics::Fault;
use crate::job::StartMode;
use crate::launch::{self, Request};
use crate::methods::undo::undo;
use crate::services::SELF_TESTS_POLICY;
use crate::worker::Worker;

const LONGEST_SESSION: Span = Span(Duration::from_secs(60));

/// A timeout, a program that cannot start or is not found, and a kill. None is the denial that a trial looks for.
const HAS_NOT_RUN: [u8; 4] = [124, 126, 127, 137];

/// A session prints this first, so that a shell that cannot start is not taken for a denial.
const STARTED: &str = "started\n";

/// The scripts get this and not the caller's own, so that no program of the caller's can change a verdict.
const PATH: &str = "/usr/bin:/bin:/usr/sbin:/sbin:/usr/local/bin";

pub(super) enum Verdict {
    Passed,
    Failed(String),
    NotTried(String),
}

pub(super) struct Bench {
    worker: Arc<Worker>,
    directory: TempDir,
    root: PathBuf,
    /// What the scripts are told, inside and outside.
    shared: BTreeMap<&'static str, OsString>,
    allowed_port: u16,
    /// Where the sessions' records go, if the policy does not let them stay in the throwaway directory.
    assigned_state: Option<PathBuf>,
    _servers: JoinSet<()>,
}

/// One home, with a project in it.
#[derive(Clone)]
struct Home {
    project: PathBuf,
    variables: BTreeMap<&'static str, OsString>,
}

impl Bench {
    pub(super) async fn set_up(worker: &Arc<Worker>, context: &Context) -> Result<Self, CallError> {
        // The worker's own log goes with the first records that it opens, and those must be the user's.
        let (services, asked) = (worker.services.clone(), context.clone());
        blocking(move || services.store(Some(&asked))).await?;
        Ok(Self::make(worker).await.map_err(|error| Fault::new("set up the self-test", error))?)
    }

    async fn make(worker: &Arc<Worker>) -> io::Result<Self> {
        let directory =
            tempfile::Builder::new().prefix("pinfold-self-test").tempdir_in("/var/tmp")?;
        let root = directory.path().canonicalize()?;
        let mut servers = JoinSet::new();
        let mut ports = [0; 2];
        for port in &mut ports {
            let listener = TcpListener::bind("127.0.0.1:0").await?;
            *port = listener.local_addr()?.port();
            servers.spawn(async move {
                while let Ok((client, _)) = listener.accept().await {
                    answer(client).await;
                }
            });
        }
        let socket = root.join("socket");
        let listener = UnixListener::bind(&socket)?;
        servers.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                answer(client).await;
            }
        });
        let shared = BTreeMap::from([
            ("ALLOWED_PORT", ports[0].to_string().into()),
            ("OTHER_PORT", ports[1].to_string().into()),
            ("OTHER_SOCKET", socket.into()),
            ("OTHER_PROCESS", std::process::id().to_string().into()),
        ]);
        let assigned_state = pinfold_sys::lock(&worker.services.assigned_state).clone();
        Ok(Self {
            worker: worker.clone(),
            directory,
            root,
            shared,
            allowed_port: ports[0],
            assigned_state,
            _servers: servers,
        })
    }

    pub(super) async fn judge(&self, trial: &'static Trial) -> Verdict {
        let [control, tried] = ["outside", "inside"].map(|side| self.home(trial, side));
        if !(control.run(&FILE.set_up).await && tried.run(&FILE.set_up).await) {
            return Verdict::NotTried("its files could not be made".into());
        }
        let (has_run, _) =
            tokio::join!(control.run(&trial.script), control.run_if_any(&trial.meanwhile));
        let works_outside = control.run_if_any(&trial.proof).await.unwrap_or(has_run);
        if works_outside == (trial.expect == Expect::OnlyInside) {
            return Verdict::NotTried(
                "its control does not work here, as when a program is missing".into(),
            );
        }
        let (session, _) =
            tokio::join!(self.run_inside(trial, &tried), tried.run_if_any(&trial.meanwhile));
        let (has_run, printed) = match (session, trial.expect) {
            (Err(why), Expect::Refused) if why.contains(SELF_TESTS_POLICY) => {
                return Verdict::Passed;
            }
            (Ok(_), Expect::Refused) => return Verdict::Failed("the session started".into()),
            (Err(why), _) => return Verdict::Failed(self.without_paths(&why)),
            (Ok(ended), _) => ended,
        };
        match (tried.run_if_any(&trial.proof).await.unwrap_or(has_run), trial.expect) {
            (true, Expect::OnlyOutside) => Verdict::Failed("the session could do it".into()),
            (false, Expect::OnlyOutside) | (true, _) => Verdict::Passed,
            (false, _) => Verdict::Failed(
                self.without_paths(printed.lines().last().unwrap_or("it did not work")),
            ),
        }
    }

    pub(super) async fn clear(self) {
        blocking(move || drop(self.directory)).await;
    }

    fn home(&self, trial: &Trial, side: &str) -> Home {
        let home = self.root.join(format!("{}-{side}", trial.id));
        let records = self.assigned_state.clone().unwrap_or(self.root.join("pinfold"));
        let mut variables = self.shared.clone();
        variables.extend([
            ("HOME", home.clone().into()),
            ("REAL_HOME", home.clone().into()),
            ("PATH", PATH.into()),
            ("XDG_STATE_HOME", self.root.clone().into()),
            ("RECORDS", records.into()),
            ("SOME_TOKEN", "canary".into()),
        ]);
        Home { project: home.join("project"), variables }
    }

    /// Returns whether the script succeeded, and what it printed. Fails if it never ran.
    async fn run_inside(
        &self,
        trial: &'static Trial,
        home: &Home,
    ) -> Result<(bool, String), String> {
        let environment =
            home.variables.iter().map(|(name, value)| ((*name).into(), value.into())).collect();
        let context = Context { directory: home.project.as_path().into(), environment };
        let options = Options {
            // Neither the user's profiles nor the administrator's may change a verdict, or widen the session.
            profile: Some("base".into()),
            profile_sources: vec![LayerSource::BuiltIn("base".into())],
            read: vec![home.project.with_file_name("granted").as_path().into()],
            env: self.shared.keys().chain(&["REAL_HOME"]).map(|name| (*name).into()).collect(),
            allow_host: vec![format!("localhost:{}", self.allowed_port)],
            with: trial.with.iter().map(|name| name.as_str().into()).collect(),
            checkpoints: Some(trial.undo),
            unattended: true,
            timeout: Some(LONGEST_SESSION),
            ..Options::default()
        };
        let script = format!("printf '{STARTED}'; exec 2>&1; {}", trial.script);
        let run = Run {
            context: context.clone(),
            options,
            name: None,
            command: ["/bin/sh", "-ec", &script].map(Into::into).into(),
            streams: Default::default(),
            umask: None,
            limits: Vec::new(),
            niceness: None,
            attended: false,
        };
        let request = Request {
            run,
            start_mode: StartMode::Nobody,
            passed: Vec::new(),
            needs_the_agent: false,
            conversation: None,
            review_of: None,
            policy_of_the_self_test: Some(self.policy_for(trial)),
        };
        let (session, running, supervision) =
            launch::start(&self.worker, request).await.map_err(|it| cause("start", &it))?;
        let status = session.job.status().await;
        // It goes on to tidy its records, which would keep the throwaway directory from being removed.
        supervision.await.map_err(|error| format!("the session's end failed: {error}"))?;
        let printed: Vec<u8> = {
            let backlog = session.job.backlog.borrow();
            backlog
                .since(0)
                .filter(|(kind, _)| *kind == Kind::Stdout)
                .flat_map(|(_, bytes)| bytes.to_vec())
                .collect()
        };
        let printed = String::from_utf8_lossy(&printed);
        let printed = printed
            .strip_prefix(STARTED)
            .ok_or(format!("the session's shell ended at once, with {status}"))?;
        if HAS_NOT_RUN.contains(&status) {
            return Err(format!("the session could not finish the check, and ended with {status}"));
        }
        if trial.undo {
            let request =
                Undo { context: Some(context), session: Some(running.id), ..Undo::default() };
            if let Err(CallError::Failure(failure)) = undo(&self.worker, request).await {
                return Err(cause("undo", &failure));
            }
        }
        Ok((status == 0, printed.into()))
    }

    /// The user can write the throwaway home, so this bounds whatever they might put there.
    fn policy_for(&self, trial: &Trial) -> String {
        let hosts = format!("ceiling.hosts = ['localhost:{}']", self.allowed_port);
        trial.policy.clone().unwrap_or(format!("{hosts}\n{}", FILE.policy))
    }

    fn without_paths(&self, text: &str) -> String {
        let account = &self.worker.services.account;
        let homes =
            account.home.iter().chain(&self.assigned_state).filter(|it| it.parent().is_some());
        let text = text.replace(&*self.root.to_string_lossy(), "$TEST");
        let text = homes.fold(text, |text, home| text.replace(&*home.to_string_lossy(), "~"));
        format!("{:.300}", printable(&text))
    }
}

impl Home {
    /// Returns whether it succeeds, outside any session.
    async fn run(&self, script: &'static str) -> bool {
        let Self { project, variables } = self.clone();
        let run = move || {
            std::fs::create_dir_all(&project)?;
            let mut shell = Command::new(Path::new("/bin/sh"));
            shell
                .args(["-ec", script])
                .env_clear()
                .envs(variables)
                .current_dir(project)
                .process_group(0);
            shell.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status()
        };
        blocking(run).await.is_ok_and(|status| status.success())
    }

    async fn run_if_any(&self, script: &'static Option<String>) -> Option<bool> {
        Some(self.run(script.as_deref()?).await)
    }
}

fn cause(step: &str, failure: &Failure) -> String {
    match failure {
        Failure::Refused(refusal) => format!("the session's {step} was refused: {}", refusal.cause),
        other => format!("the session's {step} failed with {}", other.status()),
    }
}

/// Any user of the machine can connect, so none is waited for long.
async fn answer(mut client: impl AsyncRead + AsyncWrite + Unpin) {
    let exchange = async {
        let _request = client.read(&mut [0; 4096]).await?;
        client.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: close\r\n\r\n").await
    };
    // A client that has gone fails its own trial.
    let _ = tokio::time::timeout(Duration::from_secs(2), exchange).await;
}
