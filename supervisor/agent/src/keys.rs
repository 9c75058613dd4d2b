//! The credentials of an agent's MCP servers. Each stays outside, and is bound to its server's hosts.

use std::ffi::OsString;

use pinfold_policy::Variables;
use pinfold_policy::network::Destination;

use crate::Login;

pub struct ServerKey {
    pub endpoints: Vec<Endpoint>,
    pub source: KeySource,
}

#[derive(Clone, PartialEq)]
pub struct Endpoint {
    pub destination: Destination,
    pub tls: bool,
}

pub enum KeySource {
    /// A local server has the stand-in in a variable.
    Variable { stand_in: String, value: String },
    /// A remote server's headers, for these paths alone.
    Headers {
        /// The agent sends it as its `Authorization`. There is none if the definition is not ours to change.
        stand_in: Option<String>,
        paths: Vec<String>,
        fixed: Vec<(String, String)>,
        /// It prints further headers, as a JSON object.
        helper: Option<(Vec<OsString>, Variables)>,
        login: Option<Box<Login>>,
    },
}

impl Endpoint {
    /// `None` unless it is an `http` or `https` URL.
    pub fn of(url: &url::Url) -> Option<Self> {
        let host = url.host_str()?.parse().ok()?;
        let destination = Destination { host, port: url.port_or_known_default()? };
        let tls = url.scheme() == "https";
        (tls || url.scheme() == "http").then_some(Self { destination, tls })
    }
}
