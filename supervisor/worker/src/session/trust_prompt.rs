//! Noticing that an agent waits at its trust prompt. Pinfold reports that, and never answers.

use std::sync::Arc;
use std::time::Duration;

use pinfold_records::AuditEvent;
use pinfold_sys::lock;

use super::Session;

const TRUST_REQUIRED: &str = "trust_required";

/// The prompt is the first thing that it draws. Later, those words could be anyone's.
const EARLY: u64 = 16 << 10;

const BETWEEN_LOOKS: Duration = Duration::from_millis(50);

impl Session {
    pub(super) async fn watch_for_the_trust_prompt(self: Arc<Self>, prompt: &'static str) {
        let mut output = self.job.backlog.subscribe();
        let mut seen = 0;
        let mut was_asking = false;
        while was_asking || seen < EARLY {
            match output.wait_for(|backlog| backlog.end() > seen || backlog.outcome.is_some()).await
            {
                Ok(backlog) if backlog.outcome.is_none() => seen = backlog.end(),
                _ => break,
            }
            match (was_asking, self.job.shows(prompt).await) {
                (true, false) => break,
                (false, true) => {
                    was_asking = true;
                    *lock(&self.state.attention) = Some(TRUST_REQUIRED);
                    self.records.queue(AuditEvent::Attention { what: TRUST_REQUIRED });
                }
                _ => {}
            }
            tokio::time::sleep(BETWEEN_LOOKS).await;
        }
        *lock(&self.state.attention) = None;
    }
}

/// For the start of an unattended session that will ask.
pub(crate) fn notice(agent: &str) -> String {
    format!(
        "{TRUST_REQUIRED}: {agent} will wait to be told that this folder is trusted\n  attach and answer, or add a directory above it to `trusted_roots` in ~/.config/pinfold/config.toml"
    )
}
