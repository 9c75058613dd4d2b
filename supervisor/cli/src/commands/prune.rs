//! `pinfold prune` removes the sessions that have ended.

use pinfold_policy::{Size, Span};
use pinfold_protocol::{Failure, Prune};
use serde_json::json;

use crate::connect::call;
use crate::output::{Output, counted};

pub(super) fn run(older_than: Option<Span>, output: &Output) -> Result<(), Failure> {
    let (pruned, _) = call(|context| Prune { context: Some(context), older_than })?;
    let words = format!(
        "removed {}, {}",
        counted(pruned.sessions.len() as u64, "session"),
        Size(pruned.bytes).roughly()
    );
    output
        .print(pruned.sessions.iter().map(|id| json!({ "id": id })).collect::<Vec<_>>(), &words)?;
    Ok(())
}
