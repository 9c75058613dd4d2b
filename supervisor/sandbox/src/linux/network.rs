//! The session's own network: loopback, and the sockets on which the worker listens there.

use std::io;
use std::net::{TcpListener, UdpSocket};
use std::os::fd::OwnedFd;

use pinfold_policy::Listener;
use pinfold_policy::network::{CAPTURE_ADDRESS, CAPTURE_MASK};
use rustix::fs::{Mode, OFlags, openat};

pub(super) fn raise() -> io::Result<()> {
    pinfold_sys::linux::raise_loopback()?;
    // An address, not only a route: with loopback's alone, `AI_ADDRCONFIG` look-ups find nothing.
    pinfold_sys::linux::add_loopback_network(CAPTURE_ADDRESS, CAPTURE_MASK)?;
    // For a rule that names an address. Nothing leaves: there is no other interface.
    pinfold_sys::linux::route_everything_to_loopback()
}

/// Settings of the session's network alone, made through its own `/proc`.
pub(super) fn tune(proc: &OwnedFd) -> io::Result<()> {
    let set = |name: &str, value: &str| {
        let setting = openat(
            proc,
            format!("sys/net/ipv4/{name}"),
            OFlags::WRONLY | OFlags::CLOEXEC,
            Mode::empty(),
        )?;
        rustix::io::write(setting, value.as_bytes())
    };
    // Only speed depends on the next three settings.
    // Loopback has no congestion, and where the default is BBR, its pacing only slows the relay.
    let _ = set("tcp_congestion_control", "reno");
    // With room for megabytes from the start, the relay and its reader wake each other less often.
    let _ = set("tcp_rmem", "4096 2097152 16777216").and(set("tcp_wmem", "4096 2097152 8388608"));
    // The worker has no capability, and listens on port 443.
    Ok(set("ip_unprivileged_port_start", "0").map(drop)?)
}

pub(super) fn listen(listeners: &[Listener]) -> io::Result<Vec<OwnedFd>> {
    let bind = |listener: &Listener| match listener {
        Listener::Tcp(address) => TcpListener::bind(address).map(OwnedFd::from),
        Listener::Udp(address) => UdpSocket::bind(address).map(OwnedFd::from),
    };
    // A kernel may have no IPv6.
    let optional = |listener: &Listener| matches!(listener, Listener::Tcp(at) if at.is_ipv6());
    let bound = listeners.iter().map(|listener| (bind(listener), optional(listener)));
    bound
        .filter(|(socket, optional)| socket.is_ok() || !optional)
        .map(|(socket, _)| socket)
        .collect()
}
