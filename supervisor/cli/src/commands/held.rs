//! `pinfold held` lists the changes to auto-run files that wait for a decision, and what sessions have left
//! in their private home.

use std::ffi::OsString;

use pinfold_policy::os_text::OsText;
use pinfold_protocol::{Failure, Held, ListHeld};

use crate::arguments::HeldOptions;
use crate::connect::call;
use crate::output::{patch, say, say_all, table};

pub(super) fn run(
    paths: Vec<OsString>,
    diff: bool,
    HeldOptions { workspace, output }: HeldOptions,
) -> Result<(), Failure> {
    let workspace = workspace.map(OsText);
    let paths = paths.into_iter().map(OsText).collect();
    let (list, _) = call(|context| ListHeld { context: Some(context), workspace, paths, diff })?;
    say_all(&list.notices);
    if output.json {
        return Ok(output.print(&list.changes, "")?);
    }
    if list.changes.is_empty() {
        say("nothing is held");
        return Ok(());
    }
    let patches: String = list.changes.iter().filter_map(|held| held.patch.as_deref()).collect();
    let gap = if diff { "\n" } else { "" };
    crate::stdout::write(format!("{}{gap}{}", summary(&list.changes), patch(&patches)))?;
    Ok(())
}

/// Each line starts with a space, so that `git apply` passes over it.
fn summary(changes: &[Held]) -> String {
    let row = |held: &Held| {
        let mut notes = held.settings.clone();
        if held.by == "unknown" {
            notes.push("by a session or by you".into());
        }
        if let Some(kind) = &held.kind {
            notes.push(format!("{kind}, in the private home"));
        } else if held.in_effect {
            notes.push("sessions use it already".into());
        }
        [format!(" {}", held.status), held.id.0.display().to_string(), notes.join("; ")]
    };
    table(changes.iter().map(row)).lines().map(|row| format!("{}\n", row.trim_end())).collect()
}
