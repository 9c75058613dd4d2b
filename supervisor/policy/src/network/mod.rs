//! Hosts, the rules that allow them, and the one decision behind every way out.

mod address;
mod decide;
mod host;
mod range;
mod rule;

use std::net::Ipv4Addr;

pub use address::Class;
pub use decide::{Network, Permit};
pub use host::{Destination, Host, HostName};
pub use range::PrivateRange;
pub use rule::{HostRule, Mode};

/// Inside a session, names resolve to addresses of this network, which RFC 2544 keeps off the
/// internet. The worker listens on them.
pub const CAPTURE_ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);
pub const CAPTURE_MASK: Ipv4Addr = Ipv4Addr::new(255, 254, 0, 0);
