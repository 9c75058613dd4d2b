//! The commits at which a shallow clone's history ends. Git cannot read past one that is not listed.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use super::{Runner, ids_in, input_file, missing_in};

/// In a git directory.
pub(crate) const FILE: &str = "shallow";

/// A clone has one line for each branch and tag that it has fetched.
pub(crate) const LARGEST: u64 = 16 << 20;

pub(crate) fn read(git_directory: &Path) -> BTreeSet<String> {
    ids_in(&pinfold_sys::read_real(&git_directory.join(FILE), LARGEST).unwrap_or_default())
        .collect()
}

pub(crate) fn text_of(ids: &BTreeSet<String>) -> Vec<u8> {
    ids.iter().flat_map(|id| [id.as_bytes(), b"\n"]).flatten().copied().collect()
}

/// Those of `candidates` that `git` has without all of their parents. To list any other would hide commits.
pub(crate) fn needed<'c>(
    git: &Runner,
    candidates: impl Iterator<Item = &'c String>,
    scratch: &Path,
) -> io::Result<BTreeSet<String>> {
    let candidates: BTreeSet<String> = candidates.cloned().collect();
    if candidates.is_empty() {
        return Ok(candidates);
    }
    let git = git.clone().with("GIT_SHALLOW_FILE", "/dev/null");
    let ask = |question: &[&str], ids| git.run_on(question, input_file(scratch, &text_of(ids))?);
    let listed =
        ask(&["rev-list", "--no-walk", "--parents", "--ignore-missing", "--stdin"], &candidates)?;
    let listed = String::from_utf8_lossy(&listed);
    let commits: Vec<(&str, &str)> =
        listed.lines().filter_map(|line| line.split_once(' ')).collect();
    let parents =
        commits.iter().flat_map(|(_, parents)| parents.split(' ')).map(String::from).collect();
    let answers = ask(&["cat-file", "--batch-check"], &parents)?;
    let absent: BTreeSet<String> = missing_in(&answers).collect();
    let cut_short =
        commits.iter().filter(|(_, parents)| parents.split(' ').any(|it| absent.contains(it)));
    Ok(cut_short.map(|(id, _)| id.to_string()).collect())
}
