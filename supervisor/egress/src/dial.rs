//! Connecting outwards: resolve once, check the address, and dial that very address.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use hyper::header::HeaderValue;
use hyper_util::client::proxy::matcher::Intercept;
use pinfold_policy::network::{Destination, Host, Permit};
use pinfold_sys::lock;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use crate::denial::Denial;
use crate::limits::{BlockingPool, STEP_TIMEOUT};
use crate::proxies::Proxies;
use crate::refusals::Refusals;

/// How long one address has to itself before the next is tried too, as in RFC 8305.
const HEAD_START: Duration = Duration::from_millis(250);

/// This is long enough for a burst of connections, and short enough to follow a change of network.
const REMEMBER_FOR: Duration = Duration::from_secs(2);
const MOST_REMEMBERED: usize = 256;

const PROBE_AFTER: Duration = Duration::from_secs(60);

const LARGEST_PROXY_ANSWER: usize = 16 << 10;

pub(crate) struct Dialer {
    proxies: Proxies,
    threads: BlockingPool,
    resolved: Mutex<HashMap<Host, (Instant, Vec<IpAddr>)>>,
}

/// What a connection is for. A proxy takes plain HTTP as requests, and often refuses to tunnel it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Tunnel,
    /// A tunnel for a program that, outside, would not have used the proxy.
    Captured,
    PlainHttp,
}

pub(crate) struct Dialed {
    pub(crate) stream: TcpStream,
    /// Set if the other end is a proxy that expects whole URLs, with its login if it has one.
    pub(crate) proxy: Option<Option<HeaderValue>>,
}

impl Dialer {
    pub(crate) fn new(proxies: Proxies, threads: BlockingPool) -> Self {
        Self { proxies, threads, resolved: Mutex::default() }
    }

    /// With no `permit`, the destination is the caller's own choice, and may be anywhere.
    pub(crate) async fn dial(
        &self,
        destination: &Destination,
        permit: Option<&Permit>,
        purpose: Purpose,
        refusals: &Mutex<Refusals>,
    ) -> Result<Dialed, Denial> {
        let failed =
            |error: io::Error| Denial::unreachable(format!("cannot reach {destination}: {error}"));
        let is_plain = purpose == Purpose::PlainHttp;
        // A proxy's refusal of a plain request looks like any answer, so only a route gets the fallback for one.
        let proxy = self.proxies.for_destination(destination, is_plain);
        let proxy = proxy.filter(|proxy| !(proxy.is_a_fallback && is_plain && permit.is_some()));
        // Behind a proxy, the names of the internet often do not resolve at all.
        let found = match self.resolve(&destination.host).await {
            Err(_)
                if proxy.is_some()
                    && (!is_internal(&destination.host)
                        || permit.is_none_or(Permit::may_be_private)) =>
            {
                Vec::new()
            }
            found => found.map_err(failed)?,
        };
        let (admitted, too_near): (Vec<IpAddr>, Vec<IpAddr>) =
            found.into_iter().partition(|&address| permit.is_none_or(|p| p.admits(address)));
        // A proxy would choose among the addresses itself.
        if let Some(&address) = too_near.first().filter(|_| admitted.is_empty() || proxy.is_some())
        {
            let rule = lock(refusals).too_near(destination, address);
            return Err(Denial::forbidden(format!(
                "{destination} is at {address}, which is not a public address. To allow it, the user \
                 can run this in another terminal: pinfold allow {rule}"
            )));
        }
        // Proxies commonly refuse such ports, and ssh or a database's client goes round them.
        let may_go_direct =
            purpose == Purpose::Captured && destination.port != 443 && !admitted.is_empty();
        if let Some(proxy) = proxy {
            let would_go_direct = proxy.is_a_fallback && permit.is_some() && !admitted.is_empty();
            match self.through(&proxy.intercept, destination, purpose).await {
                Err(_) if may_go_direct || would_go_direct => {}
                dialed => return dialed.map_err(failed),
            }
        }
        Ok(Dialed {
            stream: connect(admitted, destination.port).await.map_err(failed)?,
            proxy: None,
        })
    }

    async fn resolve(&self, host: &Host) -> io::Result<Vec<IpAddr>> {
        let literal = host.addresses();
        if !literal.is_empty() {
            return Ok(literal);
        }
        if let Some((when, found)) = lock(&self.resolved).get(host)
            && when.elapsed() < REMEMBER_FOR
        {
            return Ok(found.clone());
        }
        // The system's resolver knows of VPNs, `/etc/hosts` and changes of network.
        let name = host.to_string();
        let found = self.threads.run(move || (name, 0).to_socket_addrs()).await?;
        let found: Vec<IpAddr> = found.map(|address| address.ip()).collect();
        let mut resolved = lock(&self.resolved);
        if resolved.len() >= MOST_REMEMBERED {
            resolved.clear();
        }
        resolved.insert(host.clone(), (Instant::now(), found.clone()));
        Ok(found)
    }

    async fn through(
        &self,
        proxy: &Intercept,
        destination: &Destination,
        purpose: Purpose,
    ) -> io::Result<Dialed> {
        let url = proxy.uri();
        let host =
            url.host().filter(|_| url.scheme_str() == Some("http")).and_then(|h| h.parse().ok());
        let host = host.ok_or_else(|| io::Error::other("pinfold can use only an http:// proxy"))?;
        let reached =
            async { connect(self.resolve(&host).await?, url.port_u16().unwrap_or(80)).await };
        let mut stream = reached
            .await
            .map_err(|error| io::Error::other(format!("the proxy {host}: {error}")))?;
        if purpose == Purpose::PlainHttp {
            return Ok(Dialed { stream, proxy: Some(proxy.basic_auth().cloned()) });
        }

        let mut request =
            format!("CONNECT {destination} HTTP/1.1\r\nHost: {destination}\r\n").into_bytes();
        if let Some(login) = proxy.basic_auth() {
            request.extend([b"Proxy-Authorization: ", login.as_bytes(), b"\r\n"].concat());
        }
        stream.write_all(&[&request[..], b"\r\n"].concat()).await?;
        // It is read byte by byte, since what follows the head belongs to the tunnel.
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") && head.len() < LARGEST_PROXY_ANSWER {
            head.push(tokio::time::timeout(STEP_TIMEOUT, stream.read_u8()).await??);
        }
        match head.split(|&byte| byte == b' ').nth(1).and_then(|status| status.get(..3)) {
            Some([b'2', ..]) => Ok(Dialed { stream, proxy: None }),
            status => {
                let status = status.unwrap_or_default().escape_ascii();
                Err(io::Error::other(format!("the proxy {host} answered {status}")))
            }
        }
    }
}

/// Whether it is a name that a proxy could only find on its own network.
fn is_internal(host: &Host) -> bool {
    let name = host.to_string();
    name.rsplit_once('.').is_none_or(|(_, last)| {
        ["arpa", "corp", "home", "internal", "lan", "local", "localhost"].contains(&last)
    })
}

/// Connects to the first of `addresses` to answer.
async fn connect(addresses: Vec<IpAddr>, port: u16) -> io::Result<TcpStream> {
    let attempt = move |address: IpAddr| async move {
        let stream =
            tokio::time::timeout(STEP_TIMEOUT, TcpStream::connect(SocketAddr::new(address, port)))
                .await??;
        // The session's own probes stop at loopback, so only ours can notice a change of network.
        rustix::net::sockopt::set_socket_keepalive(&stream, true)?;
        rustix::net::sockopt::set_tcp_keepidle(&stream, PROBE_AFTER)?;
        stream.set_nodelay(true).map(|()| stream)
    };
    let mut waiting = addresses.into_iter();
    let mut attempts = JoinSet::new();
    let mut failure = io::Error::from(io::ErrorKind::HostUnreachable);
    loop {
        attempts.extend(waiting.next().map(attempt));
        match tokio::time::timeout(HEAD_START, attempts.join_next()).await {
            Ok(None) => return Err(failure),
            Ok(Some(ended)) => match ended? {
                Ok(stream) => return Ok(stream),
                Err(error) => failure = error,
            },
            Err(_) => {}
        }
    }
}
