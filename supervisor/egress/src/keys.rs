//! Credentials that work only at one host, and only once that host is allowed, such as an MCP server's.

use http_body_util::BodyExt;
use hyper::body::Body as _;
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::{Method, Request, StatusCode};

use crate::credential::{BoundKey, HeaderFormat, HeaderSource, Headers};
use crate::denial::Denial;
use crate::forwarder::{Forwarder, Target};
use crate::http::{self, Body, Response};
use crate::session_network::SessionNetwork;

/// A request of at most this size is sent again if its login is rejected and then renewed.
const LARGEST_RETRY: u64 = 1 << 20;

/// How the headers end in which services take a key. A server may repeat any other in its answer, as it does
/// `Idempotency-Key`.
const KEY_HEADER_ENDINGS: [&str; 10] = [
    "access-token",
    "api-key",
    "api-token",
    "apikey",
    "auth-key",
    "auth-token",
    "figma-token",
    "private-token",
    "subscription-key",
    "subscription-token",
];

/// What a request is to get.
#[derive(Default)]
pub(crate) struct Claim {
    fixed: Headers,
    renewed: Vec<HeaderSource>,
}

impl Claim {
    /// Takes the stand-ins for `keys` out of the request. `None` if it asks for none of them.
    pub(crate) fn take<B>(
        keys: &[BoundKey],
        request: &mut Request<B>,
    ) -> Result<Option<Self>, Denial> {
        if crate::http::is_trace(request) || request.method() == Method::CONNECT {
            return Ok(None);
        }
        let mut claim: Option<Self> = None;
        for key in keys {
            match key {
                BoundKey::InPlace { stand_in, value } => {
                    let swapped = swap_in_place(stand_in, value, request)?;
                    if !swapped.is_empty() {
                        claim.get_or_insert_default().fixed.extend(swapped);
                    }
                }
                BoundKey::Added { stand_in, paths, fixed, renewed } => {
                    if claim.is_none() && asks_for(stand_in.as_deref(), paths, request)? {
                        request.headers_mut().remove(header::AUTHORIZATION);
                        claim = Some(Self { fixed: fixed.clone(), renewed: renewed.clone() });
                    }
                }
            }
        }
        Ok(claim)
    }

    /// Sends the request with its credentials. No client renews a login that it does not hold, so this does.
    pub(crate) async fn send(
        self,
        forwarder: &Forwarder,
        request: Request<Body>,
        target: &Target,
    ) -> Result<Response, Denial> {
        let session = &forwarder.session;
        let path = http::path_of(&request);
        let (mut head, body) = request.into_parts();
        for name in crate::downloads::OVERRIDES {
            head.headers.remove(name);
        }
        let used = self.fetch(session, &[]).await?;
        self.insert(&used, &mut head.headers)?;
        if used.is_empty() || body.size_hint().exact().is_none_or(|size| size > LARGEST_RETRY) {
            return forwarder.send(Request::from_parts(head, body), &path, target).await;
        }

        let body = body.collect().await.map_err(Denial::malformed)?.to_bytes();
        let first = Request::from_parts(head.clone(), http::whole(body.clone()));
        let response = forwarder.send(first, &path, target).await?;
        if response.status() != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        match self.fetch(session, &used).await {
            Ok(renewed) if renewed != used => {
                // The connection serves again only once this is gone.
                drop(response);
                self.insert(&renewed, &mut head.headers)?;
                forwarder.send(Request::from_parts(head, http::whole(body)), &path, target).await
            }
            _ => Ok(response),
        }
    }

    /// The value of each secret that expires. `rejected` is empty, or has what the server has just refused.
    async fn fetch(
        &self,
        session: &SessionNetwork,
        rejected: &[String],
    ) -> Result<Vec<String>, Denial> {
        let mut values = Vec::new();
        for (index, source) in self.renewed.iter().enumerate() {
            let secret = source.secret.clone();
            let rejected = rejected.get(index).cloned();
            let fetched = session.secret_threads.run(move || secret.fetch(rejected.as_deref()));
            values.push(fetched.await.map_err(unavailable)?);
        }
        Ok(values)
    }

    fn insert(&self, values: &[String], headers: &mut HeaderMap) -> Result<(), Denial> {
        let mut all = self.fixed.clone();
        for (source, value) in self.renewed.iter().zip(values) {
            let made = (source.headers)(value);
            all.extend(made.ok_or_else(|| unavailable("its command printed no headers"))?);
        }
        for (name, value) in all {
            let name = HeaderName::try_from(name).map_err(unavailable)?;
            let mut value = HeaderValue::try_from(value).map_err(unavailable)?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        Ok(())
    }
}

fn unavailable(why: impl std::fmt::Display) -> Denial {
    Denial::unreachable(format!("the credential is not available: {why}"))
}

/// Returns the headers that had the stand-in, with the real value. Servers repeat URLs and most other headers
/// in their answers, so the value never goes there.
fn swap_in_place<B>(stand_in: &str, real: &str, request: &Request<B>) -> Result<Headers, Denial> {
    if request.uri().to_string().contains(stand_in) {
        return Err(Denial::forbidden(
            "a key in a URL cannot be brokered. The user can export it, and hand it over with --secret-env",
        ));
    }
    let swapped = |(name, value): (&HeaderName, &HeaderValue)| {
        let format = HeaderFormat::of(value.to_str().ok()?, stand_in)?;
        let words = name.as_str().replace('_', "-");
        let is_for_a_key = KEY_HEADER_ENDINGS.iter().any(|ending| words.ends_with(ending));
        let is_in_its_place = name == header::AUTHORIZATION || (is_for_a_key && value == stand_in);
        is_in_its_place.then(|| (name.to_string(), format.with(real)))
    };
    Ok(request.headers().iter().filter_map(swapped).collect())
}

fn asks_for<B>(
    stand_in: Option<&str>,
    paths: &[String],
    request: &Request<B>,
) -> Result<bool, Denial> {
    let path = request.uri().path();
    let whole = format!("{path}?{}", request.uri().query().unwrap_or_default());
    let is_listed = paths.iter().any(|listed| *listed == path || *listed == whole);
    let given = request.headers().get(header::AUTHORIZATION);
    let Some(stand_in) = stand_in else { return Ok(given.is_none() && is_listed) };
    if given.and_then(|given| HeaderFormat::of(given.to_str().ok()?, stand_in)).is_none() {
        return Ok(false);
    }
    is_listed.then_some(true).ok_or_else(|| {
        Denial::forbidden(format!(
            "this credential is for its MCP server's own URL, and not for {:.200}",
            whole.trim_end_matches('?')
        ))
    })
}
