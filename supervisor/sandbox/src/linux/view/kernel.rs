//! The session's `/dev` and `/proc`.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use pinfold_sys::linux::{Attributes, set_attributes};
use pinfold_sys::open_real;
use rustix::fs::OFlags;
use rustix::io::Errno;
use rustix::mount::MountAttrFlags;

use super::View;
use super::mount;
use super::point::{self, Shape};
use crate::linux::landlock::Rights;
use crate::linux::network;

/// `/dev/tty` leads to the opener's own terminal, which is the session's.
pub(in crate::linux) const DEVICES: [&str; 6] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];

const LINKS: [(&str, &str); 5] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
];

pub(super) fn open_devices() -> io::Result<Vec<OwnedFd>> {
    let open = |device: &&str| {
        let mount = mount::copy(open_real(Path::new(device), OFlags::PATH)?)?;
        set_attributes(&mount, Attributes { devices: true, ..Attributes::default() })?;
        Ok(mount)
    };
    DEVICES.iter().map(open).collect()
}

impl View<'_> {
    pub(super) fn add_dev(&mut self, devices: Vec<OwnedFd>) -> io::Result<()> {
        for (at, device) in DEVICES.iter().zip(devices) {
            self.add_file(Path::new(at), device, Rights::Write)?;
        }
        for (at, target) in LINKS {
            self.point(Path::new(at), Shape::Link(Path::new(target)))?;
        }
        let options = [("ptmxmode", "0666"), ("mode", "0600")];
        let terminals = mount::new("devpts", &options, MountAttrFlags::MOUNT_ATTR_NOEXEC)?;
        self.add_directory(Path::new("/dev/pts"), terminals, Rights::Write)?;
        self.add_message_queues()?;
        self.add_memory(Path::new("/dev/shm"), "1777", Rights::Write)
    }

    /// `mq_open` opens a file on the IPC namespace's own file system. Landlock refuses that unless it has a
    /// rule there, which takes a mount.
    fn add_message_queues(&mut self) -> io::Result<()> {
        let flags = MountAttrFlags::MOUNT_ATTR_NODEV | MountAttrFlags::MOUNT_ATTR_NOEXEC;
        match mount::new("mqueue", &[], flags) {
            // This kernel has no message queues, outside either.
            Err(error) if Errno::from_io_error(&error) == Some(Errno::NODEV) => Ok(()),
            queues => self.add_directory(Path::new("/dev/mqueue"), queues?, Rights::Write),
        }
    }

    /// Writable, since a debugger writes to its child's memory here.
    pub(super) fn add_proc(&mut self) -> io::Result<()> {
        let flags = MountAttrFlags::MOUNT_ATTR_NODEV | MountAttrFlags::MOUNT_ATTR_NOEXEC;
        let proc = mount::new("proc", &[], flags)?;
        let empty = self.texts.file(b"")?;
        network::tune(&proc)?;
        mount::attach(&proc, self.texts.directory())?;

        let settings = point::find(proc.as_fd(), Path::new("sys"))?;
        let read_only = mount::copy(&settings)?;
        mount::seal(&read_only)?;
        mount::attach(read_only, settings)?;
        // It lists the keys in the user's keyrings, on a kernel that has them.
        if let Ok(keys) = point::find(proc.as_fd(), Path::new("keys")) {
            mount::attach(empty, keys)?;
        }
        self.record(Path::new("/proc"), proc, Rights::Write);
        Ok(())
    }
}
