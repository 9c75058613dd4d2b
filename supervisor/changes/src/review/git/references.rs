//! A repository's references at one moment, and what becomes of each that a session has changed.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use pinfold_policy::os_text::OsText;

use crate::git::{REBASED_BRANCH, Runner, text_of};

const STASH: &str = "refs/stash";
const LONGEST_NAME: u64 = 4096;
pub(super) const BRANCHES: &[u8] = b"refs/heads/";

/// A reference's whole name, such as `refs/heads/main`.
pub(super) type Name = Vec<u8>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::review) struct Head {
    /// `None` if it is detached.
    pub(in crate::review) branch: Option<Name>,
    /// `None` before the branch's first commit.
    pub(in crate::review) id: Option<String>,
}

pub(super) struct References {
    pub(super) ids: BTreeMap<Name, String>,
    /// The work tree in which each branch is checked out.
    pub(super) checked_out: BTreeMap<Name, PathBuf>,
    pub(super) head: Head,
    /// Each stash's id and message, the newest first.
    pub(super) stashes: Vec<(String, OsText)>,
}

/// One reference's move. `None` is a reference that does not exist.
#[derive(Clone, Debug)]
pub(in crate::review) struct Update {
    pub(in crate::review) name: Name,
    pub(in crate::review) old: Option<String>,
    pub(in crate::review) new: Option<String>,
}

impl References {
    pub(super) fn read(git: &Runner) -> io::Result<Self> {
        let format = "--format=%(objectname)%00%(refname)%00%(symref)%00%(worktreepath)%00";
        let listed = git.run(&["for-each-ref", format])?;
        let fields: Vec<&[u8]> = listed.split(|&byte| byte == 0).collect();
        let mut ids = BTreeMap::new();
        let mut checked_out = BTreeMap::new();
        for [id, name, target, tree] in fields.as_chunks().0 {
            if target.is_empty() {
                ids.insert(name.to_vec(), String::from_utf8_lossy(id.trim_ascii()).into_owned());
            }
            if !tree.is_empty() {
                checked_out.insert(name.to_vec(), text_of(tree).0.into());
            }
        }
        let head = Head {
            branch: git
                .ask(&["symbolic-ref", "--quiet", "HEAD"])?
                .map(|it| it.0.into_encoded_bytes()),
            id: git
                .ask(&["rev-parse", "--quiet", "--verify", "HEAD"])?
                .and_then(|it| it.0.into_string().ok()),
        };
        let mut stashes = Vec::new();
        if ids.remove(STASH.as_bytes()).is_some() {
            let log = git.run(&[
                "log",
                "--walk-reflogs",
                "--no-show-signature",
                "--format=%H %gs",
                STASH,
                "--",
            ])?;
            for line in log.split(|&byte| byte == b'\n') {
                if let Some(id) = crate::git::ids_in(line).next() {
                    let message = text_of(line[id.len()..].trim_ascii());
                    stashes.push((id, message));
                }
            }
        }
        Ok(Self { ids, checked_out, head, stashes })
    }

    /// Whether a new reference could have this name. Git cannot have both `a` and `a/b`.
    pub(super) fn has_room_for(&self, name: &[u8]) -> bool {
        let as_directory = [name, b"/"].concat();
        let has_inner = self
            .ids
            .range(as_directory.clone()..)
            .next()
            .is_some_and(|(it, _)| it.starts_with(&as_directory));
        let has_outer =
            (0..name.len()).any(|end| name[end] == b'/' && self.ids.contains_key(&name[..end]));
        !has_inner && !has_outer && !self.ids.contains_key(name)
    }

    /// A name for the session's version of `name`, beside the user's: `refs/heads/pinfold/LABEL/main`.
    /// One that has `id` already will do.
    pub(super) fn name_beside(&self, name: &[u8], label: &str, id: &str) -> Name {
        let kind_ends = name
            .iter()
            .enumerate()
            .filter(|(_, byte)| **byte == b'/')
            .nth(1)
            .map_or(5, |(at, _)| at + 1);
        let (kind, rest) = name.split_at(kind_ends.min(name.len()));
        let nested = [kind, b"pinfold/", label.as_bytes(), b"/", rest].concat();
        let flat_rest: Vec<u8> =
            rest.iter().map(|&byte| if byte == b'/' { b'-' } else { byte }).collect();
        let flat = |number: usize| {
            [kind, format!("pinfold-{label}-{number}-").as_bytes(), &flat_rest].concat()
        };
        let mut candidates = std::iter::once(nested).chain((2..).map(flat));
        candidates
            .find(|it| self.has_room_for(it) || self.ids.get(it).is_some_and(|own| own == id))
            .unwrap_or_default()
    }
}

/// The branches that are being rebased in any work tree of the repository whose git directory is `common`. Git
/// detaches `HEAD` meanwhile, and cannot finish if the branch has moved.
pub(super) fn being_rebased(common: &Path) -> BTreeSet<Name> {
    let linked = common.join("worktrees").read_dir().into_iter().flatten().flatten();
    let directories = linked.map(|entry| entry.path()).chain([common.into()]);
    directories.filter_map(|git| rebased_in(&git)).collect()
}

/// The branch that is being rebased in the work tree whose own git directory is `git`.
pub(super) fn rebased_in(git: &Path) -> Option<Name> {
    let files = REBASED_BRANCH.map(|file| git.join(file));
    let name = files.iter().find_map(|file| pinfold_sys::read_real(file, LONGEST_NAME).ok())?;
    Some(name.trim_ascii_end().into())
}

/// As git shows a name: `main` for `refs/heads/main`.
pub(super) fn short(name: &[u8]) -> String {
    let short = [BRANCHES, b"refs/tags/"].iter().find_map(|start| name.strip_prefix(*start));
    String::from_utf8_lossy(short.unwrap_or(name)).into_owned()
}
