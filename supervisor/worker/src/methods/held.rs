//! `held`, `keep` and `drop`.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pinfold_changes::guard::{HeldChange, HeldChanges, KeepError};
use pinfold_policy::os_text::OsText;
use pinfold_policy::{FsCache, Refusal};
use pinfold_protocol::{Context, DropHeld, Held, HeldDecided, HeldList, KeepHeld, ListHeld};
use pinfold_workspace::HostFiles;

use crate::audit::{Grant, Keeper, What};
use crate::blueprint::Site;
use crate::held::{self, Wording};
use crate::records::Store;
use crate::{Worker, blocking};

/// Past this, changes are still listed, and have no patch.
const LONGEST_PATCHES: usize = 32 << 20;

/// One repository's held changes, locked for one request.
struct Case {
    site: Site,
    store: Arc<Store>,
    keeper: Keeper,
    held: HeldChanges,
    changes: Vec<HeldChange>,
    notices: Vec<String>,
}

pub(super) async fn list(worker: &Arc<Worker>, request: ListHeld) -> Result<HeldList, Refusal> {
    let ListHeld { context, workspace, paths, diff } = request;
    with_case(worker, context, workspace, move |mut case| {
        let chosen =
            if paths.is_empty() { case.changes.clone() } else { case.named(&paths, true)? };
        case.held.note_shown(&numbers(&chosen)).map_err(|error| case.refusal(error))?;
        let mut room = if diff { LONGEST_PATCHES } else { 0 };
        let describe = |change: &HeldChange| {
            let patch = (room > 0).then(|| change.patch(case.name(&change.path)));
            room = room.saturating_sub(patch.as_ref().map_or(0, String::len));
            Held { patch, ..case.describe(change) }
        };
        Ok(HeldList { changes: chosen.iter().map(describe).collect(), notices: case.notices })
    })
    .await
}

pub(super) async fn keep(worker: &Arc<Worker>, request: KeepHeld) -> Result<HeldDecided, Refusal> {
    let KeepHeld { context, workspace, paths, all, force } = request;
    with_case(worker, context, workspace, move |mut case| {
        let mut chosen = case.chosen(&paths, all)?;
        if chosen.iter().any(|change| change.changed_since_shown) {
            return Err(case.wording().not_kept(KeepError::Outdated));
        }
        case.audit(&chosen, |path| What::Grant(Grant::Change { path }))?;
        let kept = case
            .held
            .keep(&numbers(&chosen), force)
            .map_err(|error| case.wording().not_kept(error))?;
        let left: Vec<PathBuf> = chosen
            .extract_if(.., |change| !kept.contains(&change.number))
            .map(|change| change.path)
            .collect();
        if !left.is_empty() {
            let list = case.wording().list(&left);
            case.notices.push(format!(
                "older changes to these files conflict with the newer, and are still held{list}"
            ));
        }
        Ok(case.decided(&chosen))
    })
    .await
}

pub(super) async fn drop(worker: &Arc<Worker>, request: DropHeld) -> Result<HeldDecided, Refusal> {
    let DropHeld { context, workspace, paths, all } = request;
    with_case(worker, context, workspace, move |mut case| {
        let chosen = case.chosen(&paths, all)?;
        case.audit(&chosen, |path| What::Drop { path })?;
        case.held.drop(&numbers(&chosen)).map_err(|error| case.refusal(error))?;
        Ok(case.decided(&chosen))
    })
    .await
}

async fn with_case<T: Send + 'static>(
    worker: &Arc<Worker>,
    context: Option<Context>,
    workspace: Option<OsText>,
    work: impl FnOnce(Case) -> Result<T, Refusal> + Send + 'static,
) -> Result<T, Refusal> {
    if context.is_none() && !workspace.as_ref().is_some_and(|path| Path::new(&path.0).is_absolute())
    {
        let fix = "give its whole path as `workspace`, or give a `context`";
        return Err(Refusal::new("the request does not say where the workspace is", fix));
    }
    let context = worker.context(context, workspace.as_ref());
    let finder = worker.clone();
    let site = blocking(move || {
        Site::find(&finder, &context, workspace.as_ref(), &FsCache::new(&HostFiles))
    })
    .await?;
    for session in worker.sessions.running() {
        if session.repository.directory == site.repository.directory {
            session.patrol_now().await;
        }
    }
    let worker = worker.clone();
    blocking(move || work(Case::open(&worker, site)?)).await
}

impl Case {
    fn open(worker: &Worker, site: Site) -> Result<Self, Refusal> {
        let store = site.store(worker, &FsCache::new(&HostFiles));
        let refusal = |error| site.repository.refusal(error);
        let (mut held, lost) =
            HeldChanges::recover(&site.repository.directory, &site.workspace.directories())
                .map_err(refusal)?;
        for event in held::events(&lost.held, held::redact) {
            store.auditor.record(worker.keeper, None, event);
        }
        let changes = held.list().map_err(refusal)?;
        let notices =
            Wording { caller: &site.caller, workspace: site.workspace.root() }.troubles(&lost);
        Ok(Self { site, store, keeper: worker.keeper, held, changes, notices })
    }

    fn wording(&self) -> Wording<'_> {
        Wording { caller: &self.site.caller, workspace: self.site.workspace.root() }
    }

    fn refusal(&self, error: io::Error) -> Refusal {
        self.site.repository.refusal(error)
    }

    fn name<'p>(&self, path: &'p Path) -> &'p Path {
        path.strip_prefix(self.site.workspace.root()).unwrap_or(path)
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
        let Site { caller, workspace, .. } = &self.site;
        let mut chosen = HashSet::new();
        for typed in paths.iter().map(|path| Path::new(&path.0)) {
            let found = [workspace.start(), workspace.root()].into_iter().find_map(|start| {
                let path = super::resolve_dots(&caller.absolute(typed, start));
                Some(self.under(&path, with_older)).filter(|found| !found.is_empty())
            });
            chosen.extend(found.ok_or_else(|| {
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

    fn audit(&self, changes: &[HeldChange], event: impl Fn(String) -> What) -> Result<(), Refusal> {
        held::audited(changes).into_iter().try_for_each(|(path, _)| {
            self.store.auditor.commit(
                self.keeper,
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
