//! `why`: what a new session would get, and what only the running ones have.

use std::path::Path;
use std::sync::Arc;

use pinfold_policy::FsCache;
use pinfold_protocol::{Verdict, Why};
use pinfold_workspace::HostFiles;

use crate::blocking::blocking;
use crate::call_error::CallError;
use crate::grant::Named;
use crate::worker::Worker;

pub(super) async fn why(
    worker: &Arc<Worker>,
    Why { context, options, subject }: Why,
) -> Result<Verdict, CallError> {
    let (services, running) = (worker.services.clone(), worker.sessions.running());
    blocking(move || {
        let fs_cache = FsCache::new(&HostFiles);
        let context = services.context(context, options.workspace.as_ref());
        let context = services.open_workspace(&context, &options, &fs_cache)?;
        let machine = services.machine(options.allow_reduced);
        let mut verdict =
            pinfold_planner::explain(&context, &options, &subject.0, machine, &fs_cache)?;
        if !verdict.allowed {
            let named = Named::new(Path::new(&verdict.subject), &context.caller);
            for session in running.iter().filter(|it| it.workspace == context.workspace.root()) {
                if session.granted().iter().any(|grant| named.is_within(grant)) {
                    let id = &session.records.id;
                    verdict.reason += &format!("; the running session {id} has been granted it");
                }
            }
        }
        Ok(verdict)
    })
    .await
}
