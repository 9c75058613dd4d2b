//! What pinfold knows of git's files. It reads them itself, and never runs git.

pub(crate) mod config;
pub(crate) mod config_edit;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
pub(crate) mod index;
pub(crate) mod keys;
pub(crate) mod layout;
pub(crate) mod masks;
pub(crate) mod outside;
mod quoting;
pub mod refs;
pub mod work_trees;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub use self::index::{Tracked, TrackedFile, staged};
pub use self::layout::{open_work_trees, unprotected_work_trees};
pub use self::outside::personal::make_global_config_editable;
pub use self::outside::{GitSetup, IsAccepted, Seen, Unsigned};
pub use outside::set_for_git;

pub(crate) fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// The path in a file such as `commondir`. Git reads it as a C string, without line ends.
pub fn path_in(content: &[u8]) -> &Path {
    let end = content.iter().rposition(|byte| !b"\r\n".contains(byte)).map_or(0, |last| last + 1);
    as_path(content[..end].split(|&byte| byte == 0).next().unwrap_or_default())
}

/// The path in a `.git` that is a file.
pub fn pointer_in(content: &[u8]) -> Option<&Path> {
    content.strip_prefix(b"gitdir: ").map(path_in)
}
