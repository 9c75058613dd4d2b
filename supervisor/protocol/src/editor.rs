//! Where the agent of a session finds its user's editor, with the worker in between.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

/// In the session's own network.
pub const ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 61_084);
