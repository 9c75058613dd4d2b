//! Who changed a file of the host's while sessions ran.

use std::path::{Path, PathBuf};
use std::time::Duration;

use pinfold_workspace::autorun::{LayerKind, Listed};
use serde::{Deserialize, Serialize};

use super::run::Seal;
use super::state::State;
use crate::FileId;
use crate::node::{Time, nanoseconds};

/// What is put in a new directory this soon after the directory was noticed is taken to be its maker's.
/// The kernel says nothing of a directory until it is watched.
const TO_WATCH_A_NEW_DIRECTORY: Duration = Duration::from_secs(1);

/// One write may take this long from its first effect to its last.
const TO_HEAR_OF_A_CHANGE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Author {
    User,
    Session,
    /// Nobody can say. The change may well be the user's.
    Unknown,
}

/// Hears from the kernel of changes to the entries of some directories.
pub trait Witness: Send + Sync {
    /// No other witness has the same, in this process or another.
    fn id(&self) -> &str;
    /// Whether it is told if a writer was inside a session.
    fn names_authors(&self) -> bool;
    /// Starts to listen to a directory, if it can.
    fn watch(&self, directory: &Path);
    /// Starts to listen for the listed files in every directory beneath `tops`, if it names authors.
    fn watch_trees(&self, tops: &[PathBuf], listed: &Listed);
    /// How many events it has had.
    fn position(&self) -> u64;
    /// What happened to `path` after a position, or in all the time that it remembers. `None` if it did
    /// not listen, or missed something.
    fn activity(&self, path: &Path, since: Option<u64>) -> Option<Activity>;
    /// From now on it remembers who writes any file in the trees that it watches. Returns how many such
    /// events it has had.
    fn position_in_all(&self) -> u64;
    /// Who changed any such `path` after that position. `None` if it heard nothing, or missed something.
    fn writers(&self, path: &Path, since: u64) -> Option<Writers>;
    /// Notes that the user has really changed this path, which [`Self::writers`] must go on saying.
    fn confirm_users_change(&self, path: &Path);
    /// Forgets what else it took for the user's changes to these paths, since the guard has just written them.
    fn disregard_own_writes(&self, paths: &[PathBuf]);
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Activity {
    /// Who wrote to it, changed its mode, made it, moved it or removed it.
    pub changed_by: Writers,
    /// Who made it, moved it or removed it.
    pub placed_by: Writers,
    /// When it was last heard to change, in nanoseconds since 1970.
    pub changed_at: i64,
    /// When it was last heard to be made, moved or removed.
    pub placed_at: i64,
    /// Whether it was renamed over or removed exactly once, and nothing happened to it after that.
    pub is_replaced_once: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Writers {
    pub session: bool,
    pub user: bool,
}

impl Writers {
    pub(super) fn author(self) -> Option<Author> {
        match (self.session, self.user) {
            (false, false) => None,
            (true, false) => Some(Author::Session),
            (false, true) => Some(Author::User),
            (true, true) => Some(Author::Unknown),
        }
    }
}

/// What is known of one change.
pub(super) struct Evidence<'a> {
    pub(super) path: &'a Path,
    /// For a removal, this is when the directory last changed.
    pub(super) changed_at: Time,
    pub(super) is_removal: bool,
    /// Whether it has or had a hard link.
    pub(super) has_other_names: bool,
    /// Whether no earlier check has looked at this path.
    pub(super) is_first_sight: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Attribution<'a> {
    pub(super) witness: Option<&'a dyn Witness>,
    /// The witness's position at the last check.
    pub(super) since: u64,
    /// If every session is gone, the time by which they were.
    pub(super) ended_by: Option<Time>,
}

impl Attribution<'_> {
    /// `None` if there is no sign of who it was.
    pub(super) fn author(&self, state: &State, evidence: &Evidence<'_>) -> Option<Author> {
        if self.ended_by.is_some_and(|ended| evidence.changed_at > ended) {
            return Some(Author::User);
        }
        let named = self.naming_witness(state).and_then(|witness| self.named_by(witness, evidence));
        named.or_else(|| self.was_out_of_reach(state, evidence).then_some(Author::User))
    }

    /// A witness takes the sessions of any other worker for the user, so it counts only if there are none.
    pub(super) fn naming_witness(&self, state: &State) -> Option<&dyn Witness> {
        self.witness.filter(|witness| {
            let hears = |id: &Option<String>| id.as_deref() == Some(witness.id());
            witness.names_authors() && state.run.sessions.iter().all(|it| hears(&it.witness))
        })
    }

    fn named_by(&self, witness: &dyn Witness, evidence: &Evidence<'_>) -> Option<Author> {
        let since = (!evidence.is_first_sight).then_some(self.since);
        let own = witness.activity(evidence.path, since);
        // A write through another name is not heard, and so would count for whoever came before it.
        let is_older =
            |it: &Activity| it.changed_at < evidence.changed_at - nanoseconds(TO_HEAR_OF_A_CHANGE);
        if evidence.is_first_sight
            && !evidence.is_removal
            && own.is_some_and(|it| it.changed_by.user && is_older(&it))
        {
            return None;
        }
        own.and_then(|activity| activity.changed_by.author()).or_else(|| {
            // It may have come or gone with a directory above it.
            let mut above = evidence.path.ancestors().skip(1);
            let activity = above.find_map(|directory| {
                witness.activity(directory, since).filter(|it| it.placed_by.author().is_some())
            })?;
            let latest = activity.placed_at.saturating_add(nanoseconds(TO_WATCH_A_NEW_DIRECTORY));
            activity.placed_by.author().filter(|_| evidence.changed_at <= latest)
        })
    }

    /// Whether a layer kept every session from making the change.
    fn was_out_of_reach(&self, state: &State, evidence: &Evidence<'_>) -> bool {
        // A file that was not guarded until now has passed from the layer, whoever made it.
        let private = state.record.layer_over(evidence.path).filter(|_| !evidence.is_first_sight);
        let Some(private) = private else { return false };
        let layer = &private.layer;
        let now = FileId::at(&layer.path);
        let kept_out = |seal: &Seal| {
            if seal.mounted_on.is_none() {
                return false;
            }
            if seal.mounted_on == now {
                return !seal.was_broken && !evidence.has_other_names;
            }
            // The mount has dropped, which only the user can cause. What came after that, a session
            // could have done.
            if layer.kind == LayerKind::Directory {
                return evidence.is_removal && !seal.was_broken;
            }
            let activity =
                self.witness.and_then(|witness| witness.activity(&layer.path, Some(self.since)));
            let is_simply_gone = evidence.is_removal && activity.is_none();
            is_simply_gone || activity.is_some_and(|activity| activity.is_replaced_once)
        };
        state.run.sessions.iter().all(|session| {
            !state.run.scopes[session.scope].current().exposes(evidence.path)
                || session.seals.get(&layer.path).is_some_and(kept_out)
        })
    }
}
