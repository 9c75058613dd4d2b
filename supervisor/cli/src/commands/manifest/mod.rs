//! `pinfold manifest` reads world manifests, with no worker and no session.

mod check;
mod drafts;
mod edited_file;
mod file;
mod page_api;
mod preview;
mod serve;

use pinfold_policy::Refusal;

use crate::arguments::ManifestAction;

pub(super) fn run(action: ManifestAction) -> Result<(), Refusal> {
    match action {
        ManifestAction::Check { files, output } => check::run(&files, &output),
        ManifestAction::Preview { file, output } => preview::run(&file, &output),
        ManifestAction::Serve { file, port } => serve::run(file, port.unwrap_or(serve::ANY_PORT)),
    }
}
