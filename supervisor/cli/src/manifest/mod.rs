//! `pinfold manifest`: reading world manifests, with no worker and no session.

mod answers;
mod serve;
mod words;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use clap::Subcommand;
use pinfold_manifest::{LARGEST, compile};
use pinfold_policy::{Refusal, printable};
use serde_json::json;

use crate::arguments::Output;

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
    /// Serve a page on 127.0.0.1 that previews a manifest as you type
    Serve {
        /// Start with this manifest. The page never changes the file
        file: Option<PathBuf>,
        /// 0 takes any free port
        #[arg(long, value_name = "N", default_value_t = 8787)]
        port: u16,
    },
}

pub(crate) fn act(action: ManifestAction) -> Result<(), Refusal> {
    match action {
        ManifestAction::Check { files, output } => check(&files, &output),
        ManifestAction::Preview { file, output } => {
            let preview = compile(&file.to_string_lossy(), &read(&file)?)?.preview();
            output.give(&preview, &words::preview(&preview))?;
            Ok(())
        }
        ManifestAction::Serve { file, port } => serve::serve(file, port),
    }
}

/// Goes through every file, so that one run shows all that is wrong.
fn check(files: &[PathBuf], output: &Output) -> Result<(), Refusal> {
    let (mut rows, mut valid, mut refusals) = (Vec::new(), Vec::new(), Vec::new());
    for file in files {
        let name = file.to_string_lossy();
        let (problems, refusal) = match read(file).map(|bytes| compile(&name, &bytes)) {
            Ok(Ok(world)) => {
                let (id, sha256) = (world.id(), world.sha256());
                rows.push(json!({
                    "id": name, "valid": true, "world_id": id, "sha256": sha256, "problems": [],
                }));
                valid.push(format!("{}: valid, world {id}, sha256 {sha256}", printable(&name)));
                continue;
            }
            Ok(Err(found)) => (json!(found.problems), found.into()),
            Err(it) => (json!([{ "line": null, "message": it.cause, "suggestion": it.fix }]), it),
        };
        rows.push(json!({ "id": name, "valid": false, "problems": problems }));
        refusals.push(refusal);
    }
    output.give(rows, &valid.join("\n"))?;
    let join = |all, next: Refusal| Refusal::new(format!("{all}\n{}", next.cause), next.fix);
    refusals.into_iter().reduce(join).map_or(Ok(()), Err)
}

/// Reads no more than the compiler needs to see that a file is too large.
fn read(path: &Path) -> Result<Vec<u8>, Refusal> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|it| it.take(LARGEST as u64 + 1).read_to_end(&mut bytes));
    read.map(|_| bytes).map_err(|error| {
        let cause = format!("cannot read {}: {error}", printable(&path.to_string_lossy()));
        Refusal::new(cause, "name a manifest's file, in YAML or TOML")
    })
}
