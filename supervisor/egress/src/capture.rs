//! Catching the programs that know nothing of proxies, by listening where they will connect.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use hyper::StatusCode;
use pinfold_policy::network::{Destination, Host, HostRule, Mode, Network};
use pinfold_sys::lock;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::AbortHandle;

use crate::captured_names::Name;
use crate::denial::Denial;
use crate::dial::Purpose;
use crate::session_network::SessionNetwork;
use crate::settings::{ADDED, literal_addresses};
use crate::tunnel::{TLS_REFUSAL, Tunnel};

/// These are listened on for every name, so that a refusal there can be explained and reported.
pub const USUAL_PORTS: [u16; 3] = [22, 80, 443];

/// A fatal alert: internal error.
const TLS_FAILURE: [u8; 7] = [0x15, 3, 3, 0, 2, 2, 80];

const BACKLOG: u32 = 1024;

/// How long a refused client has to say what it speaks, and then to read the refusal.
const REFUSAL_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) fn serve_literal(
    session: &Arc<SessionNetwork>,
    listener: TcpListener,
    address: SocketAddr,
) {
    // Inside, a connection succeeds in either family. Outside, the server may listen in only one.
    let localhost = Host::localhost();
    let host = if localhost.addresses().contains(&address.ip()) {
        localhost
    } else {
        Host::Address(address.ip())
    };
    serve(session, listener, Destination { host, port: address.port() });
}

/// The address that stands for `host` in the session, listened on by the time it is returned.
pub(crate) async fn address_of(session: &Arc<SessionNetwork>, host: Host) -> Ipv4Addr {
    let mut captured = session.captured.lock().await;
    let known = captured.remove(&host);
    if known.is_none() && is_refused(&lock(&session.network), &host) {
        lock(&session.refusals).looked_up(&host);
    }
    let mut name = known.unwrap_or_else(|| captured.allocate(host));
    listen_for(session, &mut name).await;
    let address = name.address;
    captured.push(name);
    address
}

fn is_refused(network: &Network, host: &Host) -> bool {
    match network.mode {
        Mode::Off => true,
        Mode::Allowlist => network.ports(host).is_empty(),
        Mode::Public => false,
    }
}

/// Adds a rule, and listens wherever it needs that.
pub(crate) async fn add_rule(session: &Arc<SessionNetwork>, rule: HostRule) -> io::Result<()> {
    let mut captured = session.captured.lock().await;
    let mut taken: Vec<SocketAddr> =
        lock(&session.network).rules.iter().flat_map(|(r, _)| literal_addresses(r)).collect();
    taken.extend(lock(&session.revoked).iter().flat_map(literal_addresses));
    let mut listeners = Vec::new();
    for address in literal_addresses(&rule).into_iter().filter(|address| !taken.contains(address)) {
        match listen(session, address).await {
            Err(error) if address.is_ipv6() && error.kind() != io::ErrorKind::AddrInUse => {}
            listener => listeners.push((listener?, address)),
        }
    }
    lock(&session.network).rules.push((rule.clone(), ADDED));
    for (listener, address) in listeners {
        serve_literal(session, listener, address);
    }
    for name in captured.iter_mut().filter(|name| rule.covers(&name.host)) {
        listen_for(session, name).await;
    }
    Ok(())
}

/// Skips a port that a server of the session's has taken. The proxy still works for it.
async fn listen_for(session: &Arc<SessionNetwork>, name: &mut Name) {
    let mut ports = lock(&session.network).ports(&name.host);
    ports.extend(USUAL_PORTS);
    ports.retain(|port| !name.listeners.contains_key(port));
    for port in ports {
        if let Ok(listener) = listen(session, (name.address, port).into()).await {
            let destination = Destination { host: name.host.clone(), port };
            name.listeners.insert(port, serve(session, listener, destination));
        }
    }
}

async fn listen(session: &SessionNetwork, address: SocketAddr) -> io::Result<TcpListener> {
    let socket = socket_inside(session, address.is_ipv6()).await?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

pub(crate) async fn socket_inside(session: &SessionNetwork, ipv6: bool) -> io::Result<TcpSocket> {
    let inside = session.inside.clone();
    let socket = std::net::TcpStream::from(session.threads.run(move || inside(ipv6)).await?);
    socket.set_nonblocking(true)?;
    Ok(TcpSocket::from_std_stream(socket))
}

fn serve(
    session: &Arc<SessionNetwork>,
    listener: TcpListener,
    destination: Destination,
) -> AbortHandle {
    session.accept(listener, move |session, client, slot| {
        let destination = destination.clone();
        async move {
            match Tunnel::open(&session, destination.clone(), Purpose::Captured, &slot).await {
                Ok(tunnel) => tunnel.carry(session, client, Vec::new(), slot).await,
                Err(denial) => refuse(&session, client, destination, denial).await,
            }
        }
    })
}

/// Gives the reason in the client's own protocol, if that has a place for one.
async fn refuse(
    session: &SessionNetwork,
    mut client: TcpStream,
    destination: Destination,
    denial: Denial,
) -> io::Result<()> {
    let mut first = Vec::with_capacity(4096);
    // A client that says nothing in time is closed with no reason.
    let _ = tokio::time::timeout(REFUSAL_TIMEOUT, client.read_buf(&mut first)).await;
    let text = &denial.text;
    let reply = match first.as_slice() {
        [0x16, ..] if denial.status == StatusCode::FORBIDDEN => TLS_REFUSAL.into(),
        [0x16, ..] => {
            session.dialer.note_failure(&destination, &denial);
            TLS_FAILURE.into()
        }
        [b'S', b'S', b'H', b'-', ..] => ssh_disconnect(text),
        request if request.windows(6).any(|part| part == b" HTTP/") => {
            let status = denial.status;
            let length = text.len() + 1;
            let head =
                format!("HTTP/1.1 {status}\r\ncontent-length: {length}\r\nconnection: close");
            format!("{head}\r\ncontent-type: text/plain\r\n\r\n{text}\n").into()
        }
        _ => return Ok(()),
    };
    client.write_all(&reply).await?;
    client.shutdown().await?;
    // Closing with input unread would reset the connection, and the reply might be lost.
    tokio::time::timeout(REFUSAL_TIMEOUT, tokio::io::copy(&mut client, &mut tokio::io::sink()))
        .await?
        .map(drop)
}

/// A greeting, then a packet that ssh prints: RFC 4253, sections 6 and 11.1.
fn ssh_disconnect(text: &str) -> Vec<u8> {
    const DISCONNECT_HOST_NOT_ALLOWED: [u8; 5] = [1, 0, 0, 0, 1];
    let length = (text.len() as u32).to_be_bytes();
    let payload = [&DISCONNECT_HOST_NOT_ALLOWED[..], &length, text.as_bytes(), &[0; 4]].concat();
    // The padding is at least four bytes, and enough to make the whole a multiple of eight.
    let padding = 4 + (8 - (payload.len() + 9) % 8) % 8;
    let length = ((1 + payload.len() + padding) as u32).to_be_bytes();
    [b"SSH-2.0-pinfold\r\n", &length[..], &[padding as u8], &payload, &vec![0; padding]].concat()
}
