//! `pinfold manifest check` compiles manifests, and names each mistake.

use std::path::PathBuf;

use pinfold_manifest::compile;
use pinfold_policy::{Refusal, printable};
use serde_json::json;

use super::file::read;
use crate::output::Output;

/// Goes through every file, so that one run shows all that is wrong.
pub(super) fn run(files: &[PathBuf], output: &Output) -> Result<(), Refusal> {
    let mut rows = Vec::new();
    let mut valid = Vec::new();
    let mut refusals = Vec::new();
    for file in files {
        let name = file.to_string_lossy();
        let (problems, refusal) = match read(file).map(|bytes| compile(&name, &bytes)) {
            Ok(Ok(world)) => {
                let id = world.id();
                let sha256 = world.sha256();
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
    output.print(rows, &valid.join("\n"))?;
    let join = |all, next: Refusal| Refusal::new(format!("{all}\n{}", next.cause), next.fix);
    refusals.into_iter().reduce(join).map_or(Ok(()), Err)
}
