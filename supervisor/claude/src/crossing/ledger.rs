//! What has crossed so far. It lies in the repository's state, where no session can write.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io;
use std::path::Path;

use pinfold_audit::sha256;
use pinfold_policy::os_text::OsText;
use pinfold_sys::Directory;
use serde::{Deserialize, Serialize};

use super::if_there;

const FILE: &str = "conversations.v1.json";

/// So much of the end of what was carried is remembered, to tell whether Claude has rewritten it.
pub(super) const TAIL: usize = 256;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Ledger {
    /// Where the repository was at its last session.
    pub(super) project: Option<OsText>,
    /// The directories in which its sessions have started.
    pub(super) places: BTreeSet<OsText>,
    /// Each name under `projects` that one of those had before a rename, and the name that it has now.
    #[serde(default)]
    pub(super) former_names: BTreeMap<String, String>,
    /// By their paths under `projects`. Only these files outside are added to.
    pub(super) conversations: BTreeMap<String, Carried>,
    /// The hash of each file of the user's memory, as it last came in.
    pub(super) memory: BTreeMap<String, String>,
}

/// How much of a file in the private home is also outside.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Carried {
    pub(super) length: u64,
    pub(super) tail_sha256: String,
}

impl Carried {
    /// The file has `length` bytes, which end with `end`.
    pub(super) fn up_to(length: u64, end: &[u8]) -> Self {
        Self { length, tail_sha256: sha256(&end[end.len().saturating_sub(TAIL)..]) }
    }
}

impl Ledger {
    /// The repository's other sessions wait meanwhile. The change is saved even if it fails halfway.
    pub(super) fn update<T>(
        state: &Path,
        change: impl FnOnce(&mut Self) -> io::Result<T>,
    ) -> io::Result<T> {
        let turn =
            File::options().append(true).create(true).open(state.join("conversations.lock"))?;
        turn.lock()?;
        let stored = if_there(fs::read(state.join(FILE)))?;
        let earlier: Self = (stored.map(|bytes| serde_json::from_slice(&bytes)).transpose())
            .map_err(|_| io::Error::other(format!("{} is damaged", state.join(FILE).display())))?
            .unwrap_or_default();
        let mut ledger = earlier.clone();
        let result = change(&mut ledger);
        if ledger != earlier {
            Directory::open(state)?.replace(FILE.as_ref(), &serde_json::to_vec(&ledger)?, 0o600)?;
        }
        result
    }
}
