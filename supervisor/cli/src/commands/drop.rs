//! `pinfold drop` forgets held changes.

use pinfold_policy::os_text::OsText;
use pinfold_protocol::{DropHeld, Failure};

use crate::arguments::{HeldOptions, HeldSelection};
use crate::connect::call;
use crate::output::{counted, say_all};

pub(super) fn run(
    HeldSelection { paths, all }: HeldSelection,
    HeldOptions { workspace, output }: HeldOptions,
) -> Result<(), Failure> {
    let workspace = workspace.map(OsText);
    let paths = paths.into_iter().map(OsText).collect();
    let (dropped, _) = call(|context| DropHeld { context: Some(context), workspace, paths, all })?;
    say_all(&dropped.notices);
    let count = counted(dropped.changes.len() as u64, "change");
    output.print(&dropped.changes, &format!("dropped {count}"))?;
    Ok(())
}
