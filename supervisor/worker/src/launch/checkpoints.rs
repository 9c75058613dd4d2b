//! Beginning a session's first checkpoint.

use std::io;
use std::sync::{Arc, mpsc};

use pinfold_changes::checkpoints::{Author, Recorder};
use pinfold_changes::guard::Guard;
use pinfold_policy::Refusal;
use tokio::runtime::Handle;

use super::admit::Admitted;
use crate::diagnostics::OrLog;
use crate::progress;
use crate::services::Services;
use crate::session::FirstCheckpoint;
use crate::turns::first_failure;

/// So much work, in the units of its progress, may take more than a second.
const WORTH_A_BAR: usize = 40_000;

/// `None` if the session has no checkpoints. An agent starts meanwhile, since its first tool call can be held
/// back. Any other command waits, and so does an agent that would draw over the bar of a long wait.
pub(super) fn begin(
    services: &Arc<Services>,
    admitted: &Admitted,
    guard: &Guard,
) -> Result<Option<FirstCheckpoint>, Refusal> {
    let (context, spec) = (admitted.context(), admitted.spec());
    if !spec.turns.has_checkpoints || guard.scope().extent().tops.is_empty() {
        return Ok(None);
    }
    let allowance = admitted.planned().config.checkpoints.total.0;
    let directory = &context.repo_state.directory;
    let recorder =
        Recorder::begin(directory, admitted.id().as_str(), guard, spec.git.clone(), allowance);
    let recorder = recorder.map_err(|error| first_failure(&error))?;
    let recorder =
        Arc::new(if spec.turns.follows_its_model { recorder.for_an_agent() } else { recorder });
    let may_need_a_bar = spec.streams.screen_size().is_some() && !recorder.has_earlier_ones();

    let (report_total, total) = mpsc::sync_channel(1);
    let (services, caller, taker) = (services.clone(), context.caller.clone(), recorder.clone());
    let workspace = context.workspace.root().to_owned();
    let taking = tokio::task::spawn_blocking(move || {
        let report = progress::reporter(&services, &caller, "checkpoint");
        taker.take_first(&workspace, &|done, total| {
            // Only the first is wanted.
            let _ = report_total.try_send(total);
            report(done, total);
        })
    });
    let mut first = FirstCheckpoint { recorder, taking: Some(taking) };
    if !spec.turns.follows_its_model
        || (may_need_a_bar && total.recv().is_ok_and(|it| it > WORTH_A_BAR))
    {
        finish(&mut first).map_err(|error| {
            first.recorder.abandon().or_log("remove a checkpoint that failed");
            first_failure(&error)
        })?;
    }
    // If the worker dies before it follows the command, the command's changes must not count as the user's.
    if !spec.turns.follows_its_model {
        first.recorder.expect(Author::Turn(1)).or_log("note whose changes come next");
    }
    Ok(Some(first))
}

/// For a session that did not start.
pub(super) fn abandon(first: &mut FirstCheckpoint) {
    // Whether it was taken no longer matters.
    let _ = finish(first);
    first.recorder.abandon().or_log("remove the checkpoint of a session that did not start");
}

fn finish(first: &mut FirstCheckpoint) -> io::Result<()> {
    first.taking.take().map_or(Ok(()), |taking| Handle::current().block_on(taking)?)
}
