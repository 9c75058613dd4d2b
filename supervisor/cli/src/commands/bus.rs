//! `pinfold bus` serves the D-Bus interface.

use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use pinfold_policy::Refusal;

use crate::connect;

/// With `system`, the bus's socket, it is the daemon's bridge, and its standard input the daemon.
pub(super) fn run(system: Option<PathBuf>) -> Result<(), Refusal> {
    let (served, fix) = match system {
        Some(socket) => (bridge(socket), "check that io.pinfold.Supervisor1.conf is installed"),
        None => (
            pinfold_bus::serve_session(connect::connect, connect::context()?),
            "check DBUS_SESSION_BUS_ADDRESS",
        ),
    };
    served.map_err(|error| Refusal::new(format!("cannot serve on the bus: {error}"), fix))
}

fn bridge(socket: PathBuf) -> std::io::Result<()> {
    // The bus notes who connected, and lets only root have our name.
    let bus = [UnixStream::connect(&socket)?, UnixStream::connect(&socket)?];
    pinfold_sys::process::become_no_one()?;
    pinfold_bus::serve_system(bus, std::io::stdin().as_fd().try_clone_to_owned()?)
}
