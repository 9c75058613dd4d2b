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
mod view;
mod watch;

pub use handle::{HeadStart, Launcher};
pub use limits::Limiter;
pub(crate) use pinfold_sys::linux::seal_descriptors;
pub(crate) use process_tree::{Children, Process, ProcessTree, fork_exec_helper};

/// The indices of the plan's covers that have fallen off and, if any has, the mount namespace.
pub(crate) fn fallen_covers(plan: &pinfold_policy::Plan) -> (Vec<usize>, Option<std::fs::File>) {
    let fallen = plan.covers().filter(|(_, entry)| view::is_bare(&entry.at));
    let fallen: Vec<usize> = fallen.map(|(index, _)| index).collect();
    // A reduced session is in the host's namespace, where nothing is ever mounted.
    let mounts =
        plan.reduced.is_none().then(|| std::fs::File::open("/proc/self/ns/mnt").ok()).flatten();
    (fallen, mounts)
}
