//! `pinfold manual` writes the manual pages, for packaging.

use std::path::Path;

use pinfold_policy::Refusal;
use pinfold_protocol::Failure;

use crate::arguments;

pub(super) fn run(directory: &Path) -> Result<(), Failure> {
    clap_mangen::generate_to(arguments::documented(), directory).map_err(|error| {
        Refusal::new(format!("cannot write the manual: {error}"), "name a directory of yours")
    })?;
    Ok(())
}
