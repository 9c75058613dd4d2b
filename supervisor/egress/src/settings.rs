//! What a session's egress is started with, and where it listens.

use std::collections::BTreeSet;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::sync::Arc;

use pinfold_policy::network::{HostRule, Mode, Network};
use pinfold_policy::{Listener, Origin};
use tokio::sync::mpsc;

use crate::interceptor::Interceptor;
use crate::observer::Observer;
use crate::proxies::Proxies;
use crate::quarantine::Quarantine;
use crate::route::Route;
use crate::waiting::WaitingConnection;

/// Its port is just above the ports that the kernel picks by itself.
pub const PROXY: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 61_080);

/// The C library asks here when it has no `resolv.conf` at all.
pub const RESOLVER: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 53);

/// This marks the rules that were added while the session ran.
pub(crate) const ADDED: Origin = Origin::Option("pinfold allow");

#[derive(Clone)]
pub struct Settings {
    pub network: Network,
    pub routes: Vec<Route>,
    pub proxies: Proxies,
    /// The authorities, in PEM, that the worker trusts when it speaks TLS for a route.
    pub trusted: Vec<u8>,
    /// For a session on the host's network: the `USER:PASSWORD` that keeps others from its proxy,
    /// which is then all that it has.
    pub login: Option<String>,
    /// It is set for a session that can be tainted.
    pub quarantine: Option<Arc<Quarantine>>,
    pub interceptor: Option<Arc<dyn Interceptor>>,
    pub observer: Arc<Observer>,
    /// It gets each connection that a further rule could allow. There are never more than the session may have.
    pub waiting: mpsc::UnboundedSender<WaitingConnection>,
}

/// Makes a TCP socket in the session's network, IPv6 if asked. It may block.
pub type SocketMaker = Arc<dyn Fn(bool) -> io::Result<OwnedFd> + Send + Sync>;

impl Settings {
    /// What must be listening before the command starts.
    pub fn listeners(&self) -> Vec<Listener> {
        let rules = self.network.rules.iter().filter(|_| self.network.mode != Mode::Off);
        let literal = rules.flat_map(|(rule, _)| literal_addresses(rule));
        let tcp: BTreeSet<SocketAddr> = literal.chain([PROXY]).collect();
        [Listener::Udp(RESOLVER)].into_iter().chain(tcp.into_iter().map(Listener::Tcp)).collect()
    }
}

/// Returns where to listen for a rule that names an address. Of IPv6, only loopback exists inside.
pub(crate) fn literal_addresses(rule: &HostRule) -> Vec<SocketAddr> {
    let possible = |address: &IpAddr| match address {
        IpAddr::V4(v4) => !v4.is_unspecified() && !v4.is_multicast() && !v4.is_broadcast(),
        IpAddr::V6(v6) => *v6 == Ipv6Addr::LOCALHOST,
    };
    let addresses = rule.addresses().into_iter().filter(possible);
    addresses
        .flat_map(|address| rule.ports().into_iter().map(move |port| (address, port).into()))
        .collect()
}
