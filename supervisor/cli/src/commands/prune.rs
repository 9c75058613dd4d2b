//! `pinfold prune` removes the sessions that have ended, and what is kept for projects that are gone.

use pinfold_policy::{Size, Span};
use pinfold_protocol::{Failure, Prune};
use serde_json::json;

use crate::connect::call;
use crate::output::{Output, counted, say_all};

pub(super) fn run(older_than: Option<Span>, homes: bool, output: &Output) -> Result<(), Failure> {
    let (pruned, _) = call(|context| Prune { context: Some(context), older_than, homes })?;
    say_all(&pruned.notices);
    let mut removed = counted(pruned.sessions.len() as u64, "session");
    if homes {
        removed += &format!(" and {}", counted(pruned.homes.len() as u64, "private home"));
    }
    let sessions = pruned.sessions.iter().map(|id| json!({ "id": id }));
    let projects = pruned.homes.iter().map(|path| json!({ "id": path, "home": true }));
    let words = format!("removed {removed}, {}", Size(pruned.bytes).roughly());
    output.print(sessions.chain(projects).collect::<Vec<_>>(), &words)?;
    Ok(())
}
