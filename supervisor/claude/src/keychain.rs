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
    let account = caller.variable("USER").map(OsString::from);
    let account = account.or(caller.account.name.clone().map(Into::into)).unwrap_or_default();
    let service = service(ending, caller.variable("CLAUDE_CONFIG_DIR").map(Path::new));
    let words = ["/usr/bin/security", "find-generic-password", "-w", "-s", &service, "-a"];
    Some(words.into_iter().map(OsString::from).chain([account]).collect())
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
    fn hexadecimal_is_decoded_and_text_is_not() {
        assert_eq!(decode(b"7b22c3a9227d"), "{\"é\"}".as_bytes());
        for text in ["{\"a\":1}", "sk-ant-api03", "abc"] {
            assert_eq!(decode(text.as_bytes()), text.as_bytes());
        }
    }
}
