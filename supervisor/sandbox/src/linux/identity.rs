//! Who a session is to the kernel.
//!
//! An ordinary user's sessions are that user, in a namespace that maps no one else.
//!
//! Root's cannot be: with no capability at all, uid 0 still owns `/etc/shadow` and much of `/proc`.
//! They run as an id that owns nothing, and that reads as 0 inside. Root's workspace and grants are
//! mounted through the same map, so those files, and no others, are the session's own.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use caps::Capability;
use nix::sched::{CloneFlags, setns};
use nix::unistd::{self, Gid, Uid};
use pinfold_sys::linux::{IdMap, user_namespace};

use super::privileges;

/// In a range that systemd's table of ids leaves unused, and above every default subordinate range.
const NOBODY_ELSE: u32 = 2_147_480_000;

/// What root's launcher keeps. Without the others, it opens only what the session is to be given.
const FOR_LAUNCHING: [Capability; 5] = [
    Capability::CAP_SYS_ADMIN,
    Capability::CAP_SYS_CHROOT,
    Capability::CAP_NET_ADMIN,
    Capability::CAP_SETUID,
    Capability::CAP_SETGID,
];

pub(super) enum Identity {
    User,
    /// With the namespace that maps root to [`NOBODY_ELSE`].
    Root(OwnedFd),
}

impl Identity {
    /// Gives the launcher what it needs to make namespaces.
    pub(super) fn assume(given: Option<BorrowedFd<'_>>) -> io::Result<Self> {
        let user = unistd::geteuid().as_raw();
        let group = unistd::getegid().as_raw();
        if user == 0 && owns_the_system()? {
            let map = |inside: u32| IdMap { inside, outside: NOBODY_ELSE };
            let namespace = user_namespace(map(user), map(group))?;
            unistd::setgroups(&[])?;
            privileges::keep_only(&FOR_LAUNCHING)?;
            return Ok(Self::Root(namespace));
        }
        match given {
            Some(namespace) => setns(namespace, CloneFlags::CLONE_NEWUSER)?,
            None => {
                let namespace = user_namespace(IdMap::same(user), IdMap::same(group))?;
                setns(namespace, CloneFlags::CLONE_NEWUSER)?;
            }
        }
        Ok(Self::User)
    }

    pub(super) fn is_root(&self) -> bool {
        matches!(self, Self::Root(_))
    }

    /// The map through which the caller's own files are mounted, if they need one.
    pub(super) fn id_map(&self) -> Option<BorrowedFd<'_>> {
        match self {
            Self::User => None,
            Self::Root(namespace) => Some(namespace.as_fd()),
        }
    }

    /// From here on, files are made and opened as the session's.
    pub(super) fn act_as_session(&self) {
        if self.is_root() {
            unistd::setfsgid(Gid::from_raw(NOBODY_ELSE));
            unistd::setfsuid(Uid::from_raw(NOBODY_ELSE));
        }
    }

    /// Undoes [`Self::act_as_session`].
    pub(super) fn act_as_caller(&self) {
        if self.is_root() {
            unistd::setfsuid(unistd::geteuid());
            unistd::setfsgid(unistd::getegid());
        }
    }

    /// Becomes the session's user, for good.
    pub(super) fn become_session(&self) -> io::Result<()> {
        if let Self::Root(namespace) = self {
            let user = unistd::geteuid();
            let group = unistd::getegid();
            setns(namespace, CloneFlags::CLONE_NEWUSER)?;
            unistd::setresgid(group, group, group)?;
            unistd::setresuid(user, user, user)?;
        }
        Ok(())
    }
}

/// Someone who is uid 0 only in a namespace of their own, as under `unshare -r`, does not.
fn owns_the_system() -> io::Result<bool> {
    Ok(Path::new("/").metadata()?.uid() == 0 || Path::new("/proc").metadata()?.uid() == 0)
}
