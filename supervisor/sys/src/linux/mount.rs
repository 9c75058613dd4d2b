//! `mount_setattr`, the one call of the new mount interface that rustix lacks.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

use nix::errno::Errno;

/// Restrictions for a mount. Set-id bits are always ignored, and mount events never propagate.
#[derive(Clone, Copy, Debug, Default)]
pub struct Attributes<'a> {
    pub read_only: bool,
    /// Whether it stops being read-only.
    pub writable: bool,
    /// Whether device files can be opened.
    pub devices: bool,
    /// Whether the mounts beneath this one get the same.
    pub recursive: bool,
    /// A user namespace through whose map the files' owners are seen.
    pub id_map: Option<BorrowedFd<'a>>,
}

pub fn set_attributes(mount: impl AsFd, attributes: Attributes<'_>) -> io::Result<()> {
    let flag = |wanted: bool, flag: u64| if wanted { flag } else { 0 };
    let request = libc::mount_attr {
        attr_set: libc::MOUNT_ATTR_NOSUID
            | flag(attributes.read_only, libc::MOUNT_ATTR_RDONLY)
            | flag(!attributes.devices, libc::MOUNT_ATTR_NODEV)
            | flag(attributes.id_map.is_some(), libc::MOUNT_ATTR_IDMAP),
        attr_clr: flag(attributes.writable, libc::MOUNT_ATTR_RDONLY),
        propagation: libc::MS_PRIVATE,
        userns_fd: attributes.id_map.map_or(0, |namespace| namespace.as_raw_fd() as u64),
    };
    let scope = libc::AT_EMPTY_PATH | if attributes.recursive { libc::AT_RECURSIVE } else { 0 };
    // SAFETY: the path is a C string, and `request` lives through the call, with its size given.
    Errno::result(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            mount.as_fd().as_raw_fd(),
            c"".as_ptr(),
            scope,
            &raw const request,
            size_of_val(&request),
        )
    })?;
    Ok(())
}
