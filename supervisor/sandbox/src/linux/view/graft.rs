//! Mounting more of the host's files in a running session.
//!
//! A Landlock domain can never be widened, but it looks upward through mount points. So a new mount has the
//! rights of the directories above it, and a session starts with rules on those at the top. Whether the mount is
//! read-only then rests on its own flag.

use std::collections::BTreeSet;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use nix::sched::{CloneFlags, setns};
use pinfold_policy::{Content, Entry, Graft, Kind, Plan};
use pinfold_sys::open_real;
use rustix::fs::{FileType, OFlags, RenameFlags, fstat, mkdirat, renameat_with};
use rustix::io::Errno;
use rustix::mount::UnmountFlags;

use super::point::{self, Shape};
use super::{View, is_bare, mount, open_mount};
use crate::GraftError;
use crate::linux::identity::Identity;
use crate::linux::landlock::{Grant, Rights};

/// A rule belongs to an inode. So many empty directories get one, and lie hidden under `/proc` until a grant
/// needs a new directory at the top.
const SPARES: usize = 8;

impl View<'_> {
    /// `covered` is the directory that `/proc` is mounted on.
    pub(super) fn make_spares(&mut self, covered: &OwnedFd) -> io::Result<()> {
        for name in (0..SPARES).map(|number| number.to_string()) {
            mkdirat(covered, &name, 0o755.into())?;
            self.for_later.push(rule_to_write(point::find(covered.as_fd(), Path::new(&name))?));
        }
        Ok(())
    }

    /// Call it once all of the plan's entries are in place.
    pub(in crate::linux) fn allow_later_grants(&mut self, plan: &Plan) -> io::Result<()> {
        let tops: BTreeSet<PathBuf> =
            plan.view.iter().map(|entry| entry.at.iter().take(2).collect()).collect();
        for top in tops.iter().filter(|top| plan.has_rule_to_write_under(top)) {
            let place = point::find(self.placed[0].grant.place.as_fd(), relative(top))?;
            if FileType::from_raw_mode(fstat(&place)?.st_mode) == FileType::Directory {
                self.for_later.push(rule_to_write(place));
            }
        }
        Ok(())
    }
}

fn rule_to_write(place: OwnedFd) -> Grant {
    Grant { place, rights: Rights::Write, is_directory: true, sockets: false }
}

/// `session` is the session's mount namespace.
pub(in crate::linux) fn mount_graft(
    graft: &Graft,
    session: BorrowedFd<'_>,
    identity: &Identity,
) -> Result<(), GraftError> {
    let kept = attach_the_top(graft, session, identity)
        .map_err(|error| GraftError::NothingChanged(error.to_string()))?;
    let mut moves = kept.iter().zip(&graft.kept);
    moves
        .try_for_each(|(mount, entry)| mount::attach(mount, open_real(&entry.at, OFlags::PATH)?))
        .map_err(|error| GraftError::Unfinished(error.to_string()))
}

/// Returns the kept mounts, which it has covered.
fn attach_the_top(
    graft: &Graft,
    session: BorrowedFd<'_>,
    identity: &Identity,
) -> io::Result<Vec<OwnedFd>> {
    let top = graft.entries.first().ok_or(io::ErrorKind::InvalidInput)?;
    mount::own_namespace()?;
    identity.act_as_session();
    if let Content::Link(target) = &top.content {
        setns(session, CloneFlags::CLONE_NEWNS)?;
        return point_for(graft, &top.at, Shape::Link(Path::new(&target.0))).map(|_| Vec::new());
    }
    let shape = if kind_of(top) == Kind::Directory { Shape::Directory } else { Shape::File };
    let tree = assemble(graft, &top.at, shape, identity)?;

    setns(session, CloneFlags::CLONE_NEWNS)?;
    open_mounts(&graft.covered)?;
    let kept = open_mounts(&graft.kept)?;
    let point = match graft.replaces {
        Some(planned) => uncover_deleted_files(&top.at, planned)?,
        None => point_for(graft, &top.at, shape)?,
    };
    mount::attach(tree, point).map(|()| kept)
}

fn open_mounts(entries: &[Entry]) -> io::Result<Vec<OwnedFd>> {
    let open = |entry: &Entry| {
        let planned = entry.bind().ok_or(io::ErrorKind::InvalidInput)?.identity;
        // A new directory can have the inode of one that was removed, but it has no mount.
        let mount = open_mount(&entry.at, planned).ok().filter(|_| !is_bare(&entry.at));
        let path = entry.at.display();
        mount.ok_or_else(|| io::Error::other(format!("{path} has been moved or replaced")))
    };
    entries.iter().map(open).collect()
}

/// Opens the place for a mount that is to replace the `planned` one. Nothing can be mounted on a file or a
/// directory that has been deleted, so each such mount is taken away. Beneath those is only a mount point, or a cover.
fn uncover_deleted_files(at: &Path, planned: pinfold_policy::Identity) -> io::Result<OwnedFd> {
    let mut point = open_mount(at, planned)?;
    let (parent, name) = at.parent().zip(at.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    // From here on, renaming a directory cannot aim this at another mount.
    let parent = open_real(parent, OFlags::PATH | OFlags::DIRECTORY)?;
    rustix::process::fchdir(&parent)?;
    let find = || point::find(parent.as_fd(), Path::new(name));
    while fstat(&point)?.st_nlink == 0 && fstat(find()?)?.st_ino == fstat(&point)?.st_ino {
        rustix::mount::unmount(name, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW)?;
        point = find()?;
    }
    Ok(point)
}

/// Builds the mounts apart from the session, so that it gets them all at once and never sees a file without its
/// mask. Each kept mount's place is empty until that is moved there.
fn assemble(
    graft: &Graft,
    top: &Path,
    shape: Shape<'_>,
    identity: &Identity,
) -> io::Result<OwnedFd> {
    let emptied = |kept: &Entry| Entry { content: Content::Hidden(kind_of(kept)), ..kept.clone() };
    let mut entries: Vec<Entry> = graft.kept.iter().map(emptied).collect();
    entries.extend(graft.entries.iter().cloned());
    entries.sort_by(|one, other| one.at.cmp(&other.at));
    let (mut view, _) = View::empty()?;
    let bottom = view.point(top, shape)?;
    view.add_all(&Vec::from_iter(&entries), identity).map_err(io::Error::other)?;
    view.seal()?;
    // A copy of the mount point has the whole stack on it, with the pins.
    mount::copy(bottom)
}

fn kind_of(entry: &Entry) -> Kind {
    match &entry.content {
        Content::Host(bind) => bind.kind,
        Content::Hidden(kind) => *kind,
        Content::Scratch => Kind::Directory,
        Content::Text(_) | Content::EditableText(_) | Content::Link(_) => Kind::File,
    }
}

/// Finds or makes the mount point, in the session's namespace.
fn point_for(graft: &Graft, at: &Path, shape: Shape<'_>) -> io::Result<OwnedFd> {
    let outer_path = graft.outer.as_ref().map_or(Path::new("/"), |outer| &outer.at);
    let outer = open_real(outer_path, OFlags::PATH)?;
    let within = at.strip_prefix(outer_path).map_err(io::Error::other)?;
    let find = || point::find(outer.as_fd(), within);
    if graft.is_in_a_hosts_directory() {
        return find();
    }
    let content = graft.outer.as_ref().map(|outer| &outer.content);
    if let Ok(found) = find()
        && point::has_shape(&found, shape)?
    {
        return Ok(found);
    }
    if matches!(content, Some(Content::Host(_) | Content::Scratch)) {
        return point::make(outer.as_fd(), within, shape);
    }
    let unsealed = mount::unsealed_copy(&outer)?;
    if content.is_none() && within.parent().is_some_and(|parent| parent != "") {
        take_a_spare(&unsealed, within.iter().take(1).collect())?;
    }
    point::make(unsealed.as_fd(), within, shape)?;
    find()
}

/// Gives one of the spare directories this name in `root`, unless something has it.
fn take_a_spare(root: &OwnedFd, name: PathBuf) -> io::Result<()> {
    if point::find(root.as_fd(), &name).is_ok() {
        return Ok(());
    }
    for number in 0..SPARES {
        match renameat_with(root, format!("proc/{number}"), root, &name, RenameFlags::NOREPLACE) {
            Err(Errno::NOENT) => {}
            renamed => return Ok(renamed?),
        }
    }
    Err(io::Error::other(format!("it has been given {SPARES} new directories at the top already")))
}

fn relative(path: &Path) -> &Path {
    path.strip_prefix("/").unwrap_or(path)
}
