//! `pinfold stop` ends a session.

use pinfold_policy::Span;
use pinfold_protocol::{Failure, Terminate};

use crate::connect::call;
use crate::output::{Output, say_all};

pub(super) fn run(session: String, grace: Option<Span>, output: &Output) -> Result<(), Failure> {
    let (stopped, _) =
        call(|context| Terminate { context: Some(context), session, grace_seconds: grace })?;
    say_all(&stopped.session.notices);
    output.print(stopped.session, "")?;
    Ok(())
}
