//! One session's record: a line for its start, one for its plan, and one for its end.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use pinfold_agent::Conversation;
use pinfold_changes::review::Review;
use pinfold_policy::os_text::OsText;
use pinfold_policy::profile::LayerSource;
use pinfold_policy::{Enforced, Limits};
use pinfold_protocol::{Manifest, Outline, Session, State, Transcript};
use pinfold_transcript::{Format, Seal};
use serde::{Deserialize, Serialize};

use crate::id::SessionId;
use crate::log_owner::LogOwner;

pub const VERSION: u32 = 1;
const FILE: &str = "record.jsonl";

/// A plan names each path and variable, and an end each notice.
const LARGEST: u64 = 64 << 20;

/// The directory of reviews, beside that of the sessions.
pub(crate) const REVIEWS: &str = "reviews";

/// The directory that has one for each repository.
pub(crate) const REPOSITORIES: &str = "repositories";

/// So many spaces follow the plan. The end is written over them, which a full disk allows.
const ROOM_FOR_THE_END: usize = 768;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Start {
    pub version: u32,
    pub id: String,
    pub name: Option<String>,
    pub uid: u32,
    pub time: String,
    pub workspace: OsText,
    /// As it was typed, and so only to be shown.
    pub profile: String,
    /// Where a conversation's profile was read from. Older records lack it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub profile_sources: Vec<LayerSource>,
    pub command: Vec<String>,
    pub terminal: bool,
    pub enforced: Enforced,
    pub limits: Limits,
    pub audit: LogOwner,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversation: Option<Conversation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub manifest: Option<Manifest>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub review: bool,
    /// The session that began its review, if that was an earlier one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub review_of: Option<String>,
    /// If it has checkpoints, the name of its repository's directory in pinfold's state.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkpoints: Option<OsText>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct End {
    pub time: String,
    pub state: State,
    pub exit_code: Option<u8>,
    pub reason: Option<String>,
    pub limits_reached: Vec<String>,
    /// How many bytes the command printed.
    pub output: Option<u64>,
    pub transcript: Option<Seal>,
    pub refusals: Option<u64>,
    pub refused: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub held: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tainted_by: Option<String>,
    pub notices: Vec<String>,
}

impl End {
    pub fn now(state: State, exit_code: Option<u8>, transcript: Option<Seal>) -> Self {
        Self {
            time: pinfold_audit::now(),
            state,
            exit_code,
            reason: None,
            limits_reached: Vec::new(),
            output: None,
            transcript,
            refusals: None,
            refused: Vec::new(),
            held: Vec::new(),
            tainted_by: None,
            notices: Vec::new(),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(clippy::large_enum_variant, reason = "none is stored")]
enum Line {
    Start(Start),
    Plan(Outline),
    End(End),
}

#[derive(Clone, Debug)]
pub struct Record {
    pub directory: PathBuf,
    pub start: Start,
    pub end: Option<End>,
}

impl Record {
    /// Returns it with the hash of its plan's line.
    pub fn create(directory: PathBuf, start: Start, plan: Outline) -> io::Result<(Self, String)> {
        let [first, plan] =
            [Line::Start(start.clone()), Line::Plan(plan)].map(|l| serde_json::to_string(&l));
        let plan = plan?;
        let text = format!("{}\n{plan}\n{:ROOM_FOR_THE_END$}", first?, "");
        fs::write(directory.join(FILE), text)?;
        Ok((Self { directory, start, end: None }, pinfold_audit::sha256(plan.as_bytes())))
    }

    /// `NotFound` if its start was never written. An end that is torn counts as none.
    pub fn read(directory: PathBuf) -> io::Result<Self> {
        let bytes = contents(&directory)?;
        let mut lines = bytes.trim_ascii_end().split(|&byte| byte == b'\n');
        let start = match serde_json::from_slice(lines.next().unwrap_or_default()) {
            Ok(Line::Start(start)) if start.version == VERSION => start,
            _ if !bytes.contains(&b'\n') => return Err(ErrorKind::NotFound.into()),
            _ => {
                return Err(io::Error::other(format!(
                    "{FILE} is damaged, or from a later pinfold"
                )));
            }
        };
        let last = lines.next_back().filter(|line| line.starts_with(br#"{"end""#));
        let end = match last.map(serde_json::from_slice) {
            Some(Ok(Line::End(end))) => Some(end),
            _ => None,
        };
        Ok(Self { directory, start, end })
    }

    pub fn plan(&self) -> Option<Outline> {
        let bytes = contents(&self.directory).ok()?;
        match serde_json::from_slice(bytes.split(|&byte| byte == b'\n').nth(1)?) {
            Ok(Line::Plan(plan)) => Some(plan),
            _ => None,
        }
    }

    pub(crate) fn write_end(&self) -> io::Result<()> {
        let Some(end) = self.end.clone() else { return Ok(()) };
        let file = File::options().write(true).open(self.directory.join(FILE))?;
        let bytes = contents(&self.directory)?;
        // Over the spaces, or over an end that was torn.
        let at =
            bytes.split_inclusive(|&byte| byte == b'\n').take(2).map(<[u8]>::len).sum::<usize>();
        let write = |end: End| {
            let lead = if bytes[..at].ends_with(b"\n") { "" } else { "\n" };
            let line = format!("{lead}{}\n", serde_json::to_string(&Line::End(end))?);
            file.write_all_at(line.as_bytes(), at as u64)?;
            file.set_len((at + line.len()) as u64)
        };
        write(end.clone()).or_else(|_| {
            write(End { refused: Vec::new(), held: Vec::new(), notices: Vec::new(), ..end })
        })
    }

    pub fn summary(self) -> Session {
        let path = self.transcript().as_path().into();
        let review = self.review().map(|directory| {
            if Review::is_undecided(&directory) { "undecided" } else { "decided" }.into()
        });
        let Start {
            id,
            name,
            uid,
            time,
            workspace,
            profile,
            command,
            terminal,
            enforced,
            limits,
            conversation,
            manifest,
            ..
        } = self.start;
        let tainted_by = self.end.as_ref().and_then(|end| end.tainted_by.clone());
        let seal = self.end.as_ref().and_then(|end| end.transcript.clone());
        let transcript = Transcript {
            path,
            size: seal.as_ref().map(|seal| seal.size),
            dropped: seal.as_ref().map_or(0, |seal| seal.dropped),
            sha256: seal.map(|seal| seal.sha256),
        };
        let (state, ended, exit_code, reason, limits_reached, notices) = match self.end {
            Some(end) => (
                end.state,
                Some(end.time),
                end.exit_code,
                end.reason,
                end.limits_reached,
                end.notices,
            ),
            None => (State::Running, None, None, None, Vec::new(), Vec::new()),
        };
        Session {
            id,
            name,
            state,
            exit_code,
            reason,
            uid,
            workspace,
            profile,
            command,
            terminal,
            conversation: conversation.map(|conversation| conversation.id),
            attention: None,
            review,
            manifest: manifest.map(|manifest| Manifest { tainted_by, ..manifest }),
            started: time,
            ended,
            enforced,
            limits,
            limits_reached,
            transcript,
            notices,
        }
    }

    /// The session that began its review, which may be itself.
    pub fn review_id(&self) -> Option<SessionId> {
        SessionId::parse(self.start.review_of.as_ref().unwrap_or(&self.start.id))
            .filter(|_| self.start.review)
    }

    /// Where its private version of the workspace is, or was.
    pub fn review(&self) -> Option<PathBuf> {
        Some(self.directory.ancestors().nth(2)?.join(REVIEWS).join(self.review_id()?.as_str()))
    }

    /// The directory of its repository in pinfold's state, if it was started with checkpoints.
    pub fn checkpoints(&self) -> Option<PathBuf> {
        let name = Path::new(&self.start.checkpoints.as_ref()?.0).file_name()?;
        Some(self.directory.ancestors().nth(2)?.join(REPOSITORIES).join(name))
    }

    pub fn transcript(&self) -> PathBuf {
        transcript_in(&self.directory, None, self.start.terminal)
    }
}

/// The transcript of a session's own command, or of the further one with this number.
pub fn transcript_in(directory: &Path, exec: Option<u32>, terminal: bool) -> PathBuf {
    let name = exec.map_or_else(|| "transcript".into(), |number| format!("exec-{number}"));
    let format = if terminal { Format::Cast } else { Format::Log };
    directory.join(format!("{name}.{}", format.extension()))
}

fn contents(directory: &Path) -> io::Result<Vec<u8>> {
    crate::file::read_at_most(&directory.join(FILE), LARGEST)
}
