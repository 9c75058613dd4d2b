//! `pinfold keep` makes held changes real.

use pinfold_policy::os_text::OsText;
use pinfold_protocol::{Failure, KeepHeld};

use crate::arguments::{HeldOptions, HeldSelection};
use crate::connect::call;
use crate::output::{counted, say_all};

pub(super) fn run(
    HeldSelection { paths, all }: HeldSelection,
    force: bool,
    HeldOptions { workspace, output }: HeldOptions,
) -> Result<(), Failure> {
    let workspace = workspace.map(OsText);
    let paths = paths.into_iter().map(OsText).collect();
    let (kept, _) =
        call(|context| KeepHeld { context: Some(context), workspace, paths, all, force })?;
    say_all(&kept.notices);
    let count = counted(kept.changes.len() as u64, "change");
    output.print(&kept.changes, &format!("kept {count}"))?;
    Ok(())
}
