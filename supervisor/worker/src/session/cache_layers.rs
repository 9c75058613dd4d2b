//! The layers that take a session's writes to the user's package caches. They end with the session, so a package
//! that one session has patched or removed is whole again in the next.

use std::path::{Path, PathBuf};
use std::{fs, io};

use pinfold_changes::remove_tree;
use pinfold_policy::Entry;
use pinfold_records::{SessionId, Store};

use crate::diagnostics::OrLog;

/// Dropping it removes them.
pub(crate) struct CacheLayers(PathBuf);

impl CacheLayers {
    /// Makes the layers that `view` names in `own`. `None` if it names none.
    pub(crate) fn make(own: PathBuf, view: &[Entry], store: &Store) -> io::Result<Option<Self>> {
        let named =
            view.iter().filter_map(|entry| Some(Path::new(&entry.bind()?.layer.as_ref()?.0)));
        let layers: Vec<&Path> = named.filter(|layer| layer.starts_with(&own)).collect();
        if layers.is_empty() {
            return Ok(None);
        }
        // A worker that was killed has left them.
        for left in fs::read_dir(own.with_file_name("")).into_iter().flatten().flatten() {
            let id = left.file_name().to_str().and_then(SessionId::parse);
            if id.is_some_and(|id| store.read(&id).is_ok_and(|record| record.end.is_some())) {
                drop(Self(left.path()));
            }
        }
        let made = Self(own);
        for layer in layers {
            ["upper", "work"].iter().try_for_each(|part| fs::create_dir_all(layer.join(part)))?;
        }
        Ok(Some(made))
    }
}

impl Drop for CacheLayers {
    fn drop(&mut self) {
        if self.0.exists() {
            remove_tree(&self.0).or_log("remove a session's layers over the caches");
        }
    }
}
