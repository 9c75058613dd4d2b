//! How near an address is.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// These are in order from the furthest to the nearest. The nearer, the more exact a rule must be to reach it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    Public,
    /// The local network, or a company's.
    Private,
    /// This machine, its link, or a cloud's metadata service.
    Local,
}

/// Metadata services that are not on a link-local address: Alibaba's, Azure's, Oracle's and AWS's.
const METADATA: [IpAddr; 4] = [
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
    IpAddr::V4(Ipv4Addr::new(168, 63, 129, 16)),
    IpAddr::V4(Ipv4Addr::new(192, 0, 0, 192)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
];

impl Class {
    pub fn of(address: IpAddr) -> Self {
        match address {
            _ if METADATA.contains(&address) => Self::Local,
            IpAddr::V4(address) => match address.octets() {
                // 0.0.0.0 reaches this machine. From 224 up: multicast, reserved and broadcast.
                [0 | 127 | 224..=255, ..] | [169, 254, ..] => Self::Local,
                [10, ..] | [172, 16..=31, ..] | [192, 168, ..] => Self::Private,
                // Carriers' and VPNs' shared space, protocol assignments, and benchmarking.
                [100, 64..=127, ..] | [192, 0, 0, _] | [198, 18 | 19, ..] => Self::Private,
                _ => Self::Public,
            },
            IpAddr::V6(address) => {
                let within = |high: u16, low: u16| {
                    Self::of(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into())
                };
                match address.segments() {
                    // An IPv4 address in disguise: mapped, compatible, NAT64 or 6to4.
                    [0, 0, 0, 0, 0, 0 | 0xffff, high, low]
                    | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
                    | [0x2002, high, low, ..] => within(high, low),
                    [0xfe80..=0xfebf | 0xff00..=0xffff, ..] => Self::Local,
                    // Teredo can carry any IPv4 address.
                    [0x2001, 0, ..] => Self::Private,
                    [0x2000..=0x3fff, ..] => Self::Public,
                    _ => Self::Private,
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_fall_in_these_classes() {
        let table = [
            (
                Class::Public,
                "203.0.113.7 172.15.0.1 172.32.0.1 100.128.0.1 2001:db8::1 64:ff9b::cb00:7107",
            ),
            (
                Class::Private,
                "10.0.0.1 172.16.0.1 172.31.255.255 192.168.1.1 100.64.0.1 198.19.0.1",
            ),
            (
                Class::Private,
                "fd12::1 fec0::1 ::ffff:10.0.0.1 2002:c0a8:101::1 64:ff9b:1::1 2001::1",
            ),
            (Class::Local, "127.0.0.1 127.9.9.9 0.0.0.0 169.254.169.254 100.100.100.200 224.0.0.1"),
            (Class::Local, "255.255.255.255 :: ::1 fe80::1 ff02::1 fd00:ec2::254 ::ffff:127.0.0.1"),
            (Class::Local, "64:ff9b::a9fe:a9fe 2002:7f00:1::"),
        ];
        for (class, addresses) in table {
            for address in addresses.split(' ') {
                assert_eq!(Class::of(address.parse().unwrap()), class, "{address}");
            }
        }
    }
}
