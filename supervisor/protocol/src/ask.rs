//! How `pinfold ask`, in a session, asks the worker for a path or a host.
//!
//! The request and the answer are each one line of JSON. A request is withdrawn if its connection closes.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use pinfold_policy::os_text::OsText;
use serde::{Deserialize, Serialize};

/// In the session's own network.
pub const ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 61_083);

/// A reason has at most so many characters, so that the whole question fits on a screen.
pub const LONGEST_REASON: usize = 300;

pub const LARGEST_REQUEST: u64 = 32 << 10;

#[derive(Debug, Serialize, Deserialize)]
pub struct Ask {
    #[serde(flatten)]
    pub subject: Subject,
    pub reason: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    Host(String),
    /// Each path is absolute.
    Read(OsText),
    Write(OsText),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Verdict {
    pub granted: bool,
    /// What the asker is told.
    pub text: String,
}
