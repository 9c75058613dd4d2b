//! Watching over a running session: git's routes, the mounts that guard a file, and its limits.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use pinfold_policy::{Content, Role};
use tokio::sync::{Notify, oneshot};
use tokio::task::JoinHandle;
use tokio::time::sleep;

use super::{Session, notices};
use crate::job::Cause;
use crate::{Worker, blocking};

/// The least time between patrols. A session that ends sooner needs none, and pays for none.
const BREATH: Duration = Duration::from_millis(20);

/// For what raises no event: a write through `mmap`, or one on a network file system.
const REGULARLY: Duration = Duration::from_secs(5);

/// How many paths a session can have the user told about while it runs.
const MOST_TOLD: usize = 200;

/// Between a change and its hold there is a moment. A session that makes the change this often in
/// this time is holding that moment open, and is ended.
const MOST_HOLDS: (usize, Duration) = (8, Duration::from_secs(5));

pub(super) struct Patrol {
    stop: oneshot::Sender<()>,
    task: JoinHandle<Vec<String>>,
}

struct Round {
    worker: Arc<Worker>,
    session: Arc<Session>,
    bell: Arc<Notify>,
    /// Each is mentioned once, however often it happens.
    told: BTreeSet<PathBuf>,
    notices: Vec<String>,
    /// When the latest rounds held something.
    holds: Vec<Instant>,
}

impl Patrol {
    pub(super) fn start(worker: Arc<Worker>, session: Arc<Session>) -> Self {
        let (stop, mut stopped) = oneshot::channel();
        let (bell, told, notices, holds) = Default::default();
        let mut round = Round { worker, session, bell, told, notices, holds };
        let task = tokio::spawn(async move {
            let (mut rest, mut again, mut watching) = (BREATH, true, false);
            loop {
                let due = async {
                    sleep(rest).await;
                    if !again {
                        let _ = tokio::time::timeout(REGULARLY, round.bell.notified()).await;
                    }
                };
                tokio::select! {
                    () = due => watching = true,
                    _ = &mut stopped => break,
                }
                let began = Instant::now();
                (again, round) = blocking(move || (round.make(), round)).await;
                // A session that changes files without pause gets a third of one core.
                rest = BREATH.max(began.elapsed() * 2);
            }
            let Round { worker, bell, notices, .. } = round;
            if watching {
                tokio::task::spawn_blocking(move || worker.watcher.watch(&bell, &BTreeSet::new()));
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

impl Round {
    /// Returns whether another is needed, whether or not the bell rings.
    fn make(&mut self) -> bool {
        let session = self.session.clone();
        let Session { caller, workspace, plan, job, guard, .. } = &*session;
        session.check_limits();
        let covers = plan.covers().filter_map(|(_, entry)| entry.at.parent());
        let mut watched: BTreeSet<PathBuf> = covers.map(Path::to_owned).collect();

        let fallen = self
            .worker
            .launcher
            .iter()
            .flat_map(|launcher| launcher.restore_covers(&job.init, plan));
        for (entry, is_back) in fallen.collect::<Vec<_>>() {
            let what = match entry.content {
                _ if !is_back => "is no longer hidden or guarded\n  restart the session",
                Content::Hidden(_) => "is hidden again, but the session could read it for a moment",
                _ if entry.bind().is_some_and(|bind| bind.role == Role::Granted) => {
                    "is read-only again, but the session could change it for a moment"
                }
                _ => continue,
            };
            if self.is_news(&entry.at) {
                self.tell(format!(
                    "{} was replaced from outside, and {what}",
                    caller.show(&entry.at)
                ));
            }
        }
        match guard.patrol() {
            Ok(mut patrol) => {
                watched.append(&mut patrol.watched);
                self.holds.retain(|then| then.elapsed() < MOST_HOLDS.1);
                self.holds.extend(patrol.held.first().map(|_| Instant::now()));
                if self.holds.len() == MOST_HOLDS.0 {
                    self.holds.clear();
                    job.end(Cause::Guard, Duration::ZERO);
                }
                patrol.held.retain(|held| self.is_news(&held.path));
                session.audit_holds(&patrol.held);
                notices::held(&patrol.held, caller, workspace)
                    .into_iter()
                    .for_each(|notice| self.tell(notice));
            }
            Err(error) if self.is_news(workspace) => self.tell(notices::unchecked(&error)),
            Err(_) => {}
        }
        self.worker.watcher.watch(&self.bell, &watched)
    }

    fn is_news(&mut self, path: &Path) -> bool {
        self.told.len() < MOST_TOLD && self.told.insert(path.into())
    }

    fn tell(&mut self, notice: String) {
        self.session.job.tell(notice.clone());
        self.notices.push(notice);
    }
}
