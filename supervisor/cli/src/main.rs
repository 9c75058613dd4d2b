//! `pinfold`: the command line. It is also the worker's program.

mod approvals;
mod arguments;
mod audit;
mod connect;
mod desktop;
mod held;
mod hook;
mod logs;
mod machine;
mod manifest;
mod mcp;
mod profile;
mod queries;
mod review;
mod run;
mod say;
mod sessions;
mod stdout;
mod worker_limits;

use std::process::ExitCode;
use std::time::Duration;

use pinfold_policy::Refusal;
use pinfold_protocol::{Failure, REFUSED};

use crate::arguments::{Action, ProfileAction};
use crate::say::{print, say};

fn main() -> ExitCode {
    pinfold_sys::process::survive_file_size_limit();
    if let Some(status) = hook::run_if_called().or_else(desktop::run_if_called) {
        return status;
    }
    let outcome = match arguments::parse() {
        Ok(action) => act(action),
        Err(mistake) if mistake.use_stderr() => {
            let _ = mistake.print();
            Ok(REFUSED)
        }
        Err(help) => print_help(&help),
    };
    ExitCode::from(outcome.unwrap_or_else(|failure| {
        let status = failure.status();
        say(&failure.into_refusal().to_string());
        status
    }))
}

/// Clap returns the text of `--help` and `--version` as an error.
fn print_help(help: &clap::Error) -> Result<u8, Failure> {
    let text = help.render();
    if anstream::AutoStream::choice(&std::io::stdout()) == anstream::ColorChoice::Never {
        stdout::write(text.to_string())?;
    } else {
        stdout::write(text.ansi().to_string())?;
    }
    Ok(0)
}

fn act(action: Action) -> Result<u8, Failure> {
    match action {
        Action::Run { options, command } => run::run(options, command),
        Action::Session(action) => sessions::act(action),
        Action::Approval(action) => approvals::act(action).map(|()| 0),
        Action::Held(action) => held::act(action).map(|()| 0),
        Action::Review(action) => review::act(action).map(|()| 0),
        Action::Audit(action) => audit::act(action),
        Action::Why { options, subject, output } => queries::why(options, subject, &output),
        Action::Allow { session, always, host, output } => {
            queries::allow(host, session, always, &output)
        }
        Action::Publish { session, port, output } => queries::publish(port, session, &output),
        Action::Profile(ProfileAction::Query(query)) => profile::act(query).map(|()| 0),
        Action::Profile(ProfileAction::Trust { workspace, revoke, output }) => {
            queries::trust(workspace, revoke, &output)
        }
        Action::Manifest(action) => Ok(manifest::act(action).map(|()| 0)?),
        Action::Policy(action) => Ok(machine::policy(action).map(|()| 0)?),
        Action::Doctor { claude, output } => machine::doctor(claude, &output),
        Action::Mcp { root, use_api_key } => Ok(mcp::serve(root, use_api_key).map(|()| 0)?),
        Action::Bus { system } => Ok(machine::bus(system).map(|()| 0)?),
        Action::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut arguments::documented(), "pinfold", &mut script);
            print(String::from_utf8_lossy(&script).trim_end())?;
            Ok(0)
        }
        Action::Manual { directory } => {
            let unwritten = |error| {
                Refusal::new(
                    format!("cannot write the manual: {error}"),
                    "name a directory of yours",
                )
            };
            Ok(clap_mangen::generate_to(arguments::documented(), directory)
                .map(|()| 0)
                .map_err(unwritten)?)
        }
        Action::Worker { delegated, handover, namespace, file_events, idle_seconds } => {
            let inherit =
                |number: Option<i32>| number.map(pinfold_sys::process::inherit).transpose();
            let run = || {
                pinfold_worker::run(pinfold_worker::Start {
                    handover,
                    delegated,
                    namespace: inherit(namespace)?,
                    file_events: inherit(file_events)?,
                    idle: Duration::from_secs(idle_seconds),
                })
            };
            run().map_err(|error| {
                Refusal::new(format!("the worker failed: {error}"), "pinfold starts it itself")
            })?;
            Ok(0)
        }
        Action::Agent(command) => run::run(arguments::RunOptions::default(), command),
    }
}
