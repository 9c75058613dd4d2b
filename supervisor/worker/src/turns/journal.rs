//! Numbering a session's turns, and putting their commands, hosts and files on record, within bounds.
//!
//! Writing blocks.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pinfold_model::ToolCall;
use pinfold_policy::os_text::OsText;
use pinfold_records::turns::{self, Fact, Line};
use pinfold_records::{AuditEvent, SessionStore};

use crate::diagnostics::OrLog;

/// What one session may add to the audit log. The rest is counted.
const MOST_HOSTS: usize = 1024;
const MOST_COMMANDS: u64 = 10_000;
const MOST_CHANGES: u64 = 2000;

/// A turn with more edits than this counts as one that may have written anything.
const MOST_EDITS: usize = 64;

/// How many bytes of paths one event has.
const ROOM_FOR_PATHS: usize = 8 << 10;

/// This leaves room for the last line.
const FULL: u64 = turns::LARGEST - (1 << 20);

pub(crate) struct Journal {
    records: Arc<SessionStore>,
    turn: u32,
    /// Whether that turn has a command or a change. If not, the next one takes its number.
    is_used: bool,
    /// The files that the turn's calls edit, unless one of its calls does something else.
    edited: Option<Vec<PathBuf>>,
    /// The session's own command, if that is no agent. It is written once there is anything else to write.
    own_command: Option<String>,
    written: u64,
    hosts: HashSet<String>,
    omitted_hosts: u64,
    commands: u64,
    changes: u64,
}

impl Journal {
    pub(crate) fn new(records: Arc<SessionStore>, own_command: Option<&[String]>) -> Self {
        let join = |words: &[String]| {
            shlex::try_join(words.iter().map(String::as_str)).unwrap_or_else(|_| words.join(" "))
        };
        Self {
            records,
            turn: 1,
            is_used: false,
            edited: Some(Vec::new()),
            own_command: own_command.map(join),
            written: 0,
            hosts: HashSet::new(),
            omitted_hosts: 0,
            commands: 0,
            changes: 0,
        }
    }

    pub(crate) fn turn(&self) -> u32 {
        self.turn
    }

    /// Returns whether the number has changed.
    pub(crate) fn begin_turn(&mut self) -> bool {
        let was_used = std::mem::take(&mut self.is_used);
        self.turn = self.turn.saturating_add(was_used.into());
        self.edited = Some(Vec::new());
        was_used
    }

    /// The turn's files, if it does nothing but edit them.
    pub(crate) fn edited(&self, workspace: &Path) -> Vec<PathBuf> {
        self.edited.iter().flatten().map(|file| workspace.join(file)).collect()
    }

    pub(crate) fn add_call(&mut self, call: &ToolCall) {
        self.is_used = true;
        match (&mut self.edited, call.edited_file()) {
            (Some(edited), Some(file)) if edited.len() < MOST_EDITS => edited.push(file.into()),
            _ => self.edited = None,
        }
        let command = self.records.redact_command(&[OsText::from(call.command.as_str())]).concat();
        self.commands += 1;
        if self.commands <= MOST_COMMANDS {
            let tool = self.records.redact(&format!("{:.100}", call.tool));
            self.records.queue(AuditEvent::Command {
                turn: self.turn,
                tool,
                command: command.clone(),
            });
        }
        self.write(Fact::Command(command));
    }

    /// Every turn reaches the model, so that is only audited.
    pub(crate) fn add_host(&mut self, host: &str, is_the_models: bool) {
        let host = self.records.redact(host);
        if self.hosts.len() < MOST_HOSTS && self.hosts.insert(host.clone()) {
            self.records.queue(AuditEvent::Reached { host: host.clone() });
        } else if !self.hosts.contains(&host) {
            self.omitted_hosts += 1;
        }
        if !is_the_models {
            self.write(Fact::Host(host));
        }
    }

    pub(crate) fn add_changes(&mut self, changed: &[PathBuf], workspace: &Path) {
        self.is_used = true;
        self.write_own_command();
        self.changes += u64::from(!changed.is_empty());
        if !changed.is_empty() && self.changes <= MOST_CHANGES {
            let changed = changed.iter().map(PathBuf::as_path);
            let (paths, more) = audited_paths(changed, workspace, |text| self.records.redact(text));
            self.records.queue(AuditEvent::Changed { turn: self.turn, paths, more });
        }
    }

    /// Says in the audit log what that had no room for. `unreported_hosts` never got here.
    pub(crate) fn end(&self, unreported_hosts: u64) {
        for (what, count) in [
            ("reached", self.omitted_hosts + unreported_hosts),
            ("command", self.commands.saturating_sub(MOST_COMMANDS)),
            ("changed", self.changes.saturating_sub(MOST_CHANGES)),
        ] {
            if count > 0 {
                self.records.queue(AuditEvent::Omitted { what, count });
            }
        }
    }

    pub(crate) fn write_own_command(&mut self) {
        if let Some(command) = self.own_command.take() {
            self.write(Fact::Command(command));
        }
    }

    fn write(&mut self, fact: Fact) {
        self.write_own_command();
        if self.written >= FULL {
            return;
        }
        let append = |fact| {
            let line = Line { turn: self.turn, time: pinfold_audit::now(), fact };
            turns::append(&self.records.directory(), &line).or_log("record a turn").unwrap_or(0)
        };
        let written = self.written + append(fact);
        if written >= FULL {
            append(Fact::Full {});
        }
        self.written = written;
    }
}

/// The paths that one audit event has room for, from the workspace, and how many more there are.
pub(crate) fn audited_paths<'p>(
    paths: impl ExactSizeIterator<Item = &'p Path>,
    workspace: &Path,
    redact: impl Fn(&str) -> String,
) -> (Vec<String>, usize) {
    let count = paths.len();
    let mut used = 0;
    let named =
        paths.map(|path| redact(&path.strip_prefix(workspace).unwrap_or(path).to_string_lossy()));
    let fits = |name: &String| {
        used += name.len();
        used <= ROOM_FOR_PATHS
    };
    let named: Vec<String> = named.take_while(fits).collect();
    let more = count - named.len();
    (named, more)
}
