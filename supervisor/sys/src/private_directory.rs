//! Making a directory that only one user can enter.

use std::fs::DirBuilder;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::Path;

/// Makes the directory and its parents if it is missing. If it is not this user's alone, says why.
pub fn make_private_directory(path: &Path, uid: u32) -> Result<(), String> {
    let found = path.symlink_metadata().or_else(|_| {
        DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        path.symlink_metadata()
    });
    match found {
        Ok(found) if found.is_dir() && found.uid() == uid && found.mode() & 0o077 == 0 => Ok(()),
        Ok(_) => Err("it is a link, or is not yours alone".into()),
        Err(error) => Err(error.to_string()),
    }
}
