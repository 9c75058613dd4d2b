//! A registry's credential, in the form in which its tool would send it.

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use pinfold_policy::network::Destination;
use pinfold_policy::registries::{Login, RegistryKind};
use url::Url;

#[derive(Clone)]
pub(crate) struct Credential {
    authorization: String,
    secrets: Vec<String>,
}

impl Credential {
    /// The token is the whole header, as cargo sends it.
    pub(crate) fn bare(token: &str) -> Self {
        Self { authorization: token.into(), secrets: vec![token.into()] }
    }

    pub(crate) fn bearer(token: &str) -> Self {
        Self { authorization: format!("Bearer {token}"), secrets: vec![token.into()] }
    }

    pub(crate) fn basic(user: &str, password: &str) -> Self {
        let encoded = BASE64_STANDARD.encode(format!("{user}:{password}"));
        // With no password, the user's name is the token.
        let secret = if password.is_empty() { user } else { password };
        Self { authorization: format!("Basic {encoded}"), secrets: vec![secret.into(), encoded] }
    }

    /// Reads `USER:PASSWORD` in Base64.
    pub(crate) fn encoded(login: &str) -> Self {
        let decoded = from_base64(login).unwrap_or_default();
        let password = decoded.split_once(':').map(|(_, password)| password.into());
        let secrets = password.into_iter().chain([login.into()]).collect();
        Self { authorization: format!("Basic {login}"), secrets }
    }

    /// Reads `USER` or `USER:PASSWORD`, escaped as in a URL.
    pub(crate) fn escaped(login: &str) -> Self {
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let [user, password] =
            [user, password].map(|it| percent_decode_str(it).decode_utf8_lossy());
        Self::basic(&user, &password)
    }

    pub(crate) fn in_url(url: &Url) -> Option<Self> {
        let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        (login != ":").then(|| Self::escaped(&login))
    }

    /// Makes it the login for the registry at `url`.
    pub(crate) fn at(self, url: &Url, kind: RegistryKind, named_in: &str) -> Option<Login> {
        let host = url.host_str()?.parse().ok()?;
        let path = url.path().trim_end_matches('/');
        // A Python index keeps its files beside its `simple`.
        let prefix = path.strip_suffix("/simple").or(path.strip_suffix("/+simple")).unwrap_or(path);
        Some(Login {
            destination: Destination { host, port: url.port_or_known_default()? },
            tls: url.scheme() != "http",
            prefix: prefix.into(),
            kind,
            authorization: self.authorization,
            secrets: self.secrets,
            named_in: named_in.into(),
        })
    }
}

pub(crate) fn from_base64(text: &str) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(text).ok()?).ok()
}
