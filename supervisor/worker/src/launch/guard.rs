//! Joining the guard of auto-run files, and what earlier sessions have left with it.

use std::io;

use pinfold_changes::checkpoints::Timeline;
use pinfold_changes::guard::{Beginning, Guard, Report, add_mounts};
use pinfold_planner::RequestContext;
use pinfold_policy::{Entry, FsCache, Refusal};
use pinfold_records::{Remembered, Store};
use pinfold_workspace::secret_files;

use super::admit::Admitted;
use crate::diagnostics::OrLog;
use crate::held::{self, Wording};
use crate::services::Services;

/// Holds what lost sessions have left. Returns whether that has changed the workspace.
pub(super) fn recover(
    services: &Services,
    context: &RequestContext,
    store: &Store,
) -> Result<bool, Refusal> {
    let report = Guard::recover(&context.repo_state.directory, &context.workspace.directories());
    let mut report = report.map_err(|error| context.repo_state.refusal(error))?;
    let fault = std::mem::take(&mut report.faults).pop();
    tell_the_next_session(services, context, store, &report)?;
    if let Some(error) = fault {
        let error = match error.downcast::<Refusal>() {
            Ok(refusal) => return Err(refusal),
            Err(error) => error,
        };
        return Err(Refusal::new(
            format!(
                "cannot check what an earlier session did to the files that run outside: {error}"
            ),
            "mend that, and try again",
        ));
    }
    Ok(!report.held.is_empty())
}

/// Records the session's auto-run files, and puts its private copies of them into `view`.
pub(super) fn begin(
    services: &Services,
    admitted: &Admitted,
    view: &mut Vec<Entry>,
    fs_cache: &FsCache<'_>,
) -> Result<Guard, Refusal> {
    let (context, spec) = (admitted.context(), admitted.spec());
    // The agent saves its user's answers there, and only a layer shows that it was the agent.
    let settings =
        spec.running_agent().map(|it| context.workspace.root().join(it.agent.settings_directory()));
    let begun = Guard::begin(Beginning {
        repository: &context.repo_state.directory,
        id: admitted.id().as_str(),
        directories: context.workspace.directories(),
        scope: spec.scope(view, context, fs_cache),
        survey: spec.survey.clone(),
        masked: secret_files::in_layers(spec.layers(), &spec.secret_files, view),
        layers: spec.layers().into(),
        layer_to_make: settings,
        git: spec.git.clone(),
        witness: services.witness(),
    });
    let refusal = |error: io::Error| {
        error.downcast::<Refusal>().unwrap_or_else(|error| context.repo_state.refusal(error))
    };
    let (guard, mounts) = begun.map_err(refusal)?;
    let editable = spec.secret_files.iter().filter(|file| file.is_editable);
    match add_mounts(&mounts, &editable.map(|file| &*file.path).collect::<Vec<_>>(), view) {
        Ok(()) => Ok(guard),
        Err(error) => guard.end().and(Err(error)).map_err(refusal),
    }
}

/// For a session that did not start. What is held here, another session made.
pub(super) fn abandon(services: &Services, context: &RequestContext, store: &Store, guard: &Guard) {
    // If this fails the session counts as lost, and the next launch settles it.
    if let Some(report) = guard.end().or_log("end the guard of a session that did not start") {
        tell_the_next_session(services, context, store, &report)
            .or_log("keep notices for the next session");
    }
}

/// Records holds that belong to no running session. The next one that starts here tells of them.
fn tell_the_next_session(
    services: &Services,
    context: &RequestContext,
    store: &Store,
    report: &Report,
) -> Result<(), Refusal> {
    let troubles =
        Wording { caller: &context.caller, workspace: context.workspace.root() }.troubles(report);
    if troubles.is_empty() && report.held.is_empty() {
        return Ok(());
    }
    for event in held::events(&report.held, held::redact) {
        store.auditor.queue(services.log_owner, None, event);
    }
    let note = |remembered: &mut Remembered| {
        remembered.pending_notices.extend(troubles.iter().map(|notice| held::redact(notice)));
        remembered.has_unreported_holds |= !report.held.is_empty();
    };
    context.repo_state.update(note).map_err(|error| context.repo_state.refusal(error))
}

/// What earlier sessions had nobody to tell. What has been kept, dropped or undone since is left out.
pub(super) fn take_pending_notices(
    context: &RequestContext,
    remembered: Remembered,
    guard: &Guard,
) -> Vec<String> {
    if remembered.pending_notices.is_empty()
        && remembered.pending_warnings.is_empty()
        && !remembered.has_unreported_holds
    {
        return Vec::new();
    }
    let take = |remembered: &mut Remembered| {
        remembered.has_unreported_holds = false;
        (
            std::mem::take(&mut remembered.pending_notices),
            std::mem::take(&mut remembered.pending_warnings),
        )
    };
    // If they cannot be crossed off, they are told again next time.
    let taken = context.repo_state.update(take);
    let (mut notices, warnings) =
        taken.unwrap_or((remembered.pending_notices, remembered.pending_warnings));
    for (id, warnings) in warnings {
        if !Timeline::is_undone(&context.repo_state.directory, &id) {
            notices.extend(
                warnings.iter().map(|it| format!("this is about the earlier session {id}\n{it}")),
            );
        }
    }
    if remembered.has_unreported_holds {
        match guard.held_changes().and_then(|mut held| held.list()) {
            Ok(changes) => notices.extend(
                Wording { caller: &context.caller, workspace: context.workspace.root() }
                    .held(&changes),
            ),
            Err(error) => notices.push(held::unchecked(&error)),
        }
    }
    notices
}
