//! Taint across sessions: a conversation that is resumed is tainted, unless it is known to be clean.
//!
//! It is known to be only between a session that ended clean and the next one that takes it up. So a
//! crash, a fork, or a turn with no manifest all leave it tainted.

use std::io;

use pinfold_agent::ToolCall;
use pinfold_records::{Remembered, RepoState};
use pinfold_sys::lock;

use super::Gate;
use crate::diagnostics::OrLog;

/// For one session, and for one repository.
const MOST: usize = 200;
const LONGEST_ID: usize = 64;

impl Gate {
    /// Notes the conversation that a call belongs to. Blocks.
    pub(super) fn on_conversation(&self, input: &ToolCall) {
        let mut met = lock(&self.conversations);
        let Some(id) = input.conversation.as_ref().filter(|id| !met.contains(id)) else { return };
        let take = |remembered: &mut Remembered| {
            remembered.clean_conversations.extract_if(.., |known| known == id).count() > 0
        };
        // A session that is tainted already must take it too, since it may add anything to it.
        let is_clean = input.is_new || self.context.repo_state.update(take).unwrap_or(false);
        if !is_clean && self.tainted_by().is_none() {
            self.manifest.quarantine.taint("a resumed conversation", false);
        }
        if met.len() < MOST && id.len() <= LONGEST_ID {
            met.push(id.clone());
        }
    }

    /// Call it once the session has ended. Blocks.
    pub(crate) fn on_end(&self) {
        let met = std::mem::take(&mut *lock(&self.conversations));
        if !met.is_empty() && self.tainted_by().is_none() {
            let noted = self.context.repo_state.update(
                |Remembered { clean_conversations: clean, .. }| {
                    clean.extend(met);
                    clean.drain(..clean.len().saturating_sub(MOST));
                },
            );
            noted.or_log("note that a conversation is untainted");
        }
    }
}

/// For a session with no manifest, which could add anything to any of them. Blocks.
pub(crate) fn forget_clean_conversations(
    repo_state: &RepoState,
    remembered: &Remembered,
) -> io::Result<()> {
    if remembered.clean_conversations.is_empty() {
        return Ok(());
    }
    repo_state.update(|remembered| remembered.clean_conversations.clear())
}
