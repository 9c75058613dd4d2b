//! Finding the bare repositories that a session has changed, as by a push. No name marks one.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use crate::Blob;
use crate::checkpoints::references::PACKED;
use crate::checkpoints::timeline::Timeline;
use crate::checkpoints::trees::Trees;

/// Git takes any directory that has these for a repository.
const MARKS: [&str; 3] = ["HEAD", "objects", "refs"];

/// A directory counts if it was a repository before the session could write it, or if the session made it and the user
/// has since pushed to it. So a session cannot have a directory pass for one, and keep what it puts there.
pub(super) fn find(timeline: &Timeline, now: Blob) -> io::Result<Vec<PathBuf>> {
    let (trees, steps) = (timeline.trees(), &timeline.log.steps);
    let mut touched = BTreeSet::new();
    for pair in steps.windows(2) {
        touched.extend(with_other_marks(&trees, pair[0].tree, pair[1].tree)?);
    }
    let Some(last) = steps.get(timeline.while_it_ran()).filter(|_| !touched.is_empty()) else {
        return Ok(Vec::new());
    };
    let used_since = with_other_marks(&trees, last.tree, now)?;
    let mut bare = Vec::new();
    for directory in touched {
        let first = first_to_cover(timeline, &trees, &directory)?.unwrap_or(last.tree);
        let is_new = trees.entry_at(first, &directory)?.is_none();
        let is_bare = if is_new {
            used_since.contains(&directory) && has_the_marks(&trees, now, &directory)?
        } else {
            has_the_marks(&trees, first, &directory)?
        };
        bare.extend(is_bare.then_some(directory));
    }
    Ok(bare)
}

/// The directories in which a repository's objects or references would differ between two checkpoints.
fn with_other_marks(trees: &Trees<'_>, from: Blob, to: Blob) -> io::Result<BTreeSet<PathBuf>> {
    let is_gits = |it: &&Path| it.ends_with(PACKED) || MARKS.iter().any(|mark| it.ends_with(mark));
    let differences = trees.differences(from, to)?;
    let marks = differences.iter().flat_map(|it| it.path.ancestors().filter(is_gits));
    let directories =
        marks.filter_map(Path::parent).filter(|it| !trees.setting.is_a_git_directory(it));
    Ok(directories.map(PathBuf::from).collect())
}

/// This is the first checkpoint of all, unless `path` was granted later.
fn first_to_cover(timeline: &Timeline, trees: &Trees<'_>, path: &Path) -> io::Result<Option<Blob>> {
    let way = trees.setting.way_to(path).unwrap_or_default();
    let Some(top) = way.first().and_then(|name| trees.setting.top_named(name)) else {
        return Ok(None);
    };
    for step in &timeline.log.steps {
        if trees.entry_at(step.tree, top)?.is_some() {
            return Ok(Some(step.tree));
        }
    }
    Ok(None)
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
