//! `pinfold mcp`: what the server is started with.

use std::path::PathBuf;

use pinfold_claude::login::RIVAL_VARIABLES;
use pinfold_mcp::Jobs;
use pinfold_policy::Refusal;

use crate::connect::{connect, context, current_directory};

/// It is the subscription too, and changes no bill.
const SUBSCRIPTION: &str = "CLAUDE_CODE_OAUTH_TOKEN";

pub(super) fn run(mut roots: Vec<PathBuf>, use_api_key: bool) -> Result<(), Refusal> {
    if roots.is_empty() {
        roots.push(current_directory()?);
    }
    let real = |root: &PathBuf| {
        let found = root.canonicalize().ok().filter(|real| real.is_dir());
        found.ok_or_else(|| {
            Refusal::new(
                format!("the root {} is not a directory", root.display()),
                "correct --root",
            )
        })
    };
    let mut context = context()?;
    // A key that the client happens to have would move the bill from the subscription, in silence.
    let is_billed = |name: &std::ffi::OsStr| {
        name != SUBSCRIPTION && RIVAL_VARIABLES.iter().any(|rival| name == *rival)
    };
    context.environment.retain(|name, _| use_api_key || !is_billed(&name.0));
    let jobs = Jobs { connect, context, roots: roots.iter().map(real).collect::<Result<_, _>>()? };
    pinfold_mcp::serve(jobs, crate::stdout::write)
}
