//! The notices about held changes.

use std::collections::HashSet;
use std::io;
use std::path::PathBuf;

use pinfold_changes::guard::{Author, HeldChange, Report};
use pinfold_policy::printable;
use pinfold_policy::profile::PROJECT_FILE;

use super::{Wording, groups, id_of};
use crate::table::{MOST_ROWS, table};

/// How many of git's settings one row names, and how long each may be.
const MOST_SETTINGS: usize = 4;
const LONGEST_SETTING: usize = 80;

impl Wording<'_> {
    /// One notice for each kind: the sessions' changes, those to secrets, and those that may be the user's own.
    pub(crate) fn held(&self, changes: &[HeldChange]) -> Vec<String> {
        let (spoiling, others): (Vec<_>, Vec<_>) =
            changes.iter().cloned().partition(|change| change.spoils_secrets);
        let (sessions, unknown): (Vec<_>, Vec<_>) =
            others.into_iter().partition(|change| change.author == Author::Session);
        let notices =
            [self.by_a_session(sessions), self.spoiling(spoiling), self.by_nobody_known(unknown)];
        notices.into_iter().flatten().collect()
    }

    fn spoiling(&self, changes: Vec<HeldChange>) -> Option<String> {
        (!changes.is_empty()).then(|| {
            format!(
                "held changes that would drop or replace secrets which the session could not see{}\n  your files are as they were; read with `pinfold held --diff`, then `pinfold drop PATH`, or `pinfold keep --force PATH`",
                self.rows(&groups(changes))
            )
        })
    }

    fn by_a_session(&self, changes: Vec<HeldChange>) -> Option<String> {
        let what = match count_files(&changes) {
            0 => return None,
            1 => "a change to a file that runs".into(),
            count => format!("changes to {count} files that run"),
        };
        let still = if changes.iter().all(|change| change.is_in_effect) {
            "\n  sessions in this project go on seeing what is held"
        } else {
            ""
        };
        Some(format!(
            "held {what} outside the session{}{still}\n  read with `pinfold held --diff`, then `pinfold keep PATH` or `pinfold drop PATH`",
            self.rows(&groups(changes))
        ))
    }

    fn by_nobody_known(&self, changes: Vec<HeldChange>) -> Option<String> {
        let what = match count_files(&changes) {
            0 => return None,
            1 => "a change to a file that runs".into(),
            count => format!("changes to {count} files that run"),
        };
        // A directory may have a session's changes too, so files are named while they are few.
        let mut names: Vec<PathBuf> =
            changes.iter().map(|change| id_of(&change.path, change.newer)).collect();
        let has_rules = changes.iter().any(|change| change.path.ends_with(PROJECT_FILE));
        let about_rules = if has_rules {
            "\n  until then, sessions do not follow what was added to your project's rules"
        } else {
            ""
        };
        let groups = groups(changes);
        if names.len() > MOST_ROWS {
            names = groups.iter().take(MOST_ROWS).map(|group| name_of(group).into()).collect();
        }
        let arguments: Vec<String> = names.iter().map(|name| self.argument(name)).collect();
        Some(format!(
            "held {what} outside the session; nothing shows whether the session or you made it{}\n  if it was you, put it back before you commit: pinfold keep {}{about_rules}\n  `pinfold held --diff` shows it",
            self.rows(&groups),
            arguments.join(" ")
        ))
    }

    fn rows(&self, groups: &[Vec<HeldChange>]) -> String {
        let row = |group: &Vec<HeldChange>| {
            let cause = group.first().and_then(|change| change.named_by.as_ref());
            let cause =
                cause.map(|file| format!("; {} names it", self.show(file))).unwrap_or_default();
            (self.show(name_of(group)), summary(group) + &cause)
        };
        let rows: Vec<_> = groups.iter().map(row).collect();
        table(&rows)
    }

    /// For the files that still have a held change, after a newer one was kept.
    pub(crate) fn older(&self, paths: &[PathBuf]) -> Option<String> {
        (!paths.is_empty()).then(|| {
            format!(
                "older changes to these files were not kept with the newer, and are still held{}\n  a later `pinfold keep` would add them; `pinfold drop PATH` discards them",
                self.list(paths)
            )
        })
    }

    /// What a check could not do.
    pub(crate) fn troubles(&self, report: &Report) -> Vec<String> {
        let mut notices: Vec<String> = report.faults.first().map(unchecked).into_iter().collect();
        if !report.awaiting_room.is_empty() {
            notices.push(format!(
                "the disk is full, so the earlier content of these files is not back yet{}\n  it is safe in pinfold's state; free some space, and the next session puts it back",
                self.list(&report.awaiting_room)
            ));
        }
        notices
    }

    pub(crate) fn left_out_of_review(&self, masked_files: &[PathBuf]) -> String {
        format!(
            "the review leaves out the changes to these files, which would drop or replace secrets that the session could not see, or are too large to check{}",
            self.list(masked_files)
        )
    }

    /// Each on a line of its own.
    pub(crate) fn list(&self, paths: &[PathBuf]) -> String {
        let mut list: String =
            paths.iter().take(MOST_ROWS).map(|path| format!("\n  {}", self.show(path))).collect();
        if paths.len() > MOST_ROWS {
            list += &format!("\n  and {} more", paths.len() - MOST_ROWS);
        }
        list
    }
}

/// A group of one goes by its file's name.
pub(super) fn name_of(group: &[HeldChange]) -> &std::path::Path {
    match group {
        [only] => &only.path,
        [first, ..] => &first.group,
        [] => "".as_ref(),
    }
}

/// A file may have several changes.
fn count_files(changes: &[HeldChange]) -> usize {
    changes.iter().map(|change| &change.path).collect::<HashSet<_>>().len()
}

fn summary(group: &[HeldChange]) -> String {
    let settings: Vec<String> = group.iter().filter_map(HeldChange::settings).flatten().collect();
    let mut parts: Vec<String> = settings
        .iter()
        .take(MOST_SETTINGS)
        .map(|setting| format!("{:.LONGEST_SETTING$}", printable(setting)))
        .collect();
    if settings.len() > MOST_SETTINGS {
        parts.push(format!("{} more settings", settings.len() - MOST_SETTINGS));
    }
    match group {
        [only] if parts.is_empty() => parts.push(only.status().into()),
        _ if count_files(group) == 1 => {}
        _ => parts.insert(0, format!("{} files", count_files(group))),
    }
    parts.join("; ")
}

pub(crate) fn unchecked(error: &io::Error) -> String {
    format!(
        "cannot check the files that run outside the session: {}\n  the next session or `pinfold held` tries again; until then, read .git/config and .claude yourself",
        printable(&error.to_string())
    )
}
