//! A process's resource limits and niceness, as a request carries them.

use pinfold_policy::ResourceLimit;
use pinfold_sys::limits::{RESOURCES, niceness};

pub fn own_limits() -> Vec<ResourceLimit> {
    let read = |&(name, resource): &(&str, _)| {
        let limit = rustix::process::getrlimit(resource);
        ResourceLimit { name: name.into(), soft: limit.current, hard: limit.maximum }
    };
    RESOURCES.iter().map(read).collect()
}

/// `None` for the usual 0, so that a worker of an older release understands the request.
pub fn own_niceness() -> Option<i32> {
    Some(niceness()).filter(|&niceness| niceness != 0)
}

/// Whether the limit `one` is lower than `other`. `None` is no limit.
pub fn is_lower(one: Option<u64>, other: Option<u64>) -> bool {
    one.unwrap_or(u64::MAX) < other.unwrap_or(u64::MAX)
}
