//! Finding the values in an agent's local settings.

use jsonc_parser::ast::Value as Node;
use jsonc_parser::{CollectOptions, ParseOptions};
use pinfold_policy::secrets::holds_secret;

use super::format::{Format, Value};
use super::passwords::{self, has_an_attached_password};
use super::values;

/// With a stand-in in it, such a rule would no longer match, and the session would be the freer for it. So it is
/// masked only if it surely has a secret, which the session would need to know to match it.
const RESTRICTING: [&str; 2] = ["deny", "ask"];

/// How the long options end that are followed by a secret.
const LOGIN_OPTIONS: [&str; 6] = ["-api-key", "-pass", "-passwd", "-password", "-secret", "-token"];

/// In a command, a secret follows each of these.
const BEFORE_A_SECRET: [&str; 5] =
    ["cookie: ", "password '", "password\":", "secret_access_key ", "session_token "];

const SHORTEST_PASSWORD: usize = 8;

/// A name such as `Log4jConfig` has this many capitals and numbers.
const MOST_BREAKS_IN_A_NAME: usize = 3;

/// These put a digit in the middle of many names, such as `Log4jConfig`.
const WITH_A_DIGIT: &str = "4j a11y e2e i18n k8s l10n oauth2";

/// `None` if the text is not JSON.
pub(super) fn settings(text: &[u8]) -> Option<Vec<Value>> {
    let whole = str::from_utf8(text).ok()?;
    let text = whole.strip_prefix('\u{feff}').unwrap_or(whole);
    if text.trim().is_empty() {
        return Some(Vec::new());
    }
    // This refuses comments, which could hold anything, and a depth that would overflow the stack.
    serde_json::from_str::<serde_json::Value>(text).ok()?;
    let parsed =
        jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &ParseOptions::default());
    let mut found = Vec::new();
    visit(&parsed.ok()?.value?, "", "", &mut found)?;
    let mark = whole.len() - text.len();
    for value in &mut found {
        value.span = mark + value.span.start..mark + value.span.end;
    }
    Some(found)
}

/// `None` if a value has a key that is too long.
fn visit(node: &Node<'_>, section: &str, key: &str, found: &mut Vec<Value>) -> Option<()> {
    let is_a_variable = section == "env" || section == "headers";
    let (range, stand_in) = match node {
        Node::Object(object) => {
            let mut properties = object.properties.iter();
            return properties.try_for_each(|it| visit(&it.value, key, it.name.as_str(), found));
        }
        Node::Array(array) => {
            return array
                .elements
                .iter()
                .try_for_each(|element| visit(element, section, key, found));
        }
        Node::NumberLit(number) if is_a_variable => {
            (number.range, values::stand_in(key, number.value))
        }
        Node::StringLit(text) if is_a_variable => (text.range, values::stand_in(key, &text.value)),
        Node::StringLit(text)
            if RESTRICTING.contains(&key) && !surely_has_a_secret(&text.value) =>
        {
            (text.range, None)
        }
        Node::StringLit(text) => (text.range, command(&text.value)),
        _ => return Some(()),
    };
    if section.len().max(key.len()) > values::LONGEST_NAME {
        return None;
    }
    let stand_in = stand_in.map(|text| serde_json::Value::from(text).to_string());
    found.push(Value::new(&format!("{section}/{key}"), range.start..range.end, stand_in));
    Some(())
}

/// A hook, or a rule that was saved from a command, may have a key among its words.
fn command(text: &str) -> Option<String> {
    let words: Vec<&str> = text.split([' ', '(']).collect();
    let folded = text.to_ascii_lowercase();
    let has_a_secret = holds_secret(text)
        || words.iter().copied().any(holds_secret)
        || values::assigns_a_secret(text)
        || has_a_login_option(&words)
        || has_an_attached_password(text)
        || passwords::is_any_in(text)
        || BEFORE_A_SECRET.iter().any(|words| folded.contains(words))
        || has_one_like_a_password(text);
    let masked = has_a_secret.then(|| Format::Shell.mask(text.as_bytes()))?;
    Some(String::from_utf8_lossy(&masked).into_owned()).filter(|masked| masked != text)
}

fn surely_has_a_secret(text: &str) -> bool {
    let is_a_login = |word: &&str| {
        values::assigns_a_secret(word) || (word.contains("://") && word.contains('@'))
    };
    let after_bearer = text.split("Bearer ").skip(1).filter_map(|rest| rest.split(' ').next());
    text.starts_with("Bash(")
        && text.split(' ').filter(is_a_login).chain(after_bearer).any(has_one_like_a_password)
}

fn has_one_like_a_password(text: &str) -> bool {
    text.split(|it: char| !it.is_ascii_alphanumeric()).any(is_like_a_password)
}

/// Whether letters of both cases and digits are mixed as they are in no name.
fn is_like_a_password(run: &str) -> bool {
    let kinds: [fn(char) -> bool; 3] = [char::is_lowercase, char::is_uppercase, char::is_numeric];
    let numbers = run.split(char::is_alphabetic).filter(|digits| !digits.is_empty()).count();
    let breaks = numbers + run.matches(char::is_uppercase).count();
    run.len() >= SHORTEST_PASSWORD
        && (breaks > MOST_BREAKS_IN_A_NAME || has_a_stray_number(run))
        && kinds.into_iter().all(|kind| run.contains(kind))
        && !values::has_only_plain_words(&values::with_underscores(run))
}

/// In a name, a number is followed by the next word's capital, as in `Sha256Hasher`.
fn has_a_stray_number(run: &str) -> bool {
    let folded = run.to_ascii_lowercase();
    !WITH_A_DIGIT.split(' ').any(|known| folded.contains(known))
        && run
            .rsplit_once(char::is_numeric)
            .is_some_and(|(_, rest)| !rest.starts_with(char::is_uppercase))
}

fn has_a_login_option(words: &[&str]) -> bool {
    let runs_curl = words.contains(&"curl");
    let mut with_values = words.windows(2).filter(|pair| !pair[1].starts_with('-'));
    with_values.any(|pair| match pair[0] {
        "-u" => runs_curl && pair[1].trim_end_matches(":*)").contains(':'),
        option => option.starts_with("--") && LOGIN_OPTIONS.iter().any(|end| option.ends_with(end)),
    })
}
