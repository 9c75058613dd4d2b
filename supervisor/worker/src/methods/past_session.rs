//! Finding the session whose turns a request is about, and opening its checkpoints.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pinfold_changes::checkpoints::{Report, Timeline};
use pinfold_changes::guard::HeldChanges;
use pinfold_changes::review::Shown;
use pinfold_policy::os_text::OsText;
use pinfold_policy::{Caller, FsCache, Refusal, printable};
use pinfold_protocol::{Context, FileChange, GitChange};
use pinfold_records::{Record, Store};
use pinfold_workspace::HostFiles;

use crate::blocking::blocking;
use crate::call_error::CallError;
use crate::held::{self, Wording};
use crate::lookup::{self, Found};
use crate::worker::Worker;

pub(super) struct PastSession {
    pub(super) record: Record,
    pub(super) caller: Caller,
    pub(super) store: Arc<Store>,
    /// Whether it is running, and may change more at any moment.
    pub(super) is_at_work: bool,
}

/// A session's checkpoints, locked for one request.
pub(super) struct OpenTimeline {
    pub(super) timeline: Timeline,
    pub(super) notices: Vec<String>,
    pub(super) has_held_changes: bool,
}

impl PastSession {
    /// With no `wanted`, it is the newest of the workspace. If it is running, it gets a checkpoint first.
    pub(super) async fn find(
        worker: &Arc<Worker>,
        context: Option<Context>,
        wanted: Option<String>,
    ) -> Result<Self, CallError> {
        let wanted = match wanted {
            Some(wanted) => wanted,
            None => Self::newest(worker, context.clone()).await?,
        };
        let found = lookup::find(worker, context.clone(), &wanted).await?;
        let is_at_work = match &found {
            Found::Running(session) => session.catch_up().await,
            Found::Ended(_) => false,
        };
        let record = found.record();
        let services = worker.services.clone();
        blocking(move || {
            let store = services.store(context.as_ref())?;
            let caller =
                services.caller(&services.context(context, None), &FsCache::new(&HostFiles))?;
            Ok(Self { record, caller, store, is_at_work })
        })
        .await
    }

    pub(super) async fn newest(
        worker: &Arc<Worker>,
        context: Option<Context>,
    ) -> Result<String, Refusal> {
        let newest = of_the_workspace(worker, context).await?.into_iter().next();
        newest.map(|record| record.start.id).ok_or_else(|| {
            Refusal::new(
                "no session has run in this workspace",
                "name one; `pinfold ps --all` lists them",
            )
        })
    }

    pub(super) fn id(&self) -> &str {
        &self.record.start.id
    }

    /// `None` if it has none, or no longer. Blocks.
    pub(super) fn open(&self) -> Result<Option<OpenTimeline>, Refusal> {
        let Some(repository) = self.record.checkpoints() else { return Ok(None) };
        let here = &self.caller.directory;
        let Some(workspace) = Timeline::workspace_of(&repository, self.id(), here) else {
            let timeline = Timeline::open(&repository, self.id(), here);
            return timeline.map(|_| None).map_err(|error| self.unreadable(&error));
        };
        let wording = Wording { caller: &self.caller, workspace: &workspace };
        // What a lost session left in the auto-run files is held before any checkpoint can take it in.
        let settled = HeldChanges::recover(&repository, std::slice::from_ref(&workspace))
            .and_then(|(mut held, lost)| Ok((!held.list()?.is_empty(), lost)));
        let (has_held_changes, lost) = settled.map_err(|error| self.unreadable(&error))?;
        for event in held::events(&lost.held, held::redact) {
            self.store.auditor.write(self.store.log_owner, None, event);
        }
        let mut notices = wording.report(&lost);
        let timeline = Timeline::open(&repository, self.id(), here)
            .map_err(|error| self.unreadable(&error))?;
        let Some(timeline) = timeline else { return Ok(None) };
        if workspace != self.record.start.workspace.0 && !here.starts_with(&workspace) {
            let (id, place) = (self.id(), self.caller.show(&workspace));
            notices.push(format!("the project of session {id} has moved, and is now {place}"));
        }
        notices.extend(timeline.rolled_back().map(|left| match left {
            [] => "took back an undo that was cut short".into(),
            _ => format!(
                "took back an undo that was cut short, except in these files, which you have changed since{}",
                wording.list(left)
            ),
        }));
        Ok(Some(OpenTimeline { timeline, notices, has_held_changes }))
    }

    /// Like [`Self::open`], for a request that needs them.
    pub(super) fn require_checkpoints(&self) -> Result<OpenTimeline, Refusal> {
        self.open()?.ok_or_else(|| self.why_it_has_none())
    }

    pub(super) fn why_it_has_none(&self) -> Refusal {
        let (id, start) = (self.id(), &self.record.start);
        if start.review {
            let cause = format!("session {id} is a review, which has no checkpoints");
            return Refusal::new(
                cause,
                format!(
                    "`pinfold diff {id}` shows what still waits, and `pinfold discard {id}` drops it"
                ),
            );
        }
        if start.checkpoints.is_some() {
            let fix = "`[checkpoints]` in config.toml says how long they are kept";
            return Refusal::new(format!("the checkpoints of session {id} are gone"), fix);
        }
        let has_some =
            |it: &Record| it.start.checkpoints.is_some() && it.start.workspace == start.workspace;
        let fix = match newest_first(&self.store).into_iter().find(has_some) {
            Some(other) => {
                format!("the newest here that has them is {}; give that as the ID", other.start.id)
            }
            None => "to have them, start a command with --checkpoints".into(),
        };
        Refusal::new(format!("session {id} ({}) ran without checkpoints", self.command()), fix)
    }

    fn command(&self) -> String {
        format!("{:.60}", printable(&self.record.start.command.join(" ")))
    }

    pub(super) fn unreadable(&self, error: &io::Error) -> Refusal {
        let directory = self.record.checkpoints().unwrap_or_default().join("checkpoints");
        Refusal::new(
            format!(
                "cannot use the checkpoints of session {}: {}",
                self.id(),
                printable(&error.to_string())
            ),
            format!("mend that, and try again; they are in {}", self.caller.show(&directory)),
        )
    }

    pub(super) fn locate(&self, timeline: &Timeline, paths: &[OsText]) -> Vec<PathBuf> {
        super::locate(&self.caller, timeline.workspace(), paths)
    }
}

/// The sessions of the workspace around the caller, the newest first.
pub(super) async fn of_the_workspace(
    worker: &Arc<Worker>,
    context: Option<Context>,
) -> Result<Vec<Record>, Refusal> {
    let context = context.ok_or_else(|| {
        Refusal::new("the request does not say which session", "give a `session`, or a `context`")
    })?;
    let services = worker.services.clone();
    blocking(move || {
        let fs_cache = FsCache::new(&HostFiles);
        let here = services.caller(&context, &fs_cache)?.directory;
        let store = services.store(Some(&context))?;
        store.recover();
        // The workspace is not looked for, since a session may have removed the `.git` that marks it.
        let holds_the_caller = |workspace: &PathBuf| here.starts_with(workspace);
        let recorded = |record: &Record| PathBuf::from(&record.start.workspace.0);
        let workspace_of = |record: &Record| {
            let renamed =
                || Timeline::workspace_of(&record.checkpoints()?, &record.start.id, &here);
            // Another directory may be at the old path by now, and an undo would not change that one.
            Some(renamed().unwrap_or_else(|| recorded(record))).filter(holds_the_caller)
        };
        let around: Vec<(PathBuf, Record)> = newest_first(&store)
            .into_iter()
            .filter_map(|record| Some((workspace_of(&record)?, record)))
            .collect();
        let nearest = around.iter().map(|(workspace, _)| workspace).max().cloned();
        let of_the_nearest = around.into_iter().filter(|(it, _)| Some(it) == nearest.as_ref());
        Ok(of_the_nearest.map(|(_, record)| record).collect())
    })
    .await
}

pub(super) fn newest_first(store: &Store) -> Vec<Record> {
    let mut records: Vec<Record> =
        store.all().iter().filter_map(|id| store.read(id).ok()).collect();
    records.sort_unstable_by(|one, other| other.start.time.cmp(&one.start.time));
    records
}

/// A path as replies give it: from the workspace if it lies in that. A directory keeps its slash.
pub(super) fn name(path: &Path, workspace: &Path) -> OsText {
    let mut name = path.strip_prefix(workspace).unwrap_or(path).to_owned();
    if name.as_os_str().is_empty() {
        name.push(".");
    }
    if path.as_os_str().as_encoded_bytes().ends_with(b"/") {
        name.push("");
    }
    OsText(name.into())
}

pub(super) fn file_change(shown: &Shown, workspace: &Path) -> FileChange {
    let (added, removed) = shown.lines.unzip();
    FileChange {
        id: name(&shown.path, workspace),
        status: shown.status.into(),
        from: shown.from.as_ref().map(|from| name(from, workspace)),
        added,
        removed,
        auto_run: shown.is_auto_run,
        conflicts: shown.conflicts,
    }
}

pub(super) fn git_changes(report: &Report, workspace: &Path) -> Vec<GitChange> {
    report
        .git
        .iter()
        .map(|it| GitChange { id: name(&it.path, workspace), what: it.what.clone() })
        .collect()
}
