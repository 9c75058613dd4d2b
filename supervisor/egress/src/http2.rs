//! HTTP/2 with no TLS, from a client that knows beforehand that its server speaks it, as gRPC's do.
//!
//! One connection carries many requests, and each names a site. So the worker is a server to the client and
//! a client to the server, and passes only the requests for the host that was allowed.

use std::io;
use std::sync::Arc;

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::client::conn::http2::SendRequest;
use hyper::header;
use hyper::service::service_fn;
use hyper::{Method, Request};
use hyper_util::rt::TokioIo;
use pinfold_policy::network::{Destination, Permit};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::net::TcpStream;

use crate::denial::Denial;
use crate::dial::Purpose;
use crate::http::{Response, Stream};
use crate::limits::STEP_TIMEOUT;
use crate::quarantine::TrackedConnection;
use crate::session_network::SessionNetwork;

/// The first line of a client's preface: RFC 9113, section 3.4.
const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n";

const LARGEST_HEAD: u32 = 64 << 10;

type Tracked = Option<Arc<TrackedConnection>>;

/// It runs hyper's tasks, so that they end with the session.
#[derive(Clone)]
struct Executor(Arc<SessionNetwork>);

impl<Task: Future<Output: Send> + Send + 'static> hyper::rt::Executor<Task> for Executor {
    fn execute(&self, task: Task) {
        self.0.spawn(task);
    }
}

/// Reads into `seen` for as long as it could be the start of the preface.
pub(crate) async fn begins(client: &mut (impl AsyncRead + Unpin), seen: &mut Vec<u8>) -> bool {
    while seen.len() < PREFACE.len() && PREFACE.starts_with(seen) {
        if !matches!(tokio::time::timeout(STEP_TIMEOUT, client.read_buf(seen)).await, Ok(Ok(1..))) {
            return false;
        }
    }
    seen.starts_with(PREFACE)
}

/// Like [`serve`], where the server has not been dialled yet.
pub(crate) async fn dial_and_serve(
    session: &Arc<SessionNetwork>,
    client: impl Stream,
    destination: Destination,
    permit: Permit,
) -> io::Result<()> {
    let dialed = async {
        let server = session.dial(&destination, Some(&permit), Purpose::Captured).await?.stream;
        session.observer.note_connection(&destination, false);
        session.track(&destination, &server).map(|tracked| (server, tracked))
    };
    let (server, tracked) = dialed.await.map_err(|denial| io::Error::other(denial.text))?;
    serve(session, client, destination, server, tracked).await
}

pub(crate) async fn serve(
    session: &Arc<SessionNetwork>,
    client: impl Stream,
    destination: Destination,
    server: TcpStream,
    tracked: Tracked,
) -> io::Result<()> {
    let executor = Executor(session.clone());
    let handshake = hyper::client::conn::http2::handshake(executor.clone(), TokioIo::new(server));
    let (sender, upstream) = handshake.await.map_err(io::Error::other)?;
    let service = service_fn(move |request| {
        let forwarded = forward(request, destination.clone(), sender.clone(), tracked.clone());
        async { io::Result::Ok(forwarded.await.unwrap_or_else(Response::from)) }
    });
    let mut builder = hyper::server::conn::http2::Builder::new(executor);
    builder.auto_date_header(false).max_header_list_size(LARGEST_HEAD);
    let mut downstream = std::pin::pin!(builder.serve_connection(TokioIo::new(client), service));
    tokio::select! {
        ended = &mut downstream => return ended.map_err(io::Error::other),
        _ = upstream => {}
    }
    // The server has gone, and the client is told to connect again.
    downstream.as_mut().graceful_shutdown();
    downstream.await.map_err(io::Error::other)
}

async fn forward(
    request: Request<Incoming>,
    destination: Destination,
    mut sender: SendRequest<Incoming>,
    tracked: Tracked,
) -> Result<Response, Denial> {
    let is_the_host =
        |text: &str| Destination::parse(text, 80).is_ok_and(|named| named.host == destination.host);
    let mut headers = request.headers().get_all(header::HOST).iter();
    if !request.uri().authority().is_some_and(|authority| is_the_host(authority.as_str()))
        || !headers.all(|host| host.to_str().is_ok_and(is_the_host))
        || request.method() == Method::CONNECT
    {
        return Err(Denial::forbidden(format!("this connection is for {destination} alone")));
    }
    let response = sender.send_request(request).await;
    let response =
        response.map_err(|error| Denial::unreachable(format!("{destination}: {error}")))?;
    if let Some(tracked) = tracked {
        tracked.on_reply()?;
    }
    Ok(response.map(BodyExt::boxed))
}
