//! One session's part of the records: its directory, its transcripts and its audit events.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use pinfold_policy::os_text::OsText;
use pinfold_policy::{CheckpointRetention, Config, Refusal, Retention, WindowSize};
use pinfold_transcript::{Secrets, Writer};

use crate::audit_event::AuditEvent;
use crate::id::SessionId;
use crate::log_owner::LogOwner;
use crate::record::{Record, transcript_in};
use crate::store::Store;

/// Of a longer command line, a record keeps only the start.
const LONGEST_COMMAND: usize = 4 << 10;

/// If it is dropped before [`Self::begin`], the session leaves no trace.
pub struct SessionStore {
    pub store: Arc<Store>,
    pub id: SessionId,
    pub log_owner: LogOwner,
    retention: Retention,
    checkpoints: CheckpointRetention,
    secrets: Secrets,
    has_begun: AtomicBool,
}

impl SessionStore {
    pub fn open(
        store: Arc<Store>,
        id: SessionId,
        config: &Config,
        secrets: Secrets,
    ) -> Result<Self, Refusal> {
        store.claim(&id).map_err(|error| store.refusal(error))?;
        Ok(Self {
            log_owner: store.log_owner,
            store,
            id,
            retention: config.records,
            checkpoints: config.checkpoints,
            secrets,
            has_begun: false.into(),
        })
    }

    pub fn directory(&self) -> PathBuf {
        self.store.home_of(&self.id)
    }

    /// This must come before the session can write the `paths`. See [`crate::Stores::writable_now`].
    pub fn note_writable(&self, paths: &[PathBuf]) -> Result<(), Refusal> {
        crate::writable::add(&self.directory(), paths).map_err(|error| self.store.refusal(error))
    }

    pub fn transcript(
        &self,
        exec: Option<u32>,
        screen: Option<WindowSize>,
    ) -> Result<Writer, Refusal> {
        let create = || -> io::Result<Writer> {
            let file = File::create_new(transcript_in(&self.directory(), exec, screen.is_some()))?;
            let size = screen.map(|size| (size.rows, size.columns));
            Writer::create(file, size, self.secrets.clone(), self.retention.transcript.0)
        };
        create().map_err(|error| self.store.refusal(error))
    }

    pub fn redact(&self, text: &str) -> String {
        pinfold_transcript::redact(text, &self.secrets)
    }

    pub fn redact_command(&self, command: &[OsText]) -> Vec<String> {
        let words: Vec<String> =
            command.iter().map(|word| word.0.to_string_lossy().into()).collect();
        let mut words = pinfold_transcript::redact_command(&words, &self.secrets);
        let mut room = LONGEST_COMMAND;
        words.retain_mut(|word| {
            let had_room = room > 0;
            if word.len() >= room {
                word.replace_range(word.floor_char_boundary(room).., "…");
            }
            room = room.saturating_sub(word.len() + 1);
            had_room
        });
        words
    }

    /// A program's path as it is recorded, and its hash if `file` can be read. Blocks.
    pub fn identify(&self, path: &Path, file: Option<&File>) -> (String, Option<String>) {
        (self.redact(&path.to_string_lossy()), file.and_then(|file| self.store.programs.hash(file)))
    }

    /// Audits the start. From here on the session must be closed. Blocks.
    pub fn begin(&self, start: AuditEvent) -> Result<(), Refusal> {
        self.write_or_refuse(start).inspect(|()| self.has_begun.store(true, Relaxed))
    }

    /// Audits something that must not happen unless it is on record. Blocks.
    pub fn write_or_refuse(&self, event: AuditEvent) -> Result<(), Refusal> {
        self.store.auditor.write_or_refuse(self.log_owner, Some(&self.id), event)
    }

    /// Audits something that has happened. Blocks.
    pub fn write(&self, event: AuditEvent) {
        self.store.auditor.write(self.log_owner, Some(&self.id), event);
    }

    /// Like [`Self::write`], but does not wait.
    pub fn queue(&self, event: AuditEvent) {
        self.store.auditor.queue(self.log_owner, Some(&self.id), event);
    }

    /// Audits what a report-only policy would have refused, and returns the same for the user.
    pub fn report_only(&self, reports: Vec<Refusal>) -> Vec<String> {
        let causes = reports.iter().map(|report| self.redact(&report.cause));
        self.store.auditor.report_only(self.log_owner, Some(&self.id), causes)
    }

    /// Puts the session's end on record. Blocks.
    pub fn close(&self, record: Record) {
        self.store.close(&self.id, record);
    }

    /// Removes old sessions, if that is due now that so many more bytes were recorded. Old checkpoints go
    /// then too, and whenever there are new ones. Blocks.
    pub fn tidy(&self, recorded: u64, has_checkpoints: bool) -> io::Result<()> {
        let CheckpointRetention { keep, total } = self.checkpoints;
        if self.store.sweep_if_due(&self.retention, recorded) || has_checkpoints {
            self.store.sweep_checkpoints(keep.0, total.0)?;
        }
        Ok(())
    }
}

impl Drop for SessionStore {
    fn drop(&mut self) {
        if !self.has_begun.load(Relaxed) {
            self.store.discard(&self.id);
        }
    }
}
