//! `diff`, `apply` and `discard`, and the bar that shows a review being copied.

use std::ffi::OsString;
use std::io::{IsTerminal, Write};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use clap::{Args, Subcommand};
use pinfold_policy::os_text::OsText;
use pinfold_policy::printable;
use pinfold_protocol::{Apply, Diff, Discard, Failure, FileChange, GetDiff, WatchEvents};
use pinfold_sys::lock;

use crate::arguments::{Output, Which};
use crate::connect::{call, current_directory};
use crate::say::{say, table};
use crate::sessions::counted;

/// A copy that is done by then needs no bar.
const QUICK: Duration = Duration::from_millis(700);
const BAR: u64 = 30;

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum ReviewAction {
    /// Show what a --review session changed
    Diff(Part),
    /// Make a --review session's changes real
    Apply {
        #[command(flatten)]
        part: Part,
        /// Take the work as this new branch, and leave your files as they are
        #[arg(long, value_name = "NAME", conflicts_with = "paths")]
        branch: Option<String>,
    },
    /// Drop a --review session's changes
    Discard {
        #[command(flatten)]
        which: Which,
        #[command(flatten)]
        output: Output,
    },
}

#[derive(Args)]
pub(crate) struct Part {
    #[command(flatten)]
    which: Which,
    /// Only these files and directories
    #[arg(value_name = "PATH")]
    paths: Vec<OsString>,
    #[command(flatten)]
    output: Output,
}

pub(crate) fn act(action: ReviewAction) -> Result<(), Failure> {
    let texts = |paths: Vec<OsString>| paths.into_iter().map(OsText).collect();
    match action {
        ReviewAction::Diff(Part { which: Which { session }, paths, output }) => {
            let (diff, _) =
                call(|context| GetDiff { context: Some(context), session, paths: texts(paths) })?;
            match (output.json, summary(&diff)) {
                (true, _) => output.give(&diff, "")?,
                (false, summary) if summary.is_empty() => say("there is nothing to review"),
                (false, summary) => {
                    crate::stdout::write(format!("{summary}\n{}", patch(&diff.patch)))?;
                }
            }
        }
        ReviewAction::Apply { part: Part { which: Which { session }, paths, output }, branch } => {
            let made = branch.as_ref().map(|branch| format!("made the branch {branch}"));
            let (applied, _) = call(|context| Apply {
                context: Some(context),
                session,
                paths: texts(paths),
                branch,
            })?;
            applied.notices.iter().for_each(|notice| say(notice));
            let rest = if applied.decided { "" } else { "; the rest still waits for review" };
            let done = made.unwrap_or_else(|| {
                format!("applied {}", counted(applied.changes as u64, "change"))
            });
            output.give(&applied, &format!("{done}{rest}"))?;
        }
        ReviewAction::Discard { which: Which { session }, output } => {
            let (discarded, _) = call(|context| Discard { context: Some(context), session })?;
            discarded.notices.iter().for_each(|notice| say(notice));
            output.give(discarded, "")?
        }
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
    let rows = table(diff.files.iter().map(file).chain(bulk)) + &table(commits);
    rows.lines().map(|row| format!("{}\n", row.trim_end())).collect()
}

/// For a terminal it is coloured, and nothing in it is live. For a program it is exact.
pub(crate) fn patch(patch: &str) -> String {
    if !std::io::stdout().is_terminal() {
        return patch.into();
    }
    let is_plain = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    let line = |line: &str| {
        let text = line.split('\t').map(printable).collect::<Vec<_>>().join("\t");
        let styles = [("diff ", 1), ("@@", 36), ("+", 32), ("-", 31)];
        let style = styles.into_iter().find(|(start, _)| !is_plain && line.starts_with(start));
        style.map_or(format!("{text}\n"), |(_, style)| format!("\x1b[{style}m{text}\x1b[0m\n"))
    };
    patch.split_terminator('\n').map(line).collect()
}

/// Shows the progress of the copy that this process has asked for, until it is dropped.
pub(crate) struct Progress(Arc<Mutex<Option<bool>>>);

impl Progress {
    pub(crate) fn show() -> Option<Self> {
        let here = current_directory().ok().filter(|_| std::io::stderr().is_terminal())?;
        // Whether it has been drawn, while it is wanted.
        let state = Arc::new(Mutex::new(Some(false)));
        let shared = state.clone();
        let draw = move || {
            // Signals are for the threads that the session is given.
            nix::sys::signal::SigSet::all().thread_block().ok()?;
            std::thread::sleep(QUICK);
            (*lock(&shared))?;
            let (_, mut client) =
                call(|context| WatchEvents { context: Some(context), session: None }).ok()?;
            loop {
                let event = serde_json::Value::from(
                    client.more::<WatchEvents>().ok()??.event.unwrap_or_default(),
                );
                let mut state = lock(&shared);
                let is_drawn = state.as_mut()?;
                if let Some((done, total)) = event["done"]
                    .as_u64()
                    .zip(event["total"].as_u64())
                    .filter(|_| event["directory"] == *here.to_string_lossy())
                {
                    *is_drawn = true;
                    let bar = "#".repeat((BAR * done / total.max(1)).min(BAR) as usize);
                    write!(
                        std::io::stderr(),
                        "\rpinfold: copying the workspace [{bar:0$}] {done} of {total}",
                        BAR as usize
                    )
                    .ok()?;
                }
            }
        };
        std::thread::Builder::new().spawn::<_, Option<()>>(draw).ok().map(|_| Self(state))
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if lock(&self.0).take() == Some(true) {
            let _ = write!(std::io::stderr(), "\r\x1b[K");
        }
    }
}
