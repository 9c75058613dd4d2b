//! `pinfold send` types into a session.

use std::io::Read;

use pinfold_policy::Refusal;
use pinfold_protocol::varlink::LARGEST_REQUEST;
use pinfold_protocol::{Failure, SendPrompt};

use crate::connect::call;

pub(super) fn run(
    session: String,
    text: Option<String>,
    no_enter: bool,
    close: bool,
) -> Result<(), Failure> {
    let enter = Some(text.is_some() && !no_enter);
    let text = if text.is_none() && !close { Some(standard_input()?) } else { text };
    call(|context| SendPrompt { context: Some(context), session, text, enter, close })?;
    Ok(())
}

fn standard_input() -> Result<String, Refusal> {
    let mut text = String::new();
    let read = std::io::stdin().take(LARGEST_REQUEST as u64).read_to_string(&mut text);
    read.map(|_| text).map_err(|error| {
        Refusal::new(
            format!("cannot send the standard input: {error}"),
            "for anything but text, use `pinfold attach`",
        )
    })
}
