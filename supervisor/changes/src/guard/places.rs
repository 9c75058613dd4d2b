//! The directories in which a change calls for another check.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use pinfold_workspace::autorun::Interest;

/// Each interest has its own set, so that a session cannot crowd one out with the directories of another.
#[derive(Default)]
pub struct Places([HashSet<PathBuf>; 3]);

impl Places {
    /// Returns whether it is new.
    pub fn add(&mut self, directory: &Path, interest: Interest) -> bool {
        let known = &mut self.0[interest as usize];
        !known.contains(directory) && known.insert(directory.into())
    }

    pub fn with(&self, interest: Interest) -> &HashSet<PathBuf> {
        &self.0[interest as usize]
    }
}
