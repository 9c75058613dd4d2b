//! What pinfold knows of git's files. It reads them itself, and never runs git.

pub(crate) mod config;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
pub(crate) mod index;
pub(crate) mod keys;
pub(crate) mod layout;
pub(crate) mod masks;
pub(crate) mod personal;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

/// How long git may take from writing the index to writing `HEAD`.
const END_OF_CHECKOUT: Duration = Duration::from_secs(2);

pub(crate) fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// The path in a file such as `commondir`. Git reads it as a C string, without line ends.
pub(crate) fn path_in(content: &[u8]) -> &Path {
    let end = content.iter().rposition(|byte| !b"\r\n".contains(byte)).map_or(0, |last| last + 1);
    as_path(content[..end].split(|&byte| byte == 0).next().unwrap_or_default())
}

/// The path in a `.git` that is a file.
pub(crate) fn pointer_in(content: &[u8]) -> Option<&Path> {
    content.strip_prefix(b"gitdir: ").map(path_in)
}

/// Whether `file` may be as a checkout wrote it that `HEAD` does not show yet. Git locks the index,
/// writes the files, then the index, then `HEAD`, and this looks in the same order.
pub(crate) fn is_being_checked_out(file: &Path, git: &Path) -> bool {
    let Ok(file) = file.symlink_metadata() else { return false };
    git.join("index.lock").symlink_metadata().is_ok()
        || git.join("index").symlink_metadata().is_ok_and(|index| {
            let age = index.modified().ok().and_then(|written| written.elapsed().ok());
            (index.ctime(), index.ctime_nsec()) >= (file.ctime(), file.ctime_nsec())
                && age.is_some_and(|age| age < END_OF_CHECKOUT)
        })
}
