//! The directories that are too large to copy, and that a session gets as overlays.
//!
//! Beneath an ignored directory lies the host's own. Beneath git's objects lie hard links to the host's,
//! since a `git gc` outside removes files that the session still needs.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use pinfold_policy::{Access, Bind, Content, Entry, Files, Kind, Role, os_text};
use pinfold_sys::Directory;
use pinfold_workspace::HostFiles;
use rustix::fs::{AtFlags, CWD, FileType, OFlags};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::Review;
use super::differences::{Difference, look};
use crate::Node;
use crate::location::after_move;
use crate::node::{Found, change_time};
use crate::tree::{remove_tree, scan};

/// With more entries or bytes than this, a directory is worth an overlay.
const LARGE: (usize, u64) = (1000, 32 << 20);

/// Each is a mount.
const MOST_OVERLAYS: usize = 64;

/// A `git gc` that keeps making new files is not waited for longer than this many rounds.
const MOST_ROUNDS_OF_LINKING: usize = 5;

#[derive(Serialize, Deserialize)]
pub(super) struct Overlay {
    /// The host's directory.
    #[serde(with = "os_text")]
    pub(super) path: PathBuf,
    /// That of its mount point in the copy, which moves if a directory above it is renamed.
    pub(super) inode: u64,
    /// Whether it lies on links to the host's files, and not on the host's directory.
    #[serde(default)]
    has_snapshot: bool,
}

pub(super) enum Added {
    Yes,
    NotThisOne,
    NotOnThisMachine,
}

pub(super) fn is_object_store(directory: &Path) -> bool {
    directory.ends_with("objects") && directory.with_file_name("HEAD").exists()
}

/// The entry that shows `lower` at `at`, with what is written kept in `directory`.
pub(super) fn entry(at: &Path, lower: &Path, directory: &Path) -> Option<Entry> {
    let bind = Bind {
        source: lower.into(),
        identity: HostFiles.status(lower).ok()?.identity,
        kind: Kind::Directory,
        access: Access::Write,
        role: Role::Personal,
        pins: Vec::new(),
        layer: Some(directory.into()),
    };
    Some(Entry { at: at.into(), content: Content::Host(bind), origin: None })
}

impl Review {
    pub(super) fn overlay_directory(&self, number: usize) -> PathBuf {
        self.directory.join(format!("layer-{number}"))
    }

    pub(super) fn upper_of(&self, number: usize) -> PathBuf {
        self.overlay_directory(number).join("upper")
    }

    pub(super) fn lower_of(&self, number: usize) -> PathBuf {
        let overlay = &self.overlays[number];
        if overlay.has_snapshot {
            self.overlay_directory(number).join("lower")
        } else {
            overlay.path.clone()
        }
    }

    /// Looks no further than it must.
    pub(super) fn is_worth_an_overlay(&self, top: &Path) -> bool {
        let (mut count, mut bytes) = (0, 0);
        let mut pending = vec![top.to_owned()];
        while let Some(path) = pending.pop().filter(|_| self.overlays.len() < MOST_OVERLAYS) {
            for entry in fs::read_dir(path).into_iter().flatten().flatten() {
                let Ok(status) = entry.metadata() else { continue };
                count += 1;
                bytes += status.len();
                if count > LARGE.0 || bytes > LARGE.1 {
                    return true;
                }
                pending.extend(status.is_dir().then(|| entry.path()));
            }
        }
        false
    }

    /// `point` is the empty directory in the copy that stands for the host's `path`.
    pub(super) fn add_overlay(
        &mut self,
        path: &Path,
        point: &Path,
        mode: u32,
        can_mount: &dyn Fn(Entry) -> bool,
    ) -> io::Result<Added> {
        let directory = self.overlay_directory(self.overlays.len());
        let has_snapshot = self.is_gits(path);
        let lower = if has_snapshot { directory.join("lower") } else { path.into() };
        // The links fail from one file system to another, and for another user's files.
        if has_snapshot && link_files(path, &lower, |_| true).is_err() {
            return remove_tree(&directory).map(|()| Added::NotThisOne);
        }
        // The trial has directories of its own, which the kernel may hold for a while.
        let trial = directory.join("trial");
        for top in [&directory, &trial] {
            fs::create_dir_all(top.join("upper"))?;
            fs::create_dir_all(top.join("work"))?;
        }
        fs::set_permissions(directory.join("upper"), Permissions::from_mode(mode))?;
        if !entry(path, &lower, &trial).is_some_and(can_mount) {
            return remove_tree(&directory.join("lower")).map(|()| Added::NotOnThisMachine);
        }
        self.overlays.push(Overlay {
            path: path.into(),
            inode: point.metadata()?.ino(),
            has_snapshot,
        });
        Ok(Added::Yes)
    }

    /// Adds the objects that git has written since the links were made.
    pub(super) fn complete_snapshots(&self) -> io::Result<()> {
        for (number, overlay) in self.overlays.iter().enumerate().filter(|(_, it)| it.has_snapshot)
        {
            for _ in 0..MOST_ROUNDS_OF_LINKING {
                if link_files(&overlay.path, &self.lower_of(number), |_| true)? == 0 {
                    break;
                }
            }
        }
        Ok(())
    }

    /// Each overlay's number, and where it is in the private version, as a path of the host's.
    pub(super) fn overlay_points(&self) -> io::Result<Vec<(usize, PathBuf)>> {
        let is_in_place = |overlay: &Overlay| {
            self.copy_of(&overlay.path)
                .and_then(|copy| copy.symlink_metadata().ok())
                .is_some_and(|it| it.ino() == overlay.inode)
        };
        if self.overlays.iter().all(is_in_place) {
            return Ok(self
                .overlays
                .iter()
                .map(|overlay| overlay.path.clone())
                .enumerate()
                .collect());
        }
        let mut points = Vec::new();
        for (number, tree) in self.trees.iter().enumerate() {
            let top = self.tree_directory(number);
            scan(&top, |entry| {
                let overlay = self.overlays.iter().position(|it| it.inode == entry.stat.st_ino);
                points.extend(
                    overlay.map(|number| (number, after_move(entry.path, &top, &tree.path))),
                );
                Ok(true)
            })?;
        }
        Ok(points)
    }

    /// What the session did in one overlay, which is now at `point`.
    pub(super) fn differences_in_overlay(
        &self,
        number: usize,
        point: &Path,
    ) -> io::Result<Vec<Difference>> {
        let (upper, first) = (self.upper_of(number), &self.overlays[number].path);
        let mut differences = Vec::new();
        let mut host = point;
        if let Some((node, _)) =
            look(first)?.filter(|(node, _)| first != point && node.is_directory())
        {
            differences.push(Difference {
                origin: first.clone(),
                conflicts: Found::at(point)?.is_some(),
                is_move: true,
                ..Difference::new(point.into(), PathBuf::new(), None, Some(node))
            });
            host = first;
        }
        let wanted = wanted_in(&upper, host)?;
        // The user may have removed the whole directory since.
        if wanted.values().any(Option::is_some) && Found::at(host)?.is_none() {
            differences.push(Difference::new(point.into(), upper.clone(), None, Node::at(&upper)?));
        }
        for (within, after) in wanted {
            let origin = host.join(&within);
            let before = Node::at(&origin)?;
            if before != after {
                let replaces_a_file = before.as_ref().is_some_and(|node| !node.is_directory());
                differences.push(Difference {
                    conflicts: replaces_a_file && self.may_be_new(&origin, host)?,
                    origin,
                    ..Difference::new(point.join(&within), upper.join(&within), before, after)
                });
            }
        }
        Ok(differences)
    }

    /// Whether the user may have changed the file, or moved it here, since the review began.
    ///
    /// Moving a directory does not change the times of what it holds. It does change its own, and that of
    /// the directory that it is moved into.
    fn may_be_new(&self, path: &Path, top: &Path) -> io::Result<bool> {
        let mut is_changed = Vec::new();
        for step in path.ancestors().take_while(|step| step.starts_with(top)) {
            is_changed
                .push(Found::at(step)?.is_none_or(|found| change_time(&found.stat) > self.taken));
        }
        let is_top_replaced =
            crate::FileId::at(top).and_then(|id| id.born).is_some_and(|born| born > self.taken);
        Ok(is_top_replaced || is_changed[0] || is_changed.windows(2).any(|pair| pair[0] && pair[1]))
    }
}

/// What each path that the session touched is to hold, relative to the overlay's top.
fn wanted_in(upper: &Path, host: &Path) -> io::Result<BTreeMap<PathBuf, Option<Node>>> {
    let mut written = BTreeMap::new();
    let mut covering = Vec::new();
    Directory::reclaim(upper)?;
    scan(upper, |entry| {
        let within = entry.path.strip_prefix(upper).unwrap_or(entry.path).to_owned();
        let node = Node::read(entry.directory, entry.name, entry.stat, crate::Blob::of)?;
        if !node.is_directory() || is_opaque(entry.path) {
            covering.push(within.clone());
        }
        // A device is how an overlay notes a removal.
        written.insert(within, Some(node).filter(|node| *node != Node::Special));
        Ok(true)
    })?;
    for within in covering {
        let mut pending = vec![within];
        // This reads the host's directories, whose modes are not ours to mend.
        while let Some(within) = pending.pop() {
            let Ok(directory) = Directory::open(&host.join(&within)) else { continue };
            for (name, kind) in directory.entries()? {
                pending.extend((kind == FileType::Directory).then(|| within.join(&name)));
                written.entry(within.join(name)).or_insert(None);
            }
        }
    }
    Ok(written)
}

/// Whether it was made anew, so that nothing of the lower directory shows in it.
fn is_opaque(directory: &Path) -> bool {
    let mut value = [0];
    let opened = pinfold_sys::open_real(directory, OFlags::RDONLY | OFlags::DIRECTORY);
    opened.is_ok_and(|opened| {
        rustix::fs::fgetxattr(opened, "user.overlay.opaque", &mut value[..]).is_ok()
    }) && value == *b"y"
}

/// Gives each regular file beneath `from` whose relative path is wanted a second name beneath `to`.
/// Returns how many are new there.
pub(super) fn link_files(
    from: &Path,
    to: &Path,
    is_wanted: impl Fn(&Path) -> bool,
) -> io::Result<usize> {
    let mut count = 0;
    fs::create_dir_all(to)?;
    scan(from, |entry| {
        let within = entry.path.strip_prefix(from).map_err(|_| ErrorKind::InvalidInput)?;
        if !is_wanted(within) {
            return Ok(false);
        }
        match entry.kind() {
            FileType::Directory => fs::create_dir_all(to.join(within))?,
            FileType::RegularFile => {
                match rustix::fs::linkat(
                    entry.directory,
                    entry.name,
                    CWD,
                    to.join(within),
                    AtFlags::empty(),
                ) {
                    Ok(()) => count += 1,
                    Err(Errno::EXIST | Errno::NOENT) => {}
                    Err(error) => return Err(error.into()),
                }
            }
            _ => {}
        }
        Ok(true)
    })?;
    Ok(count)
}
