//! The fresh process that starts as root, becomes one user, and executes that user's worker.
//!
//! It is a new image and not a fork, so it holds no other user's connection.

use std::convert::Infallible;
use std::ffi::{CString, OsString};
use std::fs::File;
use std::io;
use std::os::fd::AsFd;

use caps::CapSet;
use nix::sys::prctl;
use nix::unistd::{self, Gid, Uid};
use pinfold_sys::linux::{IdMap, cgroup, fanotify, user_namespace};

use crate::admission;

pub(crate) const FLAG: &str = "--become-worker";
pub(crate) const UNIT_FLAG: &str = "--become-worker-of";

fn usage() -> io::Error {
    io::Error::other("that option is for pinfoldd's own use")
}

fn numbers(arguments: &[OsString]) -> io::Result<Vec<u32>> {
    arguments.iter().map(|id| id.to_str()?.parse().ok()).collect::<Option<_>>().ok_or_else(usage)
}

/// For the daemon. The arguments are the program, the user, the group, and any further groups.
pub(crate) fn run(arguments: &[OsString]) -> io::Result<Infallible> {
    let (program, ids) = arguments.split_first().ok_or_else(usage)?;
    let [uid, gid, ref groups @ ..] = numbers(ids)?[..] else { return Err(usage()) };
    become_worker(File::open(program)?, uid, gid, groups, cgroup::delegate)
}

/// For systemd. The argument is the user, whose groups are then those of their account.
pub(crate) fn run_as_unit(arguments: &[OsString]) -> io::Result<Infallible> {
    let [uid] = numbers(arguments)?[..] else { return Err(usage()) };
    let account = unistd::User::from_uid(uid.into())?;
    let gid = account.as_ref().map_or(uid, |account| account.gid.as_raw());
    let groups = account.as_ref().map(pinfold_sys::groups_of).unwrap_or_default();
    become_worker(File::open(crate::program()?)?, uid, gid, &groups, cgroup::take_own)
}

fn become_worker(
    program: File,
    uid: u32,
    gid: u32,
    groups: &[u32],
    give_cgroup: fn(u32, u32) -> io::Result<()>,
) -> io::Result<Infallible> {
    pinfold_sys::process::reset_signals()?;
    // One who is not admitted still gets a worker, to tell them so, but nothing that needs root.
    let admitted = admission::admit(uid, gid, groups);
    if let Some(ceiling) = &admitted {
        // If either fails, the worker says so to a session that needs it.
        let _ = give_cgroup(uid, gid);
        if let Some(state) = &ceiling.state {
            let _ = admission::make_state(state, uid, gid);
        }
    }

    unistd::setgroups(&groups.iter().copied().map(Gid::from_raw).collect::<Vec<_>>())?;
    let user = Uid::from_raw(uid);
    let group = Gid::from_raw(gid);
    unistd::setresgid(group, group, group)?;
    let mut words = vec!["pinfold".into(), "worker".into(), "--handover".into()];
    if !user.is_root() {
        keep_capabilities_as(user)?;
    }
    // These are made as the user, so that they count against the user's limits, and with root's
    // capabilities. A worker that gets no namespace tries alone, and tells its user why. One that gets no
    // fanotify group cannot tell who changed a file.
    let namespace = (admitted.is_some() && !user.is_root())
        .then(|| user_namespace(IdMap::same(uid), IdMap::same(gid)));
    let file_events = admitted.is_some().then(fanotify::privileged_group);
    if !user.is_root() {
        drop_capabilities()?;
    }
    for (option, made) in [("namespace", namespace), ("file-events", file_events)] {
        if let Some(Ok(descriptor)) = made {
            words.push(format!(
                "--{option}={}",
                pinfold_sys::process::bequeath(descriptor.as_fd())?
            ));
        }
    }

    // The user can trace what comes next, so it must not hold the daemon's log.
    rustix::stdio::dup2_stderr(io::stdout())?;
    let words: Vec<CString> = words.into_iter().map(CString::new).collect::<Result<_, _>>()?;
    Ok(unistd::fexecve(program, &words, &[] as &[CString])?)
}

fn keep_capabilities_as(user: Uid) -> io::Result<()> {
    prctl::set_keepcaps(true)?;
    unistd::setresuid(user, user, user)?;
    prctl::set_dumpable(false)?;
    let permitted = caps::read(None, CapSet::Permitted).map_err(io::Error::other)?;
    caps::set(None, CapSet::Effective, &permitted).map_err(io::Error::other)
}

/// It must not fail.
fn drop_capabilities() -> io::Result<()> {
    for set in [CapSet::Ambient, CapSet::Inheritable, CapSet::Effective, CapSet::Permitted] {
        caps::clear(None, set).map_err(io::Error::other)?;
    }
    if unistd::setuid(Uid::from_raw(0)).is_ok() {
        return Err(io::Error::other("root's privileges could be taken back"));
    }
    Ok(())
}
