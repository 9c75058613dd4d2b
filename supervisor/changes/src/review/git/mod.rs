//! Git's own data in a review. It moves as git would move it, and never as files that conflict.
//!
//! Three states of a repository are compared: the base, which is a [`Mirror`] kept from the start; the
//! session's, read through a passing mirror; and the user's as it is now.

mod commits;
mod objects;
mod plan;
mod references;
mod update;

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use pinfold_policy::os_text;
use pinfold_workspace::autorun::{LARGEST_JUDGED, Repository};
use pinfold_workspace::git::refs::Storage;
use pinfold_workspace::git::{path_in, pointer_in, staged};
use serde::{Deserialize, Serialize};

pub use self::commits::Commit;
pub(super) use self::commits::is_as_committed;
pub use self::plan::{Beside, Withdrawn};
pub(super) use self::plan::{GitPlan, HeadOutcome};
pub(super) use self::references::Update;
use super::Review;
use crate::git::{Mirror, copy_if_present};
use crate::tree::remove_tree;

/// These are in the directory that all work trees share.
const SHARED_DATA: [&str; 8] =
    ["objects", "refs", "packed-refs", "reftable", "logs", "info/refs", "gc.log", "gc.pid"];

/// These are a work tree's own. The last four are notes, which git rewrites as it goes.
const OWN_DATA: [&str; 9] = [
    "HEAD",
    "index",
    "logs",
    "refs",
    "reftable",
    "AUTO_MERGE",
    "COMMIT_EDITMSG",
    "FETCH_HEAD",
    "ORIG_HEAD",
];

/// The name under which the base keeps the repository's configuration.
const BASE_CONFIG: &str = "original-config";

/// A work tree and its repository, by the host's paths.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Checkout {
    #[serde(with = "os_text")]
    pub(super) top: PathBuf,
    pub(super) git: Repository,
    /// Whether it is not known where `HEAD` and the index were at the start.
    pub(super) has_unknown_base: bool,
}

impl Checkout {
    fn at(top: &Path) -> Option<Self> {
        let read = |path: &Path| pinfold_sys::read_real(path, LARGEST_JUDGED).ok();
        let own = match read(&top.join(".git")) {
            Some(pointer) => top.join(pointer_in(&pointer)?).canonicalize().ok()?,
            None => top.join(".git"),
        };
        let common = match read(&own.join("commondir")) {
            Some(pointer) => own.join(path_in(&pointer)).canonicalize().ok()?,
            None => own.clone(),
        };
        let is_a_repository = read(&own.join("HEAD")).is_some() && own.starts_with(&common);
        is_a_repository.then(|| Self {
            top: top.into(),
            git: Repository { own, common },
            has_unknown_base: false,
        })
    }

    pub(super) fn paths_mut(&mut self) -> [&mut PathBuf; 3] {
        [&mut self.top, &mut self.git.own, &mut self.git.common]
    }

    /// Whether git's commands bring a change to `path` across, so that it is not copied as a file.
    pub(super) fn is_carried_by_git(&self, path: &Path) -> bool {
        let Ok(shared) = path.strip_prefix(&self.git.common) else { return false };
        let own = path.strip_prefix(&self.git.own).ok();
        let is_at_the_top = |within: &Path| within.iter().count() == 1;
        SHARED_DATA.iter().any(|name| shared.starts_with(name))
            || own.is_some_and(|own| OWN_DATA.iter().any(|name| own.starts_with(name)))
            || own.into_iter().chain([shared]).filter(|it| is_at_the_top(it)).any(|name| {
                let name = name.as_os_str().as_encoded_bytes();
                name.starts_with(b"sharedindex.") || name.ends_with(b".lock")
            })
    }

    /// Whether `path` belongs to a merge, a rebase or the like that is under way.
    pub(super) fn is_unfinished_work(&self, path: &Path) -> bool {
        let Some(name) = path.strip_prefix(&self.git.own).ok().and_then(|it| it.iter().next())
        else {
            return false;
        };
        let name = name.as_encoded_bytes();
        name.starts_with(b"rebase-")
            || name == b"sequencer"
            || name.first().is_some_and(u8::is_ascii_uppercase)
    }
}

impl Review {
    /// The workspace's, and each other with objects of its own. A further linked work tree goes as files.
    pub(super) fn find_checkouts(&self, mut tops: Vec<PathBuf>) -> Vec<Checkout> {
        tops.sort();
        let mut checkouts: Vec<Checkout> = Vec::new();
        for checkout in tops.iter().filter_map(|top| Checkout::at(top)) {
            let Repository { own, common } = &checkout.git;
            if self.place_of(common).is_some()
                && (own == common || checkout.top == self.workspace())
                && checkouts.iter().all(|other| other.git.common != *common)
            {
                checkouts.push(checkout);
            }
        }
        checkouts
    }

    pub(super) fn workspace_checkout(&self) -> Option<&Checkout> {
        self.checkouts.first().filter(|checkout| checkout.top == self.workspace())
    }

    /// Each checkout's number, and whether the private version still has its repository. One that the
    /// session has moved or removed goes as files, unless it is the workspace's, which is never removed.
    pub(super) fn usable_checkouts(&self) -> Vec<(usize, &Checkout, bool)> {
        let mut usable = Vec::new();
        for (number, checkout) in self.checkouts.iter().enumerate() {
            let head = self.copy_of(&checkout.git.own.join("HEAD"));
            let is_whole = head.is_some_and(|head| pinfold_sys::open_real_file(&head).is_ok());
            if is_whole || checkout.top == self.workspace() {
                usable.push((number, checkout, is_whole));
            }
        }
        usable
    }

    /// Whether the session's change to one of git's files could be one to a reference or to what is staged.
    pub(super) fn may_have_changed_git(
        &self,
        number: usize,
        checkout: &Checkout,
        path: &Path,
        copy: &Path,
    ) -> bool {
        if path == checkout.git.own.join("index") {
            return staged(copy) != staged(&Mirror::at(&self.git_base(number)).own().join("index"));
        }
        let is_directory = copy.symlink_metadata().is_ok_and(|status| status.is_dir());
        !is_directory && !path.starts_with(checkout.git.common.join("objects"))
    }

    pub(super) fn copy_of_git(&self, checkout: &Checkout) -> io::Result<Repository> {
        let copy = |path: &Path| self.copy_of(path).ok_or(ErrorKind::InvalidInput);
        Ok(Repository { own: copy(&checkout.git.own)?, common: copy(&checkout.git.common)? })
    }

    fn git_base(&self, number: usize) -> PathBuf {
        self.directory.join(format!("git-{number}"))
    }

    /// The configuration that the session started from.
    pub(super) fn base_config(&self, number: usize) -> PathBuf {
        self.git_base(number).join(BASE_CONFIG)
    }

    /// Makes the repository at `from` the one that a checkout's changes are counted from.
    pub(super) fn save_git_base(
        &self,
        number: usize,
        from: &Repository,
        storage: Storage,
    ) -> io::Result<()> {
        let (base, draft) = (self.git_base(number), self.directory.join("git-draft"));
        remove_tree(&draft)?;
        let mirror = Mirror::create(&draft, storage)?;
        mirror.copy_references(from)?;
        mirror.copy_index(from)?;
        copy_if_present(&from.common.join("config"), &draft.join(BASE_CONFIG))?;
        remove_tree(&base)?;
        fs::rename(draft, base)
    }
}
