//! The arguments of `pinfold enforce`.

use clap::{Args, ValueEnum};

use crate::enforcement::Mode;
use crate::output::Output;

#[derive(Args)]
pub(crate) struct EnforceOptions {
    pub(crate) mode: Mode,
    /// Change nothing, and print the settings, for device management or server-managed settings
    #[arg(long, value_name = "AGENT", num_args = 0..=1, require_equals = true, default_missing_value = "claude")]
    pub(crate) print: Option<ManagedAgent>,
    #[command(flatten)]
    pub(crate) output: Output,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum ManagedAgent {
    Claude,
    Codex,
}
