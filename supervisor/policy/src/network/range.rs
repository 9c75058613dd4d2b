//! A range of private addresses, to which the names of an intranet may lead.

use std::fmt::{self, Display};
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::Class;

/// `ADDRESS/BITS`, or one address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct PrivateRange {
    start: IpAddr,
    bits: u32,
}

impl PrivateRange {
    /// However wide the range is, it never holds this machine or a metadata service.
    pub fn contains(self, address: IpAddr) -> bool {
        let same_bits = match (self.start, address.to_canonical()) {
            (IpAddr::V4(one), IpAddr::V4(other)) => {
                (one.to_bits() ^ other.to_bits()).leading_zeros()
            }
            (IpAddr::V6(one), IpAddr::V6(other)) => {
                (one.to_bits() ^ other.to_bits()).leading_zeros()
            }
            _ => return false,
        };
        same_bits >= self.bits && Class::of(address) == Class::Private
    }
}

impl TryFrom<String> for PrivateRange {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let read = || {
            let (start, bits) = text.trim().split_once('/').unzip();
            let start: IpAddr = start.unwrap_or(text.trim()).parse().ok()?;
            let most = if start.is_ipv4() { 32 } else { 128 };
            let bits = bits.map_or(Some(most), |bits| bits.parse().ok())?;
            (bits <= most && Class::of(start) == Class::Private).then_some(Self { start, bits })
        };
        read().ok_or_else(|| {
            format!("{text:?} is not a range of private addresses, such as \"10.0.0.0/8\"")
        })
    }
}

impl From<PrivateRange> for String {
    fn from(range: PrivateRange) -> Self {
        range.to_string()
    }
}

impl Display for PrivateRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.start, self.bits)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_holds_only_its_own_private_addresses() {
        for (range, address, expected) in [
            ("10.20.0.0/16", "10.20.255.1", true),
            ("10.20.0.0/16", "::ffff:10.20.0.1", true),
            ("10.20.0.0/16", "10.21.0.1", false),
            ("10.20.0.1", "10.20.0.2", false),
            ("10.0.0.0/0", "127.0.0.1", false),
            ("100.64.0.0/10", "100.100.100.200", false),
            ("fd00::/8", "fd12::1", true),
            ("fd00::/8", "fd00:ec2::254", false),
        ] {
            let parsed = PrivateRange::try_from(range.to_owned()).unwrap();
            assert_eq!(parsed.contains(address.parse().unwrap()), expected, "{range} {address}");
        }
        for text in
            ["127.0.0.0/8", "169.254.0.0/16", "0.0.0.0/0", "10.0.0.0/33", "10.0.0.0/", "corp"]
        {
            assert!(PrivateRange::try_from(text.to_owned()).is_err(), "{text}");
        }
    }
}
