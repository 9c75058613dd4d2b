//! What Claude keeps in macOS's keychain.
//!
//! Claude stores it with `security`, so that program, and no other, reads it without a question.

use std::ffi::OsString;
use std::path::Path;

use pinfold_policy::Caller;
use sha2::{Digest, Sha256};

/// The endings of the items' names.
pub(crate) const LOGIN: &str = "-credentials";
pub(crate) const CONSOLE_KEY: &str = "";

/// The command that prints an item. `None` where there is no keychain.
pub(crate) fn command(ending: &str, caller: &Caller) -> Option<Vec<OsString>> {
    if !cfg!(target_os = "macos") {
        return None;
    }
    let user = caller.variable("USER").map(|name| name.to_string_lossy().into_owned());
    let account = account(user.or(caller.account.name.clone()).unwrap_or_default()).into();
    let service = service(ending, caller.variable("CLAUDE_CONFIG_DIR").map(Path::new));
    let words = ["/usr/bin/security", "find-generic-password", "-w", "-s", &service, "-a"];
    Some(words.into_iter().map(OsString::from).chain([account]).collect())
}

/// Claude files its items under the user's name only if that is plain.
fn account(user: String) -> String {
    let is_plain = user.bytes().all(|it| it.is_ascii_alphanumeric() || b"._-".contains(&it));
    if is_plain && !user.is_empty() { user } else { "claude-code-user".into() }
}

/// Each directory of settings has items of its own.
fn service(ending: &str, directory: Option<&Path>) -> String {
    let digest =
        directory.map(|path| hex::encode(Sha256::digest(path.as_os_str().as_encoded_bytes())));
    let tail = digest.map(|digest| format!("-{}", &digest[..8])).unwrap_or_default();
    format!("Claude Code{ending}{tail}")
}

/// `security` prints in hexadecimal whatever is not all printable ASCII.
pub(crate) fn decode(printed: &[u8]) -> Vec<u8> {
    hex::decode(printed).unwrap_or_else(|_| printed.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_item_is_named_for_the_directory_of_settings() {
        assert_eq!(service(LOGIN, None), "Claude Code-credentials");
        assert_eq!(service(CONSOLE_KEY, Some(Path::new("abc"))), "Claude Code-ba7816bf");
    }

    #[test]
    fn only_a_plain_name_is_the_account() {
        let accounts = ["a.b-c_1", "a@example.com", ""].map(|user| account(user.into()));
        assert_eq!(accounts, ["a.b-c_1", "claude-code-user", "claude-code-user"]);
    }

    #[test]
    fn hexadecimal_is_decoded_and_text_is_not() {
        assert_eq!(decode(b"7b22c3a9227d"), "{\"é\"}".as_bytes());
        for text in ["{\"a\":1}", "sk-ant-api03", "abc"] {
            assert_eq!(decode(text.as_bytes()), text.as_bytes());
        }
    }
}
