//! `pinfold allow` lets sessions reach a further host.

use pinfold_protocol::{Allow, Failure};

use crate::connect::call;
use crate::output::{Output, say_all};

pub(super) fn run(
    host: String,
    session: Option<String>,
    always: bool,
    output: &Output,
) -> Result<(), Failure> {
    let (allowed, _) = call(|context| Allow { context: Some(context), host, session, always })?;
    say_all(&allowed.notices);
    let now = allowed.sessions.iter().map(|id| format!("in session {id}"));
    let later = allowed.workspace.iter().map(|path| format!("from now on in {}", path.0.display()));
    let scope = now.chain(later).collect::<Vec<_>>().join(", and ");
    output.print(&allowed, &format!("{} is allowed {scope}", allowed.rule))?;
    Ok(())
}
