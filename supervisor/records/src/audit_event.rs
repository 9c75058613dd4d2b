//! What the audit log is told. `docs/audit.md` lists the same.

use std::collections::BTreeMap;
use std::fs::{self, File};

use pinfold_audit::{Event, wire};
use pinfold_policy::os_text::OsText;
use pinfold_policy::{Enforced, Limits};
use pinfold_protocol::{Extent, State};
use pinfold_transcript::Seal;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::id::SessionId;
use crate::record::{End, Record};

#[derive(Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum AuditEvent {
    Start {
        user: Option<String>,
        name: Option<String>,
        command: Vec<String>,
        program: Option<String>,
        program_sha256: Option<String>,
        workspace: OsText,
        profile: String,
        plan_sha256: String,
        policy_sha256: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        manifest_sha256: Option<String>,
        enforced: Enforced,
        limits: Limits,
        grants: Vec<String>,
    },
    Grant(Grant),
    /// Of a host to a session.
    #[serde(rename = "refusal")]
    HostRefused {
        host: String,
    },
    /// Of a request to its caller.
    #[serde(rename = "refusal")]
    RequestRefused {
        cause: String,
    },
    /// An agent outside any session has been given a prompt, or has been refused a tool call.
    Unconfined {
        user: Option<String>,
        agent: String,
        pid: Option<u32>,
        program: Option<String>,
        directory: Option<String>,
        outcome: &'static str,
    },
    /// What a report-only policy would have refused.
    Violation {
        cause: String,
    },
    Held {
        path: String,
        by: &'static str,
        /// Always null. The documented event has this field, and no file is left in the project.
        kept_as: (),
    },
    /// Of a held change, by its owner.
    Drop {
        path: String,
    },
    Decision {
        tool: String,
        action: Option<String>,
        verdict: String,
        rule: String,
        arguments: BTreeMap<String, String>,
        /// The one that it raises, or whose token it spends.
        request: Option<String>,
        manifest_sha256: String,
        tainted: bool,
        simulated: bool,
    },
    Revoke(Grant),
    /// The session's owner is asked for a host or a path. `subjects` are the hosts, or the one path.
    Ask {
        request: String,
        action: &'static str,
        subjects: Vec<String>,
        reason: Option<String>,
    },
    Approval {
        request: String,
        approved: bool,
        by: &'static str,
    },
    Taint {
        by: String,
    },
    /// Of so many of a review's changes.
    Apply {
        changes: usize,
    },
    Discard {},
    /// The session's first connection to a host.
    Reached {
        host: String,
    },
    /// One that the model asked for.
    Command {
        turn: u32,
        tool: String,
        command: String,
    },
    /// `more` counts the files that `paths` has no room for.
    Changed {
        turn: u32,
        paths: Vec<String>,
        more: usize,
    },
    /// A session has had `count` more `reached`, `command` or `changed` events than the log takes.
    Omitted {
        what: &'static str,
        count: u64,
    },
    /// Of the turns from `turn` on.
    Undo {
        turn: u32,
        paths: Vec<String>,
        more: usize,
    },
    Redo {
        paths: Vec<String>,
        more: usize,
    },
    /// It waits for a person.
    Attention {
        what: &'static str,
    },
    Limit {
        limit: &'static str,
    },
    Exec {
        number: u32,
        command: Vec<String>,
        program: Option<String>,
        program_sha256: Option<String>,
    },
    ExecEnd {
        number: u32,
        exit_code: u8,
        transcript: Option<Sealed>,
    },
    Stop {
        by: u32,
    },
    End {
        state: State,
        exit_code: Option<u8>,
        reason: Option<String>,
        refusals: Option<u64>,
        transcript: Option<Sealed>,
        /// Those of a lost session's further commands, which may have had no end of their own.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        further: Vec<Sealed>,
    },
    Prune {
        sessions: Vec<String>,
    },
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Grant {
    /// With a workspace, it is for that one's later sessions.
    Host {
        host: String,
        workspace: Option<OsText>,
        extent: Extent,
    },
    /// `access` is `read` or `write`.
    Path {
        path: OsText,
        access: &'static str,
        workspace: Option<OsText>,
        extent: Extent,
    },
    Published {
        addresses: Vec<String>,
    },
    /// In a project's file.
    Trust {
        path: OsText,
        sha256: String,
    },
    /// The user's consent to a change that was held.
    Change {
        path: String,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Sealed {
    pub path: OsText,
    #[serde(flatten)]
    pub seal: Seal,
}

impl AuditEvent {
    pub fn end(record: &Record) -> Option<Self> {
        let End { state, exit_code, reason, refusals, transcript, .. } = record.end.clone()?;
        let transcript =
            transcript.map(|seal| Sealed { path: record.transcript().as_path().into(), seal });
        let files = (state == State::Lost).then(|| fs::read_dir(&record.directory).ok()).flatten();
        let files = files.into_iter().flatten().flatten();
        let further =
            files.filter(|file| file.file_name().as_encoded_bytes().starts_with(b"exec-"));
        let further = further.filter_map(|file| {
            let seal = Seal::of(&File::open(file.path()).ok()?).ok()?;
            Some(Sealed { path: OsText(file.path().into()), seal })
        });
        Some(Self::End {
            state,
            exit_code,
            reason,
            refusals,
            transcript,
            further: further.collect(),
        })
    }

    pub fn now(self, session: Option<&SessionId>) -> Event {
        let Ok(Value::Object(mut event)) = serde_json::to_value(self) else { return Event::new() };
        event.insert("time".into(), pinfold_audit::now().into());
        event.insert("session".into(), session.map(SessionId::as_str).into());
        // No event has more than four fields that can be long.
        let is_too_long =
            |value: &Value| value.to_string().len() as u64 > wire::LARGEST_REQUEST / 5;
        event.values_mut().filter(|value| is_too_long(value)).for_each(|value| *value = "…".into());
        event
    }
}
