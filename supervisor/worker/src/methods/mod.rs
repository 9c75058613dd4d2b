//! The methods of `io.pinfold.Sessions`, and of Varlink's own service.

mod approvals;
mod doctor;
mod events;
mod held;
mod launch;
mod lifecycle;
mod neighbours;
mod output;
mod reach;
mod rehearsal;
mod resume;
mod review;
mod transcript;
mod why;

use std::path::{Path, PathBuf};

use pinfold_policy::Refusal;
use pinfold_protocol::varlink::{self, Call};
use pinfold_protocol::*;
use serde::Serialize;
use serde_json::{Value, json};

use crate::blocking;
use crate::connection::{Connection, Fault};
use crate::session::Visit;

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
    Upgrade(Vec<u8>, Visit),
}

pub(crate) async fn dispatch(
    connection: &mut Connection,
    mut call: Call,
) -> Result<Outcome, Fault> {
    let worker = &connection.worker.clone();
    if connection.caller != worker.account.uid {
        if ![Hello::NAME, ListSessions::NAME, Terminate::NAME].contains(&call.method.as_str()) {
            let cause = "root may only list and stop another user's sessions";
            return Err(Refusal::new(cause, "run it as that user").into());
        }
        // Root's home is not where this user's records are.
        call.parameters.as_object_mut().map(|parameters| parameters.remove("context"));
    }
    match call.method.as_str() {
        Hello::NAME => reply(&call.read().map(|_: Hello| Greeting {
            protocol: PROTOCOL,
            version: VERSION.into(),
            pid: own_pid(),
        })?),
        Run::NAME => upgrade(launch::run(worker, call.read()?).await?),
        CreateSession::NAME => reply(&launch::create_session(worker, call.read()?).await?.1),
        Attach::NAME => upgrade(launch::attach(worker, call.read()?).await?),
        Exec::NAME => upgrade(launch::exec(worker, call.read()?).await?),
        SendPrompt::NAME => reply(&output::send(connection, call.oneway, call.read()?).await?),
        GetOutput::NAME => reply(&output::get(connection, call.read()?).await?),
        GetTranscript::NAME => reply(&transcript::get(connection, call.read()?).await?),
        ListSessions::NAME => reply(&lifecycle::list(worker, call.read()?).await?),
        Inspect::NAME => reply(&lifecycle::inspect(worker, call.read()?).await?),
        Wait::NAME => reply(&lifecycle::wait(connection, call.read()?).await?),
        Terminate::NAME => reply(&lifecycle::terminate(connection, call.read()?).await?),
        Prune::NAME => reply(&lifecycle::prune(worker, call.read()?).await?),
        WatchEvents::NAME => reply(&events::watch(connection, call.read()?).await?),
        ReadAudit::NAME => reply(&events::read(connection, call.read()?).await?),
        VerifyAudit::NAME => reply(&events::verify(worker, call.read()?).await?),
        Allow::NAME => reply(&reach::allow(worker, call.read()?).await?),
        Publish::NAME => reply(&reach::publish(worker, call.read()?).await?),
        GetDiff::NAME => reply(&review::diff(worker, call.read()?).await?),
        Apply::NAME => reply(&review::apply(worker, call.read()?).await?),
        Discard::NAME => reply(&review::discard(worker, call.read()?).await?),
        ListHeld::NAME => reply(&held::list(worker, call.read()?).await?),
        KeepHeld::NAME => reply(&held::keep(worker, call.read()?).await?),
        DropHeld::NAME => reply(&held::drop(worker, call.read()?).await?),
        ListApprovals::NAME => reply(&approvals::list(worker, call.read()?).await?),
        Approve::NAME => {
            let Approve { context, request } = call.read()?;
            reply(&approvals::settle(worker, context, request, true).await?)
        }
        Reject::NAME => {
            let Reject { context, request } = call.read()?;
            reply(&approvals::settle(worker, context, request, false).await?)
        }
        Why::NAME => {
            let (worker, question) = (worker.clone(), call.read()?);
            reply(&blocking(move || why::explain(&worker, question)).await?)
        }
        TrustProject::NAME => {
            let (worker, request) = (worker.clone(), call.read()?);
            reply(&blocking(move || reach::trust(&worker, request)).await?)
        }
        Diagnose::NAME => {
            let (doctor, request) = (worker.clone(), call.read::<Diagnose>()?);
            let of_claude = request.claude.then(|| worker.context(request.context.clone(), None));
            let mut diagnosis = blocking(move || doctor::diagnose(&doctor, request)).await?;
            if let Some(context) = of_claude {
                diagnosis.checks.retain(|check| check.essential);
                diagnosis.checks.extend(rehearsal::rehearse(worker, context).await?);
            }
            reply(&diagnosis)
        }
        _ => reply(&introspect(&call)?),
    }
}

/// An absolute path without its `..`. It may name a file that no longer exists.
fn resolve_dots(path: &Path) -> PathBuf {
    let mut resolved = PathBuf::new();
    for name in path {
        if name == ".." {
            resolved.pop();
        } else {
            resolved.push(name);
        }
    }
    resolved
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

fn reply(parameters: &impl Serialize) -> Result<Outcome, Fault> {
    Ok(Outcome::Reply(varlink::reply(parameters, false)))
}

fn upgrade((parameters, visit): (impl Serialize, Visit)) -> Result<Outcome, Fault> {
    Ok(Outcome::Upgrade(varlink::reply(&parameters, false), visit))
}
