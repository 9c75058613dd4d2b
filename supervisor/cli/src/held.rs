//! `held`, `keep` and `drop`.

use std::ffi::OsString;

use clap::{Args, Subcommand};
use pinfold_policy::os_text::OsText;
use pinfold_protocol::{DropHeld, Failure, Held, HeldDecided, KeepHeld, ListHeld};

use crate::arguments::Output;
use crate::connect::call;
use crate::say::{say, table};
use crate::sessions::counted;

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum HeldAction {
    /// List this repository's changes to auto-run files that wait for you
    Held {
        /// Only these files and directories
        #[arg(value_name = "PATH")]
        paths: Vec<OsString>,
        /// Show each change too
        #[arg(long)]
        diff: bool,
        #[command(flatten)]
        place: Place,
    },
    /// Make held changes real
    Keep {
        #[command(flatten)]
        choice: Choice,
        /// Where you have changed the same lines since, replace your file
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        place: Place,
    },
    /// Forget held changes
    Drop {
        #[command(flatten)]
        choice: Choice,
        #[command(flatten)]
        place: Place,
    },
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub(crate) struct Choice {
    /// These files and directories
    #[arg(value_name = "PATH")]
    paths: Vec<OsString>,
    /// Every held change of this repository
    #[arg(long)]
    all: bool,
}

#[derive(Args)]
pub(crate) struct Place {
    /// [default: the enclosing git work tree, else the current directory]
    #[arg(long, value_name = "DIR")]
    workspace: Option<OsString>,
    #[command(flatten)]
    output: Output,
}

pub(crate) fn act(action: HeldAction) -> Result<(), Failure> {
    let texts = |paths: Vec<OsString>| paths.into_iter().map(OsText).collect();
    match action {
        HeldAction::Held { paths, diff, place: Place { workspace, output } } => {
            let (workspace, paths) = (workspace.map(OsText), texts(paths));
            let (list, _) =
                call(|context| ListHeld { context: Some(context), workspace, paths, diff })?;
            list.notices.iter().for_each(|notice| say(notice));
            if output.json {
                return Ok(output.give(&list.changes, "")?);
            }
            if list.changes.is_empty() {
                say("nothing is held");
                return Ok(());
            }
            let patches: String =
                list.changes.iter().filter_map(|held| held.patch.as_deref()).collect();
            let gap = if diff { "\n" } else { "" };
            crate::stdout::write(format!(
                "{}{gap}{}",
                summary(&list.changes),
                crate::review::patch(&patches)
            ))?;
            Ok(())
        }
        HeldAction::Keep {
            choice: Choice { paths, all },
            force,
            place: Place { workspace, output },
        } => {
            let (workspace, paths) = (workspace.map(OsText), texts(paths));
            let (kept, _) =
                call(|context| KeepHeld { context: Some(context), workspace, paths, all, force })?;
            report("kept", &kept, &output)
        }
        HeldAction::Drop { choice: Choice { paths, all }, place: Place { workspace, output } } => {
            let (workspace, paths) = (workspace.map(OsText), texts(paths));
            let (dropped, _) =
                call(|context| DropHeld { context: Some(context), workspace, paths, all })?;
            report("dropped", &dropped, &output)
        }
    }
}

fn report(done: &str, decided: &HeldDecided, output: &Output) -> Result<(), Failure> {
    decided.notices.iter().for_each(|notice| say(notice));
    let words = format!("{done} {}", counted(decided.changes.len() as u64, "change"));
    Ok(output.give(&decided.changes, &words)?)
}

/// Each line starts with a space, so that `git apply` passes over it.
fn summary(changes: &[Held]) -> String {
    let row = |held: &Held| {
        let mut notes = held.settings.clone();
        notes.extend((held.by == "unknown").then(|| "by a session or by you".into()));
        notes.extend(held.in_effect.then(|| "in effect inside".into()));
        [format!(" {}", held.status), held.id.0.display().to_string(), notes.join("; ")]
    };
    table(changes.iter().map(row)).lines().map(|row| format!("{}\n", row.trim_end())).collect()
}
