//! Whether a session may connect to a destination.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use super::rule::Hosts;
use super::{Class, Destination, Host, HostRule, Mode, PrivateRange};
use crate::Origin;

#[derive(Clone, Debug)]
pub struct Network {
    pub mode: Mode,
    pub mode_origin: Origin,
    pub rules: Vec<(HostRule, Origin)>,
    /// Where some names may lead, once they are allowed. It allows none itself.
    pub intranet: Vec<(HostRule, Vec<PrivateRange>)>,
}

/// Permission to connect to one destination, if its name leads to an address that is not too near.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Permit {
    nearest: Class,
    /// The addresses that a rule names literally for this port.
    literal: Vec<IpAddr>,
    intranet: Vec<PrivateRange>,
    /// The rule that gave it. `None` is the mode `public`.
    pub rule: Option<(HostRule, Origin)>,
}

impl Permit {
    pub fn admits(&self, address: IpAddr) -> bool {
        Class::of(address) <= self.nearest
            || self.literal.contains(&address.to_canonical())
            || self.intranet.iter().any(|range| range.contains(address))
    }

    /// Whether the host may be on a private network: a rule names this very host, or it is in an intranet.
    pub fn may_be_private(&self) -> bool {
        self.nearest > Class::Public || !self.intranet.is_empty()
    }
}

impl Network {
    /// This asks no resolver, so a name that is refused goes nowhere.
    pub fn decide(&self, destination: &Destination) -> Option<Permit> {
        if self.mode == Mode::Off {
            return None;
        }
        let rules =
            || self.rules.iter().filter(|(rule, _)| rule.ports().contains(&destination.port));
        let literal: Vec<IpAddr> = rules().flat_map(|(rule, _)| rule.addresses()).collect();
        let own_addresses = destination.host.addresses();
        let exact = rules().find(|(rule, _)| match &rule.hosts {
            Hosts::Exactly(host) if own_addresses.is_empty() => *host == destination.host,
            _ => rule.addresses().iter().any(|address| own_addresses.contains(address)),
        });
        let wildcard = rules().find(|(rule, _)| rule.covers(&destination.host));
        let (nearest, rule) = match (exact, wildcard) {
            (Some(rule), _) => (Class::Private, Some(rule)),
            (None, Some(rule)) => (Class::Public, Some(rule)),
            (None, None) if self.mode == Mode::Public => (Class::Public, None),
            (None, None) => return None,
        };
        let intranet = self.intranet.iter().filter(|(names, _)| {
            names.covers(&destination.host)
                && names.port.is_none_or(|port| port == destination.port)
        });
        let intranet = intranet.flat_map(|(_, ranges)| ranges).copied().collect();
        let permit = Permit { nearest, literal, intranet, rule: rule.cloned() };
        (own_addresses.is_empty() || own_addresses.iter().any(|&address| permit.admits(address)))
            .then_some(permit)
    }

    /// Whether the rules already say all that `rule` does.
    pub fn includes(&self, rule: &HostRule) -> bool {
        let same = self.rules.iter().filter(|(own, _)| own.hosts == rule.hosts);
        let ports: Vec<u16> = same.flat_map(|(own, _)| own.ports()).collect();
        rule.ports().iter().all(|port| ports.contains(port))
    }

    /// The ports that the rules name for `host`.
    pub fn ports(&self, host: &Host) -> BTreeSet<u16> {
        let rules = self.rules.iter().filter(|(rule, _)| rule.covers(host));
        rules.flat_map(|(rule, _)| rule.ports()).collect()
    }
}

impl Host {
    /// The addresses that this stands for with no resolver. `localhost` stands for two.
    pub fn addresses(&self) -> Vec<IpAddr> {
        match self {
            Self::Address(address) => vec![*address],
            Self::Name(name) if name.as_str() == "localhost" => {
                vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]
            }
            Self::Name(_) => Vec::new(),
        }
    }
}

impl HostRule {
    /// Whether `others` together allow all that this does.
    pub fn is_within(&self, others: &[Self]) -> bool {
        let is_wider = |other: &&Self| match &self.hosts {
            // `localhost` stands for both of its addresses.
            Hosts::Exactly(host @ Host::Address(address)) => {
                other.covers(host) || other.addresses().contains(address)
            }
            Hosts::Exactly(host) => other.covers(host),
            Hosts::Under(parent) => {
                other.hosts == self.hosts
                    || (matches!(other.hosts, Hosts::Under(_))
                        && other.covers(&Host::Name(parent.clone())))
            }
        };
        let ports: Vec<u16> = others.iter().filter(is_wider).flat_map(Self::ports).collect();
        self.ports().iter().all(|port| ports.contains(port))
    }

    pub fn ports(&self) -> Vec<u16> {
        self.port.map_or_else(|| vec![443, 80], |port| vec![port])
    }

    pub fn addresses(&self) -> Vec<IpAddr> {
        match &self.hosts {
            Hosts::Exactly(host) => host.addresses(),
            Hosts::Under(_) => Vec::new(),
        }
    }

    /// Whether this allows all that `other`, a rule for one host, does.
    pub fn includes(&self, other: &Self) -> bool {
        matches!(&other.hosts, Hosts::Exactly(host) if self.covers(host))
            && other.ports().iter().all(|port| self.ports().contains(port))
    }

    pub fn covers(&self, host: &Host) -> bool {
        match (&self.hosts, host) {
            (Hosts::Exactly(own), _) => own == host,
            (Hosts::Under(parent), Host::Name(name)) => name.is_under(parent),
            (Hosts::Under(_), Host::Address(_)) => false,
        }
    }
}

/// The shortest rule that allows a destination.
impl From<&Destination> for HostRule {
    fn from(destination: &Destination) -> Self {
        let port = Some(destination.port).filter(|port| ![80, 443].contains(port));
        Self { hosts: Hosts::Exactly(destination.host.clone()), port }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reaches(mode: Mode, rules: &str, destination: &str, address: &str) -> bool {
        let origin = Origin::Option("--allow-host");
        let rules = rules.split_whitespace().map(|rule| (rule.parse().unwrap(), origin.clone()));
        let network =
            Network { mode, rules: rules.collect(), mode_origin: origin, intranet: Vec::new() };
        let permit = network.decide(&Destination::parse(destination, 443).unwrap());
        permit.is_some_and(|permit| permit.admits(address.parse().unwrap()))
    }

    #[test]
    fn rules_reach_what_they_say() {
        use Mode::{Allowlist, Off, Public};
        const FAR: &str = "203.0.113.7";
        for (mode, rules, destination, address, expected) in [
            (Allowlist, "", "a.test", FAR, false),
            (Off, "a.test", "a.test", FAR, false),
            (Allowlist, "a.test", "A.TEST.", FAR, true),
            (Allowlist, "a.test", "a.test:80", FAR, true),
            (Allowlist, "a.test", "a.test:22", FAR, false),
            (Allowlist, "a.test:22", "a.test", FAR, false),
            (Allowlist, "a.test", "x.a.test", FAR, false),
            (Allowlist, "a.test", FAR, FAR, false),
            (Allowlist, "*.a.test", "X.A.test.", FAR, true),
            (Allowlist, "*.a.test", "xa.test", FAR, false),
            (Allowlist, "*.a.test", "a.test", FAR, false),
            (Allowlist, "a.test", "a.test", "10.0.0.1", true),
            (Allowlist, "*.a.test", "x.a.test", "10.0.0.1", false),
            (Allowlist, "*.a.test x.a.test", "x.a.test", "10.0.0.1", true),
            (Allowlist, "a.test", "a.test", "127.0.0.1", false),
            (Allowlist, "a.test", "a.test", "169.254.169.254", false),
            (Allowlist, "a.test localhost:443", "a.test", "127.0.0.1", true),
            (Allowlist, "a.test localhost:80", "a.test", "127.0.0.1", false),
            (Allowlist, "localhost:5432", "127.0.0.1:5432", "127.0.0.1", true),
            (Allowlist, "localhost:5432", "[::1]:5432", "::1", true),
            (Allowlist, "localhost:5432", "127.0.0.2:5432", "127.0.0.2", false),
            (Allowlist, "127.0.0.1:5432", "localhost:5432", "::1", false),
            (Allowlist, "10.0.0.1:22", "0xa.1:22", "10.0.0.1", true),
            (Public, "", "a.test:8080", FAR, true),
            (Public, "", "a.test", "192.168.1.1", false),
            (Public, "", "localhost", "127.0.0.1", false),
            (Public, "", "2130706433", "127.0.0.1", false),
            (Public, "a.test", "a.test", "192.168.1.1", true),
        ] {
            let reached = reaches(mode, rules, destination, address);
            assert_eq!(reached, expected, "{mode:?} [{rules}] {destination} at {address}");
        }
    }

    #[test]
    fn a_host_is_understood_however_it_is_typed() {
        for (typed, rule) in [
            (" Example.COM. ", "example.com"),
            ("https://example.com/", "example.com"),
            ("HTTP://user:pass@example.com:8080", "example.com:8080"),
            ("ssh://git@example.com", "example.com:22"),
            ("*.Bücher.example", "*.xn--bcher-kva.example"),
            ("::1", "[::1]"),
            ("[::ffff:10.0.0.1]:22", "10.0.0.1:22"),
        ] {
            assert_eq!(typed.parse::<HostRule>().map(String::from).as_deref(), Ok(rule));
        }
    }

    #[test]
    fn or_refused_with_the_right_spelling() {
        for (typed, hint) in [
            ("https://example.com/only/this", "write example.com"),
            (".example.com", "write *.example.com"),
            ("*", "public"),
            ("a*.example.com", "not a host"),
            ("example.com:0", "not a port"),
            ("example.com:http", "not a port"),
            ("exa\tmple.com", "not a host"),
            ("example.com\0.evil.test", "not a host"),
            ("%65xample.com", "not a host"),
            ("", "not a host"),
        ] {
            let refusal = typed.parse::<HostRule>().unwrap_err();
            assert!(refusal.contains(hint), "{typed}: {refusal}");
        }
    }
}
