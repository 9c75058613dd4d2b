//! Putting a session's start on record. Its command does not run until this has been done.

use pinfold_planner::{ActiveManifest, writable_roots};
use pinfold_policy::{Enforced, Plan, Refusal};
use pinfold_records::{AuditEvent, Record, SessionStore, Start, VERSION};
use pinfold_sandbox::Program;

use super::admit::Admitted;
use super::plan_summary;

/// Returns the record, and the hash of the program.
pub(super) fn write(
    admitted: &Admitted,
    records: &SessionStore,
    plan: &Plan,
    enforced: Enforced,
    program: Option<Program>,
    has_checkpoints: bool,
) -> Result<(Record, Option<String>), Refusal> {
    let (request, context, spec) = (admitted.request(), admitted.context(), admitted.spec());
    let is_conversation = request.conversation.is_some();
    let start = Start {
        version: VERSION,
        id: records.id.to_string(),
        name: request.run.name.clone(),
        uid: context.caller.account.uid,
        time: pinfold_audit::now(),
        workspace: context.workspace.root().into(),
        profile: spec.profile.name.clone(),
        profile_sources: if is_conversation { spec.profile.sources.clone() } else { Vec::new() },
        command: records.redact_command(&request.run.command),
        terminal: plan.streams.screen_size().is_some(),
        enforced,
        limits: spec.limits,
        audit: records.log_owner,
        conversation: request.conversation.clone(),
        review: request.run.options.review,
        review_of: request.review_of.clone().map(String::from),
        checkpoints: context
            .repo_state
            .directory
            .file_name()
            .filter(|_| has_checkpoints)
            .map(Into::into),
        manifest: spec.manifest.as_ref().map(ActiveManifest::summary),
    };
    let (program, program_sha256) =
        program.map(|it| records.identify(&it.path, it.file.as_ref())).unzip();
    let program_sha256 = program_sha256.flatten();
    let network = &spec.network.rules;
    let created =
        Record::create(records.directory(), start.clone(), plan_summary::of(plan, network));
    let (record, plan_sha256) = created.map_err(|error| records.store.refusal(error))?;
    records.note_writable(&writable_roots(&plan.view))?;
    records.begin(AuditEvent::Start {
        user: context.caller.account.name.clone(),
        name: start.name,
        command: start.command,
        program,
        program_sha256: program_sha256.clone(),
        workspace: start.workspace,
        profile: start.profile,
        plan_sha256,
        policy_sha256: context.ceiling.sha256(),
        manifest_sha256: start.manifest.map(|manifest| manifest.sha256),
        enforced: start.enforced,
        limits: start.limits,
        grants: plan_summary::grants(plan, network, &request.run.options),
    })?;
    Ok((record, program_sha256))
}
