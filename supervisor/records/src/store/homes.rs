//! Freeing the state of projects that are gone.
//!
//! A project that was moved far cannot be told from one that was removed. So nothing goes that holds work.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use pinfold_changes::guard::HeldChanges;
use pinfold_changes::guard::accepted::Summary;
use pinfold_changes::remove_tree;
use pinfold_changes::review::Review;
use pinfold_policy::Caller;

use super::{Store, ids_in};
use crate::audit_event::AuditEvent;
use crate::project::Project;
use crate::record::{REPOSITORIES, REVIEWS};
use crate::repo_state::{BY_FILE_ID, RepoState};

/// Has the directories that are being removed, so that none is ever found half gone.
const CLOSED: &str = "repositories.closed";

/// A project that is not where it was last seen.
pub struct Gone {
    pub project: PathBuf,
    /// Its directory in pinfold's state.
    pub directory: PathBuf,
    pub why_it_stays: Option<&'static str>,
}

impl Store {
    /// By path.
    pub fn gone_projects(&self, caller: &Caller) -> Vec<Gone> {
        let in_use = InUse::of(self);
        let examine = |directory: PathBuf| {
            let project = Project::of(&directory)?;
            let path = project.location.path.clone();
            // Another project at its path, such as a new clone, takes the state over.
            let is_vacant =
                path.symlink_metadata().is_err_and(|it| it.kind() == io::ErrorKind::NotFound);
            if !is_vacant || project.found_at().is_some() {
                return None;
            }
            let state = RepoState::at(directory.clone(), path.clone(), caller.home.clone());
            let why_it_stays =
                why_it_stays(&project, &state, &in_use).unwrap_or(Some("its state cannot be read"));
            Some(Gone { project: path, directory, why_it_stays })
        };
        let mut gone: Vec<Gone> =
            each_in(&self.directory.join(REPOSITORIES)).filter_map(examine).collect();
        gone.sort_by(|one, other| one.project.cmp(&other.project));
        gone
    }

    /// Returns how many bytes that has freed.
    pub fn remove_state_of(&self, Gone { directory, .. }: &Gone) -> io::Result<u64> {
        // A project that was moved may be starting a session just now. None starts while this is open.
        let held = HeldChanges::open(directory, &[])?;
        if held.has_sessions() {
            return Err(io::Error::other("a session has just started in it"));
        }
        let event = AuditEvent::Drop { path: directory.to_string_lossy().into() };
        // If the disk is full the event waits, and is written once this has made room.
        self.auditor.write(self.log_owner, None, event);
        let name = directory.file_name().ok_or(io::ErrorKind::InvalidInput)?;
        for link in each_in(&self.directory.join(BY_FILE_ID)) {
            if link.read_link().is_ok_and(|target| target.file_name() == Some(name)) {
                fs::remove_file(link)?;
            }
        }
        let closed = self.directory.join(CLOSED);
        // What an earlier removal did not finish is still there.
        remove_tree(&closed)?;
        fs::rename(directory, &closed)?;
        drop(held);
        let bytes = size_of(&closed);
        remove_tree(&closed)?;
        self.auditor.flush();
        Ok(bytes)
    }
}

/// The names of the repositories' directories that a record still needs.
struct InUse {
    reviewed: BTreeSet<PathBuf>,
    /// An undecided review that cannot be read may be any project's.
    has_unknown_review: bool,
    with_checkpoints: BTreeSet<PathBuf>,
}

impl InUse {
    fn of(store: &Store) -> Self {
        let name = |path: &Path| PathBuf::from(path.file_name().unwrap_or_default());
        let mut reviewed = BTreeSet::new();
        let mut has_unknown_review = false;
        for id in ids_in(&store.directory.join(REVIEWS)) {
            match Review::open(&store.review_of(&id), Path::new("/")) {
                Ok(review) => reviewed.extend(review.map(|it| name(it.repository_state()))),
                Err(_) => has_unknown_review = true,
            }
        }
        let records = store.all().into_iter().filter_map(|id| store.read(&id).ok());
        let with_checkpoints =
            records.filter_map(|it| Some(it.start.checkpoints?.0.into())).collect();
        Self { reviewed, has_unknown_review, with_checkpoints }
    }
}

fn why_it_stays(
    project: &Project,
    state: &RepoState,
    in_use: &InUse,
) -> io::Result<Option<&'static str>> {
    let name = Path::new(state.directory.file_name().unwrap_or_default());
    let guard = Summary::of(&state.directory)?;
    let home = state.private_home(&project.location.path, None, &state.load()?.mount_points);
    let left = home.list()?;
    let reasons = [
        (!project.is_within_reach(), "its disk may not be mounted"),
        (guard.has_sessions, "a session in it is running, or was lost"),
        (guard.has_held_changes, "it has held changes"),
        (in_use.reviewed.contains(name), "it has a review that waits"),
        (in_use.has_unknown_review, "a review that waits cannot be read"),
        (in_use.with_checkpoints.contains(name), "it has checkpoints"),
        (left.has_more || !left.left.is_empty(), "sessions left files in its private home"),
    ];
    Ok(reasons.into_iter().find_map(|(applies, why)| applies.then_some(why)))
}

/// It is only for the report, so what cannot be read counts as nothing.
fn size_of(top: &Path) -> u64 {
    let mut bytes = 0_u64;
    let mut pending = vec![top.to_owned()];
    while let Some(directory) = pending.pop() {
        for path in each_in(&directory) {
            let Ok(status) = path.symlink_metadata() else { continue };
            bytes = bytes.saturating_add(status.len().min(status.blocks().saturating_mul(512)));
            pending.extend(status.is_dir().then_some(path));
        }
    }
    bytes
}

fn each_in(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path())
}
