//! What the guard keeps while sessions of a repository are running.
//!
//! They all share it. If each had its own, a second session would take what the first had planted for the
//! owner's content. It is on disk so that the next launch can finish the work of a worker that died.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use pinfold_workspace::autorun::Scope;
use pinfold_workspace::secret_files::Format;
use serde::{Deserialize, Serialize};

use super::Author;
use super::record::Known;
use crate::node::Time;
use crate::path_map::PathMap;
use crate::{FileId, Git, Node};

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Run {
    /// When the first of the sessions began.
    pub(super) began: Time,
    pub(super) sessions: Vec<Session>,
    /// The scopes that the sessions have, each once.
    pub(super) scopes: Vec<Scope>,
    /// The paths that the last check guarded, each with all that lies beneath it.
    pub(super) guarded: PathMap<()>,
    /// The directories in which some survey has found the name of an auto-run file.
    #[serde(default)]
    pub(super) sites: PathMap<()>,
    /// The files that have stand-ins in the layers, because some session must not see their secrets.
    #[serde(default)]
    pub(super) masked: PathMap<Format>,
    /// Empty directories that were made on the host to mount a layer on.
    #[serde(default)]
    pub(super) mount_points: PathMap<()>,
    /// Changes that are on the host, and that are judged when a session ends.
    pub(super) pending: PathMap<Pending>,
    /// Held versions that the user was told of, and that a session has since changed. An installer that
    /// removes its files and writes them again has made nothing new.
    #[serde(default)]
    pub(super) told: PathMap<Option<Node>>,
    /// How many of each witness's events the last check had seen.
    pub(super) positions: BTreeMap<String, u64>,
    /// For each layer, what stood for git's references when its held removals were last judged.
    pub(super) judged_references: PathMap<String>,
    pub(super) git: Option<Git>,
    /// Whether a session was lost while others ran on. The next one to end settles its changes too.
    pub(super) has_lost_a_session: bool,
    /// Version 1 did not record which paths it had looked at.
    #[serde(default)]
    pub(super) is_from_version_1: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Session {
    pub(super) id: String,
    /// An index into the run's scopes.
    pub(super) scope: usize,
    pub(super) began: Time,
    /// The id of the witness that hears its writes.
    pub(super) witness: Option<String>,
    /// Its layers, by the host's paths.
    pub(super) seals: PathMap<Seal>,
}

/// How well a layer's mount keeps one session from the host's files. The kernel drops the mount when the
/// host replaces or removes what it is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Seal {
    /// What it was last known to be mounted on. `None` while it is off.
    pub(super) mounted_on: Option<FileId>,
    /// Whether it has been off. The session may have opened the host's file then, and can still write it.
    pub(super) was_broken: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Pending {
    /// What the host has. `None` if that is nothing.
    pub(super) known: Option<Known>,
    pub(super) author: Author,
    pub(super) time: Time,
}

impl Run {
    /// Returns the index of `scope`.
    pub(super) fn add_scope(&mut self, scope: Scope) -> usize {
        self.scopes.iter().position(|known| *known == scope).unwrap_or_else(|| {
            self.scopes.push(scope);
            self.scopes.len() - 1
        })
    }

    pub(super) fn remove_sessions(&mut self, ids: &[String]) {
        self.sessions.retain(|session| !ids.contains(&session.id));
        let scopes = std::mem::take(&mut self.scopes);
        let mut sessions = std::mem::take(&mut self.sessions);
        for session in &mut sessions {
            session.scope = self.add_scope(scopes[session.scope].clone());
        }
        self.sessions = sessions;
    }

    /// Whether some session has a layer at this path.
    pub(super) fn uses_layer(&self, path: &Path) -> bool {
        self.sessions.iter().any(|session| session.seals.contains(path))
    }

    pub(super) fn relocate(&mut self, moved: &dyn Fn(&Path) -> PathBuf) {
        self.guarded.relocate(moved);
        self.sites.relocate(moved);
        self.masked.relocate(moved);
        self.mount_points.relocate(moved);
        self.pending.relocate(moved);
        for scope in &mut self.scopes {
            scope.relocate(moved);
        }
        for session in &mut self.sessions {
            session.seals.relocate(moved);
        }
    }
}
