//! Where the project of a repository's state was last seen, and whether it is still to be found.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use pinfold_changes::guard::accepted::Summary;
use pinfold_changes::{FileId, Location};
use pinfold_sys::Directory;
use serde::{Deserialize, Serialize};

const FILE: &str = "project.v1.json";

/// It has two paths.
const LARGEST: u64 = 64 << 10;

#[derive(Serialize, Deserialize)]
pub(crate) struct Project {
    pub(crate) location: Location,
    /// The top of its file system. While that is not there, the project may be on a disk that is not mounted.
    top: Option<Location>,
}

impl Project {
    /// `directory` is the repository's, in pinfold's state. An earlier release noted only where the guard worked.
    pub(crate) fn of(directory: &Path) -> Option<Self> {
        Self::read(directory).or_else(|| {
            let mut locations = Summary::of(directory).ok()?.locations;
            let there = locations.iter().position(|it| it.path.exists()).unwrap_or(0);
            (there < locations.len())
                .then(|| Self { location: locations.swap_remove(there), top: None })
        })
    }

    fn read(directory: &Path) -> Option<Self> {
        serde_json::from_slice(&crate::file::read_at_most(&directory.join(FILE), LARGEST).ok()?)
            .ok()
    }

    /// Notes that the project is at `path`, unless that is on record.
    pub(crate) fn note(directory: &Path, path: &Path) -> io::Result<()> {
        let location = Location::of(path);
        if location.id.is_none() || Self::read(directory).is_some_and(|it| it.location == location)
        {
            return Ok(());
        }
        let device = |path: &Path| path.metadata().ok().map(|status| status.dev());
        let top = path.ancestors().take_while(|above| device(above) == device(path)).last();
        let content = serde_json::to_vec(&Self { location, top: top.map(Location::of) })?;
        Directory::open(directory)?.replace(FILE.as_ref(), &content, 0o600)
    }

    /// Where it is now: where it was last seen, or beside that under another name.
    pub(crate) fn found_at(&self) -> Option<PathBuf> {
        let Location { path, id } = &self.location;
        let is_there = id.is_some() && FileId::at(path) == *id;
        is_there.then(|| path.clone()).or_else(|| self.location.moved_to(&[]))
    }

    /// Whether the file system that it was on is known to be mounted where it was.
    pub(crate) fn is_within_reach(&self) -> bool {
        match &self.top {
            Some(top) => top.id.is_some() && FileId::at(&top.path) == top.id,
            // A directory that nothing is mounted on is usually empty.
            None => (self.location.path.parent().and_then(|parent| parent.read_dir().ok()))
                .is_some_and(|mut beside| beside.next().is_some()),
        }
    }
}

/// Whether the state in `directory` belongs to a project that is now somewhere other than `path`.
pub(crate) fn has_moved_on(directory: &Path, path: &Path) -> bool {
    let project = Project::read(directory);
    let known = project.filter(|it| it.location.id.is_some_and(|id| id.is_unique()));
    known.and_then(|project| project.found_at()).is_some_and(|now| now != path)
}
