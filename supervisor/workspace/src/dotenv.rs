//! Hiding the `.env` files that git does not track, since those are the ones with secrets.

use std::path::Path;

use pinfold_policy::dotenv::{NAME, TEMPLATE_ENDINGS};
use pinfold_policy::{Kind, Origin, View};

use crate::git::index;

const ORIGIN: Origin = Origin::Automatic("an untracked .env file");

pub(crate) fn is_dotenv(name: &[u8]) -> bool {
    matches!(name.strip_prefix(NAME.as_bytes()), Some([] | [b'.', ..])) && !name.contains(&b'/')
}

pub(crate) fn hide(root: &Path, git_directory: Option<&Path>, view: &mut View<'_>) -> Vec<String> {
    let listing = view.fs_cache.list(root);
    let is_template = |name: &str| TEMPLATE_ENDINGS.iter().any(|ending| name.ends_with(ending));
    let candidates: Vec<&str> = listing
        .iter()
        .filter(|(name, _)| is_dotenv(name.as_encoded_bytes()))
        .filter_map(|(name, _)| name.to_str())
        .filter(|name| !is_template(name))
        .collect();
    if candidates.is_empty() {
        return Vec::new();
    }
    let index = git_directory.map(|git| index::summarize(&git.join("index"))).unwrap_or_default();
    let mut hidden = Vec::new();
    for name in candidates {
        let path = root.join(name);
        let tracked = index.dotenv_files.iter().any(|tracked| tracked.as_os_str() == name);
        // A directory of this name is a Python environment.
        let is_file = view.fs_cache.resolve(&path).is_ok_and(|found| {
            matches!(found.status.kind, Kind::File | Kind::Fifo) && found.real.starts_with(root)
        });
        if is_file && !tracked && view.hide_by_default(&path, &ORIGIN) {
            hidden.push(name.to_owned());
        }
    }
    hidden
}
