//! The Linux back end: namespaces, Landlock and seccomp.
//!
//! Three kinds of process run this code. The worker holds the one in `handle`. The `launcher`
//! is forked from it before it has a thread or a credential. Each session's init is forked from
//! the launcher, and `confine` is the whole of what it does before the command starts.

mod confine;
mod handle;
mod identity;
mod landlock;
mod launcher;
mod limits;
mod network;
mod privileges;
mod process_tree;
mod reduced;
mod seccomp;
mod sockets;
mod view;
mod watch;

use pinfold_policy::os_text::OsText;
use rustix::io::Errno;

pub use handle::{HeadStart, Launcher};
pub use limits::Limiter;
pub(crate) use pinfold_sys::linux::Children;
pub(crate) use pinfold_sys::linux::seal_descriptors;
pub(crate) use process_tree::{Process, ProcessTree, fork_exec_helper};
pub(crate) use sockets::program_at;

/// The indices of the paths that have no mount on them, or that lie behind a closed directory.
pub(crate) fn bare_among(paths: &[OsText]) -> Vec<usize> {
    let may_be_bare =
        |path: &OsText| matches!(view::has_mount(path.0.as_ref()), Ok(false) | Err(Errno::ACCESS));
    (0..paths.len()).filter(|&index| may_be_bare(&paths[index])).collect()
}

pub(crate) fn first_moved(mounts: &[(OsText, pinfold_policy::Identity)]) -> Option<usize> {
    use std::os::unix::fs::MetadataExt;

    // This runs under the session's filter, which for root's sessions has no `openat2`.
    mounts.iter().position(|(path, planned)| {
        let real = std::fs::canonicalize(&path.0).ok().filter(|real| *real == path.0);
        let found = real.and_then(|real| real.symlink_metadata().ok());
        found.is_none_or(|found| (found.dev(), found.ino()) != (planned.device, planned.inode))
    })
}

pub(crate) fn own_mounts() -> Option<std::fs::File> {
    std::fs::File::open("/proc/self/ns/mnt").ok()
}
