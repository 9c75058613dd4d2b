//! Reading what a review's session committed: its commits, and the files that they changed.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use super::GitPlan;
use super::references::BRANCHES;
use crate::Node;
use crate::git::{ids_in, input_file, is_same_as_blob, text_of};

/// So many of a review's commits are listed.
const MOST_LISTED: usize = 1000;

pub struct Commit {
    pub id: String,
    pub subject: String,
}

/// A path as the session's last commit has it: its mode and id, or `None` if that lacks it.
pub(in crate::review) type Committed = HashMap<PathBuf, Option<(u32, String)>>;

impl GitPlan {
    /// The commits that the session made or fetched into its branches, the oldest first.
    pub(in crate::review) fn commits(&self) -> io::Result<Vec<Commit>> {
        let branches = self.updates.iter().filter(|update| update.name.starts_with(BRANCHES));
        let new = branches.filter_map(|update| update.new.clone()).chain(self.head.id.clone());
        let old = self.base.ids.values().chain(&self.base.head.id).map(|id| format!("^{id}"));
        let input = input_file(
            self.scratch.path(),
            new.chain(old).map(|line| line + "\n").collect::<String>().as_bytes(),
        )?;
        let most = format!("--max-count={MOST_LISTED}");
        let arguments = [
            "rev-list",
            "--ignore-missing",
            "--no-commit-header",
            "--format=%H %<(200,trunc)%s",
            "--reverse",
            &most,
            "--stdin",
        ];
        let log = self.session.run_on(&arguments, input)?;
        let commit = |line: &[u8]| {
            let id = ids_in(line).next()?;
            Some(Commit {
                subject: String::from_utf8_lossy(line[id.len()..].trim_ascii()).into(),
                id,
            })
        };
        Ok(log.split(|&byte| byte == b'\n').filter_map(commit).collect())
    }

    /// The paths that differ between the session's last commit and the one that it started from.
    pub(in crate::review) fn committed(&self) -> io::Result<Committed> {
        let empty =
            self.session.ask(&["hash-object", "-t", "tree", "/dev/null"])?.unwrap_or_default();
        let [old, new] = [&self.base.head.id, &self.head.id]
            .map(|id| id.as_ref().map_or(empty.0.clone(), Into::into));
        let raw = self.session.run(&[
            "diff-tree".into(),
            "-r".into(),
            "-z".into(),
            "--no-renames".into(),
            old,
            new,
        ])?;
        let fields: Vec<&[u8]> = raw.split(|&byte| byte == 0).collect();
        let mut committed = Committed::new();
        // An entry is ":OLD-MODE NEW-MODE OLD-ID NEW-ID STATUS", and then its path.
        for [entry, path] in fields.as_chunks().0 {
            let entry = String::from_utf8_lossy(entry);
            let [_, mode, _, id, _] = entry.split(' ').collect::<Vec<_>>()[..] else { continue };
            let mode = u32::from_str_radix(mode, 8).ok().filter(|mode| *mode != 0);
            let within = PathBuf::from(text_of(path).0);
            if within.components().all(|part| matches!(part, std::path::Component::Normal(_))) {
                committed
                    .insert(self.checkout.top.join(within), mode.map(|mode| (mode, id.into())));
            }
        }
        Ok(committed)
    }

    /// Writes out the file at `path` as the commit has it that the session started from. `None` if that lacks it.
    pub(in crate::review) fn file_at_the_start(&self, path: &Path) -> io::Result<Option<PathBuf>> {
        let (Some(start), Ok(within)) = (&self.base.head.id, path.strip_prefix(&self.checkout.top))
        else {
            return Ok(None);
        };
        let mut name = std::ffi::OsString::from(format!("{start}:"));
        name.push(within);
        let Some(id) =
            self.session.ask(&["rev-parse".into(), "--quiet".into(), "--verify".into(), name])?
        else {
            return Ok(None);
        };
        let file = self.scratch.path().join(&id.0);
        std::fs::write(&file, self.session.run(&["cat-file".into(), "-p".into(), id.0])?)?;
        Ok(Some(file))
    }

    /// Whether `path` is part of the session's work that the user's work tree does not get.
    pub(in crate::review) fn is_left_to_the_branch(
        &self,
        committed: &Committed,
        path: &Path,
        node: Option<&Node>,
        source: &Path,
    ) -> io::Result<bool> {
        Ok(self.checkout.is_unfinished_work(path)
            || is_as_committed(committed, path, node, source)?)
    }
}

/// Whether the private version has at `path` just what the session committed. `source` is its file there.
pub(in crate::review) fn is_as_committed(
    committed: &Committed,
    path: &Path,
    node: Option<&Node>,
    source: &Path,
) -> io::Result<bool> {
    match (committed.get(path), node.filter(|node| !node.is_directory())) {
        (Some(None), None) => Ok(true),
        (Some(Some((mode, id))), Some(node)) => {
            is_same_as_blob(node, &|| pinfold_sys::open_real_file(source), *mode, id)
        }
        _ => Ok(false),
    }
}
