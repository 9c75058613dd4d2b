//! A session's only way out.
//!
//! The worker listens inside the session's network. A connection arrives in one of three ways: as a
//! request to the `proxy`, as a CONNECT to it, or by `capture` on an address that the `resolver`
//! gave out for a name. `SessionNetwork::admit` then decides on all three.

mod authority;
mod broker;
mod capture;
mod captured_names;
mod credential;
mod denial;
mod dial;
mod downloads;
mod exchange;
mod forwarder;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod handshake;
mod http;
mod http2;
mod interceptor;
mod keys;
mod limits;
mod lookups;
mod observer;
mod proxies;
mod proxy;
mod publish;
mod quarantine;
mod refusals;
mod relay;
mod resolver;
mod route;
mod session_network;
mod settings;
mod tls;
mod tunnel;
mod waiting;

use std::collections::BTreeSet;
use std::io;
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use pinfold_policy::Origin;
use pinfold_policy::network::{Host, HostRule, Mode};
use pinfold_sys::lock;
use rustix::net::SocketType;

pub use crate::authority::authority_certificate;
pub use crate::capture::USUAL_PORTS;
pub use crate::credential::{BoundKey, HeaderSource, Secret};
pub use crate::downloads::Downloads;
pub use crate::handshake::HandshakeFailure;
pub use crate::interceptor::{Amendment, Hooks, Interceptor, Meter};
pub use crate::observer::{MOST_OPEN_CALLS, Observer, Traffic};
pub use crate::proxies::Proxies;
pub use crate::publish::Publication;
pub use crate::quarantine::Quarantine;
pub use crate::refusals::{Refused, Witness};
pub use crate::route::{Route, Swap, Upstream};
use crate::session_network::SessionNetwork;
use crate::settings::ADDED;
pub use crate::settings::{PROXY, RESOLVER, Settings, SocketMaker};
pub use crate::tls::check_identity;
pub use crate::waiting::WaitingConnection;

/// One session's egress. Dropping it closes every listener and connection.
pub struct Egress(Arc<SessionNetwork>);

impl Egress {
    /// Serves the sockets that were made for [`Settings::listeners`]. Needs a Tokio runtime.
    pub fn start(
        settings: Settings,
        listeners: Vec<OwnedFd>,
        inside: SocketMaker,
        witness: Witness,
    ) -> io::Result<Self> {
        let egress = Self(Arc::new(SessionNetwork::new(settings, inside, witness)));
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

    /// The rules that a person has given by an option or a command, and not in a profile.
    pub fn granted(&self) -> Vec<HostRule> {
        let network = lock(&self.0.network);
        let granted =
            network.rules.iter().filter(|(_, origin)| matches!(origin, Origin::Option(_)));
        granted.map(|(rule, _)| rule.clone()).collect()
    }

    /// Takes back one of those. Connections that are open stay so.
    pub fn revoke(&self, rule: &HostRule) {
        lock(&self.0.revoked).push(rule.clone());
        lock(&self.0.network)
            .rules
            .retain(|(own, origin)| own != rule || !matches!(origin, Origin::Option(_)));
    }

    /// The rules that [`Self::allow`] has added.
    pub fn allowed_since(&self) -> Vec<HostRule> {
        let network = lock(&self.0.network);
        let added = network.rules.iter().filter(|(_, origin)| *origin == ADDED);
        added.map(|(rule, _)| rule.clone()).collect()
    }

    /// Relays connections on the host's `listeners` to the same port in the session.
    pub fn publish(&self, listeners: Vec<TcpListener>) -> io::Result<()> {
        self.0.has_published.fetch_or(!listeners.is_empty(), Relaxed);
        listeners.into_iter().try_for_each(|listener| publish::serve(&self.0, listener))
    }

    pub fn has_published(&self) -> bool {
        self.0.has_published.load(Relaxed)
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

    /// The hosts of routes that some client could not use.
    pub fn failed_handshakes(&self) -> BTreeSet<(Host, HandshakeFailure)> {
        self.0.handshakes.failures()
    }

    /// Why allowed hosts could not be reached, where the client could not be told, and which logins were rejected.
    pub fn untold_failures(&self) -> Vec<String> {
        let rejected = lock(&self.0.rejected_logins).clone();
        self.0.dialer.failures().into_iter().chain(rejected).collect()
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
