//! System calls that only Linux has.

pub mod cgroup;
mod children;
pub(crate) mod directory_events;
pub mod fanotify;
mod fork;
pub mod inotify;
mod loopback;
mod mount;
mod notify;
pub(crate) mod open_files;
pub(crate) mod stopped;
mod user_namespace;

pub use children::Children;
pub use fork::{fork, seal_descriptors};
pub use loopback::{add_loopback_network, raise_loopback, route_everything_to_loopback};
pub use mount::{Attributes, set_attributes};
pub use notify::{hear_calls, report_calls};
pub use user_namespace::{IdMap, user_namespace};

/// The kernel's Landlock ABI version. Asked by system call, since securityfs may not be mounted.
pub fn landlock_abi() -> std::io::Result<u32> {
    const VERSION: libc::c_uint = 1;
    // SAFETY: with this flag, a null pointer and a size of 0, the kernel touches no memory.
    let abi =
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0_usize, 0_usize, VERSION) };
    Ok(nix::errno::Errno::result(abi)? as u32)
}
