//! The proxy that `HTTP_PROXY` and `HTTPS_PROXY` name.

use std::sync::Arc;

use hyper::header::{HeaderValue, PROXY_AUTHENTICATE, PROXY_AUTHORIZATION};
use hyper::{Method, Request, StatusCode};
use hyper_util::rt::TokioIo;
use pinfold_policy::network::Destination;
use tokio::net::{TcpListener, TcpStream};

use crate::broker;
use crate::denial::Denial;
use crate::dial::Purpose;
use crate::forwarder::{Forwarder, Target};
use crate::http::{self, Body, Response};
use crate::session_network::{Admission, SessionNetwork};
use crate::tunnel::Tunnel;

pub(crate) fn serve(session: &Arc<SessionNetwork>, listener: TcpListener) {
    session.accept(listener, |session, client, slot| {
        let forwarder = Forwarder::new(session, slot);
        http::serve(client, http::EndOfInput::MayBeAHalfClose, move |request| {
            handle(forwarder.clone(), request)
        })
    });
}

/// Every request is decided by itself, whatever came before it on the connection.
pub(crate) async fn handle(
    forwarder: Arc<Forwarder>,
    request: Request<Body>,
) -> Result<Response, Denial> {
    let given = request.headers().get(PROXY_AUTHORIZATION);
    if forwarder
        .session
        .login
        .as_ref()
        .is_some_and(|login| given.is_none_or(|given| given != login))
    {
        let text = "pinfold: this proxy is one session's own".into();
        let mut response =
            Response::from(Denial { status: StatusCode::PROXY_AUTHENTICATION_REQUIRED, text });
        response
            .headers_mut()
            .insert(PROXY_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"pinfold\""));
        return Ok(response);
    }
    let uri = request.uri();
    let authority = uri.authority().map(|authority| authority.as_str()).unwrap_or_default();
    let tls = uri.scheme_str() != Some("http");
    if authority.is_empty() || !matches!(uri.scheme_str(), None | Some("http" | "https")) {
        return Err(Denial::malformed("this is a proxy; ask it for an http:// URL, or to CONNECT"));
    }
    let destination = Destination::parse(authority, if tls { 443 } else { 80 });
    let destination = destination.map_err(Denial::malformed)?;
    if request.method() == Method::CONNECT {
        return connect(forwarder, request, destination).await;
    }
    match forwarder.session.admit(&destination, &forwarder.slot).await? {
        Admission::Brokered(route) => broker::forward(&route, &forwarder, request).await,
        Admission::Direct(permit) => {
            let target = Target::other(destination, Some(permit), tls);
            let path = http::path_of(&request);
            forwarder.send(request, &path, &target).await
        }
    }
}

async fn connect(
    forwarder: Arc<Forwarder>,
    request: Request<Body>,
    destination: Destination,
) -> Result<Response, Denial> {
    let session = forwarder.session.clone();
    let slot = forwarder.slot.clone();
    let tunnel = Tunnel::open(&session, destination, Purpose::Tunnel, &slot).await?;
    forwarder.session.spawn(async move {
        let upgraded = hyper::upgrade::on(request).await.ok()?;
        let client = upgraded.downcast::<TokioIo<TcpStream>>().ok()?;
        tunnel.carry(session, client.io.into_inner(), client.read_buf.into(), slot).await.ok()
    });
    Ok(Response::new(http::whole("")))
}
