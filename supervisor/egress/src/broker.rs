//! The credential broker: a session sends a stand-in, and its route's host receives the real thing.

use std::io;
use std::sync::Arc;

use hyper::header::{HeaderName, HeaderValue};
use hyper::{Method, Request, StatusCode};
use pinfold_model::Format;
use pinfold_sys::lock;

use crate::credential::Secret;
use crate::denial::Denial;
use crate::downloads::Downloads;
use crate::exchange::Exchange;
use crate::forwarder::{Forwarder, Target};
use crate::http::{self, Body, EndOfInput, Response, Stream};
use crate::keys::Claim;
use crate::limits::STEP_TIMEOUT;
use crate::route::{Route, Upstream};
use crate::session_network::SessionNetwork;

/// Whatever a session puts in these is dropped, unless it is a stand-in. With a key of its own, it
/// could send the project to an account that someone else reads.
const CREDENTIAL_HEADERS: [&str; 3] = ["authorization", "cookie", "x-api-key"];

/// Ends the client's TLS, if the route has that, and forwards each of its requests.
pub(crate) async fn serve(
    route: Arc<Route>,
    forwarder: Arc<Forwarder>,
    client: impl Stream,
) -> io::Result<()> {
    if route.tls {
        let handshake = forwarder.session.handshakes.accept(&route, client);
        let client = tokio::time::timeout(STEP_TIMEOUT, handshake).await??;
        serve_requests(route, forwarder, client).await;
    } else {
        serve_requests(route, forwarder, client).await;
    }
    Ok(())
}

async fn serve_requests(route: Arc<Route>, forwarder: Arc<Forwarder>, client: impl Stream) {
    let end_of_input = if route.tls { EndOfInput::HangsUp } else { EndOfInput::MayBeAHalfClose };
    http::serve(client, end_of_input, move |request| {
        let route = route.clone();
        let forwarder = forwarder.clone();
        async move { forward(&route, &forwarder, request).await }
    })
    .await;
}

pub(crate) async fn forward(
    route: &Route,
    forwarder: &Forwarder,
    mut request: Request<Body>,
) -> Result<Response, Denial> {
    if !route.authorities.is_empty() {
        forwarder.session.tls.trust_for(&route.destination.host, &route.authorities);
    }
    if let Some(downloads) = &route.downloads {
        return forward_any_request(route, downloads, forwarder, request).await;
    }
    let session = &forwarder.session;
    check_listed(route, session, &request)?;
    // Where the route leads elsewhere, a key that is bound to its host must not follow. Nor may a key take a request
    // to the model past the gate and the checkpoints.
    if route.upstream.is_none()
        && !route.is_model
        && let Some(claim) = Claim::take(&route.keys, &mut request)?
    {
        for name in CREDENTIAL_HEADERS {
            request.headers_mut().remove(name);
        }
        let target = Target::other(route.destination.clone(), None, true);
        return claim.send(forwarder, request, &target).await;
    }
    let used = swap_credentials(route, session, &mut request).await?;

    let Upstream { destination, tls, prefix, replaced } = route.upstream_or_host();
    let path = http::path_of(&request);
    let rest = path.strip_prefix(&replaced).filter(|rest| rest.starts_with('/'));
    let path = format!("{prefix}{}", rest.unwrap_or(&path));
    let interceptor = session.interceptor.as_ref().filter(|_| route.is_model);
    let mut hooks =
        interceptor.map(|interceptor| interceptor.hooks(request.uri().path())).unwrap_or_default();
    // The other requests are for settings and telemetry, and come at any time.
    if route.is_model
        && request.method() == Method::POST
        && (!request.uri().path().starts_with("/api/")
            || Format::of(request.uri().path()).is_some())
        && let Some(quarantine) = &session.quarantine
    {
        quarantine.seal();
    }
    let exchange =
        route.is_model.then(|| Exchange::begin(&session.observer, &mut request)).flatten();
    let identity = match route.identity.clone() {
        Some(identity) => Some(session.secret_threads.run(move || identity.fetch(None)).await),
        None => None,
    };
    let identity = identity.transpose().map_err(|error| {
        Denial::unreachable(format!("the client certificate is not available: {error}"))
    })?;
    let target = Target { destination, permit: None, tls, is_model: route.is_model, identity };
    // Only so many whole bodies are held for a session. This one counts until its response comes.
    let _permit = if hooks.holds_a_body() { session.amendments.acquire().await.ok() } else { None };
    let response = forwarder.send(hooks.before(request).await?, &path, &target).await?;
    if response.status() == StatusCode::UNAUTHORIZED {
        // Each is renewed before the client hears of the rejection, so that its retry succeeds.
        for (secret, real) in used {
            // If renewing fails, the client still gets the server's own answer.
            let _ = session.secret_threads.run(move || secret.fetch(Some(&real))).await;
        }
    }
    let response = hooks.after(response).await?;
    Ok(match exchange {
        Some(exchange) => exchange.follow(response).await,
        None => response,
    })
}

/// A download gets the user's login, and a stand-in its key. The host is allowed, so any other request goes on too.
async fn forward_any_request(
    Route { destination, keys, tls, .. }: &Route,
    downloads: &Downloads,
    forwarder: &Forwarder,
    mut request: Request<Body>,
) -> Result<Response, Denial> {
    let session = &forwarder.session;
    // The rule that allowed the host also says how near its address may be.
    let permit = lock(&session.network).decide(destination);
    let permit = permit.ok_or_else(|| {
        Denial::forbidden(format!("{destination} is not allowed in this session"))
    })?;
    if request.method() == Method::CONNECT {
        return Err(Denial::forbidden(format!("this connection is for {destination} alone")));
    }
    let target = Target::other(destination.clone(), Some(permit), *tls);
    if let Some(claim) = Claim::take(keys, &mut request)? {
        return claim.send(forwarder, request, &target).await;
    }
    let if_rejected = downloads.authorize(&mut request)?;
    let about_a_rejection = downloads.about_a_rejection(&request);
    let path = http::path_of(&request);
    let response = forwarder.send(request, &path, &target).await?;
    if let Some(about) = about_a_rejection.filter(|_| response.status() == StatusCode::UNAUTHORIZED)
    {
        lock(&session.rejected_logins).insert(about);
    }
    // npm's registries answer 404 to someone who may not publish.
    let is_rejected = matches!(response.status().as_u16(), 401 | 403 | 404);
    if_rejected.filter(|_| is_rejected).map_or(Ok(response), Err)
}

fn check_listed(
    route: &Route,
    session: &SessionNetwork,
    request: &Request<Body>,
) -> Result<(), Denial> {
    let method = request.method();
    let path = request.uri().path();
    if route.lists(path) && !http::is_trace(request) && method != Method::CONNECT {
        return Ok(());
    }
    let host = &route.destination.host;
    if !route.quiet_paths.iter().any(|quiet| quiet == path) {
        lock(&session.refusals).report(format!("{host}{path:.200}"));
    }
    Err(Denial::forbidden(format!("the profile's route for {host} does not list {method} {path}")))
}

/// Replaces each stand-in, and drops every other credential. Returns the secrets and values used.
async fn swap_credentials(
    route: &Route,
    session: &SessionNetwork,
    request: &mut Request<Body>,
) -> Result<Vec<(Arc<dyn Secret>, String)>, Denial> {
    let unavailable = "the credential is not available";
    let presented: Vec<_> = route
        .swaps
        .iter()
        .filter_map(|swap| Some((swap, swap.found_in(request.headers())?)))
        .collect();
    for name in route.swaps.iter().map(|swap| swap.header.as_str()).chain(CREDENTIAL_HEADERS) {
        request.headers_mut().remove(name);
    }
    let mut used = Vec::new();
    for (swap, format) in presented {
        let secret = swap.secret.clone();
        let real = match secret.at_hand() {
            Some(real) => Ok(real),
            None => session.secret_threads.run(move || secret.fetch(None)).await,
        };
        let real = real.map_err(|error| Denial::unreachable(format!("{unavailable}: {error}")))?;
        let name = HeaderName::try_from(&swap.header).map_err(Denial::unreachable)?;
        let mut value = HeaderValue::try_from(format.with(&real)).map_err(|_| {
            Denial::unreachable(format!("{unavailable}: it has control characters"))
        })?;
        value.set_sensitive(true);
        request.headers_mut().insert(name, value);
        used.push((swap.secret.clone(), real));
    }

    Ok(used)
}
