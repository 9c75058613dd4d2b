//! Taking the commands for the clipboard and for files out of a stream that goes to a terminal.
//!
//! Terminals disagree on malformed sequences, so no parser could predict them all. Instead, each
//! control string is held until it ends, judged, and written in a form that has only one reading.
//! The terminal is never left inside one, so no other writer can finish it. Text is not held.

use super::commands::{self, Effect};

const ENQUIRY: u8 = 0x05;
const BELL: u8 = 0x07;
const CANCEL: u8 = 0x18;
const SUBSTITUTE: u8 = 0x1a;
const ESCAPE: u8 = 0x1b;
const DELETE: u8 = 0x7f;

/// In UTF-8, this byte comes before each C1 control.
const C1_LEAD: u8 = 0xc2;
const C1_DCS: u8 = 0x90;
const C1_TERMINATOR: u8 = 0x9c;
const C1_OSC: u8 = 0x9d;
const C1_APC: u8 = 0x9f;

const TERMINATOR: &[u8] = b"\x1b\\";

/// An inline image is one string. A longer one is dropped.
const LONGEST_STRING: usize = 16 << 20;
/// GNU screen passes on no longer string.
const LONGEST_FOR_SCREEN: usize = 760;
const DEEPEST_WRAPPING: u8 = 4;

#[derive(Clone, Copy, Default)]
enum State {
    #[default]
    Text,
    Escape,
    C1Lead,
    /// After an 8-bit OSC, which is a letter in some encodings.
    RawOsc,
    String(Kind),
    EscapeInString(Kind),
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Osc,
    Dcs,
    Apc,
    /// A DCS whose content tmux passes to its own terminal.
    ForTmux,
    /// The same for GNU screen, where one sequence may be spread over several.
    ForScreen,
}

#[derive(Default)]
pub(super) struct Filter {
    state: State,
    body: Vec<u8>,
    is_too_long: bool,
    /// How many wrappers are around this stream.
    depth: u8,
    /// It holds a sequence that the last wrapper for screen left unfinished.
    for_screen: Option<Box<Filter>>,
    output: Output,
    may_copy: bool,
    has_dropped: bool,
}

impl Filter {
    /// Returns what the terminal may have. `may_copy` counts for the strings that end in `bytes`.
    pub(super) fn pass(&mut self, bytes: &[u8], may_copy: bool) -> Vec<u8> {
        self.may_copy = may_copy;
        self.output.bytes.reserve(bytes.len());
        let is_special = |byte: &u8| matches!(*byte, ENQUIRY | CANCEL | ESCAPE | 0x80..);
        let mut rest = bytes;
        while let Some((&byte, after)) = rest.split_first() {
            self.take(byte);
            rest = after;
            // Nearly all output is plain text, which is copied a run at a time.
            if matches!(self.state, State::Text) && !self.output.may_have_begun_osc {
                let (plain, after) =
                    rest.split_at(rest.iter().position(is_special).unwrap_or(rest.len()));
                self.output.extend(plain);
                rest = after;
            }
        }
        std::mem::take(&mut self.output.bytes)
    }

    pub(super) fn has_dropped(&self) -> bool {
        self.has_dropped
    }

    fn take(&mut self, byte: u8) {
        match (std::mem::take(&mut self.state), byte) {
            (State::Text, ESCAPE) => self.state = State::Escape,
            (State::Text, C1_LEAD) => self.state = State::C1Lead,
            (State::Text, C1_OSC) if self.output.last.is_ascii() => self.state = State::RawOsc,
            (State::Text, _) | (State::Escape, CANCEL | SUBSTITUTE) => self.write_text(byte),

            (State::Escape, b']') | (State::C1Lead, C1_OSC) => self.begin(Kind::Osc),
            (State::Escape, b'P') | (State::C1Lead, C1_DCS) => self.begin(Kind::Dcs),
            (State::Escape, b'_') | (State::C1Lead, C1_APC) => self.begin(Kind::Apc),
            // Terminology's commands begin so, and some of them send files.
            (State::Escape, b'}') => self.has_dropped = true,
            (State::Escape, ESCAPE | DELETE) => self.state = State::Escape,
            // A terminal acts on a control here, and then goes on with the sequence.
            (State::Escape, ..0x20) => {
                self.write_text(byte);
                self.state = State::Escape;
            }
            (State::Escape, 0x80..) => self.take(byte),
            (State::Escape, _) => self.output.extend(&[ESCAPE, byte]),

            (State::C1Lead, _) => {
                self.write_text(C1_LEAD);
                self.take(byte);
            }
            (State::RawOsc, b'0'..=b'9') => {
                self.begin(Kind::Osc);
                self.take(byte);
            }
            (State::RawOsc, _) => {
                self.write_text(C1_OSC);
                self.take(byte);
            }
            (State::String(kind), _) => self.take_in_string(kind, byte),
            (State::EscapeInString(kind), _) => self.take_escaped(kind, byte),
        }
    }

    fn write_text(&mut self, byte: u8) {
        match byte {
            // The terminal's answer to this could not be told from typing.
            ENQUIRY => {}
            // A terminal that knows ZMODEM starts a transfer at this.
            CANCEL if self.output.last == b'*' => self.has_dropped = true,
            _ => self.output.push(byte, TERMINATOR),
        }
    }

    fn begin(&mut self, kind: Kind) {
        let continues = kind == Kind::Dcs && self.for_screen.is_some();
        self.state = State::String(if continues { Kind::ForScreen } else { kind });
        self.body.clear();
        self.is_too_long = false;
    }

    fn take_in_string(&mut self, kind: Kind, byte: u8) {
        self.state = State::String(kind);
        let is_c1 = (0x80..0xa0).contains(&byte) && self.body.last() == Some(&C1_LEAD);
        match byte {
            ESCAPE => self.state = State::EscapeInString(kind),
            CANCEL | SUBSTITUTE => self.state = State::Text,
            _ if matches!(kind, Kind::ForTmux | Kind::ForScreen) => self.collect(byte),
            BELL if kind == Kind::Osc => self.end(kind, &[BELL]),
            ..0x20 | DELETE => {}
            _ if is_c1 => {
                self.body.pop();
                if byte == C1_TERMINATOR {
                    self.end(kind, TERMINATOR);
                }
            }
            C1_TERMINATOR if self.body.last().is_none_or(u8::is_ascii) => {
                self.end(kind, TERMINATOR)
            }
            b';' if kind == Kind::Dcs && self.body == b"tmux" => self.begin(Kind::ForTmux),
            _ => self.collect(byte),
        }
    }

    fn take_escaped(&mut self, kind: Kind, byte: u8) {
        match kind {
            _ if byte == b'\\' => self.end(kind, TERMINATOR),
            Kind::ForTmux => {
                self.collect(byte);
                self.state = State::String(kind);
            }
            Kind::Dcs if self.body.is_empty() => self.take_escaped(Kind::ForScreen, byte),
            Kind::ForScreen => {
                self.collect(ESCAPE);
                self.take_in_string(kind, byte);
            }
            Kind::Osc | Kind::Dcs | Kind::Apc => {
                self.end(kind, TERMINATOR);
                self.state = State::Escape;
                self.take(byte);
            }
        }
    }

    fn collect(&mut self, byte: u8) {
        if self.body.len() < LONGEST_STRING {
            self.body.push(byte);
        } else {
            self.is_too_long = true;
        }
    }

    fn end(&mut self, kind: Kind, terminator: &[u8]) {
        self.state = State::Text;
        let body = std::mem::take(&mut self.body);
        if self.is_too_long || self.depth > DEEPEST_WRAPPING {
            self.has_dropped = true;
            return;
        }
        let (introducer, effect) = match kind {
            Kind::Osc => (b']', commands::of_osc(&body)),
            Kind::Dcs => (b'P', commands::of_dcs(&body)),
            Kind::Apc => (b'_', commands::of_apc(&body)),
            Kind::ForTmux => return self.wrap_for_tmux(&body),
            Kind::ForScreen => return self.wrap_for_screen(&body),
        };
        if effect == Effect::Forbidden || (effect == Effect::Copy && !self.may_copy) {
            self.has_dropped = true;
            return;
        }
        self.output.extend(&[ESCAPE, introducer]);
        for byte in body {
            self.output.push(byte, b" ");
        }
        self.output.settle(b" ");
        // The other terminator would end a wrapper for screen too.
        let is_wrapped_osc = kind == Kind::Osc && self.depth > 0;
        self.output.extend(if is_wrapped_osc { &[BELL] } else { terminator });
    }

    fn inner(&self) -> Self {
        Self { depth: self.depth + 1, ..Self::default() }
    }

    fn filter_wrapped(&mut self, inner: &mut Self, body: &[u8]) -> Vec<u8> {
        let mut content = inner.pass(body, self.may_copy);
        inner.output.settle(b" ");
        content.append(&mut inner.output.bytes);
        self.has_dropped |= inner.has_dropped;
        content
    }

    fn wrap_for_tmux(&mut self, body: &[u8]) {
        let mut inner = self.inner();
        let content = self.filter_wrapped(&mut inner, body);
        self.has_dropped |= !matches!(inner.state, State::Text);
        if content.is_empty() {
            return;
        }
        self.output.extend(b"\x1bPtmux;");
        for &byte in &content {
            self.output.extend(&[byte, byte][..1 + usize::from(byte == ESCAPE)]);
        }
        self.output.extend(TERMINATOR);
        if has_terminator(&content) {
            // Screen would end the wrapper at the inner terminator, and pass on only its ESC. This
            // gives it the rest, and means nothing to tmux or a terminal.
            self.output.extend(b"\x1bP\\\x1b\\");
        }
    }

    fn wrap_for_screen(&mut self, body: &[u8]) {
        let mut inner = self.for_screen.take().unwrap_or_else(|| self.inner().into());
        let content = self.filter_wrapped(&mut inner, body);
        self.for_screen = Some(inner).filter(|inner| !matches!(inner.state, State::Text));
        match pieces_for_screen(&content) {
            Some(pieces) => {
                for piece in pieces {
                    self.output.extend(&[b"\x1bP", piece, TERMINATOR].concat());
                }
            }
            None => self.has_dropped |= !content.is_empty(),
        }
    }
}

/// Cuts `content` to the length that screen takes. If screen is not there, a terminal takes a piece
/// with no ESC in front for a DCS of its own. So only a copy is cut, and only before a capital,
/// with which no command begins.
fn pieces_for_screen(mut content: &[u8]) -> Option<Vec<&[u8]>> {
    if !content.starts_with(&[ESCAPE]) || has_terminator(content) {
        return None;
    }
    let copy = content.strip_prefix(b"\x1b]52;").and_then(|rest| rest.strip_suffix(&[BELL]));
    let may_cut = copy.is_some_and(|copy| !copy.contains(&BELL));
    let mut pieces = Vec::new();
    while content.len() > LONGEST_FOR_SCREEN {
        let is_harmless = |&cut: &usize| content[cut].is_ascii_uppercase();
        let cut = (1..=LONGEST_FOR_SCREEN).rfind(is_harmless).filter(|_| may_cut)?;
        pieces.push(&content[..cut]);
        content = &content[cut..];
    }
    pieces.push(content);
    Some(pieces)
}

fn has_terminator(bytes: &[u8]) -> bool {
    bytes.windows(2).any(|pair| pair == TERMINATOR)
}

/// What goes to the terminal. The byte of the 8-bit OSC is also part of characters such as `”`, and
/// a session can switch the terminal out of UTF-8. So no digit may come straight after that byte.
#[derive(Default)]
struct Output {
    bytes: Vec<u8>,
    last: u8,
    may_have_begun_osc: bool,
}

impl Output {
    fn push(&mut self, byte: u8, separator: &[u8]) {
        match byte {
            C1_OSC => self.may_have_begun_osc = true,
            b'0'..=b'9' => self.settle(separator),
            // A terminal skips controls inside a string.
            ..0x20 | DELETE..0xa0 => {}
            _ => self.may_have_begun_osc = false,
        }
        self.bytes.push(byte);
        self.last = byte;
    }

    /// Makes it safe for a digit to follow.
    fn settle(&mut self, separator: &[u8]) {
        if std::mem::take(&mut self.may_have_begun_osc) {
            self.bytes.extend(separator);
        }
    }

    /// Adds a sequence, or a part of one, that is already safe.
    fn extend(&mut self, bytes: &[u8]) {
        self.bytes.extend(bytes);
        self.last = bytes.last().copied().unwrap_or(self.last);
        self.may_have_begun_osc = false;
    }
}

#[cfg(test)]
#[path = "filter_tests.rs"]
mod tests;
