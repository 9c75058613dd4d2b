//! Parses JSON that arrives in pieces, in constant memory, and gives each token with its path.
//!
//! A path reads like `.choices[].delta.content`. The usual parsers keep a whole string, and refuse
//! a lone surrogate, which JavaScript accepts. This one does not validate: where it is more lenient
//! than the agent, the worst outcome is a checkpoint that was not needed.

mod string;

pub(crate) use string::StringDecoder;

/// No path of interest is nearly so deep. Below it, brackets are only counted.
const MAX_DEPTH: usize = 32;

/// No key or number of interest is so long.
const MAX_WORD: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Token<'a> {
    ObjectStart,
    ObjectEnd,
    ArrayStart,
    ArrayEnd,
    StringStart,
    /// The next part of a string, unescaped. It may end inside a character.
    Text(&'a [u8]),
    StringEnd,
    /// A number, `null`, or anything else without quotes.
    Word(&'a [u8]),
}

impl Token<'_> {
    pub(crate) fn number(self) -> Option<u64> {
        let Self::Word(word) = self else { return None };
        str::from_utf8(word).ok()?.parse().ok()
    }
}

/// The rest of `path`, if it is `parent` or lies below it.
pub(crate) fn within<'a>(path: &'a str, parent: &str) -> Option<&'a str> {
    path.strip_prefix(parent).filter(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    BetweenTokens,
    Key,
    String,
    SkippedString,
    Word,
    Failed,
}

#[derive(Clone)]
struct Container {
    closer: u8,
    path_length: usize,
}

/// Reads any number of values, one after another.
#[derive(Clone, Default)]
pub(crate) struct Parser {
    state: State,
    path: String,
    containers: Vec<Container>,
    /// How many containers are open below [`MAX_DEPTH`].
    excess_depth: usize,
    expects_key: bool,
    /// The key or the word that is being read.
    word: Vec<u8>,
    decoder: StringDecoder,
    wants_string: Option<fn(&str) -> bool>,
}

impl Parser {
    /// A parser that skips the strings at other paths, which is much faster than unescaping them.
    pub(crate) fn with_strings_at(wanted: fn(&str) -> bool) -> Self {
        Self { wants_string: Some(wanted), ..Self::default() }
    }

    /// Once it has, it ignores all input.
    pub(crate) fn has_failed(&self) -> bool {
        self.state == State::Failed
    }

    pub(crate) fn is_between_values(&self) -> bool {
        self.state == State::BetweenTokens && self.containers.is_empty()
    }

    pub(crate) fn read(&mut self, mut bytes: &[u8], visit: &mut impl FnMut(&str, Token)) {
        while let [byte, rest @ ..] = bytes {
            match self.state {
                State::BetweenTokens => {
                    self.begin_token(*byte, visit);
                    bytes = rest;
                }
                State::Key => self.read_key(&mut bytes),
                State::String => self.read_string(&mut bytes, visit),
                State::SkippedString => {
                    if self.decoder.skip(&mut bytes) {
                        self.state = State::BetweenTokens;
                    }
                }
                State::Word if is_in_word(*byte) => {
                    push_capped(&mut self.word, &[*byte]);
                    bytes = rest;
                }
                State::Word => {
                    visit(&self.path, Token::Word(&self.word));
                    self.state = State::BetweenTokens;
                }
                State::Failed => return,
            }
        }
    }

    fn begin_token(&mut self, byte: u8, visit: &mut impl FnMut(&str, Token)) {
        match byte {
            _ if self.excess_depth > 0 => self.skip_token(byte),
            b' ' | b'\t' | b'\r' | b'\n' => {}
            b':' | b',' if self.containers.is_empty() => self.state = State::Failed,
            b':' => {}
            b',' => self.expects_key = self.containers.last().is_some_and(|c| c.closer == b'}'),
            b'}' | b']' => self.close(byte, visit),
            b'"' if self.expects_key => {
                self.word.clear();
                self.state = State::Key;
            }
            _ if self.expects_key => self.state = State::Failed,
            b'{' | b'[' if self.containers.len() == MAX_DEPTH => self.excess_depth = 1,
            b'{' => self.open(b'}', visit),
            b'[' => self.open(b']', visit),
            b'"' if self.wants_string.is_none_or(|wants| wants(&self.path)) => {
                visit(&self.path, Token::StringStart);
                self.state = State::String;
            }
            b'"' => self.state = State::SkippedString,
            _ if is_in_word(byte) => {
                self.word.clear();
                self.word.push(byte);
                self.state = State::Word;
            }
            _ => self.state = State::Failed,
        }
    }

    fn skip_token(&mut self, byte: u8) {
        match byte {
            b'{' | b'[' => self.excess_depth += 1,
            b'}' | b']' => self.excess_depth -= 1,
            b'"' => self.state = State::SkippedString,
            _ => {}
        }
    }

    fn open(&mut self, closer: u8, visit: &mut impl FnMut(&str, Token)) {
        visit(&self.path, if closer == b'}' { Token::ObjectStart } else { Token::ArrayStart });
        self.containers.push(Container { closer, path_length: self.path.len() });
        self.expects_key = closer == b'}';
        if closer == b']' {
            self.path.push_str("[]");
        }
    }

    fn close(&mut self, closer: u8, visit: &mut impl FnMut(&str, Token)) {
        let Some(container) = self.containers.pop_if(|open| open.closer == closer) else {
            self.state = State::Failed;
            return;
        };
        self.path.truncate(container.path_length);
        self.expects_key = false;
        visit(&self.path, if closer == b'}' { Token::ObjectEnd } else { Token::ArrayEnd });
    }

    fn read_key(&mut self, bytes: &mut &[u8]) {
        if !self.decoder.decode(bytes, &mut |text| push_capped(&mut self.word, text)) {
            return;
        }
        self.path.truncate(self.containers.last().map_or(0, |object| object.path_length));
        self.path.push('.');
        // A key with a dot or a bracket in it must not pass for a longer path.
        let plain = |&byte: &u8| if is_in_name(byte) { char::from(byte) } else { '?' };
        self.path.extend(self.word.iter().map(plain));
        self.expects_key = false;
        self.state = State::BetweenTokens;
    }

    fn read_string(&mut self, bytes: &mut &[u8], visit: &mut impl FnMut(&str, Token)) {
        if self.decoder.decode(bytes, &mut |text| visit(&self.path, Token::Text(text))) {
            visit(&self.path, Token::StringEnd);
            self.state = State::BetweenTokens;
        }
    }
}

fn is_in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'-' | b'.')
}

fn push_capped(word: &mut Vec<u8>, bytes: &[u8]) {
    word.extend_from_slice(&bytes[..bytes.len().min(MAX_WORD - word.len())]);
}
