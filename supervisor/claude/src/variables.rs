//! Claude's own variables and OpenTelemetry's: those that pass by their value, and telling of those that do not pass.

use pinfold_policy::secrets::may_be_secret;
use pinfold_policy::{Variables, View};

use crate::settings::is_harmless_limit;

/// Pinfold sets or brokers these, or they lead to a program outside that no session reaches.
const NOT_MISSED: [&str; 8] = [
    "CLAUDE_CODE_CLIENT_",
    "CLAUDE_CODE_GIT_BASH_PATH",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CLAUDE_CODE_SDK_HAS_",
    "CLAUDE_CODE_SSE_PORT",
    "CLAUDE_CODE_TMPDIR",
    "CLAUDE_CODE_USE_",
    "CLAUDE_CONFIG_DIR",
];

pub(crate) fn adjust(view: &View<'_>, chosen: &mut Variables) {
    // Claude gives its children many that describe only itself.
    let is_claudes_child = view.caller.variable("CLAUDECODE").is_some();
    for (name, value) in &view.caller.variables {
        let (text, content) = (name.to_string_lossy(), value.to_string_lossy());
        let is_telemetry = text.starts_with("OTEL_");
        let is_secret = may_be_secret(&text, &content) || text.ends_with("_HEADERS");
        // The word TOKENS in the names of Claude's limits would keep them out.
        if is_harmless_limit(&text, &content) || (is_telemetry && !is_secret) {
            chosen.entry(name.clone()).or_insert_with(|| value.clone());
        }
        let is_claudes = text.starts_with("CLAUDE_")
            && !is_claudes_child
            && !NOT_MISSED.iter().any(|start| text.starts_with(start));
        if (is_telemetry || is_claudes) && !chosen.contains_key(name) {
            view.note_missed_variable(name, value);
        }
    }
}
