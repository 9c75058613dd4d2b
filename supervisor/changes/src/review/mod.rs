//! A private version of a workspace, whose changes its owner reads and then applies or discards.
//!
//! It is a copy, since an overlay cannot rename a directory that it did not make. Only git's objects and
//! large ignored directories are overlays, since copying them would take long.

mod apply;
mod base;
mod branch;
mod differences;
mod git;
mod masks;
mod overlay;
mod remainder;
mod show;
mod take;
mod version_1;
mod work;

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use pinfold_policy::{Access, Content, Entry, Files, os_text};
use pinfold_workspace::HostFiles;
use pinfold_workspace::autorun::Scope;
use serde::{Deserialize, Serialize};

pub use self::apply::{Applied, ApplyError, Request};
use self::base::Base;
use self::git::Checkout;
pub use self::git::{Beside, Commit, Withdrawn};
use self::overlay::Overlay;
pub use self::show::{Overview, Shown};
pub use self::take::Taking;
use crate::location::after_move;
use crate::node::{Time, naming, split};
use crate::tree::remove_tree;
use crate::{Git, Location, state_file};

const VERSION: u32 = 2;
const FILE: &str = "review.json";

/// A session that works in the review has this file locked.
const IN_USE: &str = "in-use.lock";

#[derive(Serialize, Deserialize)]
pub struct Review {
    version: u32,
    #[serde(skip)]
    directory: PathBuf,
    /// The repository's directory in pinfold's state.
    #[serde(with = "os_text")]
    repository: PathBuf,
    /// What a session would have been held to, had it run directly.
    scope: Scope,
    git: Option<Git>,
    /// When the copy was made.
    taken: Time,
    /// The host's directories. The workspace is first.
    trees: Vec<Location>,
    overlays: Vec<Overlay>,
    /// The repositories that were there at the start. The workspace's is first, if it has one.
    checkouts: Vec<Checkout>,
}

/// A review that has been decided, and whose files have yet to be removed. That can take a while.
#[must_use]
pub struct Decided(PathBuf);

impl Decided {
    pub fn remove(self) -> io::Result<()> {
        remove_tree(&self.0)
    }
}

impl Review {
    /// `None` if there is none, as once it has been decided. If the project has been renamed, it is looked
    /// for at and above `hint`, and beside where it was.
    pub fn open(directory: &Path, hint: &Path) -> io::Result<Option<Self>> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }

        let path = directory.join(FILE);
        let Some(bytes) = state_file::read(&path)? else { return Ok(None) };
        let mut review = match state_file::parse::<Versioned>(&path, &bytes)?.version {
            1 => version_1::import(directory, state_file::parse(&path, &bytes)?)?,
            VERSION => Self { directory: directory.into(), ..state_file::parse(&path, &bytes)? },
            _ => return Err(state_file::damaged(&path)),
        };
        review.follow_renames(hint);
        Ok(Some(review))
    }

    fn follow_renames(&mut self, hint: &Path) {
        for index in 0..self.trees.len() {
            let from = self.trees[index].path.clone();
            let Some(to) = self.trees[index].moved_to(&[hint.into()]) else { continue };
            let moved = |path: &Path| after_move(path, &from, &to);
            self.scope.relocate(&moved);
            let trees = self.trees.iter_mut().map(|tree| &mut tree.path);
            let overlays = self.overlays.iter_mut().map(|overlay| &mut overlay.path);
            let checkouts = self.checkouts.iter_mut().flat_map(Checkout::paths_mut);
            for path in trees.chain(overlays).chain(checkouts) {
                *path = moved(path);
            }
        }
    }

    /// Its repository's directory in pinfold's state.
    pub fn repository_state(&self) -> &Path {
        &self.repository
    }

    pub fn is_undecided(directory: &Path) -> bool {
        directory.join(FILE).exists()
    }

    /// Keeps others from using or deciding the review, until the files are dropped. It waits for another
    /// who is deciding it. `None` if a session is working in it.
    pub fn lock(directory: &Path) -> io::Result<Option<Vec<File>>> {
        let deciding = match File::open(directory) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Some(Vec::new())),
            opened => opened?,
        };
        deciding.lock()?;
        if !Self::is_undecided(directory) {
            return Ok(Some(vec![deciding]));
        }
        Ok(Self::lock_for_session(directory)?.map(|in_use| vec![in_use, deciding]))
    }

    /// For a session that is to work in it. `None` if another is, or if it is being decided.
    pub fn lock_for_session(directory: &Path) -> io::Result<Option<File>> {
        let file = state_file::open_lock(&directory.join(IN_USE))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// Makes it count as decided, and moves it out of the way. It need not be one that can be opened.
    pub fn close(directory: &Path) -> io::Result<Decided> {
        state_file::remove(&directory.join(FILE))?;
        let (reviews, name) = split(directory)?;
        let removed = Self::closed_beside(reviews).join(name);
        // On a full disk it is removed where it is.
        let moved = fs::create_dir_all(Self::closed_beside(reviews))
            .and_then(|()| fs::rename(directory, &removed));
        Ok(Decided(if moved.is_ok() { removed } else { directory.into() }))
    }

    /// Removes what a worker that died was still removing. `reviews` is the directory that holds them all.
    pub fn remove_closed(reviews: &Path) -> io::Result<()> {
        remove_tree(&Self::closed_beside(reviews))
    }

    fn closed_beside(reviews: &Path) -> PathBuf {
        reviews.with_extension("closed")
    }

    pub fn workspace(&self) -> &Path {
        self.trees.first().map_or(Path::new("/"), |tree| &tree.path)
    }

    /// `path` from the top of the workspace, if it lies there.
    pub fn name<'p>(&self, path: &'p Path) -> &'p Path {
        path.strip_prefix(self.workspace()).unwrap_or(path)
    }

    /// Aims all that `view` could write in the host's directories at the private version.
    pub fn redirect(&self, view: &mut Vec<Entry>) -> io::Result<()> {
        view.retain_mut(|entry| {
            let Some(copy) = self.copy_of(&entry.at) else { return true };
            // Sockets and unreadable files are not copied, so there is nothing to mount on.
            let Ok(status) = HostFiles.status(&copy) else {
                // An overlay shows the host's files, so what hides one of those must stay.
                let is_in_an_overlay =
                    self.overlays.iter().any(|it| entry.at.starts_with(&it.path));
                return is_in_an_overlay && entry.bind().is_none();
            };
            if let Content::Host(bind) = &mut entry.content
                && bind.access == Access::Write
            {
                bind.pins.retain(|pin| copy.join(&pin.0).symlink_metadata().is_ok());
                (bind.source, bind.identity) = (copy, status.identity);
            }
            true
        });
        for (number, point) in self.overlay_points()? {
            let around =
                view.iter().rfind(|entry| point.starts_with(&entry.at)).and_then(Entry::bind);
            if around.is_some_and(|bind| bind.access == Access::Write) {
                let mut lower = self.lower_of(number);
                // The user has removed it. With no mount, what the session writes there would be passed over.
                if !lower.is_dir() {
                    lower = self.overlay_directory(number).join("empty");
                    std::fs::create_dir_all(&lower)?;
                }
                view.extend(overlay::entry(&point, &lower, &self.overlay_directory(number)));
                view.sort_by(|one, other| one.at.cmp(&other.at));
            }
        }
        Ok(())
    }

    /// For a further session in this review: what that could change is guarded too when it is applied.
    pub fn continue_with(&mut self, scope: &Scope) -> io::Result<()> {
        self.forget_remainder()?;
        self.scope.widen(scope);
        self.save()
    }

    fn save(&self) -> io::Result<()> {
        state_file::save(&self.directory.join(FILE), self)
    }

    fn load_base(&self) -> io::Result<Base> {
        Base::load(&self.directory).map_err(|error| naming(&self.directory, error))
    }

    fn tree_directory(&self, number: usize) -> PathBuf {
        self.directory.join(format!("tree-{number}"))
    }

    /// The number of the tree that holds the host's `path`, and the path within it.
    fn place_of<'p>(&self, path: &'p Path) -> Option<(usize, &'p Path)> {
        let mut trees = self.trees.iter().enumerate();
        trees.find_map(|(number, tree)| Some((number, path.strip_prefix(&tree.path).ok()?)))
    }

    fn copy_of(&self, path: &Path) -> Option<PathBuf> {
        let (number, within) = self.place_of(path)?;
        Some(self.tree_directory(number).iter().chain(within).collect())
    }

    /// Whether `path` is among git's own files.
    fn is_gits(&self, path: &Path) -> bool {
        !path
            .strip_prefix(self.workspace())
            .is_ok_and(|within| within.iter().all(|name| name != ".git"))
    }
}
