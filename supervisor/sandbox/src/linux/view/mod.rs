//! The session's mounts: a root built from nothing, every part of it placed by descriptor.

mod graft;
mod kernel;
mod mount;
mod point;
mod premounted;

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use nix::sched::{CloneFlags, setns};
use pinfold_policy::{Access, Bind, Content, EDITABLE, Entry, Kind, Role};
use pinfold_sys::open_real;
use rustix::fs::{AtFlags, CWD, OFlags, StatxAttributes, StatxFlags};
use rustix::io::Errno;
use rustix::mount::{UnmountFlags, unmount};

pub(super) use self::graft::mount_graft;
pub(super) use self::kernel::DEVICES;
use self::mount::{HostTree, Texts};
use self::point::Shape;
pub(crate) use self::premounted::Premounted;
use super::identity::Identity;
use super::landlock::{Grant, Rights};
use super::launcher::Covered;
use crate::error::During;
use crate::{LaunchError, Step};

/// A mount that is in place.
struct Placed<'a> {
    at: &'a Path,
    grant: Grant,
    /// Whether the directory is pinfold's, so that mount points may be made in it.
    ours: bool,
    /// Whether it becomes read-only once all is in place.
    seal: bool,
}

pub(super) struct View<'a> {
    /// The root is first, and every mount comes after the one that it is on.
    placed: Vec<Placed<'a>>,
    texts: Texts,
    /// The rules for what may be granted while the session runs.
    for_later: Vec<Grant>,
}

impl<'a> View<'a> {
    /// What needs no plan: the root, `/dev`, `/proc` and the premounted entries.
    pub(super) fn frame(
        premounted: &'a Premounted,
        identity: &Identity,
    ) -> Result<Self, LaunchError> {
        mount::own_namespace().during(Step::Namespaces)?;
        let devices = kernel::open_devices().during(Step::Mounts)?;
        identity.act_as_session();
        let (mut view, under_proc) = Self::empty().during(Step::Mounts)?;
        view.make_spares(&under_proc).during(Step::Mounts)?;
        view.add_dev(devices).during(Step::Mounts)?;
        view.add_proc().during(Step::Proc)?;
        view.add_all(&Vec::from_iter(&premounted.0), identity).map(|()| view)
    }

    pub(super) fn add_all(
        &mut self,
        entries: &[&'a Entry],
        identity: &Identity,
    ) -> Result<(), LaunchError> {
        // An editable text is kept under `/run`, so it waits until that is in place.
        let mut entries = entries.to_vec();
        entries.sort_by_key(|entry| matches!(entry.content, Content::EditableText(_)));
        // First all that is opened as the caller, then all that is made as the session.
        identity.act_as_caller();
        let trees = entries.iter().map(|entry| match &entry.content {
            Content::Host(bind) => HostTree::open(bind, identity, true).map(Some),
            _ => Ok(None),
        });
        let trees = trees.collect::<Result<Vec<_>, _>>()?;
        identity.act_as_session();
        entries.iter().zip(trees).try_for_each(|(entry, tree)| {
            let named = |error| Step::Mounts.failed(format!("{}: {error}", entry.at.display()));
            self.add(entry, tree).map_err(named)
        })
    }

    /// Makes the view this process's root, and lets go of the host's.
    pub(super) fn enter(&self) -> Result<(), LaunchError> {
        self.seal().during(Step::Mounts)?;
        rustix::process::fchdir(&self.placed[0].grant.place)
            .and_then(|()| rustix::process::pivot_root(".", "."))
            .and_then(|()| unmount(".", UnmountFlags::DETACH))
            .during(Step::Mounts)
    }

    pub(super) fn into_grants(self) -> Vec<Grant> {
        self.placed.into_iter().map(|placed| placed.grant).chain(self.for_later).collect()
    }

    fn seal(&self) -> io::Result<()> {
        let mut sealed = self.placed.iter().filter(|placed| placed.seal);
        sealed.try_for_each(|placed| mount::seal(&placed.grant.place))
    }

    /// Also returns the directory that `/proc` will cover.
    fn empty() -> io::Result<(Self, OwnedFd)> {
        let root = mount::memory("755")?;
        // Absolute paths still start under it, at the host's root.
        mount::attach(&root, open_real(Path::new("/"), OFlags::PATH)?)?;
        let under_proc = point::make(root.as_fd(), Path::new("proc"), Shape::Directory)?;
        let texts = Texts::attached_at(&under_proc)?;
        // All that is in the view can be read, and so can what is granted later.
        let grant = Grant { place: root, rights: Rights::Read, is_directory: true, sockets: false };
        let placed = vec![Placed { at: Path::new("/"), grant, ours: true, seal: true }];
        Ok((Self { placed, texts, for_later: Vec::new() }, under_proc))
    }

    fn add(&mut self, entry: &'a Entry, tree: Option<HostTree>) -> io::Result<()> {
        let at = entry.at.as_path();
        match (&entry.content, tree) {
            (Content::Host(bind), Some(tree)) => self.add_host(at, bind, tree),
            (Content::Host(_), None) => Err(io::ErrorKind::NotFound.into()),
            (Content::Scratch, _) => {
                let is_shared = at == Path::new("/tmp") || at == Path::new("/var/tmp");
                self.add_memory(at, if is_shared { "1777" } else { "700" }, Rights::Write)
            }
            (Content::Hidden(Kind::Directory), _) => self.add_memory(at, "755", Rights::List),
            (Content::Hidden(_), _) => self.add_text(at, b""),
            (Content::Text(text), _) => self.add_text(at, text.0.as_bytes()),
            (Content::EditableText(text), _) => self.add_editable_text(at, text.0.as_bytes()),
            (Content::Link(target), _) => self.add_link(at, Path::new(&target.0)),
        }
    }

    fn add_host(&mut self, at: &'a Path, bind: &Bind, tree: HostTree) -> io::Result<()> {
        let is_directory = bind.kind == Kind::Directory;
        let point = self.point(at, if is_directory { Shape::Directory } else { Shape::File })?;
        // A later grant may move this mount, which must uncover neither its pins nor the host's own files.
        let may_be_moved = bind.access == Access::Write
            || (is_directory && matches!(bind.role, Role::Personal | Role::Granted));
        let needs_a_floor = may_be_moved
            && !matches!(bind.role, Role::Home | Role::Layer)
            && (!bind.pins.is_empty() || !self.around(at)?.ours);
        let floor = needs_a_floor.then(|| self.texts.empty(is_directory)).transpose()?;
        let place = tree.attach(&point, &bind.pins, floor)?;
        let is_writable = bind.access == Access::Write || bind.layer.is_some();
        let rights = if is_writable { Rights::Write } else { Rights::Read };
        let sockets = bind.role == Role::Granted && (bind.access == Access::Write || !is_directory);
        let grant = Grant { place, rights, is_directory, sockets };
        self.placed.push(Placed { at, grant, ours: bind.role == Role::Home, seal: false });
        Ok(())
    }

    /// Nothing is ever made in a directory of the host's, so there the link is mounted over a file. It is also
    /// mounted over another link in the private home, which a running session may be using.
    fn add_link(&mut self, at: &Path, target: &Path) -> io::Result<()> {
        let point = self.point(at, Shape::AnyLink(target))?;
        if self.around(at)?.ours && point::has_shape(&point, Shape::Link(target))? {
            return Ok(());
        }
        mount::attach(self.texts.link(target)?, point)
    }

    fn add_memory(&mut self, at: &'a Path, mode: &str, rights: Rights) -> io::Result<()> {
        self.add_directory(at, mount::memory(mode)?, rights)
    }

    /// Adds a new file system of the session's own.
    fn add_directory(&mut self, at: &'a Path, place: OwnedFd, rights: Rights) -> io::Result<()> {
        mount::attach(&place, self.point(at, Shape::Directory)?)?;
        self.record(at, place, rights);
        Ok(())
    }

    fn record(&mut self, at: &'a Path, place: OwnedFd, rights: Rights) {
        let seal = !matches!(rights, Rights::Write);
        let grant = Grant { place, rights, is_directory: true, sockets: false };
        self.placed.push(Placed { at, grant, ours: true, seal });
    }

    fn add_text(&mut self, at: &'a Path, content: &[u8]) -> io::Result<()> {
        let file = self.texts.file(content)?;
        self.add_file(at, file, Rights::Read)
    }

    /// A mounted file cannot be replaced by renaming. So this mounts a link, which editors follow.
    fn add_editable_text(&mut self, at: &Path, content: &[u8]) -> io::Result<()> {
        let name = at.file_name().ok_or(io::ErrorKind::InvalidInput)?;
        if self.around(Path::new(EDITABLE))?.at != Path::new(EDITABLE) {
            self.add_directory(Path::new(EDITABLE), mount::memory("700")?, Rights::Write)?;
        }
        let directory = &self.around(Path::new(EDITABLE))?.grant.place;
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        File::from(rustix::fs::openat(directory, name, flags, 0o644.into())?).write_all(content)?;
        mount::attach(
            self.texts.link(&Path::new(EDITABLE).join(name))?,
            self.point(at, Shape::File)?,
        )
    }

    fn add_file(&mut self, at: &'a Path, place: OwnedFd, rights: Rights) -> io::Result<()> {
        mount::attach(&place, self.point(at, Shape::File)?)?;
        let grant = Grant { place, rights, is_directory: false, sockets: false };
        self.placed.push(Placed { at, grant, ours: false, seal: false });
        Ok(())
    }

    fn around(&self, at: &Path) -> io::Result<&Placed<'a>> {
        let outer = self.placed.iter().rev().find(|placed| at.starts_with(placed.at));
        outer.ok_or(io::ErrorKind::InvalidInput.into())
    }

    /// Starts from the enclosing mount's descriptor, never from the root: a session that shares
    /// the home could be renaming the directories in between.
    fn point(&self, at: &Path, shape: Shape<'_>) -> io::Result<OwnedFd> {
        let outer = self.around(at)?;
        let within = at.strip_prefix(outer.at).map_err(io::Error::other)?;
        let start = outer.grant.place.as_fd();
        if outer.ours { point::make(start, within, shape) } else { point::find(start, within) }
    }
}

/// Whether this process, in a mount namespace of its own, may mount a `/proc`.
pub(super) fn can_mount_proc() -> bool {
    mount::new(
        "proc",
        &[],
        rustix::mount::MountAttrFlags::MOUNT_ATTR_NODEV
            | rustix::mount::MountAttrFlags::MOUNT_ATTR_NOEXEC,
    )
    .is_ok()
}

/// Whether something is at `path` with no mount on it.
pub(super) fn is_bare(path: &Path) -> bool {
    has_mount(path) == Ok(false)
}

pub(super) fn has_mount(path: &Path) -> rustix::io::Result<bool> {
    let found = rustix::fs::statx(CWD, path, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty())?;
    Ok(found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
}

/// Opens the mount at `path`, if it is the planned one. A session can rename the directories above a mount in its
/// private home.
pub(super) fn open_mount(path: &Path, planned: pinfold_policy::Identity) -> io::Result<OwnedFd> {
    let mount = open_real(path, OFlags::PATH)?;
    let status = rustix::fs::fstat(&mount)?;
    if (status.st_dev, status.st_ino) != (planned.device, planned.inode) {
        return Err(io::Error::other("the session has moved it, or it was replaced"));
    }
    Ok(mount)
}

/// Mounts `entry` in the running session whose mount namespace is `session`.
pub(super) fn cover(
    entry: &Entry,
    only_if_bare: bool,
    session: BorrowedFd<'_>,
    identity: &Identity,
) -> io::Result<Covered> {
    mount::own_namespace()?;
    let tree = match &entry.content {
        Content::Host(bind) => {
            Some(HostTree::open(bind, identity, false).map_err(io::Error::other)?)
        }
        _ => None,
    };
    identity.act_as_session();
    let (View { mut texts, .. }, _) = View::empty()?;
    let cover = match (&entry.content, tree) {
        (_, Some(tree)) => tree.into_mount(),
        (Content::Text(text), _) => texts.file(text.0.as_bytes())?,
        (Content::Link(target), _) => texts.link(Path::new(&target.0))?,
        (Content::Hidden(Kind::Directory), _) => {
            mount::memory("755").and_then(|m| mount::seal(&m).map(|()| m))?
        }
        _ => texts.file(b"")?,
    };
    setns(session, CloneFlags::CLONE_NEWNS)?;
    // Unlike an init, a user's launcher can see through a directory that the session has closed with `chmod`.
    if only_if_bare && matches!(has_mount(&entry.at), Ok(true) | Err(Errno::NOENT | Errno::NOTDIR))
    {
        return Ok(Covered::Already);
    }
    mount::attach(cover, open_real(&entry.at, OFlags::PATH | OFlags::NOFOLLOW)?)?;
    Ok(Covered::Now)
}
