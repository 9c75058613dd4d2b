//! A route: a host whose requests get a real credential in place of the session's stand-in.

use std::sync::Arc;

use hyper::header::HeaderMap;
use pinfold_policy::network::Destination;

use crate::credential::{BoundKey, HeaderFormat, Secret};
use crate::downloads::{Downloads, may_traverse};

#[derive(Clone)]
pub struct Swap {
    pub header: String,
    pub stand_in: String,
    pub secret: Arc<dyn Secret>,
}

#[derive(Clone)]
pub struct Route {
    pub destination: Destination,
    /// Each is a whole path, or the start of some followed by `*`.
    pub paths: Vec<String>,
    /// Whole paths whose refusal is not reported.
    pub quiet_paths: Vec<String>,
    /// Where requests go, if not to `destination` itself.
    pub upstream: Option<Upstream>,
    pub swaps: Vec<Swap>,
    /// Whether it is the model's API, which taint does not close.
    pub is_model: bool,
    /// It is set for an open route, which has no `paths` and no `swaps`. Such a route allows nothing, and once
    /// its host is allowed, it passes every request.
    pub downloads: Option<Downloads>,
    pub keys: Vec<BoundKey>,
    pub tls: bool,
    /// The client's certificates and key, in PEM.
    pub identity: Option<Arc<dyn Secret>>,
    /// Further authorities, in PEM, that may vouch for this host.
    pub authorities: Arc<[u8]>,
}

/// A base URL.
#[derive(Clone, Debug)]
pub struct Upstream {
    pub(crate) destination: Destination,
    pub(crate) tls: bool,
    pub(crate) prefix: String,
    /// The start of a path that `prefix` takes the place of.
    pub(crate) replaced: String,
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
        let tls = url.scheme() == "https";
        let replaced = replaced.trim_end_matches('/').into();
        Ok(Self { destination: Destination { host, port }, tls, prefix, replaced })
    }
}

impl Route {
    /// A route that lists nothing yet.
    pub fn to(destination: Destination) -> Self {
        Self {
            destination,
            paths: Vec::new(),
            quiet_paths: Vec::new(),
            upstream: None,
            swaps: Vec::new(),
            is_model: false,
            downloads: None,
            keys: Vec::new(),
            tls: true,
            identity: None,
            authorities: Arc::default(),
        }
    }

    /// An open route that has no credential yet.
    pub fn open(destination: Destination, tls: bool) -> Self {
        Self { downloads: Some(Downloads::default()), tls, ..Self::to(destination) }
    }

    pub(crate) fn serves(&self, destination: &Destination) -> bool {
        self.destination == *destination
    }

    pub(crate) fn upstream_or_host(&self) -> Upstream {
        self.upstream.clone().unwrap_or_else(|| Upstream {
            destination: self.destination.clone(),
            tls: true,
            prefix: String::new(),
            replaced: String::new(),
        })
    }

    pub(crate) fn lists(&self, path: &str) -> bool {
        is_listed(&self.paths, path)
    }
}

pub(crate) fn is_listed(paths: &[String], path: &str) -> bool {
    paths.iter().any(|listed| match listed.strip_suffix('*') {
        Some("/") => path.starts_with('/'),
        Some(start) => path.starts_with(start) && !may_traverse(path),
        None => listed == path,
    })
}

impl Swap {
    pub(crate) fn found_in(&self, headers: &HeaderMap) -> Option<HeaderFormat> {
        HeaderFormat::of(headers.get(&self.header)?.to_str().ok()?, &self.stand_in)
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine};

    use super::*;

    #[test]
    fn a_stand_in_is_swapped_only_where_it_is_the_whole_credential() {
        let basic = |login: &str| format!("Basic {}", BASE64_STANDARD.encode(login));
        let swapped =
            |value: &str| HeaderFormat::of(value, "fake").map(|format| format.with("real"));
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
    fn a_path_cannot_traverse_out_of_those_listed() {
        let paths = vec!["/v1/m".into(), "/e/*".into()];
        let route = Route { paths, ..Route::to(Destination::parse("a.test", 443).unwrap()) };
        assert!(route.lists("/e/@scope%2fname") && !route.lists("/e/@scope%2f..%2f..%2fx"));
        assert!(route.lists("/v1/m") && route.lists("/e/x/y.z"));
        for path in
            ["/v1/m/x", "/v1/mx", "/e/../v1/keys", "/e/%2E%2E/x", "/e/..;/x", "/e/a%2fb", "//v1/m"]
        {
            assert!(!route.lists(path), "{path}");
        }
    }
}
