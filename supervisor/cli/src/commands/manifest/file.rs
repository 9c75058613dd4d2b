//! Reading a manifest's file.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use pinfold_manifest::LARGEST;
use pinfold_policy::{Refusal, printable};

/// Reads no more than the compiler needs to see that a file is too large.
pub(super) fn read(path: &Path) -> Result<Vec<u8>, Refusal> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|it| it.take(LARGEST as u64 + 1).read_to_end(&mut bytes));
    read.map(|_| bytes).map_err(|error| {
        let cause = format!("cannot read {}: {error}", printable(&path.to_string_lossy()));
        Refusal::new(cause, "name a manifest's file, in YAML or TOML")
    })
}
