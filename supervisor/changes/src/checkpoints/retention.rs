//! Removing checkpoints: those of sessions that are gone, those that are old, and the oldest when there are
//! too many.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::listing::{self, Item};
use super::log::{self, Log};
use super::shelf::{self, Shelf};
use crate::tree::remove_tree;
use crate::{Blob, state_file};

/// What a session's checkpoints alone take shows only once they are gone. So this part of the sessions goes at a
/// time, until the rest fit.
const PART: usize = 8;

struct Candidate {
    /// When its last checkpoint was taken, which an undo does too.
    used: SystemTime,
    repository: PathBuf,
    id: String,
}

/// How many bytes all checkpoints take. `repositories` is the directory that holds each repository's state.
pub fn disk_use(repositories: &Path) -> u64 {
    let stores = each_in(repositories).map(|it| shelf::directory_of(&it).join("store"));
    let files = stores.flat_map(|store| each_in(&store)).filter_map(|file| file.metadata().ok());
    files
        .map(|status| status.len().min(std::os::unix::fs::MetadataExt::blocks(&status) * 512))
        .sum()
}

/// Keeps the checkpoints of the sessions that `is_on_record`, are younger than `keep`, and together take at most
/// `total`. Those of a running session stay, and for their size alone so do the newest.
pub fn sweep(
    repositories: &Path,
    keep: Duration,
    total: u64,
    is_on_record: &dyn Fn(&str) -> bool,
) -> io::Result<()> {
    let mut candidates = Vec::new();
    let mut unused = BTreeSet::new();
    for repository in each_in(repositories) {
        let ids = shelf::sessions(&repository);
        if ids.is_empty() && shelf::directory_of(&repository).join("store").exists() {
            unused.insert(repository.clone());
        }
        for id in ids {
            if let Some(used) = last_used(&repository, &id)
                && !shelf::is_running(&repository, &id)?
            {
                candidates.push(Candidate { used, repository: repository.clone(), id });
            }
        }
    }
    candidates.sort_by_key(|candidate| candidate.used);
    let is_kept =
        |it: &Candidate| it.used.elapsed().unwrap_or_default() < keep && is_on_record(&it.id);
    let (mut kept, expired): (Vec<_>, Vec<_>) = candidates.into_iter().partition(is_kept);
    remove(&expired, unused)?;
    while kept.len() > 1 && disk_use(repositories) > total {
        let oldest: Vec<Candidate> = kept.drain(..kept.len().div_ceil(PART)).collect();
        remove(&oldest, BTreeSet::new())?;
    }
    Ok(())
}

fn last_used(repository: &Path, id: &str) -> Option<SystemTime> {
    let directory = shelf::session_directory(repository, id);
    let status = directory.join(log::FILE).metadata().or_else(|_| directory.metadata());
    status.ok()?.modified().ok()
}

/// Also frees what no session needs in `repositories`. It goes on after an error, and returns the first.
fn remove(sessions: &[Candidate], mut repositories: BTreeSet<PathBuf>) -> io::Result<()> {
    repositories.extend(sessions.iter().map(|session| session.repository.clone()));
    let tidy = |repository: &PathBuf| {
        let shelf = Shelf::open(repository)?;
        for session in sessions.iter().filter(|session| session.repository == *repository) {
            // An undo may have held the lock just now, and it has the only copy of what it replaced.
            if last_used(repository, &session.id) != Some(session.used) {
                continue;
            }
            remove_tree(&shelf::session_directory(repository, &session.id))?;
            state_file::remove(&shelf::marker(repository, &session.id))?;
        }
        if shelf::sessions(repository).is_empty() {
            return remove_tree(&shelf.directory().join("store"));
        }
        shelf.store.clone().keep_only(&referenced(&shelf)?)
    };
    repositories.iter().map(tidy).collect::<Vec<_>>().into_iter().collect()
}

/// If any log or listing cannot be read, nothing is known to be unused.
fn referenced(shelf: &Shelf) -> io::Result<HashSet<Blob>> {
    let mut referenced = HashSet::new();
    let mut pending = Vec::new();
    for id in shelf::sessions(&shelf.repository) {
        let log = Log::read(&shelf::session_directory(&shelf.repository, &id))?;
        for step in log.map(|log| log.steps).unwrap_or_default() {
            pending.push(step.tree);
            referenced.extend(step.except);
        }
    }
    // A file may have the very content of a listing, so these are counted apart.
    let mut listings = HashSet::new();
    while let Some(listing) = pending.pop() {
        if !listings.insert(listing) {
            continue;
        }
        for entry in listing::load(&shelf.store, listing)? {
            match entry.item {
                Item::Directory { listing, .. } => pending.push(listing),
                item => referenced.extend(item.content()),
            }
        }
    }
    referenced.extend(listings);
    Ok(referenced)
}

fn each_in(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path())
}
