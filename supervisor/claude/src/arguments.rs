//! What pinfold adds to Claude's command line.

use std::ffi::OsString;

use serde_json::Value;

use crate::{Object, edit, merge};

/// The caller's `arguments`, with Claude's own sandbox switched off. It cannot nest in ours, and a
/// project that turned it on would make every command fail. The `added` settings hold unless the
/// caller's own say otherwise.
pub(crate) fn confined_arguments(mut arguments: Vec<OsString>, added: &Object) -> Vec<OsString> {
    let switched_off = |own: Object| {
        let mut settings = added.clone();
        merge(&mut settings, own);
        edit(&mut settings, "sandbox", |sandbox| sandbox.insert("enabled".into(), false.into()));
        Value::from(settings).to_string()
    };
    // Claude takes only the last `--settings`, so the caller's own is changed too.
    let mut is_value = false;
    for argument in arguments.iter_mut().take_while(|argument| *argument != "--") {
        let text = argument.to_string_lossy().into_owned();
        let json = if is_value { Some(text.as_str()) } else { text.strip_prefix("--settings=") };
        if let Some(settings) = json.and_then(|json| serde_json::from_str(json).ok()) {
            let flag = if is_value { "" } else { "--settings=" };
            *argument = format!("{flag}{}", switched_off(settings)).into();
        }
        is_value = text == "--settings";
    }
    [vec!["--settings".into(), switched_off(Object::new()).into()], arguments].concat()
}

/// What lets Claude start with nobody at its terminal. `has_mode` says that the user's settings choose
/// a permission mode.
pub(crate) fn unattended_arguments(
    own: &[OsString],
    has_mode: bool,
    settings: &mut Object,
) -> Option<OsString> {
    // The user has asked for that mode, and cannot be asked again.
    settings.insert("skipDangerousModePermissionPrompt".into(), true.into());
    let mut options = own.iter().map(|word| word.to_string_lossy()).take_while(|word| word != "--");
    let is_chosen = options.any(|word| {
        word.starts_with("--permission-mode")
            || word == "--dangerously-skip-permissions"
            || (word.contains('{') && word.contains("\"defaultMode\""))
    });
    (!has_mode && !is_chosen).then(|| "--permission-mode=auto".into())
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_callers_own_settings_keep_their_keys() {
        let given =
            ["--settings", r#"{"model":"m","sandbox":{"enabled":true}}"#, "--", "--settings={}"];
        let arguments =
            super::confined_arguments(given.map(Into::into).into(), &Default::default());
        assert_eq!(arguments[3], r#"{"model":"m","sandbox":{"enabled":false}}"#);
        assert_eq!(arguments[5], "--settings={}");
    }
}
