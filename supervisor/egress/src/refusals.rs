//! The hosts that a session was refused, kept to tell its user.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use pinfold_policy::network::{Class, Destination, Host, HostRule, Network};

/// A session that asks for more is not one whose list anybody reads.
const MOST: usize = 64;

/// Further refusals are only counted, so that a session cannot flood the audit log.
const MOST_REPORTED: usize = 256;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refused {
    /// `HOST:PORT`, or only the host if no connection came that would show the port.
    pub what: String,
    /// The rule that would allow it.
    pub rule: HostRule,
}

/// Hears of each different thing that is refused, once. It must not block.
pub type Witness = Box<dyn Fn(&str) + Send + Sync>;

pub(crate) struct Refusals {
    witness: Witness,
    reported: BTreeSet<String>,
    count: u64,
    connections: BTreeMap<Destination, HostRule>,
    /// Names that were looked up and refused, with no connection to a port that is listened on.
    looked_up: BTreeSet<Host>,
}

impl Refusals {
    pub(crate) fn new(witness: Witness) -> Self {
        Self {
            witness,
            reported: BTreeSet::new(),
            count: 0,
            connections: BTreeMap::new(),
            looked_up: BTreeSet::new(),
        }
    }

    pub(crate) fn count(&self) -> u64 {
        self.count
    }

    pub(crate) fn report(&mut self, what: String) {
        self.count += 1;
        if self.reported.len() < MOST_REPORTED && !self.reported.contains(&what) {
            (self.witness)(&what);
            self.reported.insert(what);
        }
    }

    pub(crate) fn looked_up(&mut self, host: &Host) {
        self.report(host.to_string());
        if self.looked_up.len() < MOST && !self.connections.keys().any(|known| known.host == *host)
        {
            self.looked_up.insert(host.clone());
        }
    }

    pub(crate) fn attempted(&mut self, destination: &Destination, allowed: bool) {
        self.looked_up.remove(&destination.host);
        if !allowed {
            self.note(destination, HostRule::from(destination));
        }
    }

    /// Notes a name that led to an address nearer than its rule reaches. Returns the rule needed.
    pub(crate) fn too_near(&mut self, destination: &Destination, address: IpAddr) -> HostRule {
        let rule = match Class::of(address) {
            Class::Local => {
                HostRule::from(&Destination { host: Host::Address(address), ..*destination })
            }
            _ => HostRule::from(destination),
        };
        self.note(destination, rule.clone());
        rule
    }

    fn note(&mut self, destination: &Destination, rule: HostRule) {
        self.report(destination.to_string());
        if self.connections.len() < MOST {
            self.connections.insert(destination.clone(), rule);
        }
    }

    pub(crate) fn outstanding(&self, network: &Network) -> Vec<Refused> {
        let connections = self.connections.iter().map(|(at, rule)| (at.to_string(), rule.clone()));
        let names = self.looked_up.iter().filter(|host| network.ports(host).is_empty());
        let names = names.map(|host| {
            (host.to_string(), HostRule::from(&Destination { host: host.clone(), port: 443 }))
        });
        let all = connections.chain(names).filter(|(_, rule)| !network.includes(rule));
        all.map(|(what, rule)| Refused { what, rule }).collect()
    }
}
