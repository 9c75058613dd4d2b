//! Values that are known by the name before them: headers, `Bearer`, and assignments.
//!
//! Source code uses the same names, so a value is left alone where it reads as an expression.

use super::tail::Tail;
use super::text::{
    ESCAPE, Found, LONGEST_PARAMETERS, LONGEST_WORD, Text, Undecided, Verdict, is_alphanumeric,
    is_digit, is_parameter, is_token,
};

/// For the sieve's lanes: the last four bytes of every name below, and then one that ends a name.
pub(super) const LEAD: usize = 5;
pub(super) const ENDINGS: [&[&str]; 2] = [
    &["word", "sswd", "cret", "oken", "pass", "_pwd", "rase"],
    &["_key", "-key", "ikey", "skey", "tkey", "ekey", "tion", "okie", "arer"],
];

const PASSWORDS: &[&str] = &["password", "passwd", "passphrase", "_pass", "_pwd"];
const KEYS: &[&str] = &[
    "api_key",
    "apikey",
    "access_key",
    "accesskey",
    "secret_key",
    "secretkey",
    "private_key",
    "privatekey",
    "signing_key",
    "encryption_key",
    "master_key",
    "accountkey",
];

/// Types and empty values.
const PLACEHOLDERS: &[&str] =
    &["str", "string", "bytes", "bool", "none", "null", "nil", "true", "false", "undefined"];

/// Between a name and its value: room for alignment and colours.
const LONGEST_GAP: usize = 96;

/// So much of a value decides whether it is a secret.
const SAMPLE: usize = 40;

/// A value this long is taken for random without further signs.
const LONG: usize = 20;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Meaning {
    Header,
    Bearer,
    Password,
    Key,
}

pub(super) fn ends_name(byte: u8) -> bool {
    matches!(byte, b'=' | b':' | b' ' | b'\t' | b'"' | b'\'' | b'\\' | ESCAPE)
}

/// What the ending of a name says, in any case and with `-` for `_`.
pub(super) fn meaning(name: &[u8]) -> Option<Meaning> {
    let plain = |byte: &u8| if *byte == b'-' { b'_' } else { byte.to_ascii_lowercase() };
    let ends_in = |endings: &[&str]| {
        endings.iter().any(|ending| {
            ending.len() <= name.len()
                && ending.bytes().rev().zip(name.iter().rev()).all(|(a, b)| a == plain(b))
        })
    };
    // The last letter rules out most endings at once.
    match plain(name.last()?) {
        b'n' | b'e' if ends_in(&["authorization", "cookie", "x_auth_token"]) => {
            Some(Meaning::Header)
        }
        b'y' if ends_in(&["x_api_key", "x_goog_api_key"]) => Some(Meaning::Header),
        b'd' | b'e' | b's' if ends_in(PASSWORDS) => Some(Meaning::Password),
        b'n' | b't' if ends_in(&["secret", "token"]) => Some(Meaning::Key),
        b'y' if ends_in(KEYS) => Some(Meaning::Key),
        b'r' if ends_in(&["bearer"]) => Some(Meaning::Bearer),
        _ => None,
    }
}

/// What stands between a name and its value.
#[derive(Default)]
struct Gap {
    separator: Option<u8>,
    spaced: bool,
    /// The quote that opens the value, and whether it is itself escaped.
    quote: Option<(u8, bool)>,
    end: usize,
}

impl Gap {
    fn read(text: Text, start: usize) -> Result<Self, Undecided> {
        let mut gap = Self { end: start, ..Self::default() };
        while gap.quote.is_none() && gap.end - start < LONGEST_GAP {
            let escaped = text.at(gap.end)? == b'\\';
            match text.at(gap.end + usize::from(escaped))? {
                quote @ (b'"' | b'\'') if gap.separator.is_some() => {
                    gap.quote = Some((quote, escaped))
                }
                b'"' | b'\'' if gap.end == start => {}
                _ if escaped => break,
                b' ' | b'\t' => gap.spaced = true,
                separator @ (b'=' | b':') if gap.separator.is_none() => {
                    gap.separator = Some(separator)
                }
                b'>' if text.before(gap.end).ends_with(b"=") => {}
                ESCAPE if text.at(gap.end + 1)? == b'[' => {
                    let length = 2 + text.run(gap.end + 2, LONGEST_PARAMETERS, is_parameter)?.len();
                    if text.at(gap.end + length)? != b'm' {
                        break;
                    }
                    gap.end += length;
                }
                _ => break,
            }
            gap.end += 1 + usize::from(escaped);
        }
        Ok(gap)
    }
}

struct Label<'a> {
    name: &'a [u8],
    /// The text before the name.
    before: &'a [u8],
    meaning: Meaning,
    gap: Gap,
}

/// `end` is the end of the name.
pub(super) fn find(text: Text, end: usize) -> Verdict {
    let Some(meaning) = meaning(text.before(end)) else { return Ok(None) };
    let start = text.run_back(end, LONGEST_WORD, is_token);
    let start = (start..end).rfind(|&start| text.follows_escape(start)).unwrap_or(start);
    // Only the value is held back, so that a prompt such as `Password: ` shows.
    let gap = Gap::read(text, end).map_err(|_| Undecided { from: Some(text.bytes.len()) })?;
    let value = gap.end;
    let label = Label { name: &text.bytes[start..end], before: text.before(start), meaning, gap };
    let tail = label.judge(text).map_err(|_| Undecided { from: Some(value) })?;
    let kind = match meaning {
        Meaning::Header => "header",
        Meaning::Bearer => "bearer-token",
        Meaning::Password => "password",
        Meaning::Key => "credential",
    };
    Ok(tail.map(|tail| Found { kind, start: value, end: value + 1, tail: Some(tail) }))
}

/// The start of a value, up to the first byte that would have a meaning in code.
struct Sample<'a> {
    bytes: &'a [u8],
    next: u8,
}

impl Sample<'_> {
    fn has_digit(&self) -> bool {
        self.bytes.iter().any(|&byte| is_digit(byte))
    }

    fn is_random(&self) -> bool {
        let has = |class: fn(&u8) -> bool| self.bytes.iter().any(class);
        let long = self.bytes.len() >= LONG && !has(|&byte| matches!(byte, b'_' | b'.'));
        long || self.bytes.len() >= 7 && self.has_digit() && has(u8::is_ascii_alphabetic)
    }

    fn is_called(&self) -> bool {
        matches!(self.next, b'(' | b'[' | b'<' | b'{')
    }

    fn is_code(&self) -> bool {
        self.is_called()
            || matches!(self.next, b',' | b';' | b')' | b'}' | b']')
            || self.bytes.windows(2).any(|pair| pair == b"::")
    }
}

impl Label<'_> {
    /// How the value ends, if it is a secret.
    fn judge(&self, text: Text) -> Result<Option<Tail>, Undecided> {
        let plain = |byte: u8| byte > b' ' && !b"\"'`\\()[]{}<>,;".contains(&byte);
        let bytes = text.run(self.gap.end, SAMPLE, plain)?;
        let next = if bytes.len() < SAMPLE { text.at(self.gap.end + bytes.len())? } else { b' ' };
        let literal = self.gap.quote.is_some() || !self.gap.spaced;
        let reference = match bytes {
            // A crypt hash or a password, unlike a variable.
            [b'$', b'0'..=b'9', _, ..] => false,
            [] | [b'$' | b'%' | b'=' | b':' | b'.' | b'|', ..] => true,
            // A colour, as a highlighter gives to a kind of token.
            [b'#', digits @ ..]
                if digits.len() == 6 && digits.iter().all(u8::is_ascii_hexdigit) =>
            {
                true
            }
            [b'&' | b'*' | b'!' | b'#', ..] => !literal,
            _ => PLACEHOLDERS.iter().any(|word| bytes.eq_ignore_ascii_case(word.as_bytes())),
        };
        let sample = Sample { bytes, next };
        Ok(match (self.meaning, self.gap.separator) {
            _ if reference => None,
            (Meaning::Bearer, None) => self.bearer(&sample),
            (Meaning::Header, Some(b':')) => self.header(text, &sample)?,
            (_, Some(_)) => self.assignment(&sample),
            // An example is `aws configure set aws_secret_access_key VALUE`.
            (_, None) => self.assignment(&sample).filter(|_| bytes.len() == SAMPLE),
        })
    }

    fn bearer(&self, sample: &Sample) -> Option<Tail> {
        let class = |byte| is_token(byte) || b".~+/=".contains(&byte);
        let length = sample.bytes.iter().take_while(|&&byte| class(byte)).count();
        // "Bearer authentication" is prose.
        let random = length >= 16 || length >= 6 && sample.has_digit();
        (self.gap.spaced && random).then_some(Tail::Run(class))
    }

    fn header(&self, text: Text, sample: &Sample) -> Result<Option<Tail>, Undecided> {
        let after = self.gap.end + sample.bytes.len();
        let template = sample.next == b' ' && b"${<%[".contains(&text.at(after + 1)?);
        let opaque = sample.has_digit() || sample.bytes.contains(&b'=');
        if template && !opaque {
            return Ok(None);
        }
        Ok(match (self.gap.quote, self.before) {
            (Some(quote), _) => Some(until_quote(quote)),
            _ if sample.is_code() && !opaque => None,
            // A bare literal in JSON, which a marker would make invalid.
            _ if self.name_is_quoted(text) => None,
            // On a line of its own it is in no string, and its quotes are its own.
            (_, [.., b'\n'] | [.., b'\n', b'<' | b'>', b' ']) => {
                Some(Tail::Until { stops: b"", escapes: b"" })
            }
            (_, [.., b'\\', b'"']) => Some(until_quote((b'"', true))),
            _ => Some(Tail::Until { stops: b"\"'", escapes: b"nr" }),
        })
    }

    fn name_is_quoted(&self, text: Text) -> bool {
        matches!(text.bytes.get(self.before.len() + self.name.len()), Some(b'"' | b'\\'))
    }

    fn assignment(&self, sample: &Sample) -> Option<Tail> {
        let variable = !self.name.iter().any(u8::is_ascii_lowercase);
        let password = self.meaning == Meaning::Password;
        let length = sample.bytes.len();
        if let Some(quote) = self.gap.quote {
            // `"password": "Enter your password"` cannot be told from a passphrase.
            let enough =
                length >= 4 || is_alphanumeric(sample.bytes[0]) && !b"\"'\\".contains(&sample.next);
            return ((variable || password) && enough || sample.is_random())
                .then(|| until_quote(quote));
        }
        let tight = self.gap.separator == Some(b'=') && !self.gap.spaced;
        let query = tight && matches!(self.before, [.., b'?' | b'&']);
        let alone = !sample.is_code() && !sample.bytes.contains(&b'.');
        let secret = if tight {
            let setting =
                variable || query || self.name.starts_with(b"-") || self.before.ends_with(b";");
            length >= 4
                && (setting && !sample.is_called()
                    || password && alone
                    || sample.is_random() && !sample.is_code())
        } else {
            let yaml =
                variable && self.gap.separator == Some(b':') && length >= 4 && sample.next != b' ';
            alone
                && (yaml || sample.is_random())
                && !sample.bytes.iter().all(|&byte| is_digit(byte))
        };
        let stops: &[u8] = if query { b" \"'&" } else { b" \"'" };
        secret.then_some(Tail::Until { stops, escapes: b"nrt\"" })
    }
}

fn until_quote(quote: (u8, bool)) -> Tail {
    match quote {
        (b'"', false) => Tail::Until { stops: b"\"", escapes: b"" },
        (b'"', true) => Tail::Until { stops: b"\"", escapes: b"nr\"" },
        // It may be inside a JSON string, which must not be left open.
        _ => Tail::Until { stops: b"'\"", escapes: b"nr" },
    }
}
