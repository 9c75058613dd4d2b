//! `pinfold discard` drops a `--review` session's changes.

use pinfold_protocol::{Discard, Failure};

use crate::connect::call;
use crate::output::{Output, say_all};

pub(super) fn run(session: String, output: &Output) -> Result<(), Failure> {
    let (discarded, _) = call(|context| Discard { context: Some(context), session })?;
    say_all(&discarded.notices);
    output.print(discarded, "")?;
    Ok(())
}
