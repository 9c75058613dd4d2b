//! Finding the bare repositories that a session has changed, as by a push. No name marks one.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use crate::Blob;
use crate::checkpoints::course::StepChanges;
use crate::checkpoints::listing;
use crate::checkpoints::log::Author;
use crate::checkpoints::references::PACKED;
use crate::checkpoints::timeline::Timeline;
use crate::checkpoints::trees::{Difference, Trees};

/// Git takes any directory that has these for a repository.
const MARKS: [&str; 3] = ["HEAD", "objects", "refs"];

/// A directory counts if it was a repository before the session could write it. One that was empty or absent counts if
/// it is a repository now, and the user has had a part in that. So a session cannot have a directory of the project's
/// pass for one. With `includes_the_users`, what the user did while the session ran does not count.
///
/// `changes` has those of each step but the first.
pub(super) fn find(
    timeline: &Timeline,
    changes: &[StepChanges],
    now: Blob,
    includes_the_users: bool,
) -> io::Result<Vec<PathBuf>> {
    let trees = timeline.trees();
    let touched =
        around_marks(&trees, changes.iter().flat_map(|step| &step.files).map(|(it, _)| it));
    if touched.is_empty() {
        return Ok(Vec::new());
    }
    let skipped = if includes_the_users { timeline.while_it_ran() } else { 0 };
    let counted = changes.iter().skip(skipped).flat_map(|step| &step.files);
    let users = counted.filter(|(_, by)| *by == Author::User).map(|(it, _)| it);
    let since = trees.differences(timeline.last_tree()?, now)?;
    let used = around_marks(&trees, users.chain(&since));
    let mut bare = Vec::new();
    for directory in touched {
        let Some(first) = first_to_cover(timeline, &trees, &directory)? else { continue };
        let was_empty = trees
            .entry_at(first, &directory)?
            .is_none_or(|it| it.listing() == Some(listing::empty()));
        let has_become_one =
            was_empty && used.contains(&directory) && has_the_marks(&trees, now, &directory)?;
        if has_become_one || has_the_marks(&trees, first, &directory)? {
            bare.push(directory);
        }
    }
    Ok(bare)
}

/// The directories whose objects or references these differences would be in, if they were repositories.
fn around_marks<'d>(
    trees: &Trees<'_>,
    differences: impl Iterator<Item = &'d Difference>,
) -> BTreeSet<PathBuf> {
    let is_gits = |it: &&Path| it.ends_with(PACKED) || MARKS.iter().any(|mark| it.ends_with(mark));
    let marks = differences.flat_map(|it| it.path.ancestors().filter(is_gits));
    let directories =
        marks.filter_map(Path::parent).filter(|it| !trees.setting.is_a_git_directory(it));
    directories.map(PathBuf::from).collect()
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
