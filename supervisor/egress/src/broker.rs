//! The credential broker: a session sends a stand-in, and its route's host receives the real thing.

use std::io;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};

use hyper::header::{HeaderName, HeaderValue};
use hyper::{Method, Request, StatusCode};
use pinfold_policy::network::{Destination, Host, HostName};

use crate::gate::{Denial, PATIENCE};
use crate::http::{self, Body, Forwarder, Response, Stream, Target};
use crate::{authority, lock};

/// Whatever a session puts in these is dropped, unless it is a stand-in. With a key of its own, it
/// could send the project to an account that someone else reads.
const CREDENTIAL_HEADERS: [&str; 3] = ["authorization", "cookie", "x-api-key"];

/// A real credential.
pub trait Secret: Send + Sync {
    /// Its value, if that needs no waiting.
    fn at_hand(&self) -> Option<String>;

    /// Its value, renewed if it has expired or is the one that was `rejected`. May block.
    fn fetch(&self, rejected: Option<&str>) -> io::Result<String>;
}

impl Secret for String {
    fn at_hand(&self) -> Option<String> {
        Some(self.clone())
    }

    fn fetch(&self, _: Option<&str>) -> io::Result<String> {
        Ok(self.clone())
    }
}

#[derive(Clone)]
pub struct Swap {
    pub header: String,
    pub stand_in: String,
    pub secret: Arc<dyn Secret>,
}

#[derive(Clone)]
pub struct Route {
    pub host: HostName,
    /// Each is a whole path, or the start of some followed by `*`.
    pub paths: Vec<String>,
    /// Where requests go, if not to `host` itself.
    pub upstream: Option<Upstream>,
    pub swaps: Vec<Swap>,
    /// Whether it is the model's API, which taint does not close.
    pub is_model: bool,
}

/// A base URL.
#[derive(Clone, Debug)]
pub struct Upstream {
    destination: Destination,
    tls: bool,
    prefix: String,
    /// The start of a path that `prefix` takes the place of.
    replaced: String,
}

impl Upstream {
    pub fn destination(&self) -> &Destination {
        &self.destination
    }

    /// The error never repeats the URL, which may hold a password.
    pub fn parse(text: &str, replaced: &str) -> Result<Self, &'static str> {
        const EXPECTED: &str = "it is not an http:// or https:// URL";
        let url = url::Url::parse(text.trim()).map_err(|_| EXPECTED)?;
        if !url.username().is_empty() || url.query().is_some() {
            return Err("it has a login or a query");
        }
        let host = url.host_str().and_then(|host| host.parse().ok());
        let (host, port) = (host.zip(url.port_or_known_default()))
            .filter(|_| matches!(url.scheme(), "http" | "https"))
            .ok_or(EXPECTED)?;
        let prefix = url.path().trim_end_matches('/').into();
        let (tls, replaced) = (url.scheme() == "https", replaced.trim_end_matches('/').into());
        Ok(Self { destination: Destination { host, port }, tls, prefix, replaced })
    }
}

impl Route {
    /// Ends the client's TLS, and forwards each of its requests.
    pub(crate) async fn serve(
        self: Arc<Self>,
        forwarder: Arc<Forwarder>,
        client: impl Stream,
    ) -> io::Result<()> {
        let handshake = authority::acceptor(&self.host)?.accept(client);
        let client = tokio::time::timeout(PATIENCE, handshake).await??;
        http::serve(client, move |request| {
            let (route, forwarder) = (self.clone(), forwarder.clone());
            async move { route.forward(&forwarder, request).await }
        })
        .await;
        Ok(())
    }

    pub(crate) async fn forward(
        &self,
        forwarder: &Forwarder,
        mut request: Request<Body>,
    ) -> Result<Response, Denial> {
        // TRACE would send the real credential back.
        if !self.lists(request.uri().path())
            || [Method::TRACE, Method::CONNECT].contains(request.method())
        {
            let (method, path, host) = (request.method(), request.uri().path(), &self.host);
            lock(&forwarder.gate.refusals).witness(format!("{host}{path:.200}"));
            return Err(Denial::forbidden(format!(
                "the profile's route for {host} does not list {method} {path}"
            )));
        }
        let presented: Vec<_> =
            self.swaps.iter().filter_map(|swap| Some((swap, swap.found_in(&request)?))).collect();
        for name in self.swaps.iter().map(|swap| swap.header.as_str()).chain(CREDENTIAL_HEADERS) {
            request.headers_mut().remove(name);
        }
        let mut used = Vec::new();
        for (swap, form) in presented {
            let (secret, unavailable) = (swap.secret.clone(), "the credential is not available");
            let real = match secret.at_hand() {
                Some(real) => Ok(real),
                None => forwarder.gate.await_secret(move || secret.fetch(None)).await,
            };
            let real =
                real.map_err(|error| Denial::unreachable(format!("{unavailable}: {error}")))?;
            let name = HeaderName::try_from(&swap.header).map_err(Denial::unreachable)?;
            let mut value = HeaderValue::try_from(form.with(&real)).map_err(|_| {
                Denial::unreachable(format!("{unavailable}: it has control characters"))
            })?;
            value.set_sensitive(true);
            request.headers_mut().insert(name, value);
            used.push((swap.secret.clone(), real));
        }

        let own = Destination { host: Host::Name(self.host.clone()), port: 443 };
        let own = Upstream { destination: own, tls: true, prefix: "".into(), replaced: "".into() };
        let Upstream { destination, tls, prefix, replaced } =
            self.upstream.as_ref().unwrap_or(&own);
        let path = http::path_of(&request);
        let rest = path.strip_prefix(replaced).filter(|rest| rest.starts_with('/'));
        let path = format!("{prefix}{}", rest.unwrap_or(&path));
        let gate = &forwarder.gate;
        let interceptor = gate.interceptor.as_ref().filter(|_| self.is_model);
        let mut treatment = interceptor
            .map(|interceptor| interceptor.treatment(request.uri().path()))
            .unwrap_or_default();
        // The rest are settings and telemetry, which come at any time.
        if self.is_model
            && request.method() == Method::POST
            && !request.uri().path().starts_with("/api/")
        {
            gate.quarantine.iter().for_each(|quarantine| quarantine.seal());
        }
        let target = Target {
            destination: destination.clone(),
            permit: None,
            tls: *tls,
            is_model: self.is_model,
        };
        let _turn = treatment.turn(gate).await;
        let response = forwarder.send(treatment.before(request).await?, &path, &target).await?;
        if response.status() == StatusCode::UNAUTHORIZED {
            // Renewed before the client hears of it, so that its retry succeeds.
            for (secret, real) in used {
                let _ = forwarder.gate.await_secret(move || secret.fetch(Some(&real))).await;
            }
        }
        treatment.after(response).await
    }

    pub(crate) fn lists(&self, path: &str) -> bool {
        // A server may resolve these, and so reach a path that is not listed.
        let lower = path.to_ascii_lowercase();
        let wanders = lower.split('/').any(|part| part.starts_with("..") || part == ".")
            || ["%2e", "%2f", "%5c", "%25", "\\"].iter().any(|escape| lower.contains(escape));
        self.paths.iter().any(|listed| match listed.strip_suffix('*') {
            Some("/") => path.starts_with('/'),
            Some(start) => path.starts_with(start) && !wanders,
            None => listed == path,
        })
    }
}

/// How a header carries a credential.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Form {
    /// After a prefix such as `Bearer `, which may be empty.
    Plain(String),
    /// In `Basic`, between these two parts of `USER:PASSWORD`.
    Basic(String, String),
}

impl Form {
    pub(crate) fn with(&self, real: &str) -> String {
        match self {
            Self::Plain(prefix) => format!("{prefix}{real}"),
            Self::Basic(before, after) => {
                format!("Basic {}", BASE64_STANDARD.encode(format!("{before}{real}{after}")))
            }
        }
    }

    /// The stand-in must be the whole credential, so that no other can travel beside it.
    pub(crate) fn of(value: &str, stand_in: &str) -> Option<Self> {
        let (scheme, credential) = value.split_once(' ').unwrap_or(("", value));
        if credential == stand_in && scheme.bytes().all(|byte| byte.is_ascii_alphabetic()) {
            return Some(Self::Plain(value.strip_suffix(stand_in)?.into()));
        }
        let login = BASE64_STANDARD
            .decode(credential)
            .ok()
            .filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
        match str::from_utf8(&login).ok()?.split_once(':')? {
            (user, "" | "x-oauth-basic") if user == stand_in => {
                Some(Self::Basic(String::new(), ":x-oauth-basic".into()))
            }
            // A name that is long enough to be a token may be taken for one.
            (user, password) if password == stand_in && user.len() < 32 => {
                Some(Self::Basic(format!("{user}:"), String::new()))
            }
            _ => None,
        }
    }
}

impl Swap {
    fn found_in(&self, request: &Request<Body>) -> Option<Form> {
        Form::of(request.headers().get(&self.header)?.to_str().ok()?, &self.stand_in)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stand_in_is_swapped_only_where_it_is_the_whole_credential() {
        let basic = |login: &str| format!("Basic {}", BASE64_STANDARD.encode(login));
        let swapped = |value: &str| Form::of(value, "fake").map(|form| form.with("real"));
        assert_eq!(swapped("fake").as_deref(), Some("real"));
        assert_eq!(swapped("Bearer fake").as_deref(), Some("Bearer real"));
        assert_eq!(swapped(&basic("git:fake")), Some(basic("git:real")));
        for foreign in
            ["other", "Bearer other", "Bearer other, fake", "other,x fake", &basic("fake:other")]
        {
            assert_eq!(swapped(foreign), None, "{foreign}");
        }
    }

    #[test]
    fn a_path_cannot_wander_out_of_those_listed() {
        let (host, paths) =
            ("a.test".to_owned().try_into().unwrap(), vec!["/v1/m".into(), "/e/*".into()]);
        let route = Route { host, paths, upstream: None, swaps: Vec::new(), is_model: false };
        assert!(route.lists("/v1/m") && route.lists("/e/x/y.z"));
        for path in
            ["/v1/m/x", "/v1/mx", "/e/../v1/keys", "/e/%2E%2E/x", "/e/..;/x", "/e/a%2fb", "//v1/m"]
        {
            assert!(!route.lists(path), "{path}");
        }
    }
}
