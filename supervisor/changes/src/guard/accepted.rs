//! What the guard's files say, for those who only read them. Each is replaced in one step, so this takes no lock.

use std::io;
use std::path::{Path, PathBuf};

use pinfold_workspace::autorun::LARGEST_JUDGED;
use pinfold_workspace::git::Seen;

use super::record::Record;
use super::run::Run;
use super::state::{GUARD, RECORD, RUN};
use crate::{Location, Node, Store, state_file};

/// Whether what was `seen` at the real path `path` is its owner's. `repositories` has each one's state.
///
/// Once a repository's last session has been settled, the host has only accepted versions of the guarded files.
/// Until then a change may be there for a moment, or until the end. So each guard with a running or lost session
/// that can write `path` must have this very version on record.
pub fn is_accepted(repositories: &Path, path: &Path, seen: Seen<'_>) -> io::Result<bool> {
    let all = match repositories.read_dir() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(true),
        listed => listed?,
    };
    for entry in all {
        let entry = entry?;
        if entry.file_type()?.is_dir() && !accepts(&entry.path(), path, seen)? {
            return Ok(false);
        }
    }
    // A session may have ended since it was seen, and its change been taken back.
    Ok(match seen {
        Seen::Text(text) => pinfold_sys::read_real(path, LARGEST_JUDGED)? == text,
        Seen::Link(target) => path.read_link()? == target,
    })
}

fn accepts(repository: &Path, path: &Path, seen: Seen<'_>) -> io::Result<bool> {
    let guard = repository.join(GUARD);
    let Some(mut run) = state_file::load::<Run>(&guard.join(RUN))? else { return Ok(true) };
    let mut record: Record = state_file::load(&guard.join(RECORD))?.unwrap_or_default();
    for location in record.locations.clone() {
        if let Some(to) = location.moved_to(&[path.into()]) {
            let moved = |path: &Path| crate::after_move(path, &location.path, &to);
            record.relocate(&moved);
            run.relocate(&moved);
        }
    }
    if !run.scopes.iter().any(|scope| scope.current().exposes(path)) {
        return Ok(true);
    }
    Ok(match (record.files.get(path).map(|known| &known.node), seen) {
        (Some(Node::Link(accepted)), Seen::Link(target)) => Path::new(&accepted.0) == target,
        (Some(Node::File { blob, .. }), Seen::Text(text)) => {
            blob.size == text.len() as u64
                && Store::at(repository.join("store")).read(*blob)? == text
        }
        _ => false,
    })
}

/// What a repository's guard has on record.
pub struct Summary {
    /// Where its work trees and its git directory were last seen.
    pub locations: Vec<Location>,
    pub has_held_changes: bool,
    /// Whether a session is running, or was lost and has not been settled.
    pub has_sessions: bool,
}

impl Summary {
    /// `repository` is its directory in pinfold's state.
    pub fn of(repository: &Path) -> io::Result<Self> {
        let guard: PathBuf = repository.join(GUARD);
        let has_sessions = guard.join(RUN).try_exists()?;
        let record: Record = state_file::load(&guard.join(RECORD))?.unwrap_or_default();
        let has_held_changes = !record.held.is_empty() || super::version_1::has_record(repository)?;
        Ok(Self { locations: record.locations, has_held_changes, has_sessions })
    }
}
