//! The subcommands of `pinfold manifest`.

use std::path::PathBuf;

use clap::Subcommand;

use crate::output::Output;

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum ManifestAction {
    /// Compile manifests, and name each mistake with its line
    Check {
        #[arg(value_name = "FILE", required = true)]
        files: Vec<PathBuf>,
        #[command(flatten)]
        output: Output,
    },
    /// Show a manifest's tools, its verdicts clean and tainted, and what the kernel will enforce
    Preview {
        file: PathBuf,
        #[command(flatten)]
        output: Output,
    },
    /// Serve a page on 127.0.0.1 on which to edit a manifest and see its verdicts as you type
    Serve {
        /// The manifest to edit. The page's Save button writes to this file
        file: Option<PathBuf>,
        /// Listen on this port, and not on a free one that is chosen at random
        #[arg(long, value_name = "N")]
        port: Option<u16>,
    },
}
