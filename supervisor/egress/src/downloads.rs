//! Which requests to a package registry get the user's login: those that download, and no others.
//!
//! The worker follows no redirect. The client does, with a new request that is judged by itself.

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::header::{self, HeaderValue};
use hyper::{Method, Request};
use percent_encoding::percent_decode_str;
use pinfold_policy::registries::{Login, RegistryKind, STAND_IN};

use crate::denial::Denial;

/// npm, pnpm and Yarn post the list of what they install to these.
const AUDITS: [&str; 3] = [
    "/-/npm/v1/security/advisories/bulk",
    "/-/npm/v1/security/audits",
    "/-/npm/v1/security/audits/quick",
];

/// A registry may keep files with these endings elsewhere on its host than its index.
const PACKAGES: [&str; 6] = [".tgz", ".whl", ".whl.metadata", ".crate", "/download", ".gem"];

/// A git server has archives too, so outside the prefix they count only under one of [`ARCHIVE_PLACES`].
const ARCHIVES: [&str; 2] = [".tar.gz", ".zip"];
const ARCHIVE_PLACES: [&str; 3] = ["/pypi/", "/packages/", "/+f/"];

/// Bundler's requests end with one of these, or with `/info/NAME`.
const OF_GEMS: [&str; 6] =
    ["/versions", "/names", "/api/v1/dependencies", "specs.4.8.gz", ".gemspec.rz", ".gem"];

/// With one of these, some servers take a request for one of another method or path.
pub(crate) const OVERRIDES: [&str; 5] = [
    "x-http-method",
    "x-http-method-override",
    "x-method-override",
    "x-original-url",
    "x-rewrite-url",
];

/// The user's logins to the registries at one host and port.
#[derive(Clone, Default)]
pub struct Downloads {
    pub logins: Vec<Login>,
}

impl Downloads {
    /// Puts the login in a download. For a request that would change the registry, returns what to
    /// say if the server rejects it.
    pub(crate) fn authorize<Body>(
        &self,
        request: &mut Request<Body>,
    ) -> Result<Option<Denial>, Denial> {
        let given = request.headers().get(header::AUTHORIZATION);
        // The user gave the session this one on purpose, as with `--secret-env`.
        if given.is_some_and(|given| !is_placeholder(given)) {
            return Ok(None);
        }
        request.headers_mut().remove(header::AUTHORIZATION);
        let path = request.uri().path().to_owned();
        let Some(login) = self.login_for(&path) else { return Ok(None) };
        if !is_download(login, request) {
            return Ok(Some(Denial::forbidden(format!(
                "the login in {} is used only for downloads, and not for {} {path:.200}. The user can \
                 do that outside the session",
                login.named_in,
                request.method()
            ))));
        }
        let mut value = HeaderValue::try_from(&login.authorization).map_err(|_| {
            Denial::unreachable(format!("the login in {} has control characters", login.named_in))
        })?;
        value.set_sensitive(true);
        for name in OVERRIDES {
            request.headers_mut().remove(name);
        }
        request.headers_mut().insert(header::AUTHORIZATION, value);
        Ok(None)
    }

    /// What to tell the user if the server rejects the login that `request` has been given.
    pub(crate) fn about_a_rejection<Body>(&self, request: &Request<Body>) -> Option<String> {
        let sent = request.headers().get(header::AUTHORIZATION)?;
        let Login { destination, named_in, .. } =
            self.logins.iter().find(|it| *sent == it.authorization)?;
        Some(format!(
            "{destination} rejected the login in {named_in}\n  a session has the login that you had at its start, so restart it once you have a new one"
        ))
    }

    /// The login with the longest prefix of `path`, or for a package's file, with the nearest.
    fn login_for(&self, path: &str) -> Option<&Login> {
        if path.contains(';') {
            return None;
        }
        // Of several that are as good, `max_by_key` gives the last, and the first that was found should win.
        let logins = || self.logins.iter().rev();
        let within = logins().filter(|login| covers(login, path));
        let shared = |login: &&Login| {
            login.prefix.split('/').zip(path.split('/')).take_while(|(a, b)| a == b).count()
        };
        within.max_by_key(|login| login.prefix.len()).or_else(|| {
            let others = logins().filter(|login| login.kind != RegistryKind::Gems);
            others.filter(|_| is_a_package(path) && !may_traverse(path)).max_by_key(shared)
        })
    }
}

/// Whether a server may resolve `path` to one with another start.
pub(crate) fn may_traverse(path: &str) -> bool {
    let lower = path.to_ascii_lowercase();
    lower.split('/').any(|part| {
        // npm writes a scoped package as `@scope%2fname`.
        let is_scoped = part.starts_with('@') || part.starts_with("%40");
        part.splitn(if is_scoped { 2 } else { 1 }, "%2f").any(|name| {
            name.starts_with("..")
                || name == "."
                || ["%2e", "%2f", "%5c", "%25", "\\"].iter().any(|escape| name.contains(escape))
        })
    })
}

fn covers(login: &Login, path: &str) -> bool {
    if login.kind != RegistryKind::Gems {
        return is_under(&login.prefix, path);
    }
    // Bundler keeps a URL in capitals, so its case is lost. `info/refs` is git's.
    let path = path.to_ascii_lowercase();
    let is_info = path.rsplit('/').nth(1) == Some("info") && !path.ends_with("/refs");
    is_under(&login.prefix, &path) && (is_info || ends_with_any(&path, &OF_GEMS))
}

/// The prefix is the user's own, and may have escapes, as GitLab's `group%2Fproject` does. Clients respell those.
fn is_under(prefix: &str, path: &str) -> bool {
    let mut parts = path.splitn(prefix.split('/').count() + 1, '/');
    let is_next = |own: &str| {
        parts.next().is_some_and(|part| percent_decode_str(part).eq(percent_decode_str(own)))
    };
    prefix.split('/').all(is_next) && parts.next().is_some_and(|rest| !may_traverse(rest))
}

fn is_a_package(path: &str) -> bool {
    ends_with_any(path, &PACKAGES)
        || (ends_with_any(path, &ARCHIVES) && ARCHIVE_PLACES.iter().any(|it| path.contains(it)))
}

fn is_download<Body>(login: &Login, request: &Request<Body>) -> bool {
    let path = request.uri().path();
    let has_override = request.uri().query().is_some_and(|query| query.contains("_method"));
    if has_override || request.headers().contains_key(header::UPGRADE) || lists_logins(path) {
        return false;
    }
    match *request.method() {
        Method::GET | Method::HEAD => true,
        Method::POST => login.kind == RegistryKind::Npm && ends_with_any(path, &AUDITS),
        _ => false,
    }
}

/// At these paths, well-known servers answer with the account's tokens, whichever tool's login asks.
fn lists_logins(path: &str) -> bool {
    // A server may ignore case, escapes and doubled slashes.
    let parts = path.split('/').filter(|part| !part.is_empty());
    let parts: Vec<String> =
        parts.map(|part| percent_decode_str(part).decode_utf8_lossy().to_lowercase()).collect();
    let path = format!("/{}/", parts.join("/"));
    let asks_for_a_scope = parts.iter().nth_back(1).is_some_and(|part| part == "auth");
    path.contains("/-/npm/v1/tokens")
        || path.contains("/api/security/")
        || path.ends_with("/api/npm/auth/")
        || (path.contains("/api/npm/") && asks_for_a_scope)
}

/// Whether a header holds a stand-in, or what a tool makes of a variable that is not set.
fn is_placeholder(value: &HeaderValue) -> bool {
    let text = String::from_utf8_lossy(value.as_bytes());
    let credential = text.split_once(' ').map_or(&*text, |(_, credential)| credential.trim());
    let decoded = BASE64_STANDARD.decode(credential).unwrap_or_default();
    [credential, &String::from_utf8_lossy(&decoded)]
        .iter()
        .any(|text| text.contains(STAND_IN) || text.contains("${"))
        || ["", "Bearer", "undefined"].contains(&credential)
}

fn ends_with_any(path: &str, endings: &[&str]) -> bool {
    endings.iter().any(|ending| path.ends_with(ending))
}

#[cfg(test)]
mod tests {
    use pinfold_policy::network::Destination;

    use super::*;

    /// The `Authorization` that the server would get.
    fn sent(line: &str, given: Option<&str>) -> String {
        let login = |prefix: &str, kind, authorization: &str| Login {
            destination: Destination::parse("example.com", 443).unwrap(),
            tls: true,
            prefix: prefix.into(),
            kind,
            authorization: authorization.into(),
            secrets: Vec::new(),
            named_in: "a file".into(),
        };
        let logins = vec![
            login("/api/npm/a", RegistryKind::Npm, "npm"),
            login("/api/npm/a/inner", RegistryKind::Npm, "inner"),
            login("/python/b", RegistryKind::Files, "pip"),
            login("/projects/group%2fname", RegistryKind::Files, "gitlab"),
            login("", RegistryKind::Gems, "gems"),
        ];
        let (method, path) = line.split_once(' ').unwrap();
        let mut request = Request::builder().method(method).uri(path).body(()).unwrap();
        request.headers_mut().extend(given.map(|it| (header::AUTHORIZATION, it.parse().unwrap())));
        Downloads { logins }.authorize(&mut request).unwrap();
        let sent = request.headers().get(header::AUTHORIZATION);
        sent.map_or("", |value| value.to_str().unwrap()).into()
    }

    #[test]
    fn only_a_download_gets_a_login_and_it_is_the_nearest() {
        for (line, expected) in [
            ("GET /api/npm/a/@scope%2fname", "npm"),
            ("HEAD /api/npm/a/inner/name", "inner"),
            ("GET /api/npm/a/auth/-/auth-1.0.0.tgz", "npm"),
            ("POST /api/npm/a/-/npm/v1/security/advisories/bulk", "npm"),
            ("GET /python/0123/pypi/name-1.0.tar.gz", "pip"),
            ("GET /Team/info/rake", "gems"),
            ("GET /projects/group%2Fname/simple/", "gitlab"),
            ("GET /projects/group%2Fname/..%2Fother/simple/", ""),
            ("GET /projects/group/name/simple/", ""),
            ("PUT /api/npm/a/name", ""),
            ("DELETE /api/npm/a/name/-/name-1.0.0.tgz", ""),
            ("TRACE /api/npm/a/name", ""),
            ("POST /python/b/-/npm/v1/security/audits", ""),
            ("POST /api/npm/a/name;/-/npm/v1/security/audits", ""),
            ("GET /api/npm/a/name?_method=DELETE", ""),
            ("GET /api/npm/a/-/npm/v1/tokens", ""),
            ("GET /api/npm/a/auth/scope", ""),
            ("GET /api/npm/a/%61uth//scope", ""),
            ("GET /api/npm/a/auth/@scope%2fname", ""),
            ("GET /api/npm/a/-/NPM/v1/%74okens", ""),
            ("GET /python/b/api/npm/a/auth/name.tgz", ""),
            ("GET /api/npm/ab/name", ""),
            ("GET /api/npm/a/../../user", ""),
            ("GET /api/npm/a/@a%2f..%2f..%2fuser", ""),
            ("GET /team/source/archive/main.tar.gz", ""),
            ("GET /team/source/info/refs", ""),
        ] {
            assert_eq!(sent(line, None), expected, "{line}");
        }
    }

    #[test]
    fn a_placeholder_is_replaced_and_a_sessions_own_credential_is_kept() {
        let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("me:{STAND_IN}")));
        for given in [STAND_IN, &basic, "Bearer ${NPM_TOKEN}", "Bearer"] {
            assert_eq!(sent("GET /api/npm/a/name", Some(given)), "npm", "{given}");
            assert_eq!(sent("PUT /api/npm/a/name", Some(given)), "", "{given}");
        }
        assert_eq!(sent("PUT /api/npm/a/name", Some("Bearer own")), "Bearer own");
    }
}
