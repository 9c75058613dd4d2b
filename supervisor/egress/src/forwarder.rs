//! Passing a client's requests upstream, one at a time.

use std::sync::Arc;

use http_body_util::BodyExt;
use hyper::client::conn::http1::SendRequest;
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::{Request, StatusCode};
use hyper_util::rt::TokioIo;
use pinfold_policy::network::{Destination, Permit};
use tokio::sync::Mutex;

use crate::denial::Denial;
use crate::dial::{Dialed, Purpose};
use crate::http::{Body, Response, Stream, is_trace};
use crate::quarantine::TrackedConnection;
use crate::session_network::{SessionNetwork, Slot};

/// Where a request is to go. A connection serves again only for the very same.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Target {
    pub(crate) destination: Destination,
    /// With none, the destination is the caller's own choice, and may be anywhere.
    pub(crate) permit: Option<Permit>,
    pub(crate) tls: bool,
    pub(crate) is_model: bool,
    /// The client's certificates and key, in PEM.
    pub(crate) identity: Option<String>,
}

impl Target {
    /// Any host but the model's.
    pub(crate) fn other(destination: Destination, permit: Option<Permit>, tls: bool) -> Self {
        Self { destination, permit, tls, is_model: false, identity: None }
    }
}

struct Open {
    target: Target,
    sender: SendRequest<Body>,
    proxy: Option<Option<HeaderValue>>,
    tracked: Option<Arc<TrackedConnection>>,
}

/// The upstream side of one client's connection. It is kept for that client's next request.
pub(crate) struct Forwarder {
    pub(crate) session: Arc<SessionNetwork>,
    pub(crate) slot: Slot,
    open: Mutex<Option<Open>>,
}

impl Forwarder {
    pub(crate) fn new(session: Arc<SessionNetwork>, slot: Slot) -> Arc<Self> {
        Arc::new(Self { session, slot, open: Mutex::default() })
    }

    /// Uses a connection that is already made.
    pub(crate) async fn adopt(
        &self,
        target: &Target,
        stream: impl Stream,
        tracked: Option<Arc<TrackedConnection>>,
    ) {
        *self.open.lock().await = self.handshake(target, stream, None, tracked).await.ok();
    }

    /// Sends `request` for `path`, and streams the answer back. The Host header is always the
    /// target's, so a request cannot ask one allowed server for another site that it hosts.
    pub(crate) async fn send(
        &self,
        mut request: Request<Body>,
        path: &str,
        target: &Target,
    ) -> Result<Response, Denial> {
        if !target.is_model {
            self.session.check_quarantine(&target.destination)?;
        }
        let Destination { host, port } = &target.destination;
        let usual_port = if target.tls { 443 } else { 80 };
        let authority =
            if *port == usual_port { host.to_string() } else { format!("{host}:{port}") };
        let upgrade =
            remove_hop_headers(request.headers_mut()).then(|| hyper::upgrade::on(&mut request));
        request.headers_mut().insert(header::HOST, authority.parse().map_err(Denial::malformed)?);

        let mut kept = self.open.lock().await;
        let mut reusable = kept.take().filter(|open| open.target == *target);
        let mut response = loop {
            let is_new = reusable.is_none();
            let mut open = match reusable.take() {
                Some(open) => open,
                None => self.connect(target).await?,
            };
            let uri =
                open.proxy.as_ref().map_or(path.into(), |_| format!("http://{authority}{path}"));
            *request.uri_mut() = uri.parse().map_err(Denial::malformed)?;
            if let Some(Some(login)) = &open.proxy {
                if is_trace(&request) {
                    return Err(Denial::forbidden("TRACE would send the proxy's login back"));
                }
                request.headers_mut().insert(header::PROXY_AUTHORIZATION, login.clone());
            }
            // If the connection has closed, sending fails and gives the request back.
            let _ = open.sender.ready().await;
            match open.sender.try_send_request(request).await {
                Ok(response) => {
                    if let Some(tracked) = &open.tracked {
                        tracked.on_reply()?;
                    }
                    if let Some(Some(_)) = open.proxy {
                        withhold_proxys_error_page(&response)?;
                    }
                    *kept = Some(open);
                    break response;
                }
                // The server closed an idle connection, and none of the request was sent.
                Err(mut error) => match error.take_message().filter(|_| !is_new) {
                    Some(unsent) => request = unsent,
                    None => {
                        return Err(Denial::unreachable(format!(
                            "{authority}: {}",
                            error.into_error()
                        )));
                    }
                },
            }
        };

        remove_hop_headers(response.headers_mut());
        if let Some(client) =
            upgrade.filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS)
        {
            let held = (self.slot.clone(), kept.as_ref().map(|open| open.tracked.clone()));
            let server = hyper::upgrade::on(&mut response);
            self.session.spawn(async move {
                let (Ok(client), Ok(server)) = tokio::join!(client, server) else { return };
                let client = &mut TokioIo::new(client);
                let server = &mut TokioIo::new(server);
                drop((tokio::io::copy_bidirectional(client, server).await, held));
            });
        }
        Ok(response.map(BodyExt::boxed))
    }

    async fn connect(&self, target: &Target) -> Result<Open, Denial> {
        let purpose = if target.tls { Purpose::Tunnel } else { Purpose::PlainHttp };
        let Dialed { stream, proxy } =
            self.session.dial(&target.destination, target.permit.as_ref(), purpose).await?;
        self.session.observer.note_connection(&target.destination, target.is_model);
        let tracked = if target.is_model {
            None
        } else {
            self.session.track(&target.destination, &stream)?
        };
        if target.tls {
            let stream = self
                .session
                .tls
                .secure(stream, &target.destination.host, target.identity.as_deref())
                .await?;
            self.handshake(target, stream, None, tracked).await
        } else {
            self.handshake(target, stream, proxy, tracked).await
        }
    }

    async fn handshake(
        &self,
        target: &Target,
        stream: impl Stream,
        proxy: Option<Option<HeaderValue>>,
        tracked: Option<Arc<TrackedConnection>>,
    ) -> Result<Open, Denial> {
        let mut client = hyper::client::conn::http1::Builder::new();
        let stream = TokioIo::new(stream);
        let handshake = client.preserve_header_case(true).handshake(stream);
        let (sender, connection) = handshake.await.map_err(Denial::unreachable)?;
        let held = tracked.clone();
        self.session.spawn(async move { (connection.with_upgrades().await, held) });
        Ok(Open { target: target.clone(), sender, proxy, tracked })
    }
}

/// A proxy's own page may quote the request, as Squid's do, and the request has the proxy's login.
fn withhold_proxys_error_page<B>(response: &hyper::Response<B>) -> Result<(), Denial> {
    let status = response.status();
    if status == StatusCode::PROXY_AUTHENTICATION_REQUIRED {
        return Err(Denial::unreachable("the user's proxy rejected the login in its URL"));
    }
    let Some(cause) = response.headers().get("x-squid-error") else { return Ok(()) };
    let text = format!("pinfold: the user's proxy answered {}", cause.as_bytes().escape_ascii());
    Err(Denial { status, text })
}

/// Removes what concerns one connection only. Returns whether a WebSocket is asked for: no other
/// upgrade passes, since HTTP/2 would carry requests for other hosts unseen.
fn remove_hop_headers(headers: &mut HeaderMap) -> bool {
    let websocket = headers
        .get(header::UPGRADE)
        .is_some_and(|to| to.as_bytes().eq_ignore_ascii_case(b"websocket"));
    let named = headers.get_all(header::CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let named: Vec<HeaderName> = named
        .flat_map(|list| list.split(','))
        .filter_map(|name| name.trim().parse().ok())
        .collect();
    let always = ["connection", "keep-alive", "proxy-authorization", "proxy-connection", "upgrade"];
    for name in named.into_iter().chain(always.map(HeaderName::from_static)) {
        if name != header::CONTENT_LENGTH && name != header::TRANSFER_ENCODING {
            headers.remove(name);
        }
    }
    if websocket {
        headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
        headers.insert(header::UPGRADE, HeaderValue::from_static("websocket"));
    }
    websocket
}
