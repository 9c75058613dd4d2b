//! A subscription login, which Claude keeps in `.credentials.json`.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

pub const STAND_IN: &str = "sk-ant-oat01-pinfold-stand-in-for-a-login";

/// With these, Claude renews its login if that is due or the server rejects it, calls no model, and
/// runs nothing of the user's. It exits with 0 even if it fails, and must not be killed midway.
pub const RENEW: [&str; 8] = [
    "-p",
    "/usage",
    "--setting-sources",
    "",
    "--strict-mcp-config",
    "--no-session-persistence",
    "--tools",
    "",
];

/// With any of these set, Claude would not use its login.
pub const RIVAL_VARIABLES: [&str; 3] =
    ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"];

/// Claude renews within five minutes of the end, so it agrees that this is due.
const MARGIN: Duration = Duration::from_secs(4 * 60);

/// The year 2100, in milliseconds: Claude inside must never try to renew.
const FAR_OFF: u64 = 4_102_444_800_000;

pub struct Login {
    pub token: String,
    plan: Value,
}

impl Login {
    pub fn parse(file: &[u8]) -> Option<Self> {
        let plan = crate::object(file).remove("claudeAiOauth")?;
        let token = plan["accessToken"].as_str().filter(|token| !token.is_empty())?.into();
        Some(Self { token, plan })
    }

    pub fn is_due(&self) -> bool {
        is_due(&self.plan["expiresAt"])
    }

    /// The file for a session. It keeps the real plan, which decides the default model.
    pub(crate) fn stand_in(&self) -> Vec<u8> {
        let login = json!({
            "accessToken": STAND_IN,
            "refreshToken": null,
            "expiresAt": FAR_OFF,
            "scopes": self.plan["scopes"],
            "subscriptionType": self.plan["subscriptionType"],
            "rateLimitTier": self.plan["rateLimitTier"],
        });
        json!({ "claudeAiOauth": login }).to_string().into()
    }
}

/// `end` is when a token expires, in milliseconds.
pub(crate) fn is_due(end: &Value) -> bool {
    let end = end.as_u64().and_then(|ms| UNIX_EPOCH.checked_add(Duration::from_millis(ms)));
    end.is_some_and(|end| end < SystemTime::now() + MARGIN)
}
