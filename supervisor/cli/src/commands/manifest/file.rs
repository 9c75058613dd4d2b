//! Reading a manifest's file.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use pinfold_manifest::LARGEST;
use pinfold_policy::{Refusal, printable};

pub(super) fn read(path: &Path) -> Result<Vec<u8>, Refusal> {
    File::open(path).and_then(|file| read_from(&file)).map_err(|error| unreadable(path, &error))
}

/// Reads no more than the compiler needs to see that a file is too large.
pub(super) fn read_from(file: &File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(LARGEST as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub(super) fn unreadable(path: &Path, error: &io::Error) -> Refusal {
    let cause = format!("cannot read {}: {error}", printable(&path.to_string_lossy()));
    Refusal::new(cause, "name a manifest's file, in YAML or TOML")
}
