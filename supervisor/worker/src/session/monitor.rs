//! Watching over a running session: its auto-run files, the mounts that guard a file, hard links, and
//! its limits.

use std::collections::{BTreeSet, HashSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use pinfold_changes::FileId;
use pinfold_changes::guard::{Places, Report};
use pinfold_policy::{Content, Entry, Role};
use pinfold_sys::lock;
use pinfold_workspace::autorun::Interest;
use pinfold_workspace::git::unprotected_work_trees;
use pinfold_workspace::secret_files::MASKED;
use tokio::sync::{Notify, oneshot};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::Session;
use super::replaced_grants::ReplacedGrants;
use super::tree_watch::TreeWatch;
use crate::blocking::blocking;
use crate::held;
use crate::job::Cause;
use crate::watcher::Changes;

/// The least time between checks. A session that ends sooner needs none, and pays for none.
const LEAST_PAUSE: Duration = Duration::from_millis(20);

/// How often in one pause the layers are mounted again.
const MOST_EARLY_REMOUNTS: usize = 8;

/// For what raises no event: a write through `mmap`, or one on a network file system.
const REGULARLY: Duration = Duration::from_secs(5);

/// How many paths a session can have the user told about while it runs.
const MOST_TOLD: usize = 200;

/// Between a change and its hold there is a moment. A session that makes the change this often in
/// this time is holding that moment open, and is ended.
const MOST_HOLDS: (usize, Duration) = (8, Duration::from_secs(5));

const LATE_INIT: &str = "the session's init was slow to answer, so a hidden file that you replaced meanwhile stayed readable for longer\n  \
    if the machine is not overloaded, restart the session";

/// How a check is called for.
#[derive(Default)]
pub(super) struct MonitorSignals {
    changes: Arc<Changes>,
    /// How many of those the last check had seen, if it left nothing undone and any further change will be counted.
    checked: Mutex<Option<u64>>,
    /// Someone waits for a check, so it comes without a pause.
    is_awaited: Notify,
    /// Each is dropped once a whole check has been made.
    waiting: Mutex<Vec<oneshot::Sender<()>>>,
}

pub(super) struct Monitor {
    stop: oneshot::Sender<()>,
    task: JoinHandle<Vec<String>>,
}

struct Check {
    session: Arc<Session>,
    /// The git directories of work trees that the user has added since the session began.
    covered_trees: Vec<Option<FileId>>,
    /// Each is mentioned once, however often it happens.
    told: BTreeSet<PathBuf>,
    has_told_enough: bool,
    has_told_of_a_late_init: bool,
    notices: Vec<String>,
    /// When the latest rounds held something.
    holds: Vec<Instant>,
    tree: TreeWatch,
    replaced: ReplacedGrants,
    /// The files of secrets whose masks have dropped since the last check.
    unmasked: Vec<PathBuf>,
    /// How many changes had been counted when the last check began.
    changes_seen: u64,
}

impl Session {
    /// Returns once the guard has seen all that the session has done so far, or the session has ended.
    pub(crate) async fn check_now(&self) {
        let (waiting, done) = oneshot::channel();
        lock(&self.state.monitor_signals.waiting).push(waiting);
        self.state.monitor_signals.is_awaited.notify_one();
        tokio::select! {
            _ = done => {}
            _ = self.job.status() => {}
        }
    }

    /// Like [`Self::check_now`], but goes by the kernel's reports. Most tool calls change nothing that is guarded.
    pub(super) async fn check_if_changed(self: &Arc<Self>) {
        let services = self.services.clone();
        blocking(move || services.watcher.count_changes()).await;
        let signals = &self.state.monitor_signals;
        if *lock(&signals.checked) != Some(signals.changes.count()) {
            self.check_now().await;
        }
    }
}

impl Monitor {
    pub(super) fn start(session: Arc<Session>) -> Self {
        let (stop, mut stopped) = oneshot::channel();
        let changes = session.state.monitor_signals.changes.clone();
        let mut check = Check {
            session: session.clone(),
            covered_trees: Vec::new(),
            told: BTreeSet::new(),
            has_told_enough: false,
            has_told_of_a_late_init: false,
            notices: Vec::new(),
            holds: Vec::new(),
            tree: TreeWatch::new(&session),
            replaced: ReplacedGrants::default(),
            unmasked: Vec::new(),
            changes_seen: 0,
        };
        let task = tokio::spawn(async move {
            let mut pause = LEAST_PAUSE;
            let mut is_due = true;
            let mut is_watching = false;
            loop {
                let mut remounting = None;
                let due = async {
                    // A mount that has dropped is not left to wait for the end of the pause.
                    let pause = sleep(pause);
                    tokio::pin!(pause);
                    let mut heard = check.changes_seen;
                    for _ in 0..MOST_EARLY_REMOUNTS {
                        tokio::select! {
                            () = &mut pause => break,
                            count = changes.after(heard) => heard = count,
                        }
                        let session = session.clone();
                        let remount = Box::pin(blocking(move || remount_layers(&session)));
                        check.unmasked.extend(remounting.insert(remount).await);
                        remounting = None;
                    }
                    pause.await;
                    if !is_due {
                        // A change and the timeout both lead to the next check.
                        let _ = timeout(REGULARLY, changes.after(check.changes_seen)).await;
                    }
                };
                let is_stopped = tokio::select! {
                    () = due => false,
                    () = session.state.monitor_signals.is_awaited.notified() => false,
                    _ = &mut stopped => true,
                };
                // Only this one knows that a mask had dropped, and the user must hear of that.
                if let Some(interrupted) = remounting {
                    check.unmasked.extend(interrupted.await);
                }
                if is_stopped {
                    break;
                }
                is_watching = true;
                let began = Instant::now();
                (is_due, check) = blocking(move || (check.make(), check)).await;
                // A session that changes files without pause gets a third of one core.
                pause = LEAST_PAUSE.max(began.elapsed() * 2);
            }
            check.tell_of_dropped_masks();
            let notices = check.notices;
            if is_watching {
                tokio::task::spawn_blocking(move || {
                    session.services.watcher.watch(&changes, &Places::default())
                });
            }
            notices
        });
        Self { stop, task }
    }

    /// Returns the notices that it gave.
    pub(super) async fn stop(self) -> Vec<String> {
        drop(self.stop);
        self.task.await.unwrap_or_default()
    }
}

impl Check {
    /// Returns whether another is needed, whether or not anything changes.
    fn make(&mut self) -> bool {
        let session = self.session.clone();
        let signals = &session.state.monitor_signals;
        let _waiting = std::mem::take(&mut *lock(&signals.waiting));
        self.changes_seen = signals.changes.count();
        session.check_limits();
        let mut directories = directories_of_covers(&session);
        let mut has_remounted = false;
        let mut remount = || {
            has_remounted = true;
            self.restore_covers()
        };
        let check = session.guard.note_running().and_then(|()| session.guard.check(&mut remount));
        if !has_remounted {
            self.restore_covers();
        }
        self.tell_of_dropped_masks();
        self.cover_new_work_trees();
        session.lock_work_trees();
        for (path, notice) in self.tree.check(&session) {
            if self.is_news(&path) {
                self.tell(notice);
            }
        }
        directories.extend(self.tree.masks.directories());
        self.replaced.check(&session).into_iter().for_each(|notice| self.tell(notice));
        directories.extend(ReplacedGrants::directories(&session.plan()));
        let mut places = Places::default();
        let mut is_unfinished = false;
        let has_worked = check.as_ref().is_ok_and(|check| check.report.faults.is_empty());
        match check {
            Ok(check) => {
                places = check.watched;
                is_unfinished = check.is_unfinished;
                self.report(check.report);
            }
            Err(error) if self.is_news(&session.workspace) => self.tell(held::unchecked(&error)),
            Err(_) => {}
        }
        for directory in directories {
            places.add(&directory, Interest::AnyChange);
        }
        let watching = session.services.watcher.watch(&signals.changes, &places);
        let is_due = is_unfinished || watching.has_new_places;
        *lock(&signals.checked) =
            (has_worked && watching.is_complete && !is_due).then_some(self.changes_seen);
        is_due
    }

    /// Returns whether every layer is now mounted.
    fn restore_covers(&mut self) -> bool {
        let session = self.session.clone();
        let Ok(launcher) = &session.services.launcher else { return false };
        let plan = session.plan();
        // While a path is being granted, the workspace's place is empty for a moment.
        if let Ok(_no_grant) = session.state.changing_paths.try_lock()
            && launcher.find_moved(&session.job.init, &session.plan()).is_some()
        {
            session.job.end(Cause::Mounts, Duration::ZERO);
        }
        let fallen = match launcher.restore_covers(&session.job.init, &plan, |_| true) {
            Ok(fallen) => fallen,
            Err(error) => {
                // With any other error, the session is ending.
                let is_late = matches!(error.kind(), ErrorKind::TimedOut | ErrorKind::WouldBlock);
                if is_late && !std::mem::replace(&mut self.has_told_of_a_late_init, true) {
                    self.tell(LATE_INIT.into());
                }
                return false;
            }
        };
        let mut are_layers_mounted = true;
        for (entry, is_back) in fallen {
            are_layers_mounted &= is_back || !is_a_layer(entry);
            self.unmasked.extend((is_back && is_a_mask(entry)).then(|| entry.at.clone()));
            let what = match entry.content {
                // The guard compares the host's file instead, so nothing is lost.
                _ if is_a_layer(entry) && (is_back || !is_a_mask(entry)) => continue,
                _ if !is_back => {
                    "or lies behind a closed directory, and may no longer be hidden or guarded\n  restart the session"
                }
                Content::Hidden(_) => {
                    "and is hidden again, but the session could read it for a moment"
                }
                _ if entry.bind().is_some_and(|bind| bind.role == Role::Granted) => {
                    "and is read-only again, but the session could change it for a moment"
                }
                _ => continue,
            };
            if self.told.insert(entry.at.clone()) {
                self.tell(format!(
                    "{} was replaced from outside, {what}",
                    session.caller.show(&entry.at)
                ));
            }
        }
        are_layers_mounted
    }

    fn tell_of_dropped_masks(&mut self) {
        for path in std::mem::take(&mut self.unmasked) {
            if self.told.insert(path.clone()) {
                self.tell(format!(
                    "{} was replaced from outside, and is masked again, but the session could read it for a moment",
                    self.session.caller.show(&path)
                ));
            }
        }
    }

    /// The session cannot see such a work tree, so its `git worktree prune` would remove git's files for it.
    fn cover_new_work_trees(&mut self) {
        let Session { workspace, job, .. } = &*self.session;
        let Ok(launcher) = &self.session.services.launcher else { return };
        for entry in unprotected_work_trees(&self.session.plan(), workspace) {
            let id = FileId::at(&entry.at);
            if !self.covered_trees.contains(&id)
                && launcher.add_cover(&job.init, &entry).unwrap_or(false)
            {
                self.covered_trees.push(id);
            }
        }
    }

    fn report(&mut self, mut report: Report) {
        let session = self.session.clone();
        self.holds.retain(|then| then.elapsed() < MOST_HOLDS.1);
        self.holds.extend(report.held.first().map(|_| Instant::now()));
        if self.holds.len() == MOST_HOLDS.0 {
            self.holds.clear();
            session.job.end(Cause::Guard, Duration::ZERO);
        }
        report.held.retain(|change| self.is_news(&change.path));
        report.awaiting_room.retain(|path| self.is_news(path));
        report.faults.retain(|_| self.is_news(&session.workspace));
        session.audit_holds(&report.held);
        // The session's end reports these changes again, so they need not be kept for the next.
        for notice in session.with_wording(|wording| wording.held(&report.held)) {
            session.job.tell(notice);
        }
        for notice in session.with_wording(|wording| wording.troubles(&report)) {
            self.tell(notice);
        }
    }

    /// For the paths that a session can make without end. Those of its plan are told of in any case.
    fn is_news(&mut self, path: &Path) -> bool {
        if self.told.len() >= MOST_TOLD {
            if !std::mem::replace(&mut self.has_told_enough, true) {
                self.tell(format!(
                    "after notices about {MOST_TOLD} files, no more are given while this session runs\n  restart it if you add a file of secrets"
                ));
            }
            return false;
        }
        self.told.insert(path.into())
    }

    fn tell(&mut self, notice: String) {
        self.session.job.tell(notice.clone());
        self.notices.push(notice);
    }
}

/// Returns the masks among those that had dropped. The next check finds out whether this worked, and which
/// files the session could reach meanwhile.
fn remount_layers(session: &Session) -> Vec<PathBuf> {
    let Ok(launcher) = &session.services.launcher else { return Vec::new() };
    let is_urgent = |entry: &Entry| is_a_layer(entry) || is_a_mask(entry);
    // The monitor restores all covers next, and reports what fails.
    let plan = session.plan();
    let fallen = launcher.restore_covers(&session.job.init, &plan, is_urgent);
    let masks =
        fallen.into_iter().flatten().filter(|(entry, is_back)| *is_back && is_a_mask(entry));
    masks.map(|(entry, _)| entry.at.clone()).collect()
}

/// Whether it has stand-ins for secrets.
fn is_a_mask(entry: &Entry) -> bool {
    entry.origin == Some(MASKED) && !matches!(entry.content, Content::Hidden(_))
}

/// Git's configuration is the one layer that the session sees as a link.
fn is_a_layer(entry: &Entry) -> bool {
    matches!(entry.content, Content::Link(_))
        || entry.bind().is_some_and(|bind| bind.role == Role::Layer)
}

/// The host's directories in which a change can make a mount drop. The workspace may have been renamed.
fn directories_of_covers(session: &Session) -> HashSet<PathBuf> {
    let now = |path: &Path| session.path_on_the_host(path);
    let mut directories: HashSet<PathBuf> =
        session.plan().covers().filter_map(|(_, entry)| entry.at.parent()).map(now).collect();
    // A file of secrets can also be moved along with a directory above it.
    let above = session.secret_files.iter().flat_map(|file| file.path.ancestors().skip(1));
    directories.extend(above.filter(|path| path.starts_with(&session.workspace)).map(now));
    directories
}
