//! `pinfold publish` makes a session's port reachable from outside.

use pinfold_protocol::{Failure, Publish};

use crate::connect::call;
use crate::output::{Output, say_all};

pub(super) fn run(port: String, session: Option<String>, output: &Output) -> Result<(), Failure> {
    let (published, _) = call(|context| Publish { context: Some(context), port, session })?;
    say_all(&published.notices);
    let addresses = published.addresses.join(" and ");
    output.print(
        &published,
        &format!("session {} can be reached at {addresses}", published.session),
    )?;
    Ok(())
}
