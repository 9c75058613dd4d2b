//! The kinds of real credential, and how a header carries one.

use std::io;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use pinfold_policy::secrets::may_be_secret;

/// A real credential.
pub trait Secret: Send + Sync {
    /// Returns its value, if that needs no waiting.
    fn at_hand(&self) -> Option<String>;

    /// Returns its value, renewed if it has expired or is the one that was `rejected`. It may block.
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

/// Each has a name and a value.
pub(crate) type Headers = Vec<(String, String)>;

#[derive(Clone)]
pub enum BoundKey {
    /// The value takes the stand-in's place, in a header that is meant for credentials.
    InPlace { stand_in: String, value: String },
    /// A request for one of the `paths` gets headers. It must have the stand-in as its `Authorization`, or with
    /// no stand-in, have no such header. A path with a `?` also fixes the query, which often holds a scope.
    Added {
        stand_in: Option<String>,
        paths: Vec<String>,
        fixed: Headers,
        renewed: Vec<HeaderSource>,
    },
}

/// A secret that expires, and the headers that its value stands for.
#[derive(Clone)]
pub struct HeaderSource {
    pub secret: Arc<dyn Secret>,
    pub headers: fn(&str) -> Option<Headers>,
}

impl BoundKey {
    /// The values that are known before any request.
    pub fn known_values(&self) -> Vec<String> {
        match self {
            Self::InPlace { value, .. } => vec![value.clone()],
            Self::Added { fixed, .. } => {
                let secret = fixed.iter().filter(|(name, value)| may_be_secret(name, value));
                secret.filter_map(|(_, value)| value.rsplit(' ').next().map(String::from)).collect()
            }
        }
    }
}

/// How a header carries a credential.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum HeaderFormat {
    /// After a prefix such as `Bearer `, which may be empty.
    Plain(String),
    /// In `Basic`, between these two parts of `USER:PASSWORD`.
    Basic(String, String),
}

impl HeaderFormat {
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
            (user, password @ ("" | "x-oauth-basic")) if user == stand_in => {
                Some(Self::Basic(String::new(), format!(":{password}")))
            }
            // A name that is long enough to be a token may be taken for one.
            (user, password) if password == stand_in && (user.len() < 32 || user.contains('@')) => {
                Some(Self::Basic(format!("{user}:"), String::new()))
            }
            _ => None,
        }
    }
}
