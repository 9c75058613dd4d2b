//! Keeping the system bus's bridge running, and passing on the calls that it brings.
//!
//! The bridge reads what users send on the bus, so it runs as no one. What it sends here is a
//! connection, and the ids of the caller as the bus gave them.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use pinfold_sys::passing;
use rustix::net::{AddressFamily, SocketFlags, SocketType};

use crate::log;
use crate::workers::{Call, Workers};

const BUS: &str = "/run/dbus/system_bus_socket";

/// A bridge that ends sooner than this is not given its name, most likely for want of a bus policy.
const SHORT_LIVED: Duration = Duration::from_secs(5);

/// After this many short lives in a row, the pause has grown to 100 seconds, and stays there.
const MOST_QUICK_TRIES: u32 = 5;

/// The bus's socket, if there is one.
pub(crate) fn find_bus() -> Option<PathBuf> {
    let named = std::env::var("DBUS_SYSTEM_BUS_ADDRESS").ok();
    let path = named
        .as_deref()
        .map_or(Some(BUS), |address| address.strip_prefix("unix:path=")?.split([',', ';']).next());
    path.map(PathBuf::from).filter(|path| path.exists())
}

pub(crate) fn keep_running(program: &Path, bus: &Path, workers: &Arc<Workers>) -> ! {
    let mut failures: u32 = 0;
    loop {
        let began = Instant::now();
        run(program, bus, workers).unwrap_or_else(log);
        failures = if began.elapsed() < SHORT_LIVED { failures.saturating_add(1) } else { 0 };
        if failures == MOST_QUICK_TRIES {
            log(
                "the D-Bus service does not start\n  check that io.pinfold.Supervisor1.conf is installed",
            );
        }
        std::thread::sleep(Duration::from_millis(100) * 4_u32.pow(failures.min(MOST_QUICK_TRIES)));
    }
}

fn run(program: &Path, bus: &Path, workers: &Arc<Workers>) -> io::Result<()> {
    let (ours, theirs) = rustix::net::socketpair(
        AddressFamily::UNIX,
        SocketType::SEQPACKET,
        SocketFlags::CLOEXEC,
        None,
    )?;
    let mut command = Command::new(program);
    command
        .args(["bus", "--system"])
        .arg(bus)
        .env_clear()
        .current_dir("/")
        .stdin(theirs)
        .stdout(Stdio::null());
    let mut bridge = command.spawn()?;
    drop(command);
    while let Some(call) = receive(&ours) {
        call.map_or(Ok(()), |call| workers.hand_over(call)).unwrap_or_else(log);
    }
    drop(ours);
    bridge.wait().map(drop)
}

/// `None` once the bridge has gone.
fn receive(bridge: &OwnedFd) -> Option<Option<Call>> {
    let mut bytes = [0; 4096];
    let (length, mut connections) =
        passing::receive(bridge, &mut bytes).ok().filter(|(length, _)| *length > 0)?;
    let ids: Vec<u32> =
        bytes[..length].as_chunks().0.iter().copied().map(u32::from_ne_bytes).collect();
    let [uid, gid, ref groups @ ..] = ids[..] else { return Some(None) };
    Some(connections.pop().map(|connection| Call {
        connection,
        uid,
        gid,
        groups: Some(groups.into()),
    }))
}
