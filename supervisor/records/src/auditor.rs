//! Getting each event into the audit log, in order, though the daemon is away or the disk is full.

use std::collections::VecDeque;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pinfold_audit::{Event, Log, wire};
use pinfold_policy::Refusal;
use pinfold_sys::{Directory, lock};
use tokio::runtime::Handle;
use tokio::sync::broadcast;

use crate::audit_event::AuditEvent;
use crate::id::SessionId;
use crate::log_owner::LogOwner;

/// How many events wait in memory for a full disk.
const MOST_WAITING: usize = 16_384;

const BETWEEN_TRIES: Duration = Duration::from_secs(1);

/// The worker's connection to the log that the daemon keeps.
pub(crate) struct Daemon {
    socket: PathBuf,
    connection: Mutex<Option<wire::Keeper>>,
}

impl Daemon {
    pub(crate) fn at(socket: PathBuf) -> Self {
        Self { socket, connection: Mutex::default() }
    }

    /// `None` if it is away.
    pub(crate) fn ask<T>(
        &self,
        ask: impl Fn(&wire::Keeper) -> io::Result<io::Result<T>>,
    ) -> Option<io::Result<T>> {
        let mut connection = lock(&self.connection);
        // The one at hand may be to a daemon that has since been restarted.
        let fresh = std::iter::once_with(|| wire::Keeper::connect(&self.socket).ok()).flatten();
        connection.take().into_iter().chain(fresh).find_map(|daemon| {
            let answer = ask(&daemon).ok()?;
            *connection = Some(daemon);
            Some(answer)
        })
    }
}

pub struct Auditor {
    pub(crate) own: Log,
    pub(crate) daemon: Arc<Daemon>,
    /// A file for each event that awaits the daemon.
    outbox: PathBuf,
    watchers: broadcast::Sender<Arc<Event>>,
    waiting: Mutex<VecDeque<(LogOwner, Event)>>,
    /// Held by whoever delivers.
    turn: Mutex<()>,
    will_try_again: AtomicBool,
    runtime: Handle,
}

impl Auditor {
    /// Call it within tokio's runtime, on which events that cannot be written yet are tried again.
    pub(crate) fn new(
        state: &Path,
        uid: u32,
        daemon: Arc<Daemon>,
        watchers: broadcast::Sender<Arc<Event>>,
    ) -> Arc<Self> {
        Arc::new(Self {
            own: Log::new(state.join("audit"), uid),
            daemon,
            outbox: state.join("outbox.v1"),
            watchers,
            waiting: Mutex::default(),
            turn: Mutex::default(),
            will_try_again: false.into(),
            runtime: Handle::current(),
        })
    }

    /// Writes an event for something that must not happen unless it is on record. Blocks.
    pub fn write_or_refuse(
        self: &Arc<Self>,
        log_owner: LogOwner,
        session: Option<&SessionId>,
        event: AuditEvent,
    ) -> Result<(), Refusal> {
        let _turn = lock(&self.turn);
        let event = event.now(session);
        self.deliver_waiting().and_then(|()| self.deliver(log_owner, &event)).map_err(|error| {
            let fix = match log_owner {
                LogOwner::Daemon => "ask your administrator to make room for pinfoldd's logs",
                LogOwner::Worker => "free some space, as with `pinfold prune`",
            };
            Refusal::new(format!("cannot write the audit log: {error}"), fix)
        })?;
        self.announce(&event);
        Ok(())
    }

    /// Writes an event for something that has happened. Blocks, and returns whether it is on disk yet.
    pub fn write(
        self: &Arc<Self>,
        log_owner: LogOwner,
        session: Option<&SessionId>,
        event: AuditEvent,
    ) -> bool {
        self.enqueue(log_owner, event.now(session));
        let _turn = lock(&self.turn);
        self.deliver_waiting().is_ok()
    }

    /// Like [`Self::write`], but does not wait.
    pub fn queue(
        self: &Arc<Self>,
        log_owner: LogOwner,
        session: Option<&SessionId>,
        event: AuditEvent,
    ) {
        // With others before it, someone is already to deliver it.
        if self.enqueue(log_owner, event.now(session)) == 1 {
            let auditor = self.clone();
            self.runtime.spawn_blocking(move || auditor.flush());
        }
    }

    /// Reports what a report-only policy would have refused, and returns the same for the user.
    pub fn report_only(
        self: &Arc<Self>,
        log_owner: LogOwner,
        session: Option<&SessionId>,
        causes: impl Iterator<Item = String>,
    ) -> Vec<String> {
        let tell = |cause: String| {
            let notice = format!("{cause}\n  that is only reported for now");
            self.queue(log_owner, session, AuditEvent::Violation { cause });
            notice
        };
        causes.map(tell).collect()
    }

    /// Blocks, and returns whether every event is on disk.
    pub fn flush(self: &Arc<Self>) -> bool {
        let _turn = lock(&self.turn);
        if !matches!(self.empty_outbox(), Some(Ok(()))) {
            self.try_again();
        }
        self.deliver_waiting().is_ok()
    }

    fn announce(&self, event: &Event) {
        if self.watchers.receiver_count() > 0 {
            // This fails only if the last watcher has just gone.
            let _ = self.watchers.send(Arc::new(event.clone()));
        }
    }

    /// Returns how many are waiting.
    fn enqueue(&self, log_owner: LogOwner, event: Event) -> usize {
        self.announce(&event);
        let mut waiting = lock(&self.waiting);
        if waiting.len() < MOST_WAITING {
            waiting.push_back((log_owner, event));
        }
        waiting.len()
    }

    fn deliver_waiting(self: &Arc<Self>) -> io::Result<()> {
        loop {
            let Some((log_owner, event)) = lock(&self.waiting).pop_front() else { return Ok(()) };
            if let Err(error) = self.deliver(log_owner, &event) {
                lock(&self.waiting).push_front((log_owner, event));
                self.try_again();
                return Err(error);
            }
        }
    }

    fn deliver(self: &Arc<Self>, log_owner: LogOwner, event: &Event) -> io::Result<()> {
        if log_owner == LogOwner::Worker {
            return self.own.append(event.clone());
        }
        let sent = match self.empty_outbox() {
            Some(Ok(())) => self.daemon.ask(|daemon| daemon.append(event)),
            other => other,
        };
        sent.unwrap_or_else(|| {
            self.try_again();
            fs::create_dir_all(&self.outbox)?;
            let name =
                format!("{}-{}.json", pinfold_audit::now().replace(':', ""), SessionId::new()?);
            Directory::open(&self.outbox)?.replace(
                name.as_ref(),
                &serde_json::to_vec(event)?,
                0o600,
            )
        })
    }

    /// `None` if there is something in it, and the daemon is away.
    fn empty_outbox(&self) -> Option<io::Result<()>> {
        let mut files: Vec<PathBuf> = match fs::read_dir(&self.outbox) {
            Ok(entries) => entries.flatten().map(|entry| entry.path()).collect(),
            Err(error) if error.kind() == ErrorKind::NotFound => return Some(Ok(())),
            Err(error) => return Some(Err(error)),
        };
        files.sort();
        for file in files.iter().filter(|file| file.extension().is_some_and(|e| e == "json")) {
            let event = crate::file::read_at_most(file, wire::LARGEST_REQUEST)
                .ok()
                .and_then(|bytes| serde_json::from_slice(&bytes).ok());
            if let Some(event) = event
                && let Err(refused) = self.daemon.ask(|daemon| daemon.append(&event))?
            {
                return Some(Err(refused));
            }
            // One that stays is sent again, and the log takes the same event only once in a row.
            let _ = fs::remove_file(file);
        }
        // It stays if another worker has just put an event there.
        let _ = fs::remove_dir(&self.outbox);
        Some(Ok(()))
    }

    fn try_again(self: &Arc<Self>) {
        if !self.will_try_again.swap(true, Relaxed) {
            let auditor = self.clone();
            self.runtime.spawn(async move {
                tokio::time::sleep(BETWEEN_TRIES).await;
                auditor.will_try_again.store(false, Relaxed);
                tokio::task::spawn_blocking(move || auditor.flush()).await
            });
        }
    }
}
