//! Directories that end with their session: those of a session with no namespaces, and the layers that take a
//! session's writes to the user's package caches. So a package that one session has patched is whole in the next.

use std::path::{Path, PathBuf};
use std::{fs, io};

use pinfold_changes::remove_tree;
use pinfold_policy::Entry;
use pinfold_records::{SessionId, Store};

use crate::diagnostics::OrLog;

/// Dropping it removes them.
pub(crate) struct TemporaryDirectories(Vec<PathBuf>);

impl TemporaryDirectories {
    /// Those of session `id`. `all` has an entry for each session that has any, and `of` lists a session's.
    /// What a killed worker has left there is removed first.
    pub(crate) fn claim(
        id: &SessionId,
        all: &Path,
        of: impl Fn(&SessionId) -> Vec<PathBuf>,
        store: &Store,
    ) -> Self {
        let entries = fs::read_dir(all).into_iter().flatten().flatten();
        for other in entries.filter_map(|entry| SessionId::parse(entry.file_name().to_str()?)) {
            if store.read(&other).is_ok_and(|record| record.end.is_some()) {
                drop(Self(of(&other)));
            }
        }
        Self(of(id))
    }

    /// Makes the layers over caches that `view` names in `all`. `None` if it names none.
    pub(crate) fn over_caches(
        id: &SessionId,
        all: &Path,
        view: &[Entry],
        store: &Store,
    ) -> io::Result<Option<Self>> {
        let named =
            view.iter().filter_map(|entry| Some(Path::new(&entry.bind()?.layer.as_ref()?.0)));
        let layers: Vec<&Path> = named.filter(|layer| layer.starts_with(all)).collect();
        if layers.is_empty() {
            return Ok(None);
        }
        let made = Self::claim(id, all, |id| vec![all.join(id.as_str())], store);
        for layer in layers {
            ["upper", "work"].iter().try_for_each(|part| fs::create_dir_all(layer.join(part)))?;
        }
        Ok(Some(made))
    }
}

impl Drop for TemporaryDirectories {
    fn drop(&mut self) {
        for directory in &self.0 {
            remove_tree(directory).or_log("remove a session's temporary directory");
        }
    }
}
