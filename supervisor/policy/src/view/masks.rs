//! Listing the masks: the paths where a session works, and sees a stand-in for what the host has.

use std::path::{Path, PathBuf};

use super::{Rank, View};
use crate::{Content, Entry, Kind, Role};

#[derive(Clone, Debug)]
pub struct Mask {
    /// A real path.
    pub path: PathBuf,
    pub is_directory: bool,
    /// The paths within a masked directory that are granted, and so are the host's again.
    pub granted: Vec<PathBuf>,
}

impl View<'_> {
    /// The masks within the workspace, or within anything else that a session can write. Call it
    /// once all that is hidden or granted is in the view.
    pub fn masks(&mut self) -> Vec<Mask> {
        self.hide_own_files();
        self.hide_what_is_never_granted();
        let mut masks = Vec::new();
        for (path, (rank, entry)) in &self.rules {
            let is_stand_in = matches!(entry.content, Content::Hidden(_) | Content::Text(_))
                && matches!(rank, Rank::Precaution | Rank::Restricted);
            if is_stand_in && self.is_writable(path) && self.lies_among_host_files(path) {
                let is_directory = entry.content == Content::Hidden(Kind::Directory);
                let granted = if is_directory { self.granted_within(path) } else { Vec::new() };
                masks.push(Mask { path: path.clone(), is_directory, granted });
            }
        }
        masks
    }

    /// Whether the directory that holds `path` is the host's, and not itself masked or private.
    fn lies_among_host_files(&self, path: &Path) -> bool {
        let mut enclosing = path.ancestors().skip(1).filter_map(|above| self.rules.get(above));
        // Only a grant shows anything within a masked directory.
        let deciding = enclosing.find(|(rank, entry)| match entry.bind() {
            Some(bind) => *rank == Rank::Granted || bind.role == Role::Home,
            None => matches!(entry.content, Content::Hidden(_)),
        });
        deciding.is_some_and(|(_, entry)| shows_host_files(entry))
    }

    fn granted_within(&self, directory: &Path) -> Vec<PathBuf> {
        let within = self.rules.iter().filter(|(path, _)| path.starts_with(directory));
        within
            .filter(|(_, (rank, entry))| *rank == Rank::Granted && shows_host_files(entry))
            .map(|(path, _)| path.clone())
            .collect()
    }
}

fn shows_host_files(entry: &Entry) -> bool {
    entry.bind().is_some_and(|bind| bind.role != Role::Home)
}
