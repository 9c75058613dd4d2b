//! Keeps the agent's conversations where it looks for them outside, while the session runs.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use pinfold_agent::Conversations;
use pinfold_policy::printable;

use crate::blocking::blocking;

/// The pause between two looks, just after a change and when all is quiet.
const PAUSES: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(1));

pub(super) async fn keep_carrying_out(conversations: Arc<dyn Conversations>) {
    let mut pause = PAUSES.0;
    loop {
        tokio::time::sleep(pause).await;
        let conversations = conversations.clone();
        // What still fails at the session's end is told then.
        let has_changed = blocking(move || conversations.carry_out().unwrap_or(false)).await;
        pause = if has_changed { PAUSES.0 } else { (pause + PAUSES.0).min(PAUSES.1) };
    }
}

/// Returns a notice if that fails. Blocks.
pub(super) fn carry_out_the_rest(conversations: &dyn Conversations) -> Option<String> {
    let error: io::Error = conversations.carry_out().err()?;
    Some(format!(
        "a conversation could not be copied to your own directory: {}\n  it can still be resumed in a session, which tries again",
        printable(&error.to_string())
    ))
}
