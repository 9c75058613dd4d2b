//! `pinfold diff` shows what a session changed, in its review or by its checkpoints.

use pinfold_protocol::{Diff, Failure, FileChange, GetDiff};

use crate::arguments::ChangeSelection;
use crate::connect::call;
use crate::output::{Output, counted, patch, say, table};

pub(super) fn run(
    selection: ChangeSelection,
    turn: Option<u32>,
    output: &Output,
) -> Result<(), Failure> {
    let (session, paths) = selection.into_parts();
    let (diff, _) =
        call(|context| GetDiff { context: Some(context), session, paths, turn, brief: false })?;
    if output.json {
        return Ok(output.print(&diff, "")?);
    }
    let summary = summary(&diff);
    if summary.is_empty() {
        say("there are no changes");
    } else {
        crate::stdout::write(format!("{summary}\n{}", patch(&diff.patch)))?;
    }
    Ok(())
}

/// Each line starts with a space, so that `git apply` passes over it.
fn summary(diff: &Diff) -> String {
    let file = |file: &FileChange| {
        let from =
            file.from.as_ref().map(|from| format!("{} -> ", from.0.display())).unwrap_or_default();
        let lines =
            file.added.zip(file.removed).map(|(added, removed)| format!("+{added} -{removed}"));
        let flags = [
            (file.auto_run, "AUTO-RUN: it runs outside the session"),
            (file.conflicts, "CONFLICT: you have changed it too"),
        ];
        let notes: Vec<String> = lines
            .into_iter()
            .chain(flags.into_iter().filter(|(is_so, _)| *is_so).map(|(_, flag)| flag.into()))
            .collect();
        [format!(" {}", file.status), format!("{from}{}", file.id.0.display()), notes.join("  ")]
    };
    let bulk = diff.bulk.iter().map(|bulk| {
        [
            " changed".into(),
            format!("{}/", bulk.id.0.display()),
            format!("{}; name it to see them", counted(bulk.changes as u64, "path")),
        ]
    });
    let commits =
        diff.commits.iter().map(|commit| [format!(" {:.8}", commit.id), commit.what.clone()]);
    let git = diff.git.iter().map(|change| [" git".into(), change.what.clone()]);
    let rows = table(diff.files.iter().map(file).chain(bulk)) + &table(commits.chain(git));
    rows.lines().map(|row| format!("{}\n", row.trim_end())).collect()
}
