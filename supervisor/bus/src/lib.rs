//! Pinfold on D-Bus: a bridge from `io.pinfold.Supervisor1` to the workers' Varlink interface, and
//! notifications on a desktop.

mod callers;
mod connector;
mod desktop;
mod rate_limit;
mod service;
mod values;

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

pub use desktop::Desktop;
use pinfold_policy::Refusal;
use pinfold_protocol::Context;
use zbus::connection::Builder;

use crate::callers::Callers;
use crate::connector::Connector;
use crate::service::Supervisor;

const NAME: &str = "io.pinfold.Supervisor1";
const PATH: &str = "/io/pinfold/Supervisor1";

/// Serves every user, on two connections that root made. The daemon is at the other end of `channel`.
pub fn serve_system([calls, questions]: [UnixStream; 2], channel: OwnedFd) -> io::Result<()> {
    run(async move {
        let connector = Connector::through_daemon(channel)?;
        let questions = Builder::unix_stream(questions).user_id(0).build().await;
        let calls = rate_limit::wrap(calls, questions.map_err(io::Error::other)?)?;
        serve(Builder::socket(calls).user_id(0), connector).await.map_err(io::Error::other)
    })
}

/// Serves one user on their session bus. Their calls are made in `context`.
pub fn serve_session(
    connect: fn() -> Result<UnixStream, Refusal>,
    context: Context,
) -> io::Result<()> {
    run(async move {
        serve(Builder::session(), Connector::Own { connect, context })
            .await
            .map_err(io::Error::other)
    })
}

fn run(work: impl Future<Output = io::Result<()>>) -> io::Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}

async fn serve(builder: Builder<'_>, connector: Connector) -> zbus::Result<()> {
    let callers = Arc::new(Callers::new(connector));
    // A daemon that was restarted may be here before its last bridge has gone.
    let builder = builder.allow_name_replacements(true).replace_existing_names(true);
    let bus = builder.serve_at(PATH, Supervisor(callers.clone())).name(NAME).build().await?;
    tokio::select! {
        () = bus.closed() => Ok(()),
        () = callers.connector.closed() => Ok(()),
        followed = callers.follow(&bus) => followed,
    }
}
