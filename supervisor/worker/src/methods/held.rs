//! `held`, `keep` and `drop`.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pinfold_changes::guard::{HeldChange, HeldChanges, KeepError};
use pinfold_planner::RequestContext;
use pinfold_policy::os_text::OsText;
use pinfold_policy::{FsCache, Refusal};
use pinfold_protocol::{Context, DropHeld, Held, HeldDecided, HeldList, KeepHeld, ListHeld};
use pinfold_records::{AuditEvent, Grant, Store};
use pinfold_workspace::HostFiles;

use crate::blocking::blocking;
use crate::call_error::CallError;
use crate::held::{self, Wording};
use crate::worker::Worker;

/// Past this, changes are still listed, and have no patch.
const LONGEST_PATCHES: usize = 32 << 20;

/// One repository's held changes, locked for one request.
struct OpenChanges {
    context: RequestContext,
    store: Arc<Store>,
    held: HeldChanges,
    changes: Vec<HeldChange>,
    notices: Vec<String>,
}

pub(super) async fn list(worker: &Arc<Worker>, request: ListHeld) -> Result<HeldList, CallError> {
    let ListHeld { context, workspace, paths, diff } = request;
    with_changes(worker, context, workspace, move |mut open| {
        let chosen =
            if paths.is_empty() { open.changes.clone() } else { open.named(&paths, true)? };
        open.held.note_shown(&numbers(&chosen)).map_err(|error| open.refusal(error))?;
        let mut room = if diff { LONGEST_PATCHES } else { 0 };
        let describe = |change: &HeldChange| {
            let patch = (room > 0).then(|| change.patch(open.name(&change.path)));
            room = room.saturating_sub(patch.as_ref().map_or(0, String::len));
            Held { patch, ..open.describe(change) }
        };
        Ok(HeldList { changes: chosen.iter().map(describe).collect(), notices: open.notices })
    })
    .await
}

pub(super) async fn keep(
    worker: &Arc<Worker>,
    request: KeepHeld,
) -> Result<HeldDecided, CallError> {
    let KeepHeld { context, workspace, paths, all, force } = request;
    with_changes(worker, context, workspace, move |mut open| {
        let mut chosen = open.chosen(&paths, all)?;
        if chosen.iter().any(|change| change.changed_since_shown) {
            return Err(open.wording().not_kept(KeepError::Outdated));
        }
        open.audit(&chosen, |path| AuditEvent::Grant(Grant::Change { path }))?;
        let kept = open
            .held
            .keep(&numbers(&chosen), force)
            .map_err(|error| open.wording().not_kept(error))?;
        let left: Vec<PathBuf> = chosen
            .extract_if(.., |change| !kept.contains(&change.number))
            .map(|change| change.path)
            .collect();
        if !left.is_empty() {
            let list = open.wording().list(&left);
            open.notices.push(format!(
                "older changes to these files conflict with the newer, and are still held{list}"
            ));
        }
        Ok(open.decided(&chosen))
    })
    .await
}

pub(super) async fn drop(
    worker: &Arc<Worker>,
    request: DropHeld,
) -> Result<HeldDecided, CallError> {
    let DropHeld { context, workspace, paths, all } = request;
    with_changes(worker, context, workspace, move |mut open| {
        let chosen = open.chosen(&paths, all)?;
        open.audit(&chosen, |path| AuditEvent::Drop { path })?;
        open.held.drop(&numbers(&chosen)).map_err(|error| open.refusal(error))?;
        Ok(open.decided(&chosen))
    })
    .await
}

async fn with_changes<T: Send + 'static>(
    worker: &Arc<Worker>,
    context: Option<Context>,
    workspace: Option<OsText>,
    work: impl FnOnce(OpenChanges) -> Result<T, Refusal> + Send + 'static,
) -> Result<T, CallError> {
    if context.is_none() && !workspace.as_ref().is_some_and(|path| Path::new(&path.0).is_absolute())
    {
        let fix = "give its whole path as `workspace`, or give a `context`";
        return Err(Refusal::new("the request does not say where the workspace is", fix).into());
    }
    let context = worker.services.context(context, workspace.as_ref());
    let finder = worker.clone();
    let context = blocking(move || {
        finder.services.find_workspace(&context, workspace.as_ref(), &FsCache::new(&HostFiles))
    })
    .await?;
    for session in worker.sessions.running() {
        if session.repo_state.directory == context.repo_state.directory {
            session.check_now().await;
        }
    }
    let worker = worker.clone();
    Ok(blocking(move || work(OpenChanges::open(&worker, context)?)).await?)
}

impl OpenChanges {
    fn open(worker: &Worker, context: RequestContext) -> Result<Self, Refusal> {
        let store = worker.services.store_of(&context.caller, &FsCache::new(&HostFiles));
        let refusal = |error| context.repo_state.refusal(error);
        let (mut held, lost) =
            HeldChanges::recover(&context.repo_state.directory, &context.workspace.directories())
                .map_err(refusal)?;
        for event in held::events(&lost.held, held::redact) {
            store.auditor.write(worker.services.log_owner, None, event);
        }
        let changes = held.list().map_err(refusal)?;
        let notices = Wording { caller: &context.caller, workspace: context.workspace.root() }
            .troubles(&lost);
        Ok(Self { context, store, held, changes, notices })
    }

    fn wording(&self) -> Wording<'_> {
        Wording { caller: &self.context.caller, workspace: self.context.workspace.root() }
    }

    fn refusal(&self, error: io::Error) -> Refusal {
        self.context.repo_state.refusal(error)
    }

    fn name<'p>(&self, path: &'p Path) -> &'p Path {
        path.strip_prefix(self.context.workspace.root()).unwrap_or(path)
    }

    fn chosen(&self, paths: &[OsText], all: bool) -> Result<Vec<HeldChange>, Refusal> {
        match (paths, all) {
            ([], true) => Ok(self.changes.clone()),
            ([_, ..], false) => self.named(paths, false),
            _ => Err(Refusal::new(
                "the request does not say which changes",
                "give either `paths` or `all`",
            )),
        }
    }

    /// A path starts at the current directory. If nothing is held there, it starts at the top of the
    /// workspace, as the paths in notices do.
    fn named(&self, paths: &[OsText], with_older: bool) -> Result<Vec<HeldChange>, Refusal> {
        let RequestContext { caller, workspace, .. } = &self.context;
        let mut chosen = HashSet::new();
        for typed in paths.iter().map(|path| Path::new(&path.0)) {
            let numbers = [workspace.start(), workspace.root()].into_iter().find_map(|start| {
                let path = super::resolve_dots(&caller.absolute(typed, start));
                Some(self.under(&path, with_older)).filter(|found| !found.is_empty())
            });
            chosen.extend(numbers.ok_or_else(|| {
                Refusal::new(
                    format!("nothing is held at {}", caller.show(typed)),
                    "`pinfold held` lists what is",
                )
            })?);
        }
        Ok(self.changes.iter().filter(|change| chosen.contains(&change.number)).cloned().collect())
    }

    /// A directory also stands for the settings that belong with its hooks. Without `with_older`, an older
    /// change counts only if it has the newest one's author.
    fn under(&self, path: &Path, with_older: bool) -> Vec<u64> {
        let mut numbers = Vec::new();
        for versions in self.changes.chunk_by(|one, other| one.path == other.path) {
            for change in versions {
                let is_within = change.path.starts_with(path) || change.group.starts_with(path);
                let is_meant = with_older || change.author == versions[0].author;
                if (is_within && is_meant) || held::id_of(&change.path, change.newer) == path {
                    numbers.push(change.number);
                }
            }
        }
        numbers
    }

    fn audit(
        &self,
        changes: &[HeldChange],
        event: impl Fn(String) -> AuditEvent,
    ) -> Result<(), Refusal> {
        held::audited(changes).into_iter().try_for_each(|(path, _)| {
            self.store.auditor.write_or_refuse(
                self.store.log_owner,
                None,
                event(held::redact(&path.to_string_lossy())),
            )
        })
    }

    fn decided(self, changes: &[HeldChange]) -> HeldDecided {
        let changes = changes.iter().map(|change| self.describe(change)).collect();
        HeldDecided { changes, notices: self.notices }
    }

    fn describe(&self, change: &HeldChange) -> Held {
        Held {
            id: OsText::from(&held::id_of(self.name(&change.path), change.newer)),
            path: OsText::from(&change.path),
            group: self.name(&change.group).into(),
            status: change.status().into(),
            by: held::author_name(change.author).into(),
            time: humantime::format_rfc3339_millis(change.time).to_string(),
            in_effect: change.is_in_effect,
            settings: change.settings().unwrap_or_default(),
            patch: None,
        }
    }
}

fn numbers(changes: &[HeldChange]) -> HashSet<u64> {
    changes.iter().map(|change| change.number).collect()
}
