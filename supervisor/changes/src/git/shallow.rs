//! The commits at which a shallow clone's history ends. Git cannot read past one that is not listed.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use super::{Runner, ids_in};

/// In a git directory.
pub(crate) const FILE: &str = "shallow";

/// A clone has one line for each branch and tag that it has fetched.
pub(crate) const LARGEST: u64 = 16 << 20;

/// Each takes a run of git, and a session can list commits without end.
const MOST_TRIED: usize = 5000;

pub(crate) fn read(git_directory: &Path) -> BTreeSet<String> {
    ids_in(&pinfold_sys::read_real(&git_directory.join(FILE), LARGEST).unwrap_or_default())
        .collect()
}

pub(crate) fn text_of(ids: &BTreeSet<String>) -> Vec<u8> {
    ids.iter().flat_map(|id| [id.as_bytes(), b"\n"]).flatten().copied().collect()
}

/// Those of `candidates` that `git` has, and whose history it cannot read. To list any other would hide commits.
pub(crate) fn needed<'c>(
    git: &Runner,
    candidates: impl Iterator<Item = &'c String>,
) -> io::Result<BTreeSet<String>> {
    let mut needed = BTreeSet::new();
    let candidates: Vec<&String> = candidates.collect();
    if candidates.len() > MOST_TRIED {
        return Err(io::Error::other(format!(
            "the session has cut the history short at more than {MOST_TRIED} commits"
        )));
    }
    for id in candidates {
        if git.ask(&["cat-file", "-e", id])?.is_some()
            && git.run(&["rev-list", "--quiet", id]).is_err()
        {
            needed.insert(id.clone());
        }
    }
    Ok(needed)
}
