//! Which values are plainly harmless, and what stands in for each of the others.
//!
//! A pattern for secrets fails open when it misses, so this looks for the opposite.

use std::net::IpAddr;
use std::ops::Range;

use pinfold_policy::secrets::{holds_secret, looks_like_credential, may_be_secret};

/// Every stand-in has this in it, or one of its two encodings.
pub(super) const MARK: &str = "pinfold-stand-in";
const HEX_MARK: &str = "70696e666f6c642d7374616e642d696e";
const BASE64_MARK: &str = "cGluZm9sZC1zdGFuZC1p";
pub(super) const MARKS: [&str; 3] = [MARK, HEX_MARK, BASE64_MARK];

/// Applications often refuse a key that has fewer than 32 characters.
pub(super) const STAND_IN: &str = "pinfold-stand-in-for-a-hidden-value";

const COMMON_WORDS: &str = "all auto always ci debug default dev development disable disabled enable \
    enabled error false fatal http https info json local never no none null off on prod production silent \
    stage staging test testing text trace true utc utf-8 utf8 verbose warn warning yes";

/// What frameworks' settings choose a database, a cache, a log, a mailer or a signature by.
const COMMON_DRIVERS: &str = "array cookie daily database ES256 file HS256 HS512 log mariadb memcached mysql \
    pgsql phpredis predis redis RS256 s3 single smtp sqlite ssl stack stderr stdout sync tls";

/// A variable whose name ends in one of these chooses among known things.
const CHOICES: &str = "CONNECTION DEBUG DIALECT DRIVER ENV ENVIRONMENT FORMAT LANG LANGUAGE LEVEL LOCALE \
    LOG MODE MODEL MODULE OPTIONS REGION STAGE TIMEZONE TZ VERSION";

/// Under a name that ends in one of these, an amount is no secret, though the name speaks of one.
const MEASURES: &str = "COUNT DAYS EXPIRY IN LENGTH LIFETIME LIMIT MINUTES MS PORT ROUNDS SECONDS SIZE \
    TIMEOUT TOKENS TTL";

/// These name the project's own parts, or options for its tools.
const OF_THE_PROJECT: &str = "APP_NAME DB_NAME FLASK_APP GOFLAGS NODE_PATH PYTHONPATH";

const HOSTS: &str = "HOST HOSTNAME HOSTS";

const UNITS: &str = "% b d g gb h k kb m mb min ms s w y";

/// A day in milliseconds has this many digits.
const LONGEST_NUMBER: usize = 8;
const LONGEST_WORD: usize = 20;

/// A name is read again for each item of its value, so a longer one would make a small file costly.
pub(super) const LONGEST_NAME: usize = 128;

fn is_in(words: &str, word: &str) -> bool {
    words.split_ascii_whitespace().any(|known| known.eq_ignore_ascii_case(word))
}

/// What a session sees for the variable `name`, or `None` if that is the value itself.
pub(super) fn stand_in(name: &str, value: &str) -> Option<String> {
    if name.len() > LONGEST_NAME {
        return (value != STAND_IN).then(|| STAND_IN.into());
    }
    if may_have_run_on(value) {
        return Some(in_the_form_of(value));
    }
    // This comes before camel case is split, so that `dbConnection` does not pass for a harmless choice.
    let last_part = name.rsplit('_').next().unwrap_or_default();
    let name = &with_underscores(name);
    if value.is_empty() || is_in("true false null", value) || has_only_references(name, value) {
        return None;
    }
    if has_a_harmless_default(name, value) {
        return None;
    }
    if is_a_harmless_list(name, value) {
        return None;
    }
    if let Some((scheme, rest)) = value.split_once("://").filter(|(scheme, _)| is_scheme(scheme)) {
        return Some(address_stand_in(scheme, rest)).filter(|shown| shown != value);
    }
    let is_a_measure = name.rsplit('_').next().is_some_and(|part| is_in(MEASURES, part));
    let is_secret = is_secret_name(name) && !(is_a_measure && is_amount(value));
    let is_choice = (is_in(CHOICES, last_part) || is_in(OF_THE_PROJECT, name))
        && value.len() <= 2 * LONGEST_WORD
        && value.chars().all(|it| it.is_ascii_alphanumeric() || "-_./:=,[]*".contains(it))
        && !holds_secret(value)
        && !assigns_a_secret(value);
    let is_plain = is_amount(value)
        || is_in(COMMON_WORDS, value)
        || is_in(COMMON_DRIVERS, value)
        || is_local(value)
        || is_choice
        || (is_in(HOSTS, last_part) && is_a_neighbour(value))
        || is_a_schedule(value)
        || is_plain_path(value);
    let in_its_form = || as_a_key(name, value).unwrap_or_else(|| in_the_form_of(value));
    (is_secret || !is_plain).then(in_its_form).filter(|shown| shown != value)
}

/// A quote or a bracket that is not closed takes the assignments on later lines into the value.
pub(super) fn may_have_run_on(value: &str) -> bool {
    value.split_once(['\n', '\r']).is_some_and(|(_, later)| later.contains('='))
}

/// Whether it has only harmless items between commas, or as the strings of a list in JSON.
fn is_a_harmless_list(name: &str, value: &str) -> bool {
    let is_harmless = |item: &str| stand_in(name, item.trim()).is_none();
    match serde_json::from_str::<Vec<&str>>(value) {
        // These may be a command's arguments or a login, so only a name that speaks of hosts vouches for them.
        Ok(items) => {
            let names_hosts = name.rsplit('_').next().is_some_and(|part| is_in(HOSTS, part));
            items
                .into_iter()
                .all(|item| is_harmless(item) && (names_hosts || stand_in("", item).is_none()))
        }
        Err(_) => value.contains(',') && value.split(',').all(is_harmless),
    }
}

/// `dbPass` becomes `db_Pass`, so that its parts can be told apart.
pub(super) fn with_underscores(name: &str) -> String {
    let mut parted = String::new();
    for letter in name.chars() {
        if letter.is_uppercase()
            && parted.ends_with(|it: char| it.is_lowercase() || it.is_numeric())
        {
            parted.push('_');
        }
        parted.push(letter);
    }
    parted
}

/// Whether the value is like `${PORT:-3000}`, with a default that is harmless under both names.
fn has_a_harmless_default(name: &str, value: &str) -> bool {
    let inner = value.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
    let Some((other, default)) = inner.and_then(|inner| inner.split_once(":-")) else {
        return false;
    };
    has_only_references(name, &format!("${{{other}}}"))
        && !value[1..].contains('$')
        && [name, other].iter().all(|name| stand_in(name, default).is_none())
}

/// Whether the text has something like `pass=x`, wherever that stands.
pub(super) fn assigns_a_secret(text: &str) -> bool {
    let words = text.split(|it: char| !it.is_alphanumeric() && !"_-=".contains(it));
    words.filter_map(|word| word.rsplit_once('=')).any(|(name, _)| {
        name.split('=').any(|name| may_be_secret(name, "") || is_in("PASSWD PW", name))
    })
}

/// A cipher refuses a key of the wrong length. So one of a usual length gets the mark, in its own encoding.
fn as_a_key(name: &str, value: &str) -> Option<String> {
    if !name.split('_').any(|part| is_in("IV KEY", part)) {
        return None;
    }
    let (prefix, key) =
        value.split_at(if value.starts_with("base64:") { "base64:".len() } else { 0 });
    let is_base64 = key.bytes().all(|it| it.is_ascii_alphanumeric() || b"+/-_=".contains(&it));
    let stand_in = match key.len() {
        32 | 64 | 128 if key.bytes().all(|it| it.is_ascii_hexdigit()) => {
            HEX_MARK.repeat(key.len() / HEX_MARK.len())
        }
        24 if is_base64 && key.ends_with("==") => format!("{BASE64_MARK}bg=="),
        44 if is_base64 && key.ends_with('=') => format!("{BASE64_MARK}bnBpbmZvbGQtc3RhbmQtaW4="),
        _ => return None,
    };
    Some(format!("{prefix}{stand_in}"))
}

/// An application may refuse to start on a value of the wrong form.
fn in_the_form_of(value: &str) -> String {
    let domain = value.split_once('@').map(|(_, domain)| domain);
    match value.as_bytes() {
        [b'{', .., b'}'] => "{}".into(),
        [b'[', .., b']'] => "[]".into(),
        _ if domain.is_some_and(|it| it.contains('.') && has_only_plain_words(it)) => {
            format!("{MARK}@example.invalid")
        }
        _ => STAND_IN.into(),
    }
}

/// Whether it is made of other variables, with nothing between them that could be a secret.
fn has_only_references(name: &str, value: &str) -> bool {
    let mut parts = value.split('$');
    let mut between = String::from(parts.next().unwrap_or_default());
    for part in parts {
        let inner = part.strip_prefix('{').unwrap_or(part);
        let is_of_the_name = |it: char| {
            it.is_ascii_uppercase() || it == '_' || (it.is_ascii_digit() && inner != part)
        };
        let after = inner.trim_start_matches(is_of_the_name);
        let rest = if inner == part { Some(after) } else { after.strip_prefix('}') };
        let Some(rest) = rest.filter(|_| after != inner) else { return false };
        between.push_str(rest);
    }
    let has_letters = |text: &str| text.contains(char::is_alphanumeric);
    let (scheme, rest) = between.split_once("://").unwrap_or(("", &between));
    let password = rest.rsplit_once('@').and_then(|(login, _)| login.split_once(':'));
    let is_harmless = has_only_plain_words(rest)
        && !rest.contains(['=', '.'])
        && !password.is_some_and(|(_, password)| has_letters(password))
        && (!scheme.is_empty() || rest.starts_with(['/', ':']) && !is_secret_name(name));
    between != value && (!has_letters(&between) || is_harmless)
}

/// Where the login is in an address on this machine that is otherwise plain, and its stand-in.
pub(super) fn local_login(value: &str) -> Option<(Range<usize>, Option<String>)> {
    let (scheme, rest) = value.split_once("://").filter(|(scheme, _)| is_scheme(scheme))?;
    let (login, place) = rest.rsplit_once('@')?;
    let start = scheme.len() + "://".len();
    let is_plain =
        address_stand_in(scheme, place) == format!("{scheme}://{place}") && !place.contains(MARK);
    let is_harmless = has_only_references("", &format!("{login}@"));
    let stand_in = Some(format!("pinfold:{MARK}")).filter(|it| it != login && !is_harmless);
    is_plain.then(|| (start..start + login.len(), stand_in))
}

pub(super) fn is_secret_name(name: &str) -> bool {
    may_be_secret(name, "")
        || name.split(['_', '-']).any(|part| is_in("CODE OTP PASSWD PIN PW SALT SEED", part))
}

fn is_scheme(text: &str) -> bool {
    text.len() <= LONGEST_WORD
        && text.chars().all(|it| it.is_ascii_alphanumeric() || "+:".contains(it))
}

/// A number, with or without a unit.
fn is_amount(text: &str) -> bool {
    let number = text.trim_end_matches(|it: char| it.is_ascii_alphabetic() || it == '%');
    let unit = &text[number.len()..];
    number.len() <= LONGEST_NUMBER
        && number.parse::<f64>().is_ok()
        && (unit.is_empty() || is_in(UNITS, unit))
}

/// It keeps the form of an address, so that a program which checks that still starts.
fn address_stand_in(scheme: &str, rest: &str) -> String {
    // A password may hold a slash, so the last `@` ends the login.
    let (login, rest) = rest.rsplit_once('@').map_or(("", rest), |(_, rest)| ("pinfold:", rest));
    let login = if login.is_empty() { String::new() } else { format!("{login}{MARK}@") };
    let (host, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    let is_beside = host
        .rsplit_once(':')
        .is_some_and(|(name, port)| is_a_neighbour(name) && port.parse::<u16>().is_ok());
    let is_here = is_local(host) || is_beside || (host.is_empty() && is_plain_path(path));
    if !is_here {
        return format!("{scheme}://{login}{MARK}.invalid");
    }
    let is_plain = !holds_secret(path)
        && !assigns_a_secret(path)
        && !looks_like_credential(path)
        && has_only_plain_words(path);
    // After a container's name, only a database's name or number stays.
    let is_one_word = path.chars().skip(1).all(|it| it.is_ascii_alphanumeric() || it == '_');
    let path = if is_plain && (is_one_word || is_local(host) || host.is_empty()) {
        path.into()
    } else {
        format!("/{MARK}")
    };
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

/// A host's name with no dot is that of a container beside the application.
fn is_a_neighbour(host: &str) -> bool {
    !host.contains(['.', ':', '@']) && has_only_plain_words(host)
}

/// Whether it is a schedule as cron writes one, with or without a field for the seconds.
fn is_a_schedule(text: &str) -> bool {
    let is_a_field = |field: &str| {
        field.split([',', '-', '/']).all(|it| it == "*" || it.parse().is_ok_and(|it: u8| it < 60))
    };
    let fields: Vec<&str> = text.split(' ').collect();
    matches!(fields.len(), 5 | 6) && fields.contains(&"*") && fields.into_iter().all(is_a_field)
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
    let is_a_name = |name: &str| name.chars().all(|it| it.is_ascii_uppercase() || it == '_');
    match text.split_once('=').filter(|(name, _)| is_a_name(name)) {
        Some((name, value)) => stand_in(name, value).is_none(),
        None => {
            is_plain_text(text)
                && !text.split(' ').any(|word| is_in("password passwd pin pw", word))
        }
    }
}

pub(super) fn is_plain_text(text: &str) -> bool {
    let names_a_secret = text.split(|it: char| !it.is_alphanumeric()).any(is_secret_name);
    let gives_a_value =
        text.contains([':', '=']) || [" is ", " was ", " '"].iter().any(|it| text.contains(it));
    let has_an_assignment =
        text.split_whitespace().any(|word| word.trim_matches('=').contains('='));
    let is_suspect = holds_secret(text) || has_an_assignment || (names_a_secret && gives_a_value);
    has_only_plain_words(text) && !is_suspect
}
