//! One line of an allowlist.

use std::fmt::{self, Display};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::host::split_port;
use super::{Host, HostName};
use crate::printable;

/// The modes are in order, with the strictest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Off,
    Allowlist,
    Public,
}

impl Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Off => "off",
            Self::Allowlist => "allowlist",
            Self::Public => "public",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Hosts {
    Exactly(Host),
    /// Every name under this one, but not itself.
    Under(HostName),
}

/// `HOST`, `HOST:PORT`, `*.DOMAIN` or `*.DOMAIN:PORT`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct HostRule {
    pub(super) hosts: Hosts,
    pub(super) port: Option<u16>,
}

impl FromStr for HostRule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        // `url::Url` cannot do this split: it needs a scheme, and it drops a scheme's default port,
        // which here narrows the rule. The host itself is read by `url::Host`.
        let (scheme, rest) = text.split_once("://").unwrap_or(("", text));
        let (authority, path) = rest.split_once(['/', '?', '#']).unwrap_or((rest, ""));
        let (host, port) = split_port(authority.rsplit('@').next().unwrap_or(authority))?;
        let port = match scheme.to_ascii_lowercase().as_str() {
            "" | "http" | "https" => port,
            "ssh" => port.or(Some(22)),
            "git" => port.or(Some(9418)),
            _ if port.is_some() => port,
            _ => return Err(format!("give the port too: write {}:PORT", printable(host))),
        };
        let hosts = match host.strip_prefix("*.") {
            Some(parent) => Hosts::Under(parent.to_owned().try_into()?),
            None if host == "*" => {
                return Err("for every host, use the network mode `public`".into());
            }
            None if host.starts_with('.') => {
                return Err(format!("for the names under it, write *{}", printable(host)));
            }
            None => Hosts::Exactly(host.parse()?),
        };
        let rule = Self { hosts, port };
        if path.is_empty() {
            Ok(rule)
        } else {
            Err(format!("a rule allows a whole host, never a path or a range: write {rule}"))
        }
    }
}

impl TryFrom<String> for HostRule {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<HostRule> for String {
    fn from(rule: HostRule) -> Self {
        rule.to_string()
    }
}

impl Display for HostRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.hosts {
            Hosts::Exactly(host) => write!(f, "{host}")?,
            Hosts::Under(parent) => write!(f, "*.{parent}")?,
        }
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}
