//! What a tool answers of a job's changes, and of their undoing.

use pinfold_policy::os_text::OsText;
use pinfold_protocol::{FileChange, GitChange, Undone};
use serde::Serialize;
use serde_json::{Value, json};

/// The caller is a model, and pays for each.
const MOST_LISTED: usize = 100;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Changes {
    changed_files: Vec<Value>,
    /// How many that list has no room for.
    more_changed_files: usize,
    git_changes: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct UndoReport {
    job_id: String,
    /// If not, nothing has changed, and the lists say what would.
    undone: bool,
    #[serde(flatten)]
    changes: Changes,
    conflicts: Vec<OsText>,
    spared: Vec<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notices: Vec<String>,
}

impl Changes {
    pub(crate) fn new(files: Vec<FileChange>, git: Vec<GitChange>) -> Self {
        let describe = |file: &FileChange| json!({ "path": file.id, "status": file.status });
        Self {
            changed_files: files.iter().take(MOST_LISTED).map(describe).collect(),
            more_changed_files: files.len().saturating_sub(MOST_LISTED),
            git_changes: git.into_iter().take(MOST_LISTED).map(|change| change.what).collect(),
        }
    }
}

impl UndoReport {
    pub(crate) fn new(outcome: Undone, undone: bool) -> Self {
        let spared = outcome.spared.iter().take(MOST_LISTED);
        Self {
            job_id: outcome.session,
            undone,
            changes: Changes::new(outcome.files, outcome.git),
            conflicts: outcome.conflicts.into_iter().take(MOST_LISTED).collect(),
            spared: spared.map(|it| json!({ "path": it.id, "reason": it.reason })).collect(),
            notices: outcome.notices,
        }
    }
}
