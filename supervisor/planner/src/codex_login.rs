//! Codex's ChatGPT login, which it keeps in `auth.json`. Only the real Codex renews it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use pinfold_agent::{Login, Token};
use pinfold_policy::{Caller, FsCache, Origin, Variables, View};
use serde_json::{Value, json};

const ORIGIN: Origin = Origin::Automatic("a stand-in for your Codex login");

/// With one of these, the user means a key or a gateway, which must never see the login.
const RIVAL_VARIABLES: [&str; 2] = ["CODEX_API_KEY", "OPENAI_BASE_URL"];

/// With these, Codex renews a login that is due, and calls no model.
const RENEW: [&str; 2] = ["debug", "models"];

/// Codex renews within five minutes of the end, so it agrees that this is due.
const MARGIN: Duration = Duration::from_secs(4 * 60);

/// The year 2100: Codex inside must never try to renew.
const FAR_OFF: u64 = 4_102_444_800;

/// The claim that has the account and its plan, which decide what Codex offers.
const ACCOUNT: &str = "https://api.openai.com/auth";

/// The login's file and its tokens, if Codex would use one.
pub(crate) fn find(caller: &Caller, fs_cache: &FsCache<'_>) -> Option<(PathBuf, Value)> {
    if RIVAL_VARIABLES.iter().any(|name| caller.variable(name).is_some()) {
        return None;
    }
    let file = caller.directory_for("CODEX_HOME", ".codex").join("auth.json");
    let bytes = fs_cache.read(&file).ok().filter(|bytes| token(bytes).is_some())?;
    Some((file, serde_json::from_slice::<Value>(&bytes).ok()?["tokens"].take()))
}

/// Shows a stand-in for the login, if there is one.
pub(crate) fn show(view: &mut View<'_>) -> Option<Login> {
    let (file, tokens) = find(view.caller, view.fs_cache)?;
    if view.is_suspect(&file) {
        let name = view.caller.show(&file);
        view.add_notice(format!("the login in {name} is not used, since a session could write it\n  keep CODEX_HOME outside the project"));
        return None;
    }
    let real = tokens["id_token"].as_str().and_then(claims).unwrap_or_default();
    let shown = json!({ "exp": FAR_OFF, "email": real["email"], ACCOUNT: real[ACCOUNT] });
    let [header, shown] =
        [json!({ "alg": "none" }), shown].map(|it| BASE64_URL_SAFE_NO_PAD.encode(it.to_string()));
    let stand_in = format!("{header}.{shown}.pinfold-stand-in-for-a-login");
    let inside = json!({
        "auth_mode": "chatgpt",
        "last_refresh": "2100-01-01T00:00:00Z",
        "tokens": {
            "id_token": stand_in,
            "access_token": stand_in,
            "refresh_token": "",
            "account_id": tokens["account_id"],
        },
    });
    let at = view.caller.home.join(".codex/auth.json");
    view.stand_in(&at, Some(inside.to_string().into()), &file, &ORIGIN);
    Some(Login {
        fix: "codex login",
        file,
        keychain_command: None,
        parse: Arc::new(token),
        renewal_arguments: RENEW.map(Into::into).into(),
        renewal_variables: Variables::new(),
        stand_in,
    })
}

fn token(file: &[u8]) -> Option<Token> {
    let stored: Value = serde_json::from_slice(file).ok()?;
    let value =
        stored["tokens"]["access_token"].as_str().filter(|_| stored["auth_mode"] != "apikey")?;
    let end = claims(value).and_then(|claims| claims["exp"].as_u64());
    let end = end.and_then(|seconds| UNIX_EPOCH.checked_add(Duration::from_secs(seconds)));
    Some(Token {
        value: value.into(),
        is_due: end.is_some_and(|end| end < SystemTime::now() + MARGIN),
    })
}

fn claims(token: &str) -> Option<Value> {
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?).ok()
}
