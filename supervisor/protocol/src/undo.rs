//! Showing a session's turns, and taking them back.

use pinfold_policy::os_text::OsText;
use serde::{Deserialize, Serialize};

use crate::{Context, FileChange, declare};

declare! {
    GetHistory -> History;
    Undo -> Undone;
    Redo -> Undone;
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GetHistory {
    pub context: Option<Context>,
    /// With none, it is the newest of the workspace.
    pub session: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct History {
    pub session: String,
    /// Without them, the turns have no files.
    pub checkpoints: bool,
    pub turns: Vec<Turn>,
    /// What changed before the first turn, and counts as the user's.
    pub other_files: Vec<FileChange>,
    /// The user's changes to the repository in that time, such as commits.
    pub other_git: Vec<GitChange>,
    /// What no checkpoint covers.
    pub left_out: Vec<Remark>,
    pub notices: Vec<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Turn {
    pub id: u32,
    pub time: String,
    pub commands: Vec<String>,
    pub files: Vec<FileChange>,
    /// How many files that list has no room for.
    pub more_files: usize,
    pub git: Vec<GitChange>,
    pub hosts: Vec<String>,
    /// What changed between this turn's start and the next one's, and counts as the user's.
    pub other_files: Vec<FileChange>,
    /// The user's changes to the repository in that time, such as commits.
    pub other_git: Vec<GitChange>,
    pub undone: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct GitChange {
    /// The path of a reference, the index or the objects.
    pub id: OsText,
    pub what: String,
}

/// A path, with the reason why it is listed.
#[derive(Debug, Serialize, Deserialize)]
pub struct Remark {
    pub id: OsText,
    pub reason: String,
}

/// What is done about a file that the user has changed too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnConflict {
    #[default]
    Refuse,
    Skip,
    Replace,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Undo {
    pub context: Option<Context>,
    /// With none, it is the newest of the workspace.
    pub session: Option<String>,
    pub paths: Vec<OsText>,
    /// This turn and all later ones. With none, all.
    pub from: Option<u32>,
    /// Also takes back what counts as the user's, from while the session ran.
    pub include_mine: bool,
    pub on_conflict: OnConflict,
    pub dry_run: bool,
    /// The digest that a dry run gave.
    pub expected: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Redo {
    pub context: Option<Context>,
    /// With none, it is the one of the workspace that was undone last.
    pub session: Option<String>,
    pub on_conflict: OnConflict,
    pub dry_run: bool,
    /// The digest that a dry run gave.
    pub expected: Option<String>,
}

/// What happens to the host.
#[derive(Debug, Serialize, Deserialize)]
pub struct Undone {
    pub session: String,
    pub files: Vec<FileChange>,
    pub git: Vec<GitChange>,
    /// Only a dry run has any.
    pub conflicts: Vec<OsText>,
    /// What stays as it is.
    pub spared: Vec<Remark>,
    pub digest: String,
    pub notices: Vec<String>,
}
