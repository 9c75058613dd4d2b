//! What pinfold adds to Claude's command line for an unattended start.

use std::ffi::OsString;

use crate::Object;

/// What lets Claude start with nobody at its terminal. `has_mode` says that the user's settings choose
/// a permission mode.
pub(crate) fn arguments(
    own: &[OsString],
    has_mode: bool,
    settings: &mut Object,
) -> Option<OsString> {
    // The user has asked for that mode, and cannot be asked again.
    settings.insert("skipDangerousModePermissionPrompt".into(), true.into());
    let mut options = own.iter().map(|word| word.to_string_lossy()).take_while(|word| word != "--");
    let is_chosen = options.any(|word| {
        word.starts_with("--permission-mode") || word == "--dangerously-skip-permissions"
    });
    (!has_mode && !is_chosen).then(|| "--permission-mode=auto".into())
}
