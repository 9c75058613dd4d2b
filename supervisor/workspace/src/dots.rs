//! Taking `..` out of a path without looking at any file, as a shell's `cd` does.

use std::path::{Component, Path, PathBuf};

/// The absolute `path` with each `..` taken back, as if no name on the way were a link. It need not exist.
pub fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => drop(plain.pop()),
            other => plain.push(other),
        }
    }
    plain
}
