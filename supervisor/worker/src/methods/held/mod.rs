//! `held`, `keep` and `drop`.

mod left;

use std::collections::HashSet;
use std::io;
use std::path::Path;
use std::sync::Arc;

use pinfold_changes::after_move;
use pinfold_changes::guard::{HeldChange, HeldChanges, KeepError, Preview};
use pinfold_changes::left::{Left, PrivateHome};
use pinfold_planner::RequestContext;
use pinfold_policy::os_text::OsText;
use pinfold_policy::{FsCache, Refusal};
use pinfold_protocol::{Context, DropHeld, Held, HeldDecided, HeldList, KeepHeld, ListHeld};
use pinfold_records::{AuditEvent, Grant, Store};
use pinfold_workspace::{HostFiles, without_dots};

use self::left::Consent;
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
    home: PrivateHome,
    left: Vec<Left>,
    notices: Vec<String>,
}

/// What a request is about.
struct Chosen {
    changes: Vec<HeldChange>,
    left: Vec<(Left, Consent)>,
}

pub(super) async fn list(worker: &Arc<Worker>, request: ListHeld) -> Result<HeldList, CallError> {
    let ListHeld { context, workspace, paths, diff } = request;
    with_changes(worker, context, workspace, move |mut open| {
        let Chosen { changes: chosen, left } =
            if paths.is_empty() { open.all() } else { open.named(&paths, true)? };
        open.held.note_shown(&numbers(&chosen)).map_err(|error| open.refusal(error))?;
        let mut room = if diff { LONGEST_PATCHES } else { 0 };
        let mut conflicts = Vec::new();
        let describe = |change: &HeldChange| {
            let patch = (room > 0).then(|| {
                let name = open.name(&change.path);
                // The held change itself can be shown even if the user's file cannot be read.
                let Ok(Some(Preview { change, needs_force })) = open.held.preview(change) else {
                    return change.patch(name);
                };
                conflicts.extend(needs_force.then(|| change.path.clone()));
                change.patch(name)
            });
            room = room.saturating_sub(patch.as_ref().map_or(0, String::len));
            Held { patch, ..open.describe(change) }
        };
        let mut changes: Vec<Held> = chosen.iter().map(describe).collect();
        if !conflicts.is_empty() {
            let list = open.wording().list(&conflicts);
            open.notices.push(format!(
                "these conflict with your later edits, so the patch shows what `pinfold keep --force` would do to your file{list}"
            ));
        }
        for (left, _) in &left {
            let patch = (room > 0).then(|| open.patch_of_left(left, room)).transpose()?;
            room = room.saturating_sub(patch.as_ref().map_or(0, String::len));
            changes.push(Held { patch, ..open.describe_left(left) });
        }
        Ok(HeldList { changes, notices: open.notices })
    })
    .await
}

pub(super) async fn keep(
    worker: &Arc<Worker>,
    request: KeepHeld,
) -> Result<HeldDecided, CallError> {
    let KeepHeld { context, workspace, paths, all, force } = request;
    with_changes(worker, context, workspace, move |mut open| {
        let Chosen { changes: mut chosen, left } = open.chosen(&paths, all)?;
        if chosen.iter().any(|change| change.changed_since_shown) {
            return Err(open.wording().not_kept(KeepError::Outdated));
        }
        let moving = open.prepare_left(left, force)?;
        open.audit(&chosen, |path| AuditEvent::Grant(Grant::Change { path }))?;
        let kept = open
            .held
            .keep(&numbers(&chosen), force)
            .map_err(|error| open.wording().not_kept(error))?;
        chosen.retain(|change| kept.contains(&change.number));
        let older = open.wording().older(&open.held.older_than(&chosen));
        open.notices.extend(older);
        let moved = open.keep_left(moving, !chosen.is_empty())?;
        Ok(open.decided(&chosen, &moved))
    })
    .await
}

pub(super) async fn drop(
    worker: &Arc<Worker>,
    request: DropHeld,
) -> Result<HeldDecided, CallError> {
    let DropHeld { context, workspace, paths, all } = request;
    with_changes(worker, context, workspace, move |mut open| {
        let Chosen { changes: chosen, left } = open.chosen(&paths, all)?;
        open.audit(&chosen, |path| AuditEvent::Drop { path })?;
        open.held.drop(&numbers(&chosen)).map_err(|error| open.refusal(error))?;
        let left: Vec<Left> = left.into_iter().map(|(left, _)| left).collect();
        open.drop_left(&left)?;
        Ok(open.decided(&chosen, &left))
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
        let mut notices = Wording { caller: &context.caller, workspace: context.workspace.root() }
            .troubles(&lost);
        let mount_points = context.repo_state.load().map_err(refusal)?.mount_points;
        let (root, git) = (context.workspace.root(), context.workspace.git_directory());
        let home = context.repo_state.private_home(root, git, &mount_points);
        // What a session has done to its home must not keep the owner from deciding the rest.
        let listed = home.recover().and_then(|()| home.lock_work_trees()).and_then(|_| home.list());
        let listing = listed.unwrap_or_else(|error| {
            notices.push(held::left::unlisted(&error, &home, &context.caller));
            Default::default()
        });
        notices.extend(listing.has_more.then(|| held::left::has_more(&home, &context.caller)));
        Ok(Self { context, store, held, changes, home, left: listing.left, notices })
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

    fn all(&self) -> Chosen {
        let left = self.left.iter().map(|left| (left.clone(), Consent::AmongOthers));
        Chosen { changes: self.changes.clone(), left: left.collect() }
    }

    fn chosen(&self, paths: &[OsText], all: bool) -> Result<Chosen, Refusal> {
        match (paths, all) {
            ([], true) => Ok(self.all()),
            ([_, ..], false) => self.named(paths, false),
            _ => Err(Refusal::new(
                "the request does not say which changes",
                "give either `paths` or `all`",
            )),
        }
    }

    /// A path starts at the current directory. If nothing is held there, it starts at the top of the
    /// workspace, as the paths in notices do.
    fn named(&self, paths: &[OsText], with_older: bool) -> Result<Chosen, Refusal> {
        let RequestContext { caller, workspace, .. } = &self.context;
        let mut numbers = HashSet::new();
        let mut places = Vec::new();
        for typed in paths.iter().map(|path| Path::new(&path.0)) {
            let found = [workspace.start(), workspace.root()].into_iter().find_map(|start| {
                let path = without_dots(&caller.absolute(typed, start));
                let under = self.under(&path, with_older);
                // A shell spells `~` as HOME does.
                let place = after_move(&path, &caller.named_home, &caller.home);
                let has_left = self.left.iter().any(|left| left.path.starts_with(&place));
                (has_left || !under.is_empty()).then_some((under, place))
            });
            let (under, place) = found.ok_or_else(|| {
                Refusal::new(
                    format!("nothing is held at {}", caller.show(typed)),
                    "`pinfold held` lists what is",
                )
            })?;
            numbers.extend(under);
            places.push(place);
        }
        let changes = self.changes.iter().filter(|change| numbers.contains(&change.number));
        let with_consent = |left: &Left| {
            let consent =
                if places.contains(&left.path) { Consent::ByName } else { Consent::AmongOthers };
            let is_meant = places.iter().any(|place| left.path.starts_with(place));
            is_meant.then(|| (left.clone(), consent))
        };
        let left = self.left.iter().filter_map(with_consent).collect();
        Ok(Chosen { changes: changes.cloned().collect(), left })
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

    fn decided(self, changes: &[HeldChange], left: &[Left]) -> HeldDecided {
        let changes = changes.iter().map(|change| self.describe(change));
        let changes = changes.chain(left.iter().map(|left| self.describe_left(left))).collect();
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
            kind: None,
            patch: None,
        }
    }
}

fn numbers(changes: &[HeldChange]) -> HashSet<u64> {
    changes.iter().map(|change| change.number).collect()
}
