//! A session's checkpoints in their order, as lines of JSON.

use std::collections::{BTreeSet, HashSet};
use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use pinfold_policy::os_text::OsText;
use serde::{Deserialize, Serialize};

use super::setting::Setting;
use crate::node::{Time, naming};
use crate::{Blob, state_file};

pub(super) const FILE: &str = "log.v1.jsonl";

/// Who made a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Author {
    /// The session, in this turn.
    Turn(u32),
    /// The session in this turn, and its user or another session too.
    Both(u32),
    User,
    /// The guard, when it takes a held change off the host.
    Pinfold,
    /// Of the turns from the first to the second, in whole or in part.
    Undo {
        turns: (u32, u32),
        is_whole: bool,
    },
    Redo,
}

/// A checkpoint, and who made the changes since the one before.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Step {
    pub(super) time: Time,
    pub(super) tree: Blob,
    pub(super) by: Author,
    /// The paths that someone else changed, each by its lasting name and with its author. It is JSON in the store.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) except: Option<Blob>,
    /// How many bytes it added to the store.
    #[serde(default)]
    pub(super) added: u64,
    /// Whether no session was running, so that the guard had accepted all of the checkpoint before this one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) follows_accepted: bool,
    /// If it was a glance, which looks only at what the kernel has reported, when that began.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) glanced_at: Option<Time>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Line {
    Setting(Box<Setting>),
    Step(Step),
    /// Whose the changes from here on are, should the session be lost.
    Next(Author),
    /// The session with this id has run in the repository at the same time.
    Company(String),
    /// This turn has done nothing but edit files, among them the one with this lasting name.
    Edited(u32, OsText),
    End {},
}

pub(super) struct Log {
    path: PathBuf,
    pub(super) setting: Setting,
    pub(super) steps: Vec<Step>,
    pub(super) next: Author,
    pub(super) company: BTreeSet<String>,
    edited: HashSet<(u32, OsText)>,
    /// How many steps there were when the session ended.
    pub(super) steps_at_the_end: Option<usize>,
}

impl Author {
    pub fn turn(self) -> Option<u32> {
        if let Self::Turn(turn) | Self::Both(turn) = self { Some(turn) } else { None }
    }
}

impl Step {
    pub(super) fn now(tree: Blob, by: Author) -> Self {
        Self {
            time: crate::node::now(),
            tree,
            by,
            except: None,
            added: 0,
            follows_accepted: false,
            glanced_at: None,
        }
    }
}

impl Log {
    /// `None` if the session has none.
    pub(super) fn read(directory: &Path) -> io::Result<Option<Self>> {
        let path = directory.join(FILE);
        state_file::read(&path)?.map(|bytes| Self::parse(path, &bytes)).transpose()
    }

    /// A line that was torn is passed over. Its changes are then the next checkpoint's.
    pub(super) fn parse(path: PathBuf, bytes: &[u8]) -> io::Result<Self> {
        let lines = bytes.split(|&byte| byte == b'\n');
        let mut lines = lines.filter_map(|line| serde_json::from_slice(line).ok());
        let Some(Line::Setting(setting)) = lines.next() else {
            return Err(state_file::damaged(&path));
        };
        let mut log = Self {
            path,
            setting: *setting,
            steps: Vec::new(),
            next: Author::User,
            company: BTreeSet::new(),
            edited: HashSet::new(),
            steps_at_the_end: None,
        };
        for line in lines {
            log.take_in(line);
        }
        Ok(log)
    }

    pub(super) fn add(&mut self, line: Line) -> io::Result<()> {
        append(&self.path, &line)?;
        self.take_in(line);
        Ok(())
    }

    fn take_in(&mut self, line: Line) {
        match line {
            Line::Setting(setting) => self.setting = *setting,
            Line::Step(step) => self.steps.push(step),
            Line::Next(author) => self.next = author,
            Line::Company(id) => drop(self.company.insert(id)),
            Line::Edited(turn, name) => drop(self.edited.insert((turn, name))),
            Line::End {} => self.steps_at_the_end = Some(self.steps.len()),
        }
    }

    /// For each step but the first, the time in which its changes were made.
    pub(super) fn intervals(&self) -> impl Iterator<Item = Range<Time>> {
        self.steps.windows(2).map(|pair| pair[0].time..pair[1].time)
    }

    pub(super) fn has_edited(&self, turn: u32, path: &Path) -> bool {
        self.edited.contains(&(turn, OsText(self.setting.lasting_name(path).into())))
    }

    /// When each glance since the last whole look began, and whose changes it took, the latest first.
    pub(super) fn last_glances(&self) -> impl Iterator<Item = (Time, Author)> {
        self.steps.iter().rev().map_while(|step| Some((step.glanced_at?, step.by)))
    }

    /// The undos that have not been redone, the latest last, each by the number of its step.
    pub(super) fn standing_undos(&self) -> Vec<usize> {
        let mut standing = Vec::new();
        for (number, step) in self.steps.iter().enumerate() {
            match step.by {
                Author::Undo { .. } => standing.push(number),
                Author::Redo => drop(standing.pop()),
                _ => {}
            }
        }
        standing
    }
}

pub(super) fn append(path: &Path, line: &Line) -> io::Result<()> {
    // The line end comes first, so that a torn line spoils no other.
    let text = format!("\n{}", serde_json::to_string(line)?);
    let file = File::options().append(true).create(matches!(line, Line::Setting(_))).open(path);
    file.and_then(|mut file| file.write_all(text.as_bytes())).map_err(|error| naming(path, error))
}
