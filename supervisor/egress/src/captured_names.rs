//! The addresses that stand for host names inside a session.

use std::collections::{BTreeMap, VecDeque};
use std::net::Ipv4Addr;

use pinfold_policy::network::{CAPTURE_ADDRESS, CAPTURE_MASK, Host};
use tokio::task::AbortHandle;

/// Each costs a few descriptors. The one that was asked for longest ago makes room.
const MOST_NAMES: usize = 256;

#[derive(Default)]
pub(crate) struct CapturedNames {
    /// The most recently asked for is last.
    names: VecDeque<Name>,
    given_out: u32,
}

/// Dropping a name closes its listeners.
pub(crate) struct Name {
    pub(crate) host: Host,
    pub(crate) address: Ipv4Addr,
    pub(crate) listeners: BTreeMap<u16, AbortHandle>,
}

impl CapturedNames {
    pub(crate) fn remove(&mut self, host: &Host) -> Option<Name> {
        let index = self.names.iter().position(|name| name.host == *host)?;
        self.names.remove(index)
    }

    /// Gives out the network's addresses in turn, but for its first, second and last.
    pub(crate) fn allocate(&mut self, host: Host) -> Name {
        self.given_out = self.given_out % (!CAPTURE_MASK.to_bits() - 2) + 1;
        let address = (CAPTURE_ADDRESS.to_bits() + self.given_out).into();
        Name { host, address, listeners: BTreeMap::new() }
    }

    /// Keeps `name` as the one that was asked for most recently.
    pub(crate) fn push(&mut self, name: Name) {
        self.names.push_back(name);
        if self.names.len() > MOST_NAMES {
            self.names.pop_front();
        }
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Name> {
        self.names.iter_mut()
    }
}

impl Drop for Name {
    fn drop(&mut self) {
        self.listeners.values().for_each(AbortHandle::abort);
    }
}
