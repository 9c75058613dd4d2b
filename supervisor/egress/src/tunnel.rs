//! A connection to one destination, whether it came by CONNECT or by capture.
//!
//! One address often serves many sites, and the client names the one it wants inside the
//! connection. So a TLS name, and the Host of each plain request, must be the one that was allowed.

use std::io::{self, Cursor};
use std::sync::Arc;
use std::time::Duration;

use hyper::header;
use pinfold_policy::network::{Destination, Host, Permit};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::denial::Denial;
use crate::dial::Purpose;
use crate::forwarder::{Forwarder, Target};
use crate::http::{self, Stream};
use crate::limits::STEP_TIMEOUT;
use crate::quarantine::TrackedConnection;
use crate::route::Route;
use crate::session_network::{Admission, SessionNetwork, Slot};
use crate::{broker, http2, relay};

const TLS_HANDSHAKE: u8 = 0x16;

/// A fatal alert: access denied.
pub(crate) const TLS_REFUSAL: [u8; 7] = [0x15, 3, 3, 0, 2, 2, 49];

/// How long the first bytes may look like the start of a request before they are taken for another
/// protocol, whose client may be waiting for an answer.
const UNDECIDED: Duration = Duration::from_millis(200);
const LONGEST_REQUEST_LINE: usize = 64 << 10;

pub(crate) enum Tunnel {
    Brokered(Arc<Route>),
    /// Port 80 of a name. Nothing is dialled until a request comes.
    Web(Destination, Permit),
    Open(Destination, Permit, TcpStream, Option<Arc<TrackedConnection>>),
}

impl Tunnel {
    pub(crate) async fn open(
        session: &SessionNetwork,
        destination: Destination,
        purpose: Purpose,
        slot: &Slot,
    ) -> Result<Self, Denial> {
        Ok(match session.admit(&destination, slot).await? {
            Admission::Brokered(route) => Self::Brokered(route),
            Admission::Direct(permit) if destination.port == 80 && is_named(&destination) => {
                Self::Web(destination, permit)
            }
            Admission::Direct(permit) => {
                let server = session.dial(&destination, Some(&permit), purpose).await?.stream;
                session.observer.note_connection(&destination, false);
                let tracked = session.track(&destination, &server)?;
                Self::Open(destination, permit, server, tracked)
            }
        })
    }

    /// `early` is what has already been read from the client.
    pub(crate) async fn carry(
        self,
        session: Arc<SessionNetwork>,
        mut client: TcpStream,
        mut early: Vec<u8>,
        slot: Slot,
    ) -> io::Result<()> {
        let forwarder = Forwarder::new(session, slot);
        let (destination, permit, mut server, tracked) = match self {
            Self::Brokered(route) => {
                return broker::serve(route, forwarder, rewound(early, client)).await;
            }
            Self::Web(destination, permit) => {
                if http2::begins(&mut client, &mut early).await {
                    let client = rewound(early, client);
                    return http2::dial_and_serve(&forwarder.session, client, destination, permit)
                        .await;
                }
                return serve_web(forwarder, rewound(early, client), destination, permit).await;
            }
            Self::Open(destination, permit, server, tracked) => {
                (destination, permit, server, tracked)
            }
        };
        if is_named(&destination) && early.is_empty() {
            // In neither TLS nor HTTP does the server speak first.
            early.reserve(4096);
            let first = &mut [0];
            tokio::select! {
                read = client.read_buf(&mut early) => drop(read?),
                peeked = server.peek(first) => drop(peeked?),
            }
        }
        if is_named(&destination) && early.first() == Some(&TLS_HANDSHAKE) {
            let name =
                tokio::time::timeout(STEP_TIMEOUT, tls_name(&mut client, &mut early)).await?;
            if !name.is_ok_and(|name| name.is_none_or(|name| name.parse() == Ok(destination.host)))
            {
                return client.write_all(&TLS_REFUSAL).await;
            }
        } else if is_named(&destination) && is_http(&mut client, &mut early).await {
            if http2::begins(&mut client, &mut early).await {
                let client = rewound(early, client);
                return http2::serve(&forwarder.session, client, destination, server, tracked)
                    .await;
            }
            forwarder.adopt(&plain(destination.clone(), permit.clone()), server, tracked).await;
            return serve_web(forwarder, rewound(early, client), destination, permit).await;
        }
        server.write_all(&early).await?;
        let on_reply = || {
            tracked
                .iter()
                .try_for_each(|tracked| tracked.on_reply())
                .map_err(|denial| io::Error::other(denial.text))
        };
        relay::both_ways(client, server, on_reply).await
    }
}

/// A rule that names an address allows whatever is served there.
fn is_named(destination: &Destination) -> bool {
    destination.host.addresses().is_empty()
}

fn rewound(early: Vec<u8>, client: TcpStream) -> impl Stream {
    let (read, write) = client.into_split();
    tokio::io::join(Cursor::new(early).chain(read), write)
}

/// Reads the client's hello into `seen`, and returns the name that it asks for.
pub(crate) async fn tls_name(
    client: &mut (impl AsyncRead + Unpin),
    seen: &mut Vec<u8>,
) -> io::Result<Option<String>> {
    let mut acceptor = rustls::server::Acceptor::default();
    let mut given = 0;
    loop {
        if given == seen.len() && client.read_buf(seen).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        // It refuses a hello over 64 KiB.
        given += acceptor.read_tls(&mut &seen[given..])?;
        if let Some(accepted) = acceptor.accept().map_err(|(error, _)| io::Error::other(error))? {
            return Ok(accepted.client_hello().server_name().map(String::from));
        }
    }
}

/// Reads into `seen` for as long as it could be the start of `METHOD TARGET HTTP/`.
pub(crate) async fn is_http(client: &mut (impl AsyncRead + Unpin), seen: &mut Vec<u8>) -> bool {
    while !seen.is_empty() && seen.len() < LONGEST_REQUEST_LINE {
        let line = seen.trim_ascii_start();
        let method =
            line.iter().take_while(|byte| byte.is_ascii_uppercase() || **byte == b'-').count();
        match (&line[method..], line.iter().position(|&byte| byte == b'\n')) {
            ([b' ', ..], Some(end)) => return line[..end].windows(6).any(|part| part == b" HTTP/"),
            ([] | [b' ', ..], None) => {}
            _ => return false,
        }
        if !matches!(tokio::time::timeout(UNDECIDED, client.read_buf(seen)).await, Ok(Ok(1..))) {
            return false;
        }
    }
    !seen.is_empty()
}

fn plain(destination: Destination, permit: Permit) -> Target {
    Target::other(destination, Some(permit), false)
}

async fn serve_web(
    forwarder: Arc<Forwarder>,
    client: impl Stream,
    destination: Destination,
    permit: Permit,
) -> io::Result<()> {
    let allowed = Arc::new(plain(destination, permit));
    http::serve(client, http::EndOfInput::MayBeAHalfClose, move |request| {
        let forwarder = forwarder.clone();
        let allowed = allowed.clone();
        async move {
            let destination = &allowed.destination;
            let header = request.headers().get(header::HOST).and_then(|host| host.to_str().ok());
            let named = header.into_iter().chain(request.uri().authority().map(|a| a.as_str()));
            let host_of = |text: &str| Destination::parse(text, 80).ok().map(|named| named.host);
            let differs = |named: Option<Host>| named.as_ref() != Some(&destination.host);
            if named.map(host_of).any(differs) || request.method() == hyper::Method::CONNECT {
                return Err(Denial::forbidden(format!(
                    "this connection is for {destination} alone"
                )));
            }
            let path = http::path_of(&request);
            forwarder.send(request, &path, &allowed).await
        }
    })
    .await;
    Ok(())
}
