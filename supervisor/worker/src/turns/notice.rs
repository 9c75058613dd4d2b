//! The notices about checkpoints, and about what a session has changed.

use std::io;
use std::path::{Path, PathBuf};

use pinfold_changes::checkpoints::{Losses, Reason, Report};
use pinfold_policy::{Refusal, printable};

use crate::held::Wording;
use crate::table::table;

/// One line names so many paths.
const MOST_NAMED: usize = 3;
const MOST_NAMED_AS_LOST: usize = 6;

/// What the user is told of a session's changes, at its end.
#[derive(Default)]
pub(crate) struct Summary {
    pub(crate) notice: Option<String>,
    /// These tell of lost work, which the user must hear of even if they have gone.
    pub(crate) warnings: Vec<String>,
    /// This tells of what not even an undo brings back.
    pub(crate) about_uncovered: Option<String>,
}

pub(crate) fn first_failure(error: &io::Error) -> Refusal {
    let mend = match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
            "free some space, have git ignore what is large, or raise `checkpoints.total` in config.toml"
        }
        _ => "mend that",
    };
    Refusal::new(
        format!(
            "cannot take the first checkpoint, so nothing could be undone: {}",
            printable(&error.to_string())
        ),
        format!("{mend}; or go without undo, with --no-checkpoints"),
    )
}

pub(crate) fn later_failure(error: &io::Error) -> String {
    format!(
        "cannot take a checkpoint: {}\n  the session goes on; until this is mended, what it changes cannot be undone",
        printable(&error.to_string())
    )
}

impl Wording<'_> {
    /// For what a checkpoint has failed to cover. What git ignores is left out by design.
    pub(crate) fn newly_left_out(&self, left_out: &[(PathBuf, Reason)]) -> Option<String> {
        let failed = left_out.iter().filter(|(_, why)| {
            matches!(why, Reason::Unreadable | Reason::NoRoom | Reason::TooDeep)
        });
        let rows: Vec<_> =
            failed.map(|(path, why)| (self.show(path), why.words().into())).collect();
        (!rows.is_empty()).then(|| {
            format!(
                "checkpoints leave these out, so later changes to them cannot be undone{}",
                table(&rows)
            )
        })
    }

    /// For a session's end.
    pub(crate) fn changes(&self, id: &str, report: &Report, losses: &Losses) -> Summary {
        let mut changed = Vec::new();
        if !report.files.is_empty() {
            let count = report.files.len();
            let mut paths: Vec<&Path> = report.files.iter().map(|file| &*file.path).collect();
            // An agent's own logs and caches should not take the place of the project's files.
            paths.sort_by_cached_key(|path| self.show(path).starts_with('.'));
            let names = self.some_of(paths.into_iter(), MOST_NAMED);
            changed.push(format!("{count} file{} ({names})", if count == 1 { "" } else { "s" }));
        }
        changed.extend(report.git.first().map(|_| "the repository".into()));
        let mut summary = Summary::default();
        let changed = changed.join(" and ");
        let mut lost = Vec::new();
        if !losses.history.is_empty() {
            lost.push(("from git".into(), printable(&losses.history.join(", "))));
        }
        if !losses.work.is_empty() {
            let names = self.some_of(losses.work.iter().map(PathBuf::as_path), MOST_NAMED_AS_LOST);
            lost.push(("uncommitted work".into(), names));
        }
        if !lost.is_empty() {
            let all =
                if losses.uncovered.is_empty() { "all of it" } else { "what a checkpoint has" };
            summary.warnings.push(format!(
                "WARNING: the session destroyed what git cannot bring back{}\n  in all it changed {changed}\n  `pinfold history {id}` shows how, and `pinfold undo {id}` brings back {all}",
                table(&lost)
            ));
        } else if !report.is_empty() {
            summary.notice = Some(format!(
                "changed {changed}; see `pinfold history {id}`, or `pinfold undo {id}`"
            ));
        }
        if let Some(turn) = losses.later_work.iter().map(|(_, turn)| turn).min() {
            let names = self.some_of(
                losses.later_work.iter().map(|(path, _)| path.as_path()),
                MOST_NAMED_AS_LOST,
            );
            summary.warnings.push(format!(
                "WARNING: the session threw away what you saved while it ran, in {names}\n  `pinfold undo {id} --from {turn}` brings that back"
            ));
        }
        if !losses.uncovered.is_empty() {
            summary.about_uncovered = Some(format!(
                "WARNING: session {id} removed or changed these, which no checkpoint has{}",
                self.list(&losses.uncovered)
            ));
        }
        summary
    }

    fn some_of<'p>(&self, paths: impl ExactSizeIterator<Item = &'p Path>, most: usize) -> String {
        let rest = if paths.len() > most {
            format!(" and {} more", paths.len() - most)
        } else {
            String::new()
        };
        paths.take(most).map(|path| self.show(path)).collect::<Vec<_>>().join(", ") + &rest
    }
}
