//! Making the private version.

use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::num::NonZeroUsize;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, UNIX_EPOCH};

use pinfold_policy::Entry;
use pinfold_sys::Directory;
use pinfold_workspace::autorun::Scope;
use rustix::fs::{FileType, fstat};

use super::base::{Base, Content, Original};
use super::{Review, VERSION, overlay};
use crate::change::with_directories;
use crate::git::Mirror;
use crate::guard::HeldChange;
use crate::ignored::Ignored;
use crate::node::{self, Found, Stamp, naming, permissions};
use crate::tree::remove_tree;
use crate::{Blob, Change, Git, Location, Node, Writer};

/// How many files a thread takes at a time.
const BATCH: usize = 128;
const MOST_THREADS: usize = 8;

pub struct Taking<'a> {
    /// The host's, the workspace first.
    pub trees: Vec<PathBuf>,
    /// The repository's directory in pinfold's state.
    pub repository: &'a Path,
    pub scope: Scope,
    pub git: Option<Git>,
    /// The repository's held changes. Those that are in effect for its sessions are so for this one too.
    pub held: &'a [HeldChange],
    /// The session's, as if it were to run directly.
    pub view: &'a [Entry],
    /// Whether a session can be given this entry, which is an overlay.
    pub can_mount: &'a dyn Fn(Entry) -> bool,
    /// It is told how many files have been copied, and of how many.
    pub progress: &'a (dyn Fn(usize, usize) + Sync),
}

/// Files of one directory.
type Batch = (PathBuf, Vec<OsString>);

/// What is left to do once the directories are made.
#[derive(Default)]
struct Layout {
    batches: Vec<Batch>,
    /// The mode that each directory of the copy is to have.
    modes: Vec<(PathBuf, u32)>,
    /// The directories that have a `.git`.
    work_trees: Vec<PathBuf>,
}

impl Review {
    /// `directory` is made. If this fails, it is removed again.
    pub fn take(directory: &Path, taking: &Taking<'_>) -> io::Result<Self> {
        let mut review = Self {
            version: VERSION,
            directory: directory.into(),
            repository: taking.repository.into(),
            scope: taking.scope.clone(),
            git: taking.git.clone(),
            taken: node::now(),
            trees: taking.trees.iter().map(|tree| Location::of(tree)).collect(),
            overlays: Vec::new(),
            checkouts: Vec::new(),
        };
        match fs::create_dir_all(directory).and_then(|()| review.fill(taking)) {
            Ok(()) => Ok(review),
            Err(error) => remove_tree(directory).and(Err(error)),
        }
    }

    fn fill(&mut self, taking: &Taking<'_>) -> io::Result<()> {
        let mut base = Base::default();
        let layout = self.make_directories(taking, &mut base)?;
        let mut settled_at = 0;
        for (path, original) in self.copy_files(&layout.batches, taking.progress)? {
            settled_at = settled_at.max(original.copy.map_or(0, Stamp::settles_at));
            base.set(self.place_of(&path).ok_or(ErrorKind::InvalidInput)?, Some(original));
        }
        // The objects come after the references, so that all of those lead somewhere.
        self.complete_snapshots()?;
        if self.add_held_changes(taking.held, &mut base)? {
            settled_at = settled_at.max(node::now() + node::nanoseconds(node::TICK));
        }
        self.checkouts = self.find_checkouts(layout.work_trees);
        for (number, checkout) in self.checkouts.iter().enumerate() {
            self.save_git_base(
                number,
                &self.copy_of_git(checkout)?,
                Mirror::storage_of(&checkout.git)?,
            )?;
        }
        // Modes come last, since a directory may be read-only.
        for (copy, mode) in layout.modes.into_iter().rev() {
            fs::set_permissions(copy, Permissions::from_mode(mode))?;
        }
        base.save(&self.directory)?;
        // A change in the same tick as the copy would leave a file's stamp as it is.
        std::thread::sleep(Duration::from_nanos(
            (settled_at - node::now()).clamp(0, 3_000_000_000) as u64,
        ));
        self.save()
    }

    fn make_directories(&mut self, taking: &Taking<'_>, base: &mut Base) -> io::Result<Layout> {
        let mut layout = Layout::default();
        let mut pending = taking.trees.clone();
        let mut ignored = Ignored::new(taking.trees.first().ok_or(ErrorKind::InvalidInput)?);
        let mut can_overlay = true;
        while let Some(path) = pending.pop() {
            // One that cannot be read is left out, as it would be out of reach.
            let Ok(directory) = Directory::open(&path) else { continue };
            let copy = self.copy_of(&path).ok_or(ErrorKind::InvalidInput)?;
            let mode = permissions(&fstat(&directory)?);
            fs::create_dir(&copy)?;

            let is_bulk = if self.is_gits(&path) {
                overlay::is_object_store(&path)
            } else {
                ignored.names(&path, true)
            };
            let has_no_mount = || !taking.view.iter().any(|entry| entry.at.starts_with(&path));
            if is_bulk && can_overlay && self.is_worth_an_overlay(&path) && has_no_mount() {
                match self.add_overlay(&path, &copy, mode, taking.can_mount)? {
                    overlay::Added::Yes => continue,
                    overlay::Added::NotThisOne => {}
                    overlay::Added::NotOnThisMachine => can_overlay = false,
                }
            }

            let mut files = Vec::new();
            for (name, kind) in directory.entries()? {
                layout.work_trees.extend((name == ".git").then(|| path.clone()));
                match kind {
                    FileType::Directory => pending.push(path.join(name)),
                    FileType::RegularFile | FileType::Symlink => files.push(name),
                    _ => {}
                }
            }
            layout.batches.extend(files.chunks(BATCH).map(|names| (path.clone(), names.into())));
            layout.modes.push((copy, mode));
            if let Some(place) = self.place_of(&path).filter(|_| !taking.trees.contains(&path)) {
                base.set(place, Some(Original::new(Node::Directory { mode }, None)));
            }
        }
        Ok(layout)
    }

    fn copy_files(
        &self,
        batches: &[Batch],
        progress: &(dyn Fn(usize, usize) + Sync),
    ) -> io::Result<Vec<(PathBuf, Original)>> {
        let total = batches.iter().map(|(_, names)| names.len()).sum();
        let next = AtomicUsize::new(0);
        let done = AtomicUsize::new(0);
        let work = || {
            let mut copied = Vec::new();
            while let Some(batch) = batches.get(next.fetch_add(1, Relaxed)) {
                self.copy_batch(batch, &mut copied).map_err(|error| naming(&batch.0, error))?;
                progress(done.fetch_add(batch.1.len(), Relaxed) + batch.1.len(), total);
            }
            io::Result::Ok(copied)
        };
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let threads = cores.min(MOST_THREADS).min(1 + total / BATCH);
        std::thread::scope(|scope| {
            // If a thread cannot be started, the others do its share.
            let start = |_| std::thread::Builder::new().spawn_scoped(scope, work).ok();
            let others: Vec<_> = (1..threads).filter_map(start).collect();
            let mut copied = work()?;
            for other in others {
                copied.extend(other.join().unwrap_or(Err(ErrorKind::Other.into()))?);
            }
            Ok(copied)
        })
    }

    fn copy_batch(
        &self,
        (path, names): &Batch,
        copied: &mut Vec<(PathBuf, Original)>,
    ) -> io::Result<()> {
        let from = match Directory::open(path) {
            Err(error) if node::is_absent(&error) => return Ok(()),
            opened => opened?,
        };
        let to = Directory::open(&self.copy_of(path).ok_or(ErrorKind::InvalidInput)?)?;
        for name in names {
            let Some(stat) = from.stat(name)? else { continue };
            let copy = |source: &File| {
                let file = to.create_file(name)?;
                let blob = Blob::copy(source, &file)?;
                file.set_permissions(Permissions::from_mode(permissions(&stat)))?;
                file.set_modified(source.metadata()?.modified().unwrap_or(UNIX_EPOCH))?;
                Ok(blob)
            };
            let node = match Node::read(&from, name, &stat, copy) {
                Err(error) if node::is_absent(&error) => continue,
                node => node?,
            };
            if let Node::Link(target) = &node {
                to.create_link(name, Path::new(&target.0))?;
            }
            if let Some(made) = to.stat(name)? {
                copied.push((path.join(name), Original::new(node, Some(Stamp::of(&made)))));
            }
        }
        Ok(())
    }

    /// Returns whether there were any. They count as changes of the review only if it changes them further.
    fn add_held_changes(&self, held: &[HeldChange], base: &mut Base) -> io::Result<bool> {
        let mut changes = Vec::new();
        for held in held.iter().filter(|held| {
            held.is_in_effect && held.after.as_ref().is_some_and(|it| *it != Node::Special)
        }) {
            if let Some(copy) = self.copy_of(&held.path)
                && Node::at(&copy)? == held.before
            {
                changes.push(Change::new(copy, held.before.clone(), held.after.clone()));
            }
        }
        let Some(first) = held.first().filter(|_| !changes.is_empty()) else { return Ok(false) };
        let changes = with_directories(changes)?;
        Writer::new(&first.store, &self.directory)
            .for_copies()
            .write(changes.clone())
            .map_err(io::Error::other)?;
        for change in changes {
            let mut trees =
                (0..self.trees.len()).map(|number| (number, self.tree_directory(number)));
            let place =
                trees.find_map(|(number, top)| Some((number, change.path.strip_prefix(top).ok()?)));
            let content = change.before.clone().map_or(Content::Absent, Content::Node);
            let copy = Found::at(&change.path)?.map(|found| Stamp::of(&found.stat));
            base.set(place.ok_or(ErrorKind::InvalidInput)?, Some(Original { content, copy }));
        }
        Ok(true)
    }
}
