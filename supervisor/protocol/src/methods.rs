//! What all methods share, and those about what a session can reach.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use pinfold_policy::network::Mode;
use pinfold_policy::os_text::OsText;
use pinfold_policy::profile::LayerSource;
use pinfold_policy::{Cpus, Limits, Refusal, Size, Span};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::declare;

/// The parameters of a method.
pub trait Method: Serialize + DeserializeOwned {
    const NAME: &str;
    const MANNER: CallFlags;
    type Reply: Serialize + DeserializeOwned;
}

/// The flags that a call to a method must have.
#[derive(Clone, Copy, Debug)]
pub struct CallFlags {
    /// After the reply, the connection carries [frames](crate::frame).
    pub upgrade: bool,
    /// There are several replies.
    pub more: bool,
}

impl CallFlags {
    pub(crate) const PLAIN: Self = Self { upgrade: false, more: false };
}

declare! {
    Hello -> Greeting;
    Publish -> Published;
    Why -> Verdict;
    TrustProject -> Trusted;
    Diagnose -> Diagnosis;
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Context {
    pub directory: OsText,
    pub environment: BTreeMap<OsText, OsText>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workspace: Option<OsText>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scratch: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub profile: Option<OsText>,
    /// Where `profile` is to be read from. Only the worker sets it, for a resumed conversation.
    #[serde(skip)]
    pub profile_sources: Vec<LayerSource>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub with: Vec<OsText>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub read: Vec<OsText>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub write: Vec<OsText>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub env: Vec<OsText>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub secret_env: Vec<OsText>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub network: Option<Mode>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allow_host: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub publish: Vec<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub allow_reduced: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unattended: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<Size>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pids: Option<NonZeroU32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpus: Option<Cpus>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Span>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub manifest: Option<OsText>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub simulate: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub review: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub learn: bool,
    /// With none, the profile decides.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checkpoints: Option<bool>,
}

impl Options {
    pub fn limits(&self) -> Limits {
        Limits { memory: self.memory, pids: self.pids, cpus: self.cpus, timeout: self.timeout }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Hello {
    pub protocol: u32,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Greeting {
    pub protocol: u32,
    pub version: String,
    /// The worker's process id. An older worker gives none.
    pub pid: Option<i32>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Publish {
    pub context: Option<Context>,
    pub port: String,
    pub session: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Published {
    pub session: String,
    pub addresses: Vec<String>,
    pub notices: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TrustProject {
    pub context: Option<Context>,
    pub workspace: Option<OsText>,
    #[serde(default)]
    pub revoke: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Trusted {
    pub path: OsText,
    /// `None` if trust was revoked.
    pub sha256: Option<String>,
    /// The keys that apply only with trust.
    pub loosens: Vec<String>,
    pub notices: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Diagnose {
    pub context: Option<Context>,
    /// Check the installed Claude too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub claude: bool,
    /// Try each promise and some everyday work, and give only those checks.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub self_test: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Diagnosis {
    pub version: String,
    pub daemon: bool,
    pub policy_sha256: Option<String>,
    pub checks: Vec<Check>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Check {
    pub id: String,
    pub ok: bool,
    /// Without it, no session starts with all of its confinement.
    pub essential: bool,
    pub finding: String,
    pub fix: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Why {
    pub context: Option<Context>,
    #[serde(default)]
    pub options: Options,
    pub subject: OsText,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Verdict {
    pub subject: String,
    pub allowed: bool,
    /// For a path that is allowed: `read` or `write`.
    pub access: Option<String>,
    pub reason: String,
    /// The option that would allow it, or allow more.
    pub fix: Option<String>,
}

/// The errors of this interface, and those of Varlink's own that a worker gives.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "error", content = "parameters")]
pub enum Failure {
    #[serde(rename = "io.pinfold.Sessions.Refused")]
    Refused(Refusal),
    #[serde(rename = "io.pinfold.Sessions.CannotExecute")]
    CannotExecute { status: u8, cause: String, fix: String },
    #[serde(rename = "io.pinfold.Sessions.NoSuchSession")]
    NoSuchSession(Refusal),
    #[serde(rename = "org.varlink.service.ExpectedMore")]
    ExpectedMore {},
    #[serde(rename = "org.varlink.service.InterfaceNotFound")]
    InterfaceNotFound { interface: String },
    #[serde(rename = "org.varlink.service.MethodNotFound")]
    MethodNotFound { method: String },
    #[serde(rename = "org.varlink.service.InvalidParameter")]
    InvalidParameter { parameter: String },
    /// The worker died with the call in hand. No worker sends this.
    #[serde(skip)]
    Unanswered,
}

/// The exit status when pinfold refused or failed, as opposed to the command.
pub const REFUSED: u8 = 125;

impl Failure {
    /// In words for the user.
    pub fn into_refusal(self) -> Refusal {
        match self {
            Self::Refused(refusal) | Self::NoSuchSession(refusal) => refusal,
            Self::CannotExecute { cause, fix, .. } => Refusal { cause, fix },
            Self::Unanswered => Refusal::new("the worker died before it had answered", "try again"),
            other => {
                Refusal::new(format!("the worker answered {other:?}"), "check that it is pinfold's")
            }
        }
    }

    pub fn status(&self) -> u8 {
        match self {
            Self::CannotExecute { status, .. } => *status,
            _ => REFUSED,
        }
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}
