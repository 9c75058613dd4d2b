//! Recognising a secret in the content of a file whose format is not known.

use crate::secrets::{has_login, is_opaque};

/// The tokens of well-known services start with these.
const TOKEN_STARTS: [&str; 12] = [
    "AKIA",
    "gho_",
    "ghp_",
    "ghs_",
    "github_pat_",
    "glpat-",
    "npm_",
    "pypi-",
    "rubygems_",
    "sk-",
    "xoxb-",
    "xoxp-",
];

/// A setting whose name ends with one of these holds a secret, whether or not it is a word apart.
const NAME_ENDINGS: [&str; 11] = [
    "accesskey",
    "apikey",
    "authident",
    "authorization",
    "credentials",
    "passphrase",
    "passwd",
    "password",
    "privatekey",
    "secret",
    "token",
];

/// These count only as the last word of a name.
const LAST_WORDS: [&str; 4] = ["auth", "pass", "pat", "pwd"];

/// These values say that there is no secret.
const NO_VALUE: [&str; 6] = ["false", "nil", "no", "none", "null", "true"];

/// Whether a file holds what looks like a secret, by a value's shape or by a setting's name.
pub fn holds_secret(content: &[u8]) -> bool {
    let (text, ..) = encoding_rs::UTF_8.decode(content);
    has_private_key(&text)
        || text.lines().any(line_holds_secret)
        || (text.contains('<') && has_secret_element(&text))
}

pub fn has_private_key(text: &str) -> bool {
    text.contains("PRIVATE KEY-----") || text.contains("PRIVATE KEY BLOCK-----")
}

pub fn line_holds_secret(line: &str) -> bool {
    let mut rest = line;
    while let Some(start) = rest.find(is_name_character) {
        rest = &rest[start..];
        let (name, after) =
            rest.split_at(rest.find(|c| !is_name_character(c)).unwrap_or(rest.len()));
        if is_token(name)
            || value_after(name, after, line).is_some_and(|value| is_secret(name, value))
        {
            return true;
        }
        rest = after;
    }
    line.contains('@') && has_login(line)
}

/// An XML element's text may be on another line than its tag.
fn has_secret_element(text: &str) -> bool {
    let mut elements = text.split('<').filter_map(|element| element.split_once('>'));
    elements.any(|(tag, value)| tag.chars().all(is_name_character) && is_secret(tag, value.trim()))
}

fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-' | '.')
}

fn is_token(word: &str) -> bool {
    word.len() >= 20
        && TOKEN_STARTS.iter().any(|start| word.starts_with(start))
        && word.split(['_', '-', '.']).any(is_opaque)
}

/// The value, if `name` and what comes `after` it in `line` are a setting.
fn value_after<'a>(name: &str, after: &'a str, line: &str) -> Option<&'a str> {
    let unquoted = after.strip_prefix(['"', '\'']).unwrap_or(after);
    let next = unquoted.trim_start();
    // NuGet writes `key="Password" value="..."`.
    let assigned = next.strip_prefix(['=', ':']).or_else(|| next.strip_prefix("value="));
    // Gradle, Yarn, fish, csh and `.netrc` put only a space before the value.
    let is_spaced = || {
        let start = line.trim_start();
        next.starts_with(['"', '\''])
            || ["set ", "setenv ", "machine "].iter().any(|word| start.starts_with(word))
            || (name == "password" && start.starts_with(name) && !next.contains(' '))
    };
    let spaced = || (next.len() < unquoted.len() && is_spaced()).then_some(next);
    Some(assigned.or_else(spaced)?.trim_start_matches([' ', '\t', '>', '"', '\'']))
}

fn is_secret(name: &str, value: &str) -> bool {
    let word = value.split([' ', '\t', '"', '\'', ',', ';']).next().unwrap_or_default();
    // A reference to a variable, or the start of a table, is no secret.
    let is_reference = word.starts_with('$') || word.starts_with("{{") || matches!(word, "{" | "[");
    let is_literal = word.contains(char::is_alphanumeric)
        && !is_reference
        && !NO_VALUE.iter().any(|none| word.eq_ignore_ascii_case(none));
    is_literal && is_secret_name(name)
}

pub fn is_secret_name(name: &str) -> bool {
    let last_word = name.rsplit(['_', '-', '.']).next().unwrap_or_default();
    let mut joined = name.to_ascii_lowercase();
    joined.retain(|character| character.is_ascii_alphabetic());
    // Bundler names a login for its host, with two underscores for each dot.
    let is_bundler_host = name.starts_with("BUNDLE_")
        && name.contains("__")
        && !["BUNDLE_BUILD__", "BUNDLE_GEM__", "BUNDLE_LOCAL__", "BUNDLE_MIRROR__"]
            .iter()
            .any(|start| name.starts_with(start));
    NAME_ENDINGS.iter().any(|ending| joined.ends_with(ending))
        || joined.contains("secretkey")
        || last_word == "KEY"
        || (name != "PWD" && LAST_WORDS.iter().any(|word| last_word.eq_ignore_ascii_case(word)))
        || is_bundler_host
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::holds_secret;

    #[test]
    fn the_logins_of_package_managers_are_found() {
        for text in [
            "<server><password>hunter</password></server>",
            "<passphrase>\n  {COQLCE6DU6GtcS5P=}\n</passphrase>",
            r#"<add key="ClearTextPassword" value="hunter" />"#,
            "repoPassword=hunter",
            "credentials { password 'hunter' }",
            "npmRegistries:\n  //example.com:\n    npmAuthToken: hunter",
            r#""//example.com/:_authToken" "hunter""#,
            r#"BUNDLE_GEMS__EXAMPLE__COM: "me:hunter""#,
            ":rubygems_api_key: hunter",
            r#"{"auth":"hunter"}"#,
            "machine example.com login me password hunter",
            "export PAY_KEY=hunter",
            "set -gx DB_PASS hunter",
            "url = https://me:hunter@example.com/",
            "# was ghp_a1b2c3d4e5f6a7b8c9d0e1",
            "-----BEGIN OPENSSH PRIVATE KEY-----",
        ] {
            assert!(holds_secret(text.as_bytes()), "{text}");
            let wide = format!("\u{feff}{text}");
            let wide: Vec<u8> = wide.encode_utf16().flat_map(u16::to_le_bytes).collect();
            assert!(holds_secret(&wide), "{text}");
        }
    }

    #[test]
    fn ordinary_text_is_not_taken_for_a_secret() {
        for text in [
            "<password>${env.REPO_PASSWORD}</password><password></password>",
            "org.gradle.jvmargs=-Xmx2g",
            r#"{"max_tokens": 5, "tokenizer": "plain", "token": null, "password": ""}"#,
            r#"BUNDLE_BUILD__NOKOGIRI: "--use-system-libraries""#,
            "Never share your password with anyone.",
            "url = ssh://git@example.com/a.git",
            "sha1 = a1b2c3d4e5f6a7b8c9d0e1a1b2c3d4e5f6a7b8c9",
            "export VIRTUAL_ENV=/home/ada/env",
        ] {
            assert!(!holds_secret(text.as_bytes()), "{text}");
        }
    }

    proptest! {
        #[test]
        fn no_text_causes_a_panic(text in "([a-z\"'<>=: @/\n\u{e9}]|token|://){0,30}") {
            holds_secret(text.as_bytes());
        }
    }
}
