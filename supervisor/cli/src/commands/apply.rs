//! `pinfold apply` makes a `--review` session's changes real.

use pinfold_policy::os_text::OsText;
use pinfold_protocol::{Apply, Failure};

use crate::arguments::ReviewSelection;
use crate::connect::call;
use crate::output::{counted, say_all};

pub(super) fn run(
    ReviewSelection { which, paths, output }: ReviewSelection,
    branch: Option<String>,
) -> Result<(), Failure> {
    let session = which.session;
    let paths = paths.into_iter().map(OsText).collect();
    let made = branch.as_ref().map(|branch| format!("made the branch {branch}"));
    let (applied, _) = call(|context| Apply { context: Some(context), session, paths, branch })?;
    say_all(&applied.notices);
    let rest = if applied.decided { "" } else { "; the rest still waits for review" };
    let done =
        made.unwrap_or_else(|| format!("applied {}", counted(applied.changes as u64, "change")));
    output.print(&applied, &format!("{done}{rest}"))?;
    Ok(())
}
