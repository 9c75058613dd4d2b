//! The record that version 1 left when a session was lost.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use pinfold_policy::os_text::OsText;
use pinfold_workspace::autorun::Scope;
use serde::Deserialize;

use super::record::Known;
use super::run::{Run, Session};
use super::state::State;
use crate::node::{Found, change_time};
use crate::path_map::PathMap;
use crate::{Node, state_file};

const RECORD: &str = "autorun.json";

/// Each running session of that version has this file locked.
const RUNNING: &str = "running.lock";

#[derive(Deserialize)]
struct Record {
    version: u32,
    scopes: Vec<Scope>,
    nodes: BTreeMap<OsText, OldNode>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum OldNode {
    Absent,
    Directory,
    File {
        mode: u32,
        content: String,
    },
    Link(OsText),
    /// A large file, of which only the inode and the change time were kept.
    Opaque {
        inode: u64,
        changed: (i64, i64),
    },
}

pub(super) fn has_record(repository: &Path) -> io::Result<bool> {
    repository.join(RECORD).try_exists()
}

/// Whether version 1 passed over such a path, so that its lack of a record does not make it new.
pub(super) fn was_left_out(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().ends_with(b".pinfold-held")
        || path.iter().any(|name| name == "node_modules")
}

impl State {
    /// Turns that record into a run whose sessions are all lost. It does not say when they ended, so no
    /// change since is known to be the user's.
    pub(super) fn import_version_1(&mut self, repository: &Path) -> io::Result<()> {
        let path = repository.join(RECORD);
        if !self.run.sessions.is_empty() || !has_record(repository)? {
            return Ok(());
        }
        // A worker of that version may still be running its sessions, and will finish its own work.
        if state_file::open_lock(&repository.join(RUNNING))?.try_lock().is_err() {
            return Ok(());
        }
        let Some(record) = state_file::load::<Record>(&path)? else { return Ok(()) };
        if record.version != 1 {
            return Err(state_file::damaged(&path));
        }
        self.record.files = PathMap::default();
        for (name, old) in record.nodes {
            let name = Path::new(&name.0);
            let node =
                self.import_node(name, old).map_err(|error| crate::node::naming(&path, error))?;
            self.record.files.set(name, node.map(Known::unread));
        }
        let began = Found::at(&path)?.map_or(0, |found| change_time(&found.stat));
        let session = |scope: usize| Session {
            id: format!("version-1-{scope}"),
            scope,
            began,
            witness: None,
            seals: PathMap::default(),
        };
        self.run = Run {
            began,
            sessions: (0..record.scopes.len()).map(session).collect(),
            scopes: record.scopes,
            is_from_version_1: true,
            ..Run::default()
        };
        self.save()?;
        state_file::remove(&path)
    }

    fn import_node(&self, path: &Path, old: OldNode) -> io::Result<Option<Node>> {
        Ok(match old {
            OldNode::Absent | OldNode::Directory => None,
            OldNode::Link(target) => Some(Node::Link(target)),
            OldNode::File { mode, content } => {
                let bytes = BASE64_STANDARD.decode(content).map_err(io::Error::other)?;
                Some(Node::File { mode, blob: self.store.add_bytes(&bytes)? })
            }
            OldNode::Opaque { inode, changed: (seconds, nanoseconds) } => {
                let changed = seconds.saturating_mul(1_000_000_000).saturating_add(nanoseconds);
                let is_unchanged =
                    |it: &Found<'_>| it.stat.st_ino == inode && change_time(&it.stat) == changed;
                let found = Found::at(path)?.filter(is_unchanged);
                found.map(|found| found.node(|file| self.store.add(file))).transpose()?
            }
        })
    }
}
