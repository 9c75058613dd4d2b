//! `pinfold wait` waits for a session to end, and exits with its status.

use pinfold_protocol::{Failure, REFUSED, State, Wait};

use crate::connect::call;
use crate::output::{Output, say, say_all};

pub(super) fn run(wanted: &str, output: &Output) -> Result<u8, Failure> {
    let wait = || {
        call(|context| Wait { context: Some(context), session: wanted.into(), wait_seconds: None })
    };
    let session = match wait() {
        // The next worker finds out what became of it.
        Err(Failure::Unanswered) => wait(),
        answered => answered,
    };
    let session = session?.0.session;
    say_all(&session.notices);
    if session.state == State::Lost {
        say(&format!(
            "session {0} was lost with its worker\n  `pinfold logs {0}` shows how far it got",
            session.id
        ));
    }
    output.print(&session, "")?;
    Ok(session.exit_code.unwrap_or(REFUSED))
}
