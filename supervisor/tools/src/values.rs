//! The secrets, URLs and variables within one setting's value.

use pinfold_policy::network::HostRule;
use pinfold_policy::registries::WITHHELD;
use pinfold_policy::secret_files::{has_private_key, is_secret_name, line_holds_secret};
use pinfold_policy::secrets::{holds_secret, is_opaque, without_logins};
use url::Url;

/// Whether a value says only yes or no, whatever its name.
pub(crate) fn is_a_switch(value: &str) -> bool {
    ["", "0", "1", "true", "false", "yes", "no", "on", "off"]
        .iter()
        .any(|word| value.trim().eq_ignore_ascii_case(word))
}

/// Whether `value`, whose URLs have been cleaned, may still hold a secret.
pub(crate) fn may_hold_a_secret(value: &str) -> bool {
    let words: Vec<&str> = value.split_whitespace().collect();
    let is_an_option_with_one = |pair: &[&str]| {
        pair[0].starts_with("--") && is_secret_name(pair[0]) && !pair[1].starts_with('-')
    };
    has_private_key(value)
        || value.lines().any(line_holds_secret)
        || ["Bearer ", "Basic "].iter().any(|scheme| value.contains(scheme))
        || words.windows(2).any(is_an_option_with_one)
        || words.iter().any(|word| is_random(word))
}

/// A path or a host's name may well hold a hash.
pub(crate) fn is_random(word: &str) -> bool {
    let word = word.trim_matches(['"', '\'']);
    let is_a_path = word.starts_with(['/', '~', '.', '$'])
        || ["=/", ",/", "-I/", "-L/", "://"].iter().any(|start| word.contains(start));
    let is_a_host = word.contains('.') && !word.contains(|c: char| c.is_ascii_uppercase());
    !is_a_path && !is_a_host && word.split(|c: char| !c.is_ascii_alphanumeric()).any(is_opaque)
}

/// Returns `value` with no login in any URL. A URL that has a token elsewhere is withheld.
pub(crate) fn with_clean_urls(value: &str) -> String {
    let mut clean = String::new();
    for word in value.split_inclusive(char::is_whitespace) {
        let word = without_logins(word);
        let Some(start) = start_of_url(&word) else {
            clean.push_str(&word);
            continue;
        };
        let end = word.trim_end().trim_end_matches(['"', '\'', ')', ',', ';']).len().max(start);
        let url = &word[start..end];
        // A password with a slash in it makes no URL, and so is not found as a login.
        let is_malformed = url.contains('@') && Url::parse(url).is_err();
        let path = url.splitn(4, '/').nth(3).unwrap_or_default();
        let is_secret = is_malformed || holds_secret(&format!("url/{path}"));
        clean.extend([&word[..start], if is_secret { WITHHELD } else { url }, &word[end..]]);
    }
    clean
}

/// A scheme such as `sparse+https` is taken to start at its last part.
fn start_of_url(word: &str) -> Option<usize> {
    let (before, _) = word.split_once("://")?;
    Some(before.trim_end_matches(|c: char| c.is_ascii_alphabetic()).len())
}

/// The URLs in a registry's setting. Go separates them with commas and bars, and other tools with blanks.
pub(crate) fn urls(value: &str) -> Vec<&str> {
    let mut found = Vec::new();
    for mut rest in value.split_whitespace() {
        while let Some(start) = start_of_url(rest) {
            rest = &rest[start..];
            // A password may hold either separator.
            let authority = rest.find("://").map_or(0, |at| at + 3);
            let login = rest[authority..].split('/').next().and_then(|part| part.rfind('@'));
            let host = authority + login.unwrap_or(0);
            let end = rest[host..].find([',', '|', '"', '\'']).map_or(rest.len(), |at| host + at);
            found.push(&rest[..end]);
            rest = &rest[end..];
        }
    }
    found
}

pub(crate) fn web_url(text: &str) -> Option<Url> {
    let url = Url::parse(urls(text).first()?).ok()?;
    matches!(url.scheme(), "http" | "https").then_some(url)
}

/// `Url` would drop a port of 443, and the rule would then allow port 80 too.
pub(crate) fn rule_for(url: &str) -> Option<HostRule> {
    let (scheme, rest) = url.split_once("://")?;
    format!("{scheme}://{}", rest.split(['/', '?', '#']).next()?).parse().ok()
}

/// Replaces each `${NAME}` for which `lookup` has a value. It also reads npm's `${NAME?}`, Yarn's
/// `${NAME:-DEFAULT}` and Maven's `${env.NAME}`.
pub(crate) fn expand(text: &str, lookup: impl Fn(&str) -> Option<String>) -> String {
    let mut expanded = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("${")
        && let Some((inner, after)) = after.split_once('}')
    {
        let inner_name = inner.strip_prefix("env.").unwrap_or(inner);
        let (name, default) = match inner_name.split_once('-') {
            Some((name, default)) => (name.trim_end_matches(':'), Some(default)),
            None => {
                inner_name.strip_suffix('?').map_or((inner_name, None), |name| (name, Some("")))
            }
        };
        let value = lookup(name).or(default.map(String::from));
        expanded.extend([before, &value.unwrap_or_else(|| format!("${{{inner}}}"))]);
        rest = after;
    }
    expanded + rest
}

pub(crate) fn unquoted(value: &str) -> &str {
    let within = |quote: char| value.strip_prefix(quote)?.strip_suffix(quote);
    within('"').or_else(|| within('\'')).unwrap_or(value)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_url_loses_its_login_or_leads_nowhere() {
        for (value, expected) in [
            ("private=https://me:x@example.com/a", "private=https://example.com/a"),
            (
                "https://a:b,c@example.com,https://d@example.org|direct",
                "https://example.com,https://example.org|direct",
            ),
            ("'sparse+https://example.com/?token=x' b", &format!("'sparse+{WITHHELD}' b")),
            ("https://example.com/a1b2c3d4e5f6a7b8c9d0e1/", WITHHELD),
            ("https://me:a/b@example.com/", WITHHELD),
            (
                "https://a1b2c3d4e5f6a7b8c9d0e1.example.com/",
                "https://a1b2c3d4e5f6a7b8c9d0e1.example.com/",
            ),
        ] {
            assert_eq!(with_clean_urls(value), expected);
        }
    }

    #[test]
    fn each_url_of_a_list_is_found() {
        let found = urls(
            "https://a:b,c@example.com/x,http://example.org|direct n=\"git+https://example.net\"",
        );
        assert_eq!(
            found,
            ["https://a:b,c@example.com/x", "http://example.org", "https://example.net"]
        );
    }

    #[test]
    fn flags_are_no_secret_unless_they_carry_one() {
        for value in [
            "tokenizers=debug,key_store=info",
            "-L/nix/store/a1b2c3d4e5f6a7b8c9d0e1/lib",
            "-tags=private",
        ] {
            assert!(!may_hold_a_secret(value), "{value}");
        }
        for value in ["-Dhttp.proxyPassword=x", "upload --token x", "-X a1b2c3d4e5f6a7b8c9d0e1"] {
            assert!(may_hold_a_secret(value), "{value}");
        }
    }

    #[test]
    fn each_tools_variables_are_expanded() {
        let lookup = |name: &str| (name == "A").then(|| "1".to_owned());
        assert_eq!(
            expand("${A} ${env.A} ${B:-2} ${A-2} ${B?} ${B} ${", lookup),
            "1 1 2 1  ${B} ${"
        );
    }

    proptest! {
        #[test]
        fn no_value_causes_a_panic(value in "([a\"'@:/,|)} \u{e9}\u{a0}-]|://|\\$\\{){0,16}") {
            may_hold_a_secret(&with_clean_urls(&expand(&value, |_| None)));
            for url in urls(&value) {
                rule_for(url);
            }
        }
    }
}
