//! Which values are plainly harmless, and what stands in for each of the others.
//!
//! A pattern for secrets fails open when it misses, so this looks for the opposite.

use std::net::IpAddr;

use pinfold_policy::secrets::{holds_secret, looks_like_credential, may_be_secret};

/// Every stand-in has this in it.
pub(super) const MARK: &str = "pinfold-stand-in";

/// Applications often refuse a key that has fewer than 32 characters.
pub(super) const STAND_IN: &str = "pinfold-stand-in-for-a-hidden-value";

const COMMON_WORDS: &str = "all auto always ci debug default dev development disable disabled enable \
    enabled error false fatal http https info json local never no none null off on prod production silent \
    stage staging test testing text trace true utc utf-8 utf8 verbose warn warning yes";

/// A variable whose name ends in one of these chooses among known things.
const CHOICES: &str = "CONNECTION DIALECT DRIVER ENV ENVIRONMENT FORMAT LANG LANGUAGE LEVEL LOCALE LOG \
    MODE MODEL REGION STAGE TIMEZONE TZ VERSION";

/// A day in milliseconds has this many digits.
const LONGEST_NUMBER: usize = 8;
const LONGEST_WORD: usize = 20;

fn is_in(words: &str, word: &str) -> bool {
    words.split_ascii_whitespace().any(|known| known.eq_ignore_ascii_case(word))
}

/// What a session sees for the variable `name`, or `None` if that is the value itself.
pub(super) fn stand_in(name: &str, value: &str) -> Option<String> {
    let last_part = name.rsplit('_').next().unwrap_or_default();
    let is_reference = |name: &str| {
        !name.is_empty() && name.chars().all(|it| it.is_ascii_uppercase() || it == '_')
    };
    let reference = value.strip_prefix('$').map(|name| name.trim_matches(['{', '}']));
    if value.is_empty() || is_in("true false", value) || reference.is_some_and(is_reference) {
        return None;
    }
    if let Some((scheme, rest)) = value.split_once("://").filter(|(scheme, _)| is_scheme(scheme)) {
        return Some(address_stand_in(scheme, rest)).filter(|shown| shown != value);
    }
    let is_secret = is_secret_name(name) && !is_in("PORT TOKENS TTL TIMEOUT", last_part);
    let is_choice = is_in(CHOICES, last_part)
        && value.len() <= 2 * LONGEST_WORD
        && value.chars().all(|it| it.is_ascii_alphanumeric() || "-_./:=,[]".contains(it))
        && !holds_secret(value);
    let is_plain = is_number(value)
        || is_in(COMMON_WORDS, value)
        || is_local(value)
        || is_choice
        || is_plain_path(value);
    (is_secret || !is_plain).then(|| STAND_IN.into())
}

pub(super) fn is_secret_name(name: &str) -> bool {
    may_be_secret(name, "")
        || name.split(['_', '-']).any(|part| is_in("CODE OTP PASSWD PIN PW SALT SEED", part))
}

fn is_scheme(text: &str) -> bool {
    text.len() <= LONGEST_WORD
        && text.chars().all(|it| it.is_ascii_alphanumeric() || "+:".contains(it))
}

fn is_number(text: &str) -> bool {
    text.len() <= LONGEST_NUMBER && text.parse::<f64>().is_ok()
}

/// It keeps the form of an address, so that a program which checks that still starts.
fn address_stand_in(scheme: &str, rest: &str) -> String {
    // A password may hold a slash, so the last `@` ends the login.
    let (login, rest) = rest.rsplit_once('@').map_or(("", rest), |(_, rest)| ("pinfold:", rest));
    let login = if login.is_empty() { String::new() } else { format!("{login}{MARK}@") };
    let (host, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    let is_here = is_local(host) || (host.is_empty() && is_plain_path(path));
    if !is_here {
        return format!("{scheme}://{login}{MARK}.invalid");
    }
    let is_plain =
        !holds_secret(path) && !looks_like_credential(path) && has_only_plain_words(path);
    let path = if is_plain { path.into() } else { format!("/{MARK}") };
    format!("{scheme}://{login}{host}{path}")
}

/// Whether it is this machine, with or without a port.
fn is_local(address: &str) -> bool {
    let is_this_machine = |host: &str| {
        let ip = host.trim_matches(['[', ']']).parse::<IpAddr>();
        is_in("localhost host.docker.internal", host)
            || host.strip_suffix(".localhost").is_some_and(has_only_plain_words)
            || ip.is_ok_and(|ip| ip.is_loopback() || ip.is_unspecified())
    };
    let is_port = |port: &str| {
        port.parse::<u16>().is_ok() || port.starts_with('$') && has_only_plain_words(port)
    };
    is_this_machine(address)
        || address
            .rsplit_once(':')
            .is_some_and(|(host, port)| (host.is_empty() || is_this_machine(host)) && is_port(port))
}

fn is_plain_path(text: &str) -> bool {
    let starts =
        ["/", "./", "../", "~/", "file:", "sqlite:", "$PWD", "${PWD}", "$HOME", "$PATH", "$(pwd)"];
    (text == "." || starts.iter().any(|start| text.starts_with(start)))
        && has_only_plain_words(text)
}

/// Whether each run of letters and digits reads as a word or a small number, and not as a key.
pub(super) fn has_only_plain_words(text: &str) -> bool {
    text.split(|it: char| !it.is_alphanumeric()).all(|run| {
        let word = run.trim_end_matches(|it: char| it.is_ascii_digit());
        let capitals = word.chars().skip(1).filter(|it| it.is_uppercase()).count();
        let has_a_words_case = capitals <= 1 || !word.contains(char::is_lowercase);
        let most_digits = if word.is_empty() { 5 } else { 2 };
        word.chars().all(char::is_alphabetic)
            && word.chars().count() <= LONGEST_WORD
            && run.len() - word.len() <= most_digits
            && has_a_words_case
    })
}

/// People keep old keys and passwords in comments.
pub(super) fn is_plain_comment(text: &str) -> bool {
    let names_a_secret = text.split(|it: char| !it.is_alphanumeric()).any(is_secret_name);
    let gives_a_value =
        text.contains([':', '=']) || [" is ", " was "].iter().any(|it| text.contains(it));
    let has_an_assignment =
        text.split_whitespace().any(|word| word.trim_matches('=').contains('='));
    let is_suspect = holds_secret(text) || has_an_assignment || (names_a_secret && gives_a_value);
    has_only_plain_words(text) && !is_suspect
}
