//! Connecting outwards: resolve once, check the address, and dial that very address.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Mutex;
use std::time::Duration;

use hyper::header::HeaderValue;
use pinfold_policy::network::{Destination, Host, Permit};
use pinfold_sys::lock;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use crate::denial::Denial;
use crate::limits::STEP_TIMEOUT;
use crate::lookups::{Lookups, SILENCE};
use crate::proxies::{Proxies, Proxy};
use crate::refusals::Refusals;

/// How long one address has to itself before the next is tried too, as in RFC 8305.
const HEAD_START: Duration = Duration::from_millis(250);

/// When the network is down every host fails alike, and a few of them show the cause.
const MOST_FAILURES: usize = 4;

const PROBE_AFTER: Duration = Duration::from_secs(60);

const LARGEST_PROXY_ANSWER: usize = 16 << 10;

pub(crate) struct Dialer {
    proxies: Proxies,
    lookups: Lookups,
    /// These have threads of their own, so that a proxy is not kept waiting by the names that it alone can resolve.
    lookups_of_proxies: Lookups,
    /// Why allowed hosts could not be reached, where the client does not show that. Only the last attempt counts.
    failures: Mutex<BTreeMap<Destination, String>>,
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
    pub(crate) fn new(proxies: Proxies) -> Self {
        Self {
            proxies,
            lookups: Lookups::new(),
            lookups_of_proxies: Lookups::new(),
            failures: Mutex::default(),
        }
    }

    pub(crate) fn note_failure(&self, destination: &Destination, denial: &Denial) {
        let mut failures = lock(&self.failures);
        if failures.len() < MOST_FAILURES {
            failures
                .insert(destination.clone(), denial.text.trim_start_matches("pinfold: ").into());
        }
    }

    pub(crate) fn failures(&self) -> Vec<String> {
        lock(&self.failures).values().cloned().collect()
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
        lock(&self.failures).remove(destination);
        let is_plain = purpose == Purpose::PlainHttp;
        // A proxy's refusal of a plain request looks like any answer, so only a route gets the fallback for one.
        let proxy = self.proxies.for_destination(destination, is_plain);
        let proxy = proxy.filter(|proxy| !(proxy.is_a_fallback && is_plain && permit.is_some()));
        let too_near = |address: IpAddr| {
            let rule = lock(refusals).too_near(destination, address);
            Denial::forbidden(format!(
                "{destination} is at {address}, which is not a public address. To allow it, the user \
                 can run this in another terminal: pinfold allow {rule}"
            ))
        };
        let is_admitted = |address: &IpAddr| permit.is_none_or(|permit| permit.admits(*address));
        let mut proxys_failure = None;
        if let Some(proxy) = proxy {
            if let Some(permit) = permit {
                let found = self.resolve_behind_a_proxy(&destination.host, permit).await;
                // The proxy would choose among the addresses itself.
                if let Some(&near) = found.map_err(failed)?.iter().find(|it| !is_admitted(it)) {
                    return Err(too_near(near));
                }
            }
            // Outside, these clients would not have asked the proxy.
            let may_go_direct =
                purpose == Purpose::Captured || (proxy.is_a_fallback && permit.is_some());
            match self.through(&proxy, destination, purpose).await {
                Err(error) if may_go_direct => proxys_failure = Some(error),
                // Few clients show more of a failed CONNECT than its status.
                dialed => {
                    return dialed
                        .map_err(failed)
                        .inspect_err(|it| self.note_failure(destination, it));
                }
            }
        }
        let failed = |error: io::Error| match &proxys_failure {
            Some(first) => failed(io::Error::other(format!("{first}, and without it: {error}"))),
            None => failed(error),
        };
        let found = self.lookups.resolve(&destination.host).await.map_err(failed)?;
        let (admitted, near): (Vec<IpAddr>, Vec<IpAddr>) = found.into_iter().partition(is_admitted);
        if let Some(&address) = near.first().filter(|_| admitted.is_empty()) {
            return Err(too_near(address));
        }
        let stream = connect(admitted, destination.port).await.map_err(failed)?;
        Ok(Dialed { stream, proxy: None })
    }

    /// The names of the internet often do not resolve there at all, so they may have no address.
    async fn resolve_behind_a_proxy(
        &self,
        host: &Host,
        permit: &Permit,
    ) -> io::Result<Vec<IpAddr>> {
        if permit.may_be_private() {
            return Ok(self.lookups.resolve_if_known(host, SILENCE).await);
        }
        // Only the answer keeps this rule from the intranet, so it is awaited however slow it is.
        if is_internal(host) {
            return self.lookups.resolve(host).await;
        }
        Ok(self.lookups.resolve_if_known(host, Duration::MAX).await)
    }

    async fn through(
        &self,
        proxy: &Proxy,
        destination: &Destination,
        purpose: Purpose,
    ) -> io::Result<Dialed> {
        let url = proxy.url.as_ref().map_err(|why| io::Error::other(*why))?;
        let Destination { host, port } = &url.address;
        let reached = async { connect(self.lookups_of_proxies.resolve(host).await?, *port).await };
        let mut stream = reached
            .await
            .map_err(|error| io::Error::other(format!("the proxy {host}: {error}")))?;
        if purpose == Purpose::PlainHttp {
            return Ok(Dialed { stream, proxy: Some(url.login.clone()) });
        }

        let mut request =
            format!("CONNECT {destination} HTTP/1.1\r\nHost: {destination}\r\n").into_bytes();
        if let Some(login) = &url.login {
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
