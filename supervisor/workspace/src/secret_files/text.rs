//! Finding the values in `.env` files, shell scripts, `.npmrc` and git's configuration.

use std::ops::Range;

use pinfold_policy::secrets::{holds_secret, looks_like_credential, without_logins};

use super::format::Value;
use super::passwords::{
    self, has_an_attached_password, is_an_attached_password, takes_an_attached_password,
};
use super::values::{self, MARK, STAND_IN};
use crate::git::config::{self, Setting};
use crate::git::keys;
use crate::shell::{self, Kind, end_of_line};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// A command follows each of these.
const KEYWORDS: [&str; 8] = ["!", "do", "elif", "else", "if", "then", "until", "while"];

/// To these commands, `-p` and `-u` give no password or user.
const WITHOUT_LOGINS: [&str; 9] =
    ["cp", "mkdir", "nix-shell", "set", "sort", "type", "use nix", "uv venv", "virtualenv"];

fn start_of(text: &[u8]) -> usize {
    if text.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 }
}

fn trimmed(text: &[u8], span: Range<usize>) -> Range<usize> {
    let start = span.end - text[span.clone()].trim_ascii_start().len();
    start..start + text[span].trim_ascii().len()
}

/// The libraries that read `.env` files and `.npmrc` take a lone return for a line's end too.
fn end_of_any_line(text: &[u8], from: usize) -> usize {
    text[from..].iter().position(|byte| b"\r\n".contains(byte)).map_or(text.len(), |n| from + n)
}

fn comment(text: &[u8], span: Range<usize>) -> Value {
    let span = trimmed(text, span);
    let is_plain = values::is_plain_comment(&String::from_utf8_lossy(&text[span.clone()]));
    Value::new("#", span, (!is_plain).then(|| MARK.into()))
}

/// The value at `span`, which keeps its quotes.
fn variable(text: &[u8], name: &[u8], span: Range<usize>) -> Value {
    let name = String::from_utf8_lossy(name);
    let written = String::from_utf8_lossy(&text[span.clone()]);
    let quoted =
        |quote: &'static str| Some((quote, written.strip_prefix(quote)?.strip_suffix(quote)?));
    let (quote, value) = ["\"", "'", "`"].into_iter().find_map(quoted).unwrap_or(("", &written));
    // If only its login is replaced, a session can change the rest of the address.
    if let Some((login, stand_in)) = values::local_login(value)
        .filter(|_| written.len() == span.len() && quote != "`" && !values::may_have_run_on(value))
    {
        let start = span.start + quote.len();
        return Value::new(&format!("{name}@"), start + login.start..start + login.end, stand_in);
    }
    // In a shell, these would run it.
    let quote = if quote == "`" { "\"" } else { quote };
    Value::new(&name, span, values::stand_in(&name, value).map(|it| format!("{quote}{it}{quote}")))
}

fn length_of_name(text: &[u8]) -> usize {
    text.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(byte)).count()
}

/// The libraries that read these files differ. Where they do, this takes the most for the value.
pub(super) fn dotenv(text: &[u8]) -> Vec<Value> {
    let mut found = Vec::new();
    let mut at = start_of(text);
    while at < text.len() {
        let end = end_of_any_line(text, at);
        let line = trimmed(text, at..end);
        at = end + 1;
        if text[line.clone()].starts_with(b"#") {
            let is_secret = comment(text, line.start + 1..line.end).is_secret();
            found.push(Value::new("#", line, is_secret.then(|| format!("#{MARK}"))));
        } else if let Some((name, start)) = assignment(text, line.clone()) {
            let value = start..end_of_value(text, start, line.end);
            let end =
                if value.end > line.end { end_of_any_line(text, value.end) } else { line.end };
            let rest = trimmed(text, value.end..end);
            at = at.max(rest.end);
            found.push(variable(text, &text[name], value));
            found.extend((!rest.is_empty()).then(|| comment(text, rest.start + 1..rest.end)));
        } else if !line.is_empty() {
            found.push(Value::new("#", line, Some(format!("#{MARK}"))));
        }
    }
    found
}

/// The name in a line such as `export NAME = value`, and where the value starts.
fn assignment(text: &[u8], mut line: Range<usize>) -> Option<(Range<usize>, usize)> {
    if text[line.clone()].starts_with(b"export ") {
        line = trimmed(text, line.start + "export".len()..line.end);
    }
    let name = line.start..line.start + length_of_name(&text[line.clone()]);
    let rest = trimmed(text, name.end..line.end);
    let is_assignment = matches!(text[rest.clone()], [b'=', ..] | [b':', b' ', ..]);
    // The last line of a key that was pasted without quotes ends in `=` too.
    let written = String::from_utf8_lossy(&text[name.clone()]);
    let has_a_value = !matches!(text[rest.clone()], [] | [_] | [_, b'=', ..]);
    let is_a_name = !written.contains(char::is_lowercase)
        || written.contains('_')
        || values::has_only_plain_words(&written)
        || (has_a_value && values::has_only_plain_words(&values::with_underscores(&written)));
    (is_assignment && is_a_name && !name.is_empty())
        .then(|| (name, trimmed(text, rest.start + 1..rest.end).start))
}

/// A quoted value may go on for many lines. Only a comment may follow it.
fn end_of_value(text: &[u8], start: usize, line_end: usize) -> usize {
    if let Some(&quote @ (b'"' | b'\'' | b'`')) = text[start..line_end].first() {
        let mut closers =
            (start + 1..text.len()).filter(|&at| text[at] == quote && text[at - 1] != b'\\');
        let Some(closer) = closers.next() else { return line_end };
        let rest = trimmed(text, closer + 1..end_of_any_line(text, closer + 1));
        return if matches!(text[rest.clone()], [] | [b'#', ..]) { closer + 1 } else { rest.end };
    }
    if text[start - 1].is_ascii_whitespace() && text[start..line_end].starts_with(b"# ") {
        return start;
    }
    let comment =
        text[start..line_end].windows(2).position(|pair| matches!(pair, [b' ' | b'\t', b'#']));
    trimmed(text, start..comment.map_or(line_end, |offset| start + offset)).end
}

/// Commands stay as they are, but for each word that could be a secret.
pub(super) fn shell(text: &[u8]) -> Vec<Value> {
    let mut found = Vec::new();
    let mut follows_a_secrets_name = false;
    let mut attaches_passwords = false;
    let mut command_starts_at = None;
    let mut document_ends_at: Option<Vec<u8>> = None;
    let mut is_in_a_document = false;
    let start = start_of(text);
    let tokens = shell::tokens(&text[start..]);
    let passwords = passwords::starts(&text[start..], &tokens);
    for (kind, span) in tokens {
        let is_a_password = passwords.contains(&span.start);
        let span = start + span.start..start + span.end;
        let start_of_word = span.start;
        let word = &text[span.clone()];
        let written = String::from_utf8_lossy(word);
        let name = length_of_name(word);
        if kind == Kind::Separator {
            is_in_a_document |= word == b"\n" && document_ends_at.is_some();
        } else if kind == Kind::Comment {
            found.push(comment(text, span));
        } else if is_in_a_document && document_ends_at.as_deref() == Some(word) {
            (is_in_a_document, document_ends_at) = (false, None);
        } else if is_in_a_document {
            found.push(Value::new("", span, Some(MARK.into())));
        } else if text[..span.start].trim_ascii_end().ends_with(b"<<")
            && !text[..span.start].trim_ascii_end().ends_with(b"<<<")
        {
            document_ends_at = Some(shell::unquote(word.strip_prefix(b"-").unwrap_or(word)).tail);
            // With a quote that is not closed, the word runs on over the lines that follow.
            if word.contains(&b'\n') {
                found.push(Value::new("", span, Some(MARK.into())));
            }
        } else if is_a_password {
            found.push(Value::new("", span, Some(STAND_IN.into())));
        } else if attaches_passwords && is_an_attached_password(&written) {
            found.push(Value::new("", span.start + "-p".len()..span.end, Some(STAND_IN.into())));
        } else if name > 0 && word.get(name) == Some(&b'=') {
            let value = span.start + name + 1..span.end;
            if !is_a_plain_commands_output(&written[..name], &written[name + 1..]) {
                found.push(variable(text, &word[..name], value));
            }
        } else {
            let is_plain = values::is_plain_text(&written)
                && !follows_a_secrets_name
                && !has_an_attached_password(&written);
            found.push(Value::new("", span, (!is_plain).then(|| STAND_IN.into())));
        }
        attaches_passwords =
            kind == Kind::Word && (attaches_passwords || takes_an_attached_password(&written));
        let is_a_keyword = KEYWORDS.contains(&&*written);
        command_starts_at = command_starts_at
            .or(Some(start_of_word))
            .filter(|_| kind == Kind::Word && !is_a_keyword);
        let command =
            || text[command_starts_at.unwrap_or(start_of_word)..start_of_word].trim_ascii();
        let may_give_a_login = ["-p", "-u", "-H"].contains(&&*written)
            && !WITHOUT_LOGINS.iter().any(|known| known.as_bytes() == command());
        follows_a_secrets_name = kind == Kind::Word
            && word.starts_with(b"-")
            && (values::is_secret_name(&written) || may_give_a_login)
            && !word.contains(&b'=');
    }
    found
}

/// Whether a value is like `"$(npm prefix)/bin"`, with no secret in the command or around it.
fn is_a_plain_commands_output(name: &str, value: &str) -> bool {
    let Some((before, rest)) = value.trim_matches('"').split_once("$(") else { return false };
    let Some((command, after)) = rest.split_once(')') else { return false };
    command.chars().all(|it| it.is_ascii_alphanumeric() || " -_./".contains(it))
        && !command.split(' ').any(|word| word == "echo" || word == "printf")
        && !shell(command.as_bytes()).iter().any(Value::is_secret)
        && values::stand_in(name, &format!("{before}${{OUTPUT}}{after}")).is_none()
}

/// Npm's other settings say how to install, and a stand-in for one would change that.
pub(super) fn npmrc(text: &[u8]) -> Vec<Value> {
    let mut found = Vec::new();
    let mut at = start_of(text);
    while at < text.len() {
        let end = end_of_any_line(text, at);
        let line = trimmed(text, at..end);
        at = end + 1;
        let position = |span: Range<usize>, wanted: &[u8]| {
            text[span.clone()].iter().position(|byte| wanted.contains(byte)).map(|n| span.start + n)
        };
        let equals = position(line.clone(), b"=")
            .filter(|_| !matches!(text[line.clone()], [b'#' | b';', ..]));
        let Some(equals) = equals else {
            let mark = usize::from(matches!(text[line.clone()], [b'#' | b';', ..]));
            found.push(comment(text, line.start + mark..line.end));
            continue;
        };
        let key = String::from_utf8_lossy(text[line.start..equals].trim_ascii());
        let name = key.rsplit(':').next().unwrap_or_default();
        let is_login = name.starts_with('_')
            || ["key", "otp"].contains(&name)
            || (looks_like_credential(name) && !name.ends_with("file"));
        let remark = position(equals..line.end, b"#;")
            .filter(|&at| !is_login && text[at - 1].is_ascii_whitespace());
        let span = trimmed(text, equals + 1..remark.unwrap_or(line.end));
        let value = String::from_utf8_lossy(&text[span.clone()]);
        let is_public = ["ca", "ca[]", "cert"].contains(&name)
            && value.trim_matches('"').starts_with("-----BEGIN CERTIFICATE-----")
            && !value.contains("PRIVATE KEY");
        let stand_in = if is_login {
            values::stand_in("TOKEN", value.trim_matches('"')).map(|_| STAND_IN.into())
        } else if is_public {
            None
        } else {
            without_secrets(&value)
        };
        found.push(Value::new(&key, span, stand_in));
        found.extend(remark.map(|at| comment(text, at + 1..line.end)));
    }
    found
}

/// An address keeps its host, so that the same registry is used or none.
fn without_secrets(value: &str) -> Option<String> {
    let mut shown = without_logins(value);
    if holds_secret(&shown) {
        shown = if shown.contains("://") {
            format!("https://{MARK}.invalid/")
        } else {
            STAND_IN.into()
        };
    }
    (shown != value).then_some(shown)
}

/// An address loses its login and gets no stand-in, so that git asks for a login as it would without one.
pub(super) fn git_config(text: &[u8]) -> Option<Vec<Value>> {
    let settings = config::parse_with_spans(text)?;
    let mut found = Vec::new();
    let mut at = 0;
    for (setting, span) in &settings {
        addresses_and_comments(text, at..span.start, "", &mut found);
        let span = trimmed(text, span.clone());
        at = span.end;
        if is_gits_secret(setting) {
            let stand_in = format!("{} = {MARK}", setting.name);
            found.push(Value::new(&setting.section, span, Some(stand_in)));
        } else {
            addresses_and_comments(text, span, &setting.section, &mut found);
        }
    }
    addresses_and_comments(text, at..text.len(), "", &mut found);
    Some(found)
}

fn is_gits_secret(setting: &Setting) -> bool {
    let value = String::from_utf8_lossy(setting.bytes());
    let name = setting.name.as_str();
    let is_a_place = name.ends_with("file") || name.ends_with("path") || name.ends_with("command");
    let is_named_so = (looks_like_credential(name) || name.ends_with("pass"))
        && !is_a_place
        && !["signingkey", "key", "singlekey", "sslkey", "askpass"].contains(&name);
    let is_a_command = setting.section == "credential" || setting.section == "alias";
    let has_a_token = (is_a_command || name.ends_with("url")) && {
        let rest = without_logins(&value);
        if is_a_command {
            holds_secret(&rest)
        } else {
            rest.split_once('?').is_some_and(|(_, query)| holds_secret(query))
        }
    };
    let is_secret = is_named_so || has_a_token || keys::has_an_unusual_login(setting);
    // A stand-in counts, so that it is found again in an edited copy.
    !value.is_empty() && (value == MARK || name == "extraheader" || is_secret)
}

/// `span` is one setting in `section`, or what lies between two.
fn addresses_and_comments(text: &[u8], span: Range<usize>, section: &str, found: &mut Vec<Value>) {
    let mut after_the_last = span.start;
    let mut at = span.start;
    let mut is_quoted = false;
    while at < span.end {
        let rest = &text[at..span.end];
        match rest[0] {
            b'#' | b';' if !is_quoted => {
                let end = end_of_line(text, at).clamp(at + 1, span.end);
                found.push(comment(text, at + 1..end));
                at = end;
            }
            b':' if rest.starts_with(b"://") => {
                let length = rest.iter().take_while(|byte| !b" \t\r\n\"".contains(byte)).count();
                let scheme = text[span.start..at]
                    .iter()
                    .rev()
                    .take_while(|it| it.is_ascii_alphabetic())
                    .count();
                let address = at - scheme..at + length;
                at = address.end;
                // The text around it is part of its key, so that no login is put back into another address
                // or another kind of setting.
                let before =
                    text[after_the_last..address.start].rsplit(|&byte| byte == b'\n').next();
                let before = String::from_utf8_lossy(before.unwrap_or_default())
                    .replace([' ', '\t', '"'], "");
                let goes_on = matches!(text[at..], [b'"', next, ..] if !next.is_ascii_whitespace() && next != b']');
                let key = format!("{section} {before} {goes_on}");
                after_the_last = at;
                let written = String::from_utf8_lossy(&text[address.clone()]);
                let shown = without_logins(&written);
                // A short name with no password is a user's.
                let login = written.len() - shown.len();
                let has_a_password = written.matches(':').count() > shown.matches(':').count();
                let is_secret = has_a_password
                    || login > 16
                    || (login > 0
                        && !values::has_only_plain_words(
                            written.split('@').next().unwrap_or_default(),
                        ));
                found.push(Value::new(&key, address, is_secret.then_some(shown)));
            }
            byte => {
                is_quoted = (is_quoted != (byte == b'"')) && byte != b'\n';
                at += if byte == b'\\' { 2 } else { 1 };
            }
        }
    }
}
