//! Lists the tools that a script for Codex's `exec` calls, as in `tools.exec_command({cmd: "ls"})`.
//!
//! The script is JavaScript, and is only split into tokens. So this shows what is written, which
//! a loop or a condition can make differ from what runs.

use std::mem;

use super::describe;
use super::fields::Fields;
use super::patch::Patch;
use crate::json::StringDecoder;
use crate::text::{MAX_KEPT, Text};

/// An argument lies inside the call's parenthesis and its object's brace.
const ARGUMENT_DEPTH: usize = 2;

#[derive(Clone, Copy, Default)]
enum Place {
    #[default]
    Code,
    Word,
    Slash,
    String(u8),
    LineComment,
    BlockComment {
        follows_star: bool,
    },
}

#[derive(Clone, Default)]
pub(super) struct Script {
    source: Text,
    place: Place,
    decoder: StringDecoder,
    token: Text,
    calls: Calls,
}

impl Script {
    pub(super) fn read(&mut self, mut text: &[u8]) {
        self.source.push(text);
        while let [byte, rest @ ..] = text {
            if let Place::String(quote) = self.place {
                self.read_string(quote, &mut text);
            } else if self.read_byte(*byte) {
                text = rest;
            }
        }
    }

    pub(super) fn command(&self) -> String {
        let mut calls = self.calls.clone();
        calls.end_call();
        let may_hold_contents = calls.may_hold_contents || !calls.patch.files().is_empty();
        if calls.has_computed_command && !may_hold_contents {
            // Only the script itself says what it runs.
            format!("exec {}", self.source.to_str().trim())
        } else if calls.lines.is_empty() {
            "exec".into()
        } else {
            calls.lines.to_str().trim_end().into()
        }
    }

    /// Returns false if the byte only ended a token, and is to be read again.
    fn read_byte(&mut self, byte: u8) -> bool {
        let is_in_word = byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$');
        self.place = match (self.place, byte) {
            (Place::Code | Place::Word, _) if is_in_word => {
                self.token.push(&[byte]);
                Place::Word
            }
            (Place::Word, _) => {
                self.calls.word(&self.token);
                self.token.clear();
                self.place = Place::Code;
                return false;
            }
            (Place::Code, b'"' | b'\'' | b'`') => Place::String(byte),
            (Place::Code, b'/') => Place::Slash,
            (Place::Code, _) => {
                if !byte.is_ascii_whitespace() {
                    self.calls.punctuation(byte);
                }
                Place::Code
            }
            (Place::Slash, b'/') => Place::LineComment,
            (Place::Slash, b'*') => Place::BlockComment { follows_star: false },
            (Place::Slash, _) => {
                self.calls.punctuation(b'/');
                self.place = Place::Code;
                return false;
            }
            (Place::LineComment, b'\n') => Place::Code,
            (Place::BlockComment { follows_star: true }, b'/') => Place::Code,
            (Place::BlockComment { .. }, _) => Place::BlockComment { follows_star: byte == b'*' },
            (place, _) => place,
        };
        true
    }

    fn read_string(&mut self, quote: u8, text: &mut &[u8]) {
        // A quote in a regular expression looks like the start of a string. Only a template can
        // span lines, so the end of the line puts that right.
        let ends = |&byte: &u8| byte == quote || (byte == b'\n' && quote != b'`');
        let length = text.iter().position(ends).map_or(text.len(), |end| end + 1);
        let (mut part, rest) = text.split_at(length);
        *text = rest;
        let is_unclosed = quote != b'`' && part.ends_with(b"\n");
        let has_ended = self.decoder.decode_until(quote, &mut part, &mut |decoded| {
            self.token.push(decoded);
            self.calls.patch.read(decoded);
        });
        if has_ended || is_unclosed {
            self.calls.string(&self.token, quote);
            self.token.clear();
            self.place = Place::Code;
        }
    }
}

/// The last few tokens, where they are the start of something to keep.
#[derive(Clone, Default)]
enum Seen {
    #[default]
    Nothing,
    Tools,
    ToolsDot,
    /// A brace or a comma, after which a key may come.
    Separator,
    Key(String),
    KeyColon(String),
    Argument(String, String),
}

#[derive(Clone, Default)]
struct Calls {
    seen: Seen,
    /// The tool whose arguments are being read.
    tool: Option<String>,
    fields: Fields,
    depth: usize,
    /// Every string is read as a patch, since a patch is often put in a variable first.
    patch: Patch,
    lines: Text,
    has_computed_command: bool,
    /// Whether a tool other than the shell's is called, to which a file's contents might be passed.
    may_hold_contents: bool,
}

impl Calls {
    fn word(&mut self, word: &Text) {
        self.seen = match mem::take(&mut self.seen) {
            Seen::ToolsDot => {
                self.end_call();
                self.tool = Some(word.to_str().into_owned());
                Seen::Nothing
            }
            _ if word.as_bytes() == b"tools" => Seen::Tools,
            Seen::Separator => Seen::Key(word.to_str().into_owned()),
            _ => Seen::Nothing,
        };
    }

    fn string(&mut self, string: &Text, quote: u8) {
        self.patch.read(b"\n");
        let string = string.to_str();
        self.seen = match mem::take(&mut self.seen) {
            _ if quote == b'`' && string.contains("${") => Seen::Nothing,
            Seen::Separator => Seen::Key(string.into_owned()),
            Seen::KeyColon(key) => Seen::Argument(key, string.into_owned()),
            _ => Seen::Nothing,
        };
    }

    fn punctuation(&mut self, byte: u8) {
        let seen = mem::take(&mut self.seen);
        // A string that anything else follows is only a part of the argument.
        if let (Seen::Argument(key, value), b',' | b'}') = (&seen, byte) {
            self.fields.set(key, value.clone());
        }
        match byte {
            b'(' | b'{' | b'[' if self.tool.is_some() => self.depth += 1,
            b')' | b'}' | b']' if self.depth > 1 => self.depth -= 1,
            _ if self.depth == 0 || (self.depth == 1 && byte == b')') => self.end_call(),
            _ => {}
        }
        self.seen = match (seen, byte) {
            (Seen::Tools, b'.') => Seen::ToolsDot,
            (Seen::Key(key), b':') => Seen::KeyColon(key),
            (_, b'{' | b',') if self.depth == ARGUMENT_DEPTH => Seen::Separator,
            _ => Seen::Nothing,
        };
    }

    fn end_call(&mut self) {
        let Some(tool) = self.tool.take() else { return };
        let fields = mem::take(&mut self.fields);
        self.depth = 0;
        if describe::is_shell(&tool) {
            self.has_computed_command |= describe::command_line(&tool, &fields).is_none();
        } else {
            self.may_hold_contents |= tool != "write_stdin";
        }
        if self.lines.as_bytes().len() == MAX_KEPT {
            return;
        }
        let line = if tool == "apply_patch" {
            describe::line(&tool, &mem::take(&mut self.patch).files())
        } else {
            describe::call(&tool, &fields)
        };
        self.lines.push(line.as_bytes());
        self.lines.push(b"\n");
    }
}
