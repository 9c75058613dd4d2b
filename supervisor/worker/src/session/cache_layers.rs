//! The layers that take a session's writes to the user's package caches.
//!
//! Two mounts cannot share a layer. So a session takes its repository's idle layers by renaming them, and hands them
//! back at its end. One that finds none starts with empty ones.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use pinfold_changes::remove_tree;
use pinfold_policy::Entry;
use pinfold_records::{SessionId, Store};

use crate::diagnostics::OrLog;

const IDLE: &str = "idle";

/// Dropping it hands them back.
pub(crate) struct CacheLayers(PathBuf);

impl CacheLayers {
    /// Makes the layers that `view` names in `own`. `None` if it names none.
    pub(crate) fn take(own: PathBuf, view: &[Entry], store: &Store) -> io::Result<Option<Self>> {
        let named =
            view.iter().filter_map(|entry| Some(Path::new(&entry.bind()?.layer.as_ref()?.0)));
        let layers: Vec<&Path> = named.filter(|layer| layer.starts_with(&own)).collect();
        if layers.is_empty() {
            return Ok(None);
        }
        // A worker that was killed has handed none back.
        for left in fs::read_dir(own.with_file_name("")).into_iter().flatten().flatten() {
            let id = left.file_name().to_str().and_then(SessionId::parse);
            if id.is_some_and(|id| store.read(&id).is_ok_and(|record| record.end.is_some())) {
                drop(Self(left.path()));
            }
        }
        // There may be none, or another session may have been quicker.
        let _ = fs::rename(own.with_file_name(IDLE), &own);
        let taken = Self(own);
        for layer in layers {
            ["upper", "work"].iter().try_for_each(|part| fs::create_dir_all(layer.join(part)))?;
        }
        Ok(Some(taken))
    }
}

impl Drop for CacheLayers {
    fn drop(&mut self) {
        if fs::rename(&self.0, self.0.with_file_name(IDLE)).is_err() && self.0.exists() {
            remove_tree(&self.0).or_log("remove a session's layers over the caches");
        }
    }
}
