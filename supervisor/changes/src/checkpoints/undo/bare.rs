//! Finding the bare repositories that a session has changed, as by a push. No name marks one.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use crate::Blob;
use crate::checkpoints::log::Step;
use crate::checkpoints::references::PACKED;
use crate::checkpoints::trees::Trees;

/// Git takes any directory that has these for a repository.
const MARKS: [&str; 3] = ["HEAD", "objects", "refs"];

/// A directory counts if it was a repository before the session touched its marks, or came into being as one. So a
/// session cannot have a directory of the project's pass for one, and keep what it puts among the objects.
pub(super) fn find(trees: &Trees<'_>, steps: &[Step]) -> io::Result<Vec<PathBuf>> {
    let mut is_bare: HashMap<PathBuf, bool> = HashMap::new();
    for pair in steps.windows(2) {
        let (before, after) = (pair[0].tree, pair[1].tree);
        for difference in trees.differences(before, after)? {
            let is_gits =
                |it: &&Path| it.ends_with(PACKED) || MARKS.iter().any(|mark| it.ends_with(mark));
            for outer in difference.path.ancestors().filter(is_gits).filter_map(Path::parent) {
                if !is_bare.contains_key(outer) && !trees.setting.is_a_git_directory(outer) {
                    let is_new = trees.entry_at(before, outer)?.is_none();
                    let tree = if is_new { after } else { before };
                    is_bare.insert(outer.into(), has_the_marks(trees, tree, outer)?);
                }
            }
        }
    }
    Ok(is_bare.into_iter().filter_map(|(path, is_bare)| is_bare.then_some(path)).collect())
}

fn has_the_marks(trees: &Trees<'_>, tree: Blob, directory: &Path) -> io::Result<bool> {
    for mark in MARKS {
        let entry = trees.entry_at(tree, &directory.join(mark))?;
        if entry.is_none_or(|it| it.is_directory() == (mark == "HEAD")) {
            return Ok(false);
        }
    }
    Ok(true)
}
