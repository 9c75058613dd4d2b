//! For tests: what `system.rs` asks of macOS, imitated on Linux, so that the rest of this back end can run there.
//!
//! Landlock and mounts take Seatbelt's place, at the paths that the profile names. This is no sandbox to rely on,
//! and it shows nothing of Seatbelt.

use std::collections::BTreeSet;
use std::error::Error;
use std::ffi::CStr;
use std::os::fd::RawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::{fs, io};

use landlock::{
    ABI, Access as _, AccessFs, AccessNet, NetPort, Ruleset, RulesetAttr, RulesetCreatedAttr,
    Scope, path_beneath_rules,
};
use nix::sched::{CloneFlags, unshare};
use nix::unistd::{Pid, getegid, geteuid};
use pinfold_policy::Access;
use pinfold_policy::seatbelt::Seatbelt;
pub(crate) use pinfold_sys::linux::{Children, seal_descriptors};
use rustix::mount::{MountFlags, mount, mount_bind_recursive, mount_remount};

/// With this variable in the worker's environment a session can read everything, as under a Seatbelt that is broken.
const LEAKS: &str = "PINFOLD_STAND_IN_LEAKS";

/// A file system that is named for the session's mark is mounted here. No process of the session can get rid of it.
const MARKED: &str = "/dev/shm";

/// The tests keep their homes here.
const HOMES: &str = "/var/tmp";

pub(super) fn fork(keep: &[RawFd], child: impl FnOnce() -> i32) -> io::Result<Pid> {
    pinfold_sys::linux::fork(CloneFlags::empty(), keep, child)
}

pub(super) fn own_processes() -> io::Result<Vec<i32>> {
    let is_own =
        |entry: &fs::DirEntry| entry.metadata().is_ok_and(|it| it.uid() == geteuid().as_raw());
    let own = fs::read_dir("/proc")?.flatten().filter(is_own);
    Ok(own.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect())
}

/// As on macOS, a process in no sandbox may look up every name.
pub(super) fn may_look_up(pid: i32, service: &CStr) -> Option<bool> {
    let mounts = fs::read_to_string(format!("/proc/{pid}/mountinfo")).ok()?;
    Some(!mounts.contains(" io.pinfold.session.") || mounts.contains(service.to_str().ok()?))
}

pub(super) fn enter(seatbelt: &Seatbelt, mark: &str) -> io::Result<()> {
    let profile = seatbelt.compose(mark);
    let named = profile.parameters().map(|(_, value)| Path::new(value));
    let paths: BTreeSet<&Path> =
        named.filter(|it| it.is_absolute() && it.exists() && !it.is_symlink()).collect();
    cover(seatbelt, &paths, mark)?;
    restrict(seatbelt, &paths).map_err(|error| io::Error::other(error.to_string()))
}

/// Landlock cannot deny what lies within a grant, nor keep a mode or a name from being changed.
fn cover(seatbelt: &Seatbelt, paths: &BTreeSet<&Path>, mark: &str) -> io::Result<()> {
    let (uid, gid) = (geteuid(), getegid());
    unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{uid} {uid} 1"))?;
    fs::write("/proc/self/gid_map", format!("{gid} {gid} 1"))?;
    mount(mark, MARKED, "tmpfs", MountFlags::empty(), None)?;
    let [file, directory] = ["file", "directory"].map(|name| Path::new(MARKED).join(name));
    fs::write(&file, "")?;
    fs::create_dir(&directory)?;
    [&file, &directory].into_iter().try_for_each(|it| rustix::fs::chmod(it, 0.into()))?;

    // The system's own directories need no cover.
    mount_bind_recursive(HOMES, HOMES)?;
    let of_the_tests = || paths.iter().filter(|it| it.starts_with(HOMES) || it.starts_with("/tmp"));
    for &path in of_the_tests() {
        let is_within = path.parent().is_some_and(|above| !seatbelt.denies(Access::Read, above));
        match (seatbelt.denies(Access::Read, path), path.is_dir()) {
            (true, true) if is_within => mount_bind_recursive(&directory, path)?,
            (true, false) if is_within => mount_bind_recursive(&file, path)?,
            (false, is_directory) if is_directory || seatbelt.denies(Access::Write, path) => {
                mount_bind_recursive(path, path)?
            }
            _ => {}
        }
    }
    let is_read_only =
        |path: &&Path| seatbelt.denies(Access::Write, path) && !seatbelt.denies(Access::Read, path);
    for path in of_the_tests().copied().filter(is_read_only).chain([Path::new(HOMES)]) {
        // The kernel lets no flag of the outer mount be taken away.
        let outer = MountFlags::from_bits_retain(rustix::fs::statvfs(path)?.f_flag.bits() as u32);
        let locked = outer & (MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC);
        mount_remount(path, MountFlags::BIND | MountFlags::RDONLY | locked, "")?;
    }
    Ok(())
}

fn restrict(seatbelt: &Seatbelt, paths: &BTreeSet<&Path>) -> Result<(), Box<dyn Error>> {
    let abi = ABI::from(pinfold_sys::linux::landlock_abi()? as i32);
    let with = |access| paths.iter().filter(move |path| !seatbelt.denies(access, path));
    let always = if std::env::var_os(LEAKS).is_some() { "/" } else { "/proc" };
    let reading = AccessFs::from_read(abi) | (AccessFs::from_all(abi) & AccessFs::ResolveUnix);
    let mut rules = Ruleset::default()
        .handle_access(AccessFs::from_all(abi))?
        .handle_access(AccessNet::from_all(abi))?
        .scope(Scope::from_all(abi))?
        .create()?
        .add_rules(path_beneath_rules([always], AccessFs::from_read(abi)))?
        .add_rules(path_beneath_rules(["/dev"], AccessFs::from_all(abi)))?
        .add_rules(path_beneath_rules(with(Access::Read), reading))?
        .add_rules(path_beneath_rules(with(Access::Write), AccessFs::from_all(abi)))?;
    let any = (0..=u16::MAX)
        .filter(|port| seatbelt.opens_localhost() && !seatbelt.closed_ports.contains(port));
    for port in any.chain(seatbelt.ports.iter().copied()) {
        rules = rules.add_rule(NetPort::new(port, AccessNet::BindTcp | AccessNet::ConnectTcp))?;
    }
    if let Some(port) = seatbelt.proxy {
        rules = rules.add_rule(NetPort::new(port, AccessNet::ConnectTcp))?;
    }
    rules.restrict_self()?;
    Ok(())
}
