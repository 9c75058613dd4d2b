//! Making mounts that are attached nowhere yet, and attaching them.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::Path;

use nix::sched::{CloneFlags, unshare};
use pinfold_policy::os_text::OsText;
use pinfold_policy::{Access, Bind, Kind, Role};
use pinfold_sys::linux::{Attributes, set_attributes};
use pinfold_sys::open_real;
use rustix::fs::{Mode, OFlags, openat};
use rustix::mount::{
    FsMountFlags, FsOpenFlags, MountAttrFlags, MountPropagationFlags, MoveMountFlags,
    OpenTreeFlags, fsconfig_create, fsconfig_set_flag, fsconfig_set_string, fsmount, fsopen,
    mount_change, move_mount, open_tree,
};

use super::point;
use crate::linux::identity::Identity;
use crate::{LaunchError, Step};

/// After this, no mount that we make reaches the host. What the host unmounts still goes here too, so
/// that a spare keeps no disk busy. What is copied into the view is made private as it is restricted.
pub(super) fn own_namespace() -> io::Result<()> {
    unshare(CloneFlags::CLONE_NEWNS)?;
    rustix::process::umask(Mode::empty());
    Ok(mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?)
}

pub(super) fn new(
    kind: &str,
    options: &[(&str, &str)],
    flags: MountAttrFlags,
) -> io::Result<OwnedFd> {
    let context = fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    for &(name, value) in [("source", kind)].iter().chain(options) {
        fsconfig_set_string(&context, name, value)?;
    }
    fsconfig_create(&context)?;
    Ok(fsmount(context, FsMountFlags::FSMOUNT_CLOEXEC, flags | MountAttrFlags::MOUNT_ATTR_NOSUID)?)
}

/// A new tmpfs whose top has this mode, in octal.
pub(super) fn memory(mode: &str) -> io::Result<OwnedFd> {
    // By itself each would take up to half of the machine's memory, and a session has several.
    let machine = rustix::system::sysinfo();
    let size = (machine.totalram as u64).saturating_mul(machine.mem_unit.into())
        / if mode == "1777" { 4 } else { 32 };
    new("tmpfs", &[("mode", mode), ("size", &size.to_string())], MountAttrFlags::MOUNT_ATTR_NODEV)
}

/// `lower`, with all that is written kept apart in `layer`.
fn overlay(lower: &OwnedFd, layer: &Path) -> io::Result<OwnedFd> {
    let context = fsopen("overlay", FsOpenFlags::FSOPEN_CLOEXEC)?;
    let (upper, work) = (
        open_real(&layer.join("upper"), OFlags::PATH)?,
        open_real(&layer.join("work"), OFlags::PATH)?,
    );
    for (name, place) in [("lowerdir", lower), ("upperdir", &upper), ("workdir", &work)] {
        fsconfig_set_string(&context, name, format!("/proc/self/fd/{}", place.as_raw_fd()))?;
    }
    fsconfig_set_flag(&context, "userxattr")?;
    fsconfig_create(&context)?;
    Ok(fsmount(
        context,
        FsMountFlags::FSMOUNT_CLOEXEC,
        MountAttrFlags::MOUNT_ATTR_NOSUID | MountAttrFlags::MOUNT_ATTR_NODEV,
    )?)
}

/// A bind mount of what `source` is open on, with the mounts beneath it.
pub(super) fn copy(source: impl AsFd) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
    Ok(open_tree(source, "", flags | OpenTreeFlags::AT_EMPTY_PATH | OpenTreeFlags::AT_RECURSIVE)?)
}

pub(super) fn attach(mount: impl AsFd, point: impl AsFd) -> io::Result<()> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    Ok(move_mount(mount, "", point, "", flags)?)
}

/// Makes one mount read-only, and not those on it.
pub(super) fn seal(mount: impl AsFd) -> io::Result<()> {
    set_attributes(mount, Attributes { read_only: true, ..Attributes::default() })
}

/// A second, writable mount of a sealed one, without the mounts on that. It is attached nowhere.
pub(super) fn unsealed_copy(sealed: impl AsFd) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
    let copy = open_tree(sealed, "", flags | OpenTreeFlags::AT_EMPTY_PATH)?;
    set_attributes(&copy, Attributes { writable: true, ..Attributes::default() }).map(|()| copy)
}

/// A tree of the host's, ready to attach.
pub(super) struct HostTree {
    mount: OwnedFd,
    /// A second mount of the same tree, to put pins in.
    shadow: Option<OwnedFd>,
}

impl HostTree {
    /// With `as_planned`, the source must still be the file that was checked.
    pub(super) fn open(
        bind: &Bind,
        identity: &Identity,
        as_planned: bool,
    ) -> Result<Self, LaunchError> {
        let failed = |step: Step, error: io::Error| {
            step.failed(format!("{}: {error}", bind.source.display()))
        };
        let source = open_real(&bind.source, OFlags::PATH).and_then(|source| {
            let found = rustix::fs::fstat(&source)?;
            if as_planned
                && (found.st_dev, found.st_ino) != (bind.identity.device, bind.identity.inode)
            {
                return Err(io::Error::other("it was replaced while the session was starting"));
            }
            Ok(source)
        });
        let source = source.map_err(|error| failed(Step::Mounts, error))?;

        if let Some(layer) = &bind.layer {
            return overlay(&source, Path::new(&layer.0))
                .map(|mount| Self { mount, shadow: None })
                .map_err(|error| failed(Step::Mounts, error));
        }
        let read_only = bind.access == Access::Read;
        let devices = bind.kind == Kind::Device || bind.source.starts_with("/dev");
        let attributes =
            Attributes { read_only, devices, recursive: true, ..Attributes::default() };
        let id_map = identity.id_map().filter(|_| bind.role != Role::System && !devices);
        let bound = || {
            let mount = copy(&source).map_err(|error| failed(Step::Mounts, error))?;
            match id_map.map(|_| set_attributes(&mount, Attributes { id_map, ..attributes })) {
                Some(Ok(())) => return Ok(mount),
                Some(Err(error)) if !read_only => return Err(failed(Step::IdMapping, error)),
                // Without the map, root's session reads here what every user may.
                _ => set_attributes(&mount, attributes)
                    .map_err(|error| failed(Step::Mounts, error))?,
            }
            Ok(mount)
        };
        Ok(Self { mount: bound()?, shadow: (!bind.pins.is_empty()).then(bound).transpose()? })
    }

    /// The kernel refuses to rename or remove a name that has a mount on it anywhere in the
    /// namespace. So the pins go in a copy that the real mount then covers. In the real one they
    /// would be boundaries, and `rename` and `link` across them would fail with EXDEV.
    ///
    /// `floor` goes directly beneath the real mount.
    pub(super) fn attach(
        self,
        point: &OwnedFd,
        pins: &[OsText],
        floor: Option<OwnedFd>,
    ) -> io::Result<OwnedFd> {
        if let Some(shadow) = &self.shadow {
            attach(shadow, point)?;
            // Parents come first. A parent's copy would have the pins beneath it, and double them at each level.
            for pin in pins {
                let pinned = point::find(shadow.as_fd(), Path::new(&pin.0))?;
                attach(copy(&pinned)?, &pinned)?;
            }
        }
        floor.map(|floor| attach(floor, point)).transpose()?;
        attach(&self.mount, point).map(|()| self.mount)
    }

    pub(super) fn into_mount(self) -> OwnedFd {
        self.mount
    }
}

/// A tmpfs that holds the files that pinfold writes.
pub(super) struct Texts {
    directory: OwnedFd,
    count: usize,
}

impl Texts {
    /// Before Linux 6.15, only what is attached somewhere can be bound elsewhere.
    pub(super) fn attached_at(point: &OwnedFd) -> io::Result<Self> {
        let directory = memory("700")?;
        attach(&directory, point).map(|()| Self { directory, count: 0 })
    }

    pub(super) fn directory(&self) -> &OwnedFd {
        &self.directory
    }

    /// A mount of a new symbolic link. It can be attached on a file.
    pub(super) fn link(&mut self, target: &Path) -> io::Result<OwnedFd> {
        self.count += 1;
        let name = self.count.to_string();
        rustix::fs::symlinkat(target, &self.directory, &name)?;
        copy(point::find(self.directory.as_fd(), Path::new(&name))?)
    }

    /// A read-only mount of a new, empty directory or file.
    pub(super) fn empty(&mut self, is_directory: bool) -> io::Result<OwnedFd> {
        if !is_directory {
            return self.file(b"");
        }
        self.count += 1;
        let name = self.count.to_string();
        rustix::fs::mkdirat(&self.directory, &name, 0o755.into())?;
        let mount = copy(point::find(self.directory.as_fd(), Path::new(&name))?)?;
        seal(&mount).map(|()| mount)
    }

    /// A read-only mount of a new file.
    pub(super) fn file(&mut self, content: &[u8]) -> io::Result<OwnedFd> {
        self.count += 1;
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::CLOEXEC;
        let mode = if content.starts_with(b"#!") { 0o755 } else { 0o644 };
        let mut file =
            File::from(openat(&self.directory, self.count.to_string(), flags, mode.into())?);
        file.write_all(content)?;
        let mount = copy(&file)?;
        seal(&mount).map(|()| mount)
    }
}
