//! A session's only way out.
//!
//! The worker listens inside the session's network. A connection arrives in one of three ways: as a
//! request to the `proxy`, as a CONNECT to it, or by `capture` on an address that the `resolver`
//! gave out for a name. All three then pass the one `gate`.

mod authority;
mod broker;
mod capture;
mod dial;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod gate;
mod http;
mod interceptor;
mod linger;
mod proxy;
mod publish;
mod quarantine;
mod refusals;
mod relay;
mod resolver;
mod tunnel;

use std::collections::BTreeSet;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::fd::OwnedFd;
use std::sync::Arc;

pub use authority::authority_certificate;
pub use broker::{Route, Secret, Swap, Upstream};
pub use capture::USUAL_PORTS;
pub use dial::Proxies;
pub use interceptor::{Amendment, Hooks, Interceptor, Meter};
use pinfold_policy::network::{HostRule, Mode, Network};
use pinfold_policy::{Listener, Origin};
use pinfold_sys::lock;
pub use publish::Publication;
pub use quarantine::Quarantine;
pub use refusals::{Refused, Witness};
use rustix::net::SocketType;

use crate::gate::Gate;

/// Just above the ports that the kernel picks by itself.
pub const PROXY: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 61_080);

/// Where the C library asks when it has no `resolv.conf` at all.
pub const RESOLVER: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 53);

const ADDED: Origin = Origin::Option("pinfold allow");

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
    /// For a session that can be tainted.
    pub quarantine: Option<Arc<Quarantine>>,
    pub interceptor: Option<Arc<dyn Interceptor>>,
}

/// Makes a TCP socket in the session's network, IPv6 if asked. It may block.
pub type SocketMaker = Arc<dyn Fn(bool) -> io::Result<OwnedFd> + Send + Sync>;

impl Settings {
    /// What must be listening before the command starts.
    pub fn listeners(&self) -> Vec<Listener> {
        let rules = self.network.rules.iter().filter(|_| self.network.mode != Mode::Off);
        let literal = rules.flat_map(|(rule, _)| capture::literal_addresses(rule));
        let tcp: BTreeSet<SocketAddr> = literal.chain([PROXY]).collect();
        [Listener::Udp(RESOLVER)].into_iter().chain(tcp.into_iter().map(Listener::Tcp)).collect()
    }
}

/// One session's egress. Dropping it closes every listener and connection.
pub struct Egress(Arc<Gate>);

impl Egress {
    /// Serves the sockets that were made for [`Settings::listeners`]. Needs a Tokio runtime.
    pub fn start(
        settings: Settings,
        listeners: Vec<OwnedFd>,
        inside: SocketMaker,
        witness: Witness,
    ) -> io::Result<Self> {
        let egress = Self(Arc::new(Gate::new(settings, inside, witness)));
        for socket in listeners {
            rustix::io::ioctl_fionbio(&socket, true)?;
            if rustix::net::sockopt::socket_type(&socket)? == SocketType::DGRAM {
                resolver::serve(&egress.0, tokio::net::UdpSocket::from_std(socket.into())?);
                continue;
            }
            let listener = tokio::net::TcpListener::from_std(socket.into())?;
            match listener.local_addr()? {
                address if address == PROXY || egress.0.login.is_some() => {
                    proxy::serve(&egress.0, listener)
                }
                address => capture::serve_literal(&egress.0, listener, address),
            }
        }
        Ok(egress)
    }

    pub fn mode(&self) -> Mode {
        lock(&self.0.network).mode
    }

    /// Whether a rule already allows all that `rule` would.
    pub fn allows(&self, rule: &HostRule) -> bool {
        lock(&self.0.network).includes(rule)
    }

    /// Adds a rule. If the session itself listens where the rule needs the worker to, nothing changes.
    pub async fn allow(&self, rule: HostRule) -> io::Result<()> {
        if self.0.login.is_some() {
            lock(&self.0.network).rules.push((rule, ADDED));
            return Ok(());
        }
        capture::add_rule(&self.0, rule).await
    }

    /// The rules that [`Self::allow`] has added.
    pub fn allowed_since(&self) -> Vec<HostRule> {
        let network = lock(&self.0.network);
        let added = network.rules.iter().filter(|(_, origin)| *origin == ADDED);
        added.map(|(rule, _)| rule.clone()).collect()
    }

    /// Relays connections on the host's `listeners` to the same port in the session.
    pub fn publish(&self, listeners: Vec<TcpListener>) -> io::Result<()> {
        listeners.into_iter().try_for_each(|listener| publish::serve(&self.0, listener))
    }

    /// What was refused, and has not been allowed since.
    pub fn refused(&self) -> Vec<Refused> {
        let network = lock(&self.0.network).clone();
        lock(&self.0.refusals).outstanding(&network)
    }

    /// How many lookups, connections and requests were refused.
    pub fn refusal_count(&self) -> u64 {
        lock(&self.0.refusals).count()
    }

    pub fn close(&self) {
        self.0.close();
    }
}

impl Drop for Egress {
    fn drop(&mut self) {
        self.close();
    }
}
