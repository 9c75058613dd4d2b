//! The methods of `io.pinfold.Sessions`, and of Varlink's own service.

mod agent_test;
mod allow;
mod approvals;
mod doctor;
mod events;
mod grants;
mod held;
mod history;
mod launch;
mod lifecycle;
mod other_users;
mod output;
mod past_session;
mod resume;
mod review;
mod revoke;
mod self_test;
mod transcript;
mod undo;
mod why;

use std::path::{Path, PathBuf};

use pinfold_policy::os_text::OsText;
use pinfold_policy::{Caller, Refusal};
use pinfold_protocol::varlink::{self, Call};
use pinfold_protocol::*;
use pinfold_workspace::without_dots;
use serde_json::{Value, json};

use crate::attach::Attachment;
use crate::call_error::CallError;
use crate::connection::Connection;

const VERSION: &str = env!("CARGO_PKG_VERSION");

const SERVICE: &str = "org.varlink.service";
const SERVICE_DESCRIPTION: &str = "\
interface org.varlink.service
method GetInfo() -> (vendor: string, product: string, version: string, url: string, interfaces: []string)
method GetInterfaceDescription(interface: string) -> (description: string)
error InterfaceNotFound (interface: string)
error MethodNotFound (method: string)
error MethodNotImplemented (method: string)
error InvalidParameter (parameter: string)
error ExpectedMore ()
";

pub(crate) enum Outcome {
    Reply(Vec<u8>),
    /// After the reply, the connection carries a job's streams.
    Upgrade(Vec<u8>, Attachment),
}

pub(crate) async fn dispatch(
    connection: &mut Connection,
    call: Call,
) -> Result<Outcome, CallError> {
    let worker = connection.worker.clone();
    let wanted = call.parameters["session"].as_str().filter(|_| worker.other_users.is_some());
    let wanted = wanted.map(String::from);
    match (choose_method(connection, call).await, wanted) {
        (Err(CallError::Failure(Failure::NoSuchSession(own))), Some(wanted)) => {
            Err(Failure::NoSuchSession(other_users::explain(&worker, &wanted, own).await).into())
        }
        (outcome, _) => outcome,
    }
}

async fn choose_method(connection: &mut Connection, mut call: Call) -> Result<Outcome, CallError> {
    let worker = &connection.worker.clone();
    if connection.caller != worker.services.account.uid {
        if ![Hello::NAME, ListSessions::NAME, Terminate::NAME].contains(&call.method.as_str()) {
            let cause = "root may only list and stop another user's sessions";
            return Err(Refusal::new(cause, "run it as that user").into());
        }
        // Root's home is not where this user's records are.
        call.parameters.as_object_mut().map(|parameters| parameters.remove("context"));
    }
    let is_oneway = call.oneway;
    match call.method.as_str() {
        Hello::NAME => reply(call, |_: Hello| async { Ok(greeting()) }).await,
        Run::NAME => upgrade(call, |it| launch::run(worker, it)).await,
        CreateSession::NAME => {
            reply(call, |it| async { Ok(launch::create_session(worker, it).await?.1) }).await
        }
        Attach::NAME => upgrade(call, |it| launch::attach(worker, it)).await,
        Exec::NAME => upgrade(call, |it| launch::exec(worker, it)).await,
        SendPrompt::NAME => reply(call, |it| output::send(connection, is_oneway, it)).await,
        GetOutput::NAME => reply(call, |it| output::get(connection, it)).await,
        GetTranscript::NAME => reply(call, |it| transcript::get(connection, it)).await,
        ListSessions::NAME => reply(call, |it| lifecycle::list(worker, it)).await,
        Inspect::NAME => reply(call, |it| lifecycle::inspect(worker, it)).await,
        Wait::NAME => reply(call, |it| lifecycle::wait(connection, it)).await,
        Terminate::NAME => reply(call, |it| lifecycle::terminate(connection, it)).await,
        Prune::NAME => reply(call, |it| lifecycle::prune(worker, it)).await,
        WatchEvents::NAME => reply(call, |it| events::watch(connection, it)).await,
        ReadAudit::NAME => reply(call, |it| events::read(connection, it)).await,
        VerifyAudit::NAME => reply(call, |it| events::verify(worker, it)).await,
        Allow::NAME => reply(call, |it| allow::allow(worker, it)).await,
        ListGrants::NAME => reply(call, |it| revoke::list(worker, it)).await,
        Revoke::NAME => reply(call, |it| revoke::revoke(worker, it)).await,
        Publish::NAME => reply(call, |it| grants::publish(worker, it)).await,
        TrustProject::NAME => reply(call, |it| grants::trust(worker, it)).await,
        GetDiff::NAME => reply(call, |it| review::diff(worker, it)).await,
        Apply::NAME => reply(call, |it| review::apply(worker, it)).await,
        Discard::NAME => reply(call, |it| review::discard(worker, it)).await,
        GetHistory::NAME => reply(call, |it| history::get(worker, it)).await,
        Undo::NAME => reply(call, |it| undo::undo(worker, it)).await,
        Redo::NAME => reply(call, |it| undo::redo(worker, it)).await,
        ListHeld::NAME => reply(call, |it| held::list(worker, it)).await,
        KeepHeld::NAME => reply(call, |it| held::keep(worker, it)).await,
        DropHeld::NAME => reply(call, |it| held::drop(worker, it)).await,
        ListApprovals::NAME => reply(call, |it| approvals::list(worker, it)).await,
        Approve::NAME => reply(call, |it| approvals::approve(worker, it)).await,
        Reject::NAME => reply(call, |it| approvals::reject(worker, it)).await,
        Why::NAME => reply(call, |it| why::why(worker, it)).await,
        Diagnose::NAME => reply(call, |it| doctor::diagnose(worker, it)).await,
        _ => Ok(Outcome::Reply(varlink::reply(&introspect(&call)?, false))),
    }
}

/// Reads the call's parameters, and has `handle` give the reply that the interface declares for them.
async fn reply<M: Method, F>(call: Call, handle: impl FnOnce(M) -> F) -> Result<Outcome, CallError>
where
    F: Future<Output = Result<M::Reply, CallError>>,
{
    Ok(Outcome::Reply(varlink::reply(&handle(call.read()?).await?, false)))
}

/// Like [`reply`], for a method after which the connection carries a job's streams.
async fn upgrade<M: Method, F>(
    call: Call,
    handle: impl FnOnce(M) -> F,
) -> Result<Outcome, CallError>
where
    F: Future<Output = Result<(M::Reply, Attachment), CallError>>,
{
    let (reply, attachment) = handle(call.read()?).await?;
    Ok(Outcome::Upgrade(varlink::reply(&reply, false), attachment))
}

fn greeting() -> Greeting {
    Greeting { protocol: PROTOCOL, version: VERSION.into(), pid: own_pid() }
}

/// The paths start at the current directory if that is in the workspace, else at its top.
fn locate(caller: &Caller, workspace: &Path, paths: &[OsText]) -> Vec<PathBuf> {
    let here = &caller.directory;
    let start = if here.starts_with(workspace) { here } else { workspace };
    paths.iter().map(|path| without_dots(&caller.absolute(Path::new(&path.0), start))).collect()
}

fn own_pid() -> Option<i32> {
    std::process::id().try_into().ok()
}

fn introspect(call: &Call) -> Result<Value, Failure> {
    match call.method.rsplit_once('.') {
        Some((SERVICE, "GetInfo")) => Ok(json!({
            "vendor": "Pinfold", "product": "pinfold", "version": VERSION, "url": "",
            "interfaces": [SERVICE, INTERFACE],
        })),
        Some((SERVICE, "GetInterfaceDescription")) => match call.parameters["interface"].as_str() {
            Some(SERVICE) => Ok(json!({ "description": SERVICE_DESCRIPTION })),
            Some(INTERFACE) => Ok(json!({ "description": DESCRIPTION })),
            Some(other) => Err(Failure::InterfaceNotFound { interface: other.into() }),
            None => Err(Failure::InvalidParameter { parameter: "interface".into() }),
        },
        Some((SERVICE | INTERFACE, _)) | None => {
            Err(Failure::MethodNotFound { method: call.method.clone() })
        }
        Some((interface, _)) => Err(Failure::InterfaceNotFound { interface: interface.into() }),
    }
}
