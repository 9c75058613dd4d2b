//! Recognising secrets in configuration that is about to be copied into a session.

const CREDENTIAL_WORDS: [&str; 9] = [
    "TOKEN",
    "SECRET",
    "KEY",
    "PASSWORD",
    "CREDENTIAL",
    "PRIVATE",
    "WALLET",
    "MNEMONIC",
    "DATABASE_URL",
];

/// These are too short to look for inside other words.
const SHORT_WORDS: [&str; 7] = ["AUTH", "AUTHORIZATION", "COOKIE", "HEADERS", "PASS", "PAT", "PWD"];

/// A run of this many letters and digits, with both, is no word.
const OPAQUE: usize = 20;

/// Whether a variable with this name is kept out of a session.
pub fn looks_like_credential(name: &str) -> bool {
    let name = name.to_ascii_uppercase().replace('-', "_");
    CREDENTIAL_WORDS.iter().any(|word| name.contains(word))
}

/// Whether a setting may hold a secret, by its name or by its value. It errs towards yes.
pub fn may_be_secret(name: &str, value: &str) -> bool {
    let is_short_word = |part: &str| SHORT_WORDS.iter().any(|word| part.eq_ignore_ascii_case(word));
    looks_like_credential(name) || name.split(['_', '-']).any(is_short_word) || holds_secret(value)
}

/// Whether `text` has something like `https://a:b@host`, `?token=abc`, `X-Api-Key: abc`, `Bearer abc`, or a long random word.
pub fn holds_secret(text: &str) -> bool {
    let is_named = |part: &str| {
        let pair = part.split_once('=').or_else(|| part.split_once(": "));
        pair.is_some_and(|(name, _)| !name.contains('/') && looks_like_credential(name))
    };
    has_login(text)
        || ["Bearer ", "Basic "].iter().any(|scheme| text.contains(scheme))
        || text.split(['?', '&', ';']).any(is_named)
        // A path may well hold a hash.
        || (!text.starts_with('/') && text.split(|c: char| !c.is_ascii_alphanumeric()).any(is_opaque))
}

/// Whether a run of letters and digits looks random.
pub fn is_opaque(run: &str) -> bool {
    run.len() >= OPAQUE
        && run.contains(|c: char| c.is_ascii_digit())
        && run.contains(char::is_alphabetic)
}

/// Whether `text` has a URL with a password, or a web URL with a user, which is often a token.
pub fn has_login(text: &str) -> bool {
    without_logins(text) != text
}

/// Returns `text` without what [`has_login`] looks for.
pub fn without_logins(text: &str) -> String {
    let mut parts = text.split("://");
    let mut kept = String::from(parts.next().unwrap_or_default());
    for part in parts {
        let authority = part.split(['/', ' ']).next().unwrap_or_default();
        let login = authority.rsplit_once('@').map(|(login, _)| login);
        let login = login.filter(|login| login.contains(':') || !kept.ends_with("ssh"));
        kept.push_str("://");
        kept.push_str(&part[login.map_or(0, |login| login.len() + 1)..]);
    }
    kept
}

/// Returns only the certificates, since such a file sometimes holds a private key too.
pub fn certificates(pem: &[u8]) -> String {
    const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
    const END: &str = "-----END CERTIFICATE-----";
    let text = String::from_utf8_lossy(pem);
    let bodies = text.split(BEGIN).skip(1).filter_map(|rest| rest.split_once(END));
    bodies.flat_map(|(body, _)| [BEGIN, body, END, "\n"]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn these_are_taken_for_secrets_and_those_are_not() {
        for (name, value, expected) in [
            ("GITHUB_PAT", "x", true),
            ("DB_PASS", "x", true),
            ("", "X-Api-Key: x", true),
            ("", r#"{"Authorization":"Bearer x"}"#, true),
            ("", "https://example.com/simple?token=x", true),
            ("", "https://example.com/a1b2c3d4e5f6a7b8c9d0e1/mcp", true),
            ("", "postgres://me:x@example.com", true),
            ("PATH", "/nix/store/a1b2c3d4e5f6a7b8c9d0e1-node/bin", false),
            ("AUTHOR", "ssh://git@example.com/keys.git", false),
            ("", "https://example.com/private/simple?page=2", false),
        ] {
            assert_eq!(may_be_secret(name, value), expected, "{name} {value}");
        }
    }
}
