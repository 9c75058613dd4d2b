//! `pinfold worker` becomes a user's worker. A client or the daemon starts it.

use std::time::Duration;

use pinfold_policy::Refusal;
use pinfold_protocol::Failure;

use crate::arguments::WorkerOptions;

pub(super) fn run(
    WorkerOptions { delegated, handover, namespace, file_events, idle_seconds }: WorkerOptions,
) -> Result<(), Failure> {
    let inherit = |number: Option<i32>| number.map(pinfold_sys::process::inherit).transpose();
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
    Ok(())
}
