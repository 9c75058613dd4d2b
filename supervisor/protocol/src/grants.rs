//! Letting sessions reach more than they were started with, and taking that back.

use pinfold_policy::os_text::OsText;
use serde::{Deserialize, Serialize};

use crate::{Context, declare};

declare! {
    Allow -> Allowed;
    ListGrants -> Grants;
    Revoke -> Revoked;
}

/// How far a grant reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Extent {
    Session,
    /// Also the project's later sessions.
    Project,
    Everywhere,
}

impl Extent {
    pub fn of(always: bool, everywhere: bool) -> Self {
        match (always, everywhere) {
            (_, true) => Self::Everywhere,
            (true, _) => Self::Project,
            _ => Self::Session,
        }
    }
}

/// It has one of `host`, `read` and `write`.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Allow {
    pub context: Option<Context>,
    /// It takes the place of the context's directory, here and below.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workspace: Option<OsText>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read: Option<OsText>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub write: Option<OsText>,
    pub session: Option<String>,
    pub always: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub everywhere: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Allowed {
    /// The host's rule, or the real path.
    pub rule: String,
    pub sessions: Vec<String>,
    /// The workspace for which it is remembered.
    pub workspace: Option<OsText>,
    pub notices: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ListGrants {
    pub context: Option<Context>,
    pub workspace: Option<OsText>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Grants {
    pub grants: Vec<Granted>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Granted {
    /// The host's rule, or the real path.
    pub id: OsText,
    /// `host`, `read` or `write`.
    pub kind: String,
    pub extent: Extent,
    pub session: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Revoke {
    pub context: Option<Context>,
    pub workspace: Option<OsText>,
    /// A host or a path.
    pub subject: OsText,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Revoked {
    pub grants: Vec<Granted>,
    pub notices: Vec<String>,
}
