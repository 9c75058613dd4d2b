//! Reading, applying and discarding what a session did to its private version of a workspace.

use pinfold_policy::os_text::OsText;
use serde::{Deserialize, Serialize};

use crate::{Context, GitChange, declare};

declare! {
    GetDiff -> Diff;
    Apply -> Applied;
    Discard -> Discarded;
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GetDiff {
    pub context: Option<Context>,
    /// With none, it is the newest of the workspace.
    pub session: Option<String>,
    pub paths: Vec<OsText>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn: Option<u32>,
    /// Leaves the patch out.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub brief: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Diff {
    pub files: Vec<FileChange>,
    /// Git's own files and ignored ones, by the directory.
    pub bulk: Vec<Bulk>,
    pub commits: Vec<Commit>,
    /// What a session with checkpoints did to git's references, index and objects.
    #[serde(default)]
    pub git: Vec<GitChange>,
    pub patch: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct FileChange {
    /// Its path in the workspace.
    pub id: OsText,
    pub status: String,
    pub from: Option<OsText>,
    pub added: Option<usize>,
    pub removed: Option<usize>,
    pub auto_run: bool,
    pub conflicts: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Bulk {
    pub id: OsText,
    pub changes: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Commit {
    pub id: String,
    pub what: String,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Apply {
    pub context: Option<Context>,
    pub session: String,
    #[serde(default)]
    pub paths: Vec<OsText>,
    /// If given, the work becomes this new branch, and no file is changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Applied {
    pub changes: usize,
    /// Whether nothing is left to apply or discard.
    pub decided: bool,
    pub notices: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Discard {
    pub context: Option<Context>,
    pub session: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Discarded {
    /// What became of an apply that was cut short.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<String>,
}
