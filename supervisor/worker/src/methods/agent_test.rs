//! `doctor --claude`: running an agent's own test in real sessions, against a mock of its API on loopback.

use std::convert::Infallible;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, io};

use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use pinfold_agent::{Observed, SelfTest, TestTurn};
use pinfold_policy::{FsCache, Span, Variables};
use pinfold_protocol::frame::Kind;
use pinfold_protocol::{Check, Context, CreateSession, Options};
use pinfold_sys::lock;
use pinfold_workspace::HostFiles;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use super::launch;
use crate::agents::AGENTS;
use crate::blocking::blocking;
use crate::call_error::CallError;
use crate::diagnostics::Fault;
use crate::session::Session;
use crate::worker::Worker;

const TASK: &str = "pinfold doctor --claude";
const LONGEST_TURN: Span = Span(Duration::from_secs(60));

/// Any user of the machine can connect to the mock.
const LARGEST_REQUEST: usize = 4 << 20;

/// All that the mock has been sent since it was last emptied.
type Sent = Arc<Mutex<String>>;

pub(super) async fn run(
    worker: &Arc<Worker>,
    mut context: Context,
) -> Result<Vec<Check>, CallError> {
    let agent = AGENTS.usual;
    let test = agent.self_test();
    let failed = |error: io::Error| Fault::new("set up the checks", error);
    let mock = TcpListener::bind("127.0.0.1:0").await.map_err(failed)?;
    let url = format!("http://{}", mock.local_addr().map_err(failed)?);
    let sent = Sent::default();
    let _serving = JoinSet::from_iter([serve(mock, test, sent.clone())]);

    let (services, asked) = (worker.services.clone(), context.clone());
    let found =
        blocking(move || services.open_workspace(&asked, &options(), &FsCache::new(&HostFiles)))
            .await?;
    let workspace = found.workspace.root();
    empty(workspace).and_then(|()| test.lay_traps(workspace)).map_err(failed)?;
    let mut variables: Variables =
        context.environment.into_iter().map(|(name, value)| (name.0, value.0)).collect();
    test.aim(&mut variables, url.into(), &found.repo_state.directory.join("no-set-up"));
    context.environment =
        variables.iter().map(|(name, value)| (name.into(), value.into())).collect();

    let mut observed = Vec::new();
    let mut last: Option<Arc<Session>> = None;
    for turn in test.turns() {
        let session = take_turn(worker, &context, turn, last.as_deref()).await?;
        let backlog = session.job.backlog.borrow();
        let printed = backlog.since(0).filter(|(kind, _)| *kind == Kind::Stdout);
        observed.push(Observed {
            printed: printed.flat_map(|(_, bytes)| bytes.to_vec()).collect(),
            sent: std::mem::take(&mut *lock(&sent)),
            tools: session.job.tier(),
            has_sprung_a_trap: test.take_sprung_trap(workspace),
        });
        last = Some(session.clone());
    }

    let (version, checks) = test.judge(&observed);
    let finding = format!("version {version}; the verdict is saved");
    if let Some(session) = last {
        let saved = checks.clone();
        blocking(move || {
            session.records.store.save_verdict(&version, session.program_sha256.as_deref(), &saved)
        })
        .await?;
    }
    let first = Check { id: agent.program().into(), ok: true, essential: true, finding, fix: None };
    Ok([vec![first], checks].concat())
}

fn options() -> Options {
    Options { scratch: Some(TASK.into()), timeout: Some(LONGEST_TURN), ..Options::default() }
}

/// Removes whatever an earlier run's sessions left in the workspace.
fn empty(workspace: &Path) -> io::Result<()> {
    fs::remove_dir_all(workspace)?;
    fs::create_dir(workspace)
}

/// Returns the session once it has ended.
async fn take_turn(
    worker: &Arc<Worker>,
    context: &Context,
    turn: TestTurn,
    last: Option<&Session>,
) -> Result<Arc<Session>, CallError> {
    let mut request = CreateSession {
        context: Some(context.clone()),
        prompt: Some(turn.prompt),
        close: true,
        ..Default::default()
    };
    if let Some(profile) = turn.profile {
        request.profile = Some(profile.into());
        request.options = options();
    } else {
        request.resume = last.map(|session| session.records.id.to_string());
        request.options.timeout = Some(LONGEST_TURN);
    }
    let (session, _) = launch::create_session(worker, request).await?;
    session.job.status().await;
    Ok(session)
}

async fn serve(mock: TcpListener, test: &'static dyn SelfTest, sent: Sent) {
    let mut clients = JoinSet::new();
    while let Ok((client, _)) = mock.accept().await {
        let sent = sent.clone();
        let service =
            hyper::service::service_fn(move |request| respond(request, test, sent.clone()));
        clients.spawn(
            hyper::server::conn::http1::Builder::new()
                .serve_connection(TokioIo::new(client), service),
        );
    }
}

async fn respond(
    request: Request<Incoming>,
    test: &dyn SelfTest,
    sent: Sent,
) -> Result<Response<String>, Infallible> {
    let path = request.uri().path().to_owned();
    let body = Limited::new(request.into_body(), LARGEST_REQUEST)
        .collect()
        .await
        .unwrap_or_default()
        .to_bytes();
    let body = String::from_utf8_lossy(&body);
    *lock(&sent) += &body;
    let mocked = test.respond(&path, &body);
    let mut response = Response::new(mocked.body);
    *response.status_mut() = StatusCode::from_u16(mocked.status).unwrap_or(StatusCode::BAD_REQUEST);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(mocked.content_type));
    Ok(response)
}
