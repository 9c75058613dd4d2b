//! A session's view and network, as a profile for macOS's Seatbelt.
//!
//! `layout` decides what the session may do at each path, and `compose` writes that down. Both are
//! pure, so they can be tried and tested on any platform.

mod compose;
#[cfg(test)]
mod evaluator;
mod layout;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

pub use compose::Composed;
pub use layout::{HUSKY, Inputs};
use serde::{Deserialize, Serialize};

use crate::Access;
use crate::os_text::{self, OsText};

/// This is Seatbelt's name among the layers that were enforced.
pub const LAYER: &str = "seatbelt";

/// The promises that Seatbelt does not keep whole.
pub const LOST: [&str; 4] = [
    "P1: it can tell which files exist, and list the directories above its workspace",
    "P4: it shares the names of Python's semaphores and shared memory with your other processes",
    "P5: unless its network is off, it can have trustd fetch an address that a certificate names",
    "P7: if its reaper is killed from outside, its processes outlive it, still confined",
];

/// The add-on with which a session listens on any local port, and connects to any.
const LOCALHOST: &str = "localhost";

/// The files in `profiles/seatbelt`. Each but `network` goes with the built-in profile or add-on
/// of its name.
const PARTS: [(&str, &str); 5] = [
    ("base", include_str!("../../../../profiles/seatbelt/base.sb")),
    ("claude", include_str!("../../../../profiles/seatbelt/claude.sb")),
    ("gpu", include_str!("../../../../profiles/seatbelt/gpu.sb")),
    (LOCALHOST, include_str!("../../../../profiles/seatbelt/localhost.sb")),
    ("network", include_str!("../../../../profiles/seatbelt/network.sb")),
];

/// All that a session's profile says. Every path is a real one, as `/private/tmp` is.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Seatbelt {
    /// The built-in profiles and add-ons that are in use.
    parts: Vec<String>,
    /// The innermost one that holds a path decides. Outside them all, nothing is allowed.
    zones: Vec<Zone>,
    /// These cannot be removed, renamed or cloned, which would take what is in them out of its zone.
    pinned: Vec<OsText>,
    /// These cannot be made either: a whole directory could be renamed into place.
    barred: Vec<OsText>,
    /// These lie on the way to a zone. The session may look them up, so that a path can be resolved.
    waypoints: Vec<OsText>,
    listable: Vec<OsText>,
    /// Unix sockets work only within these.
    sockets: Vec<OsText>,
    /// The port of its proxy, unless the network is off.
    pub proxy: Option<u16>,
    /// The ports on which it may listen.
    pub ports: Vec<u16>,
    /// The local ports of other programs, which stay closed though it [opens localhost](Self::opens_localhost).
    pub closed_ports: Vec<u16>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Zone {
    #[serde(with = "os_text")]
    path: PathBuf,
    /// Whether it is every name that starts like the path's last, and not that name alone.
    is_prefix: bool,
    access: Option<Access>,
}

impl Zone {
    fn holds(&self, path: &Path) -> bool {
        if self.is_prefix {
            path.as_os_str()
                .as_encoded_bytes()
                .starts_with(self.path.as_os_str().as_encoded_bytes())
        } else {
            path.starts_with(&self.path)
        }
    }

    /// Of two that hold a path, the deeper is the inner.
    fn depth(&self) -> (usize, bool) {
        (self.path.as_os_str().len(), !self.is_prefix)
    }
}

impl Seatbelt {
    fn access(&self, path: &Path) -> Option<Access> {
        self.zones.iter().filter(|zone| zone.holds(path)).max_by_key(|zone| zone.depth())?.access
    }

    /// What is allowed just outside `inner`.
    fn access_around(&self, inner: &Zone) -> Option<Access> {
        let outer = |zone: &&Zone| zone.holds(&inner.path) && zone.depth() < inner.depth();
        self.zones.iter().filter(outer).max_by_key(|zone| zone.depth())?.access
    }

    pub fn opens_localhost(&self) -> bool {
        self.parts.iter().any(|part| part == LOCALHOST)
    }

    /// Whether the session is denied `access` to the real path `path`.
    pub fn denies(&self, access: Access, path: &Path) -> bool {
        self.access(path) < Some(access)
    }
}
