//! The way in: a port of the host's that leads to the same port in the session.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::sync::Arc;

use pinfold_policy::network::{Destination, Host};
use pinfold_policy::{Refusal, printable};
use pinfold_sys::lock;
use tokio::net::TcpStream;

use crate::capture::socket_inside;
use crate::relay;
use crate::session_network::SessionNetwork;
use crate::settings::PROXY;

/// `[ADDRESS:]PORT`, checked.
#[derive(Clone, Debug)]
pub struct Publication(Destination);

impl Publication {
    pub fn parse(text: &str) -> Result<Self, Refusal> {
        let text = text.trim();
        let whole = if text.contains(':') { text.into() } else { format!("localhost:{text}") };
        // `8080:80` would read as the address 0.0.31.144.
        let is_mapping =
            whole.split_once(':').is_some_and(|(first, _)| first.parse::<u32>().is_ok());
        let why = match Destination::parse(&whole, 0) {
            Ok(at) if at.port == PROXY.port() => {
                "pinfold's proxy has that port in the session".into()
            }
            Ok(at) if at.port != 0 && !at.host.addresses().is_empty() && !is_mapping => {
                return Ok(Self(at));
            }
            Ok(_) => "it is not a port, or an address and a port".into(),
            Err(why) => why,
        };
        Err(Refusal::new(
            format!("cannot publish `{}`: {why}", printable(text)),
            "write PORT, or ADDRESS:PORT such as 0.0.0.0:3000; the port is the same inside and outside",
        ))
    }

    pub fn port(&self) -> u16 {
        self.0.port
    }

    /// Listens on the host. A machine without IPv6 still has a `localhost`.
    pub fn listen(&self) -> Result<Vec<TcpListener>, Refusal> {
        let mut listeners = Vec::new();
        for address in self.0.host.addresses() {
            let address = SocketAddr::new(address, self.0.port);
            match TcpListener::bind(address) {
                Ok(listener) => listeners.push(listener),
                Err(error) if !listeners.is_empty() && error.kind() != io::ErrorKind::AddrInUse => {
                }
                Err(error) => {
                    let fix = "stop what is using the port, or choose another above 1023";
                    return Err(Refusal::new(format!("cannot publish {address}: {error}"), fix));
                }
            }
        }
        Ok(listeners)
    }
}

pub(crate) fn serve(session: &Arc<SessionNetwork>, listener: TcpListener) -> io::Result<()> {
    let port = listener.local_addr()?.port();
    listener.set_nonblocking(true)?;
    session.accept(
        tokio::net::TcpListener::from_std(listener)?,
        move |session, client, _| async move {
            // A rule for this port of the host's would lead straight back here.
            if lock(&session.network)
                .decide(&Destination { host: Host::localhost(), port })
                .is_some()
            {
                return Ok(());
            }
            let server = match connect(&session, Ipv4Addr::LOCALHOST.into(), port).await {
                Err(_) => connect(&session, Ipv6Addr::LOCALHOST.into(), port).await?,
                Ok(server) => server,
            };
            relay::both_ways(client, server, || Ok(())).await
        },
    );
    Ok(())
}

async fn connect(session: &SessionNetwork, address: IpAddr, port: u16) -> io::Result<TcpStream> {
    let stream =
        socket_inside(session, address.is_ipv6()).await?.connect((address, port).into()).await?;
    stream.set_nodelay(true).map(|()| stream)
}
