//! `allow`: granting a host or a path to running sessions, and to later ones.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use pinfold_planner::{check_path, parse_rule, protected_paths};
use pinfold_policy::network::Mode;
use pinfold_policy::os_text::OsText;
use pinfold_policy::{Access, FsCache, Refusal};
use pinfold_protocol::{Allow, Allowed, Context, Extent};
use pinfold_workspace::HostFiles;

use super::grants::{choose, context_in, ids, permit_for_later};
use crate::blocking::blocking;
use crate::call_error::CallError;
use crate::grant::{LastingGrants, Subject};
use crate::services::Services;
use crate::session::{NotGranted, Session};
use crate::worker::Worker;

pub(super) async fn allow(worker: &Arc<Worker>, mut request: Allow) -> Result<Allowed, CallError> {
    let context = context_in(worker, request.context.take(), request.workspace.take());
    let extent = Extent::of(request.always, request.everywhere);
    let named = request.session.take();
    let (services, asker) = (worker.services.clone(), context.clone());
    let (subject, spelling) = blocking(move || subject_of(&services, &asker, request)).await?;

    let mut sessions = choose(worker, &context, named.as_deref()).await?;
    let first = sessions.first().cloned();
    if extent == Extent::Everywhere && named.is_none() && matches!(subject, Subject::Host(_)) {
        sessions = worker.sessions.running();
    }
    if matches!(subject, Subject::Host(_)) {
        sessions.retain(|session| session.egress.mode() != Mode::Off);
    }
    if extent == Extent::Session && sessions.is_empty() {
        return Err(nobody_to_grant_to(&subject, first.is_some()).into());
    }

    let mut notices = Vec::new();
    let mut granted = Vec::new();
    for session in sessions {
        match session.allow(&subject, spelling.as_deref()).await {
            Ok(more) => {
                notices.extend(more);
                granted.push(session);
            }
            Err(NotGranted::OnlyAtTheStart(refusal)) if extent != Extent::Session => {
                notices.push(refusal.to_string());
            }
            // Saved, it would stop the later sessions from starting.
            Err(why) => return Err(Refusal::from(why).into()),
        }
    }
    let (workspace, more) = remember(worker, context, first, &subject, extent).await?;
    notices.extend(more);
    notices.dedup();
    let rule = subject.name().0.to_string_lossy().into();
    Ok(Allowed { rule, sessions: ids(&granted), workspace, notices })
}

/// Also returns how a path was named. Blocks.
fn subject_of(
    services: &Services,
    context: &Context,
    request: Allow,
) -> Result<(Subject, Option<PathBuf>), Refusal> {
    let (path, access) = match (request.host, request.read, request.write) {
        (Some(host), None, None) => return Ok((Subject::Host(parse_rule(&host)?), None)),
        (None, Some(path), None) => (path, Access::Read),
        (None, None, Some(path)) => (path, Access::Write),
        _ => {
            return Err(Refusal::new(
                "a grant is for one thing",
                "give one of `host`, `read` and `write`",
            ));
        }
    };
    let fs_cache = FsCache::new(&HostFiles);
    let ceiling = services.ceiling(&fs_cache)?;
    let caller = services.caller(context, &fs_cache)?;
    let protected = protected_paths(&caller, &ceiling, services.socket.as_deref(), &fs_cache);
    let path = caller.absolute(Path::new(&path.0), &caller.directory);
    let found = check_path(&path, access, &caller, &protected, &fs_cache)?;
    Ok((Subject::Path(found.real, access), Some(path)))
}

/// Returns the workspace for which it is kept, and what a report-only policy has to say.
async fn remember(
    worker: &Arc<Worker>,
    context: Context,
    session: Option<Arc<Session>>,
    subject: &Subject,
    extent: Extent,
) -> Result<(Option<OsText>, Vec<String>), Refusal> {
    if let Some(session) = session {
        let workspace = (extent == Extent::Project).then(|| OsText::from(&session.workspace));
        return Ok((workspace, session.remember(subject, extent).await?));
    }
    let (services, subject) = (worker.services.clone(), subject.clone());
    blocking(move || {
        let fs_cache = FsCache::new(&HostFiles);
        let caller = services.caller(&context, &fs_cache)?;
        let lasting = if extent == Extent::Project {
            let found = services.find_workspace(&context, None, &fs_cache)?;
            LastingGrants::of_project(&found.repo_state, found.workspace.root())
        } else {
            LastingGrants::everywhere(&caller)
        };
        let notices = permit_for_later(
            &services,
            &caller,
            &subject.ceiling_request(),
            lasting.audited(&subject),
        )?;
        lasting.add(&subject)?;
        Ok((lasting.workspace().map(OsText::from), notices))
    })
    .await
}

fn nobody_to_grant_to(subject: &Subject, is_offline: bool) -> Refusal {
    let name = pinfold_policy::printable(&subject.name().0.to_string_lossy());
    if is_offline {
        return Refusal::new(
            "that session's network is off",
            format!("start one with --allow-host {name}"),
        );
    }
    let words = match subject {
        Subject::Host(_) => name,
        Subject::Path(..) => format!("--{} {name}", subject.kind()),
    };
    let fix = format!("name one with --session, or for later ones: pinfold allow --always {words}");
    Refusal::new("no session is running in this workspace", fix)
}
