//! The host's files as a session sees them, so that a call's links are followed as it would follow them.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use pinfold_policy::{Content, Files, Identity, Kind, Listing, Plan, Status};
use pinfold_workspace::HostFiles;

pub(super) struct AsSeen<'a>(pub(super) &'a Plan);

impl AsSeen<'_> {
    fn on_the_host(&self, path: &Path) -> Option<PathBuf> {
        let entry = self.0.entry_for(path)?;
        Some(entry.bind()?.source.iter().chain(path.strip_prefix(&entry.at).ok()?).collect())
    }

    /// Whether the session finds something of the user's at `path`.
    pub(super) fn has_from_the_host(&self, path: &Path) -> bool {
        self.0.entry_for(path).is_some_and(|entry| entry.bind_unless_home().is_some())
            && self.on_the_host(path).is_some_and(|real| HostFiles.status(&real).is_ok())
    }

    fn supplied_link(&self, path: &Path) -> Option<PathBuf> {
        match &self.0.entry_for(path).filter(|entry| entry.at == path)?.content {
            Content::Link(target) => Some(target.0.clone().into()),
            _ => None,
        }
    }
}

impl Files for AsSeen<'_> {
    /// What the host does not have passes for a directory, so that the rest of the path is still followed.
    fn status(&self, path: &Path) -> io::Result<Status> {
        let kind = if self.supplied_link(path).is_some() { Kind::Link } else { Kind::Directory };
        let found = self.on_the_host(path).and_then(|real| HostFiles.status(&real).ok());
        Ok(found.unwrap_or(Status {
            kind,
            identity: Identity { device: 0, inode: 0 },
            mode: 0,
            owner: 0,
        }))
    }

    fn link_target(&self, path: &Path) -> io::Result<PathBuf> {
        self.supplied_link(path)
            .map_or_else(|| self.on_the_host(path).ok_or(ErrorKind::NotFound)?.read_link(), Ok)
    }

    fn list(&self, _: &Path) -> io::Result<Listing> {
        Err(ErrorKind::PermissionDenied.into())
    }

    fn read(&self, _: &Path) -> io::Result<Vec<u8>> {
        Err(ErrorKind::PermissionDenied.into())
    }
}
