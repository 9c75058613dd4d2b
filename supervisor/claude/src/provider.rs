//! Refusing a provider or an identity that the user chose, and that the session would not use.
//!
//! Claude would fall back to Anthropic's API, and send the project to another company or account.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::Path;

use pinfold_policy::{Caller, Refusal, Variables, View, printable};
use serde_json::Value;

use crate::{Object, object};

const SWITCH: &str = "CLAUDE_CODE_USE_";

/// Every other switch is taken for a provider, so that one which is added to Claude later is refused.
const NOT_PROVIDERS: [&str; 4] =
    ["CCR_V2", "COWORK_PLUGINS", "NATIVE_FILE_SEARCH", "POWERSHELL_TOOL"];

/// Any value of these names an identity or an endpoint that the broker does not know.
const NAMING: [&str; 3] =
    ["ANTHROPIC_FEDERATION_RULE_ID", "ANTHROPIC_PROFILE", "ANTHROPIC_UNIX_SOCKET"];

/// Some settings, whose `env` wins over the environment and over the settings before them.
pub(crate) struct Source {
    /// This is what a message calls them.
    pub(crate) name: String,
    pub(crate) settings: Object,
    /// Only settings that no session or repository could have written can take a choice back.
    pub(crate) is_trusted: bool,
}

/// A choice is allowed if the session's own `variables` make it too, as a profile for it does.
pub(crate) fn check_variables(
    caller: &Caller,
    sources: &[Source],
    variables: &Variables,
) -> Result<(), Refusal> {
    let mut chosen = BTreeMap::new();
    for (name, value) in &caller.variables {
        let name = name.to_string_lossy();
        if is_choice(&name, &value.to_string_lossy()) {
            chosen.insert(name.into_owned(), "your environment");
        }
    }
    for source in sources {
        for (name, value) in
            source.settings.get("env").and_then(Value::as_object).into_iter().flatten()
        {
            let value = value.as_str().map_or_else(|| value.to_string(), String::from);
            if is_choice(name, &value) {
                chosen.insert(name.clone(), &source.name);
            } else if source.is_trusted {
                chosen.remove(name);
            }
        }
    }
    let is_kept = |name: &str| {
        variables.get(OsStr::new(name)).is_some_and(|it| is_choice(name, &it.to_string_lossy()))
    };
    let Some((name, place)) = chosen.into_iter().find(|(name, _)| !is_kept(name)) else {
        return Ok(());
    };
    Err(Refusal::new(
        format!(
            "{:.100} is set in {place}, and this profile does not broker that provider",
            printable(&name)
        ),
        "unset it, or use a profile that sets it, as in pinfold's docs/logins.md",
    ))
}

/// Claude prefers the active profile of Anthropic's SDK to its own login, unless that profile is a
/// plain login too. A key or another provider wins over both.
pub(crate) fn check_active_profile(view: &View<'_>, variables: &Variables) -> Result<(), Refusal> {
    let View { caller, fs_cache, .. } = view;
    if variables
        .iter()
        .any(|(name, value)| is_choice(&name.to_string_lossy(), &value.to_string_lossy()))
    {
        return Ok(());
    }
    let usual = || caller.directory_for("XDG_CONFIG_HOME", ".config").join("anthropic");
    let directory = caller.path_variable("ANTHROPIC_CONFIG_DIR").map_or_else(usual, Path::to_owned);
    let active = fs_cache.read(&directory.join("active_config")).unwrap_or_default();
    let active = String::from_utf8_lossy(active.trim_ascii());
    let name = if active.is_empty() { "default" } else { &active };
    let path = directory.join("configs").join(format!("{name}.json"));
    let profile = Value::from(object(&fs_cache.read(&path).unwrap_or_default()));
    if profile["authentication"]["type"].as_str().is_none_or(|kind| kind == "user_oauth") {
        return Ok(());
    }
    Err(Refusal::new(
        format!(
            "Claude logs in as {} says, and pinfold does not broker that identity",
            caller.show(&path)
        ),
        "set ANTHROPIC_API_KEY or CLAUDE_CODE_OAUTH_TOKEN, which Claude prefers",
    ))
}

fn is_choice(name: &str, value: &str) -> bool {
    let word = value.trim().to_ascii_lowercase();
    match name.strip_prefix(SWITCH) {
        Some(rest) if NOT_PROVIDERS.contains(&rest) => false,
        Some(_) => !["", "0", "false", "no", "off"].contains(&&*word),
        None => NAMING.contains(&name) && !word.is_empty(),
    }
}
