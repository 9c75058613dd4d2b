//! Opening a review that version 1 stored. It is rewritten as version 2 the first time.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use pinfold_policy::Kind;
use pinfold_policy::os_text::{self, OsText};
use pinfold_workspace::autorun::Scope;
use pinfold_workspace::git::staged;
use rustix::fs::Stat;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::apply::Progress;
use super::base::{Base, Content, Original};
use super::differences::look;
use super::git::Checkout;
use super::overlay::Overlay;
use super::{Review, VERSION};
use crate::git::{Mirror, copy_if_present};
use crate::{Location, Node};

/// Version 1 gave a file this name until it was whole.
const DRAFT: &str = ".pinfold-applying";

#[derive(Deserialize)]
pub(super) struct Stored {
    #[serde(with = "os_text")]
    repository: PathBuf,
    scope: Scope,
    taken: (i64, i64),
    trees: Vec<OsText>,
    layers: Vec<Overlay>,
    base: BTreeMap<OsText, Item>,
    is_applying: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Item {
    kind: Kind,
    mode: u32,
    /// A hash of the content, or for a file over 1 MiB its size and time.
    print: String,
}

impl Item {
    pub(super) fn is_directory(&self) -> bool {
        self.kind == Kind::Directory
    }

    pub(super) fn is(&self, node: &Node, stat: &Stat) -> bool {
        match node {
            Node::Directory { mode } => self.is_directory() && self.mode == *mode,
            Node::Link(target) => {
                self.kind == Kind::Link
                    && self.has_hash(&Sha256::digest(target.0.as_encoded_bytes()))
            }
            Node::File { mode, blob } => {
                let size_and_time =
                    format!("{} {}.{}", stat.st_size, stat.st_mtime, stat.st_mtime_nsec);
                self.kind == Kind::File
                    && self.mode == *mode
                    && (self.has_hash(&blob.hash) || self.print == size_and_time)
            }
            Node::Special => false,
        }
    }

    fn has_hash(&self, hash: &[u8]) -> bool {
        self.print == BASE64_STANDARD_NO_PAD.encode(hash)
    }

    /// For an index, the hash was of what is staged.
    fn is_at(&self, path: &Path) -> io::Result<bool> {
        Ok(look(path)?.is_some_and(|(node, stat)| self.is(&node, &stat))
            || (path.ends_with("index") && staged(path).is_some_and(|hash| self.has_hash(&hash))))
    }
}

pub(super) fn import(directory: &Path, stored: Stored) -> io::Result<Review> {
    let trees: Vec<Location> =
        stored.trees.iter().map(|tree| Location::of(Path::new(&tree.0))).collect();
    let mut review = Review {
        version: VERSION,
        directory: directory.into(),
        repository: stored.repository,
        scope: stored.scope,
        git: None,
        taken: stored.taken.0.saturating_mul(1_000_000_000).saturating_add(stored.taken.1),
        trees,
        overlays: stored.layers,
        checkouts: Vec::new(),
    };
    let tops =
        stored.base.keys().map(|path| Path::new(&path.0)).filter(|path| path.ends_with(".git"));
    review.checkouts =
        review.find_checkouts(tops.filter_map(Path::parent).map(PathBuf::from).collect());
    review.scope.repository = review.workspace_checkout().map(|checkout| checkout.git.clone());
    for number in 0..review.checkouts.len() {
        review.checkouts[number].has_unknown_base =
            !rebuild_git_base(&review, number, &stored.base)?;
    }

    let mut base = Base::default();
    for (path, item) in &stored.base {
        let path = Path::new(&path.0);
        if let Some(place) = review.place_of(path) {
            base.set(
                place,
                Some(Original { content: Content::Version1(item.clone()), copy: None }),
            );
        }
    }
    base.save(directory)?;
    if stored.is_applying {
        let directories =
            stored.base.iter().filter(|(_, item)| item.is_directory()).map(|(path, _)| path);
        for directory in directories.chain(&stored.trees) {
            if let Some(draft) = crate::node::Found::at(&Path::new(&directory.0).join(DRAFT))? {
                draft.directory.remove(draft.name)?;
            }
        }
        Progress::CutShortByVersion1.save(directory)?;
    }
    // While the project is away from its path, nothing is known of it that could be written down.
    if review.trees.iter().all(|tree| tree.id.is_some()) {
        review.save()?;
    }
    Ok(review)
}

/// Version 1 kept only hashes of git's files. Each is taken from whichever side still has it unchanged.
/// Returns whether that gave `HEAD` and the index.
fn rebuild_git_base(
    review: &Review,
    number: usize,
    base: &BTreeMap<OsText, Item>,
) -> io::Result<bool> {
    let Checkout { git, .. } = &review.checkouts[number];
    let scratch = tempfile::tempdir_in(&review.directory)?;
    let rebuilt = |path: &Path| crate::location::after_move(path, &git.common, scratch.path());
    let mut is_whole = true;
    for (path, item) in base {
        let path = Path::new(&path.0);
        let is_needed =
            review.checkouts[number].is_carried_by_git(path) || path == git.common.join("config");
        if item.kind != Kind::File || !is_needed || path.starts_with(git.common.join("objects")) {
            continue;
        }
        let mut sides = [Some(path.to_owned()), review.copy_of(path)].into_iter().flatten();
        match sides.find(|side| item.is_at(side).unwrap_or(false)) {
            Some(side) => copy_if_present(&side, &rebuilt(path))?,
            None => is_whole &= path != git.own.join("HEAD") && path != git.own.join("index"),
        }
    }
    std::fs::create_dir_all(rebuilt(&git.own))?;
    let from = pinfold_workspace::autorun::Repository {
        own: rebuilt(&git.own),
        common: scratch.path().into(),
    };
    review.save_git_base(number, &from, Mirror::storage_of(git)?)?;
    Ok(is_whole)
}
