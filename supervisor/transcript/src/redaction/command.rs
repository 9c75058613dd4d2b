//! Redacts a command line, where an option's name tells that its value is a credential.

use super::text::is_token;
use super::{Secrets, inline_settings, labels, marker, redact};

/// Options that take `user:password`.
const USER_OPTIONS: &[&str] = &["-u", "-U", "--user", "--proxy-user", "--auth"];

/// Programs whose `user:group` looks the same.
const CONTAINER_TOOLS: &[&str] = &["docker", "podman", "nerdctl"];

/// Programs whose `-pVALUE` is a password.
const DATABASE_CLIENTS: &[&str] = &["mysql", "mysqldump", "mysqladmin", "mariadb"];

/// No pass phrase is longer.
const LONGEST_QUOTED: usize = 1024;

/// Redacts each word, the variables and headers in inline settings, and the values of options and
/// assignments that are named like credentials.
pub fn redact_command(words: &[String], secrets: &Secrets) -> Vec<String> {
    let mut line = Line::default();
    // A word may be a script, as for `sh -c`.
    let redact_word = |word: &String| redact_script(&line.word(&redact(word, secrets)));
    inline_settings::hide(words).iter().map(redact_word).collect()
}

fn redact_script(mut rest: &str) -> String {
    let mut line = Line::default();
    let mut redacted = String::new();
    let end_of_word = |text: &str| text.find(char::is_whitespace).unwrap_or(text.len());
    while !rest.is_empty() {
        let spaces = rest.len() - rest.trim_start().len();
        if spaces > 0 || rest.starts_with("\\\n") {
            let (gap, next) = rest.split_at(if spaces > 0 { spaces } else { 2 });
            if spaces > 0 && gap.contains('\n') {
                line.expected = None;
            }
            redacted.push_str(gap);
            rest = next;
            continue;
        }
        let word = &rest[..end_of_word(rest)];
        let shown = line.word(word);
        // A hidden value that begins with a quote goes on to the closing one.
        let kept = word.bytes().zip(shown.bytes()).take_while(|(a, b)| a == b).count();
        let opening = word.find(['"', '\'']).filter(|&at| shown != word && at <= kept);
        let closing = opening.and_then(|at| Some(at + end_of_quoted(&rest[at..])?));
        let length = word.len().max(closing.unwrap_or(0));
        redacted.push_str(&shown);
        rest = &rest[length..];
    }
    redacted
}

/// The length of the string that `text` begins with. `None` if that might hold a command, which must stay on record:
/// the first quote may really be the end of another string.
fn end_of_quoted(text: &str) -> Option<usize> {
    let mut bytes = text.bytes().enumerate().take(LONGEST_QUOTED);
    let (_, quote) = bytes.next()?;
    loop {
        match bytes.next()? {
            (at, byte) if byte == quote => return Some(at + 1),
            (_, b';' | b'&' | b'|' | b'(' | b'`' | b'\n') => return None,
            (at, b'\\') if quote == b'"' && text[at + 1..].starts_with('"') => drop(bytes.next()),
            _ => {}
        }
    }
}

#[derive(Clone, Copy)]
enum Value {
    Credential,
    UserAndPassword,
}

impl Value {
    fn hide(self, value: &str) -> String {
        // The user may be an address that is already hidden, and a marker has a colon of its own.
        let colon = value.match_indices(':').find(|&(at, _)| !value[..at].ends_with("[redacted"));
        match (self, colon) {
            _ if value.is_empty() || is_marker(value) => value.into(),
            (Self::Credential, _) => marker("credential"),
            (_, Some((at, _))) if !value[at..].starts_with("://") => {
                format!("{}:{}", &value[..at], marker("password"))
            }
            _ => value.into(),
        }
    }
}

fn is_marker(word: &str) -> bool {
    let kind = word.strip_prefix("[redacted:").and_then(|rest| rest.strip_suffix(']'));
    kind.is_some_and(|kind| kind.bytes().all(is_token))
}

/// What the words so far say about the next.
#[derive(Default)]
struct Line {
    expected: Option<Value>,
    container: bool,
    database: bool,
    /// `sshpass` or a `login` subcommand was seen, and its `-p` was not.
    login: bool,
}

impl Line {
    fn word(&mut self, word: &str) -> String {
        if let Some(value) = self.expected.take().filter(|_| !word.starts_with("--")) {
            return value.hide(word);
        }
        let program = word.rsplit('/').next().unwrap_or(word);
        self.container =
            (self.container || CONTAINER_TOOLS.contains(&program)) && program != "curl";
        self.database |= DATABASE_CLIENTS.contains(&program);
        self.login |= matches!(program, "sshpass" | "login");

        if let Some((name, value)) = self.assignment(word) {
            return format!("{name}={}", value.hide(&word[name.len() + 1..]));
        }
        match word.split_at_checked(2) {
            Some(("-p", "")) if self.login => {
                (self.expected, self.login) = (Some(Value::Credential), false)
            }
            Some(("-p", value)) if self.login || self.database => {
                return format!("-p{}", Value::Credential.hide(value));
            }
            Some(("-u", value)) if !value.is_empty() && !self.container => {
                return format!("-u{}", Value::UserAndPassword.hide(value));
            }
            _ if word.starts_with('-') => self.expected = self.value_of(word),
            _ => {}
        }
        word.into()
    }

    /// The part before the `=` that a credential follows: the second in `--env=API_KEY=X`.
    fn assignment<'a>(&self, word: &'a str) -> Option<(&'a str, Value)> {
        let mut start = 0;
        word.match_indices('=').take(2).find_map(|(end, _)| {
            let name = &word[std::mem::replace(&mut start, end + 1)..end];
            Some((&word[..end], self.value_of(name).filter(|_| !word[..end].contains(' '))?))
        })
    }

    fn value_of(&self, name: &str) -> Option<Value> {
        if USER_OPTIONS.contains(&name) {
            return (!self.container).then_some(Value::UserAndPassword);
        }
        let switch =
            name.starts_with("--no-") || name.starts_with("--ask-") || name == "--with-token";
        let plain = name.bytes().all(|byte| is_token(byte) || byte == b'.');
        let meaning = labels::meaning(name.as_bytes());
        (plain && !switch && meaning.is_some()).then_some(Value::Credential)
    }
}
