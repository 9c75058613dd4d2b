//! `pinfold completions` prints a shell's completions.

use pinfold_protocol::Failure;

use crate::arguments;
use crate::output::print;

pub(super) fn run(shell: clap_complete::Shell) -> Result<(), Failure> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut arguments::documented(), "pinfold", &mut script);
    print(String::from_utf8_lossy(&script).trim_end())?;
    Ok(())
}
