//! Unescapes or skips a string literal of JSON or JavaScript that arrives in pieces.

use memchr::{memchr, memchr2};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Escape {
    #[default]
    None,
    Begun,
    Hex {
        digits_left: u8,
        unit: u32,
    },
}

/// It is given the bytes after the opening quote, and is ready for another string after each.
#[derive(Clone, Default)]
pub(crate) struct StringDecoder {
    escape: Escape,
    high_surrogate: Option<u32>,
}

impl StringDecoder {
    /// Consumes `bytes` up to and including the closing quote, and says whether there was one.
    pub(crate) fn decode(&mut self, bytes: &mut &[u8], emit: &mut impl FnMut(&[u8])) -> bool {
        self.decode_until(b'"', bytes, emit)
    }

    pub(crate) fn decode_until(
        &mut self,
        quote: u8,
        bytes: &mut &[u8],
        emit: &mut impl FnMut(&[u8]),
    ) -> bool {
        while let [byte, rest @ ..] = *bytes {
            match self.escape {
                Escape::None if *byte == b'\\' => self.escape = Escape::Begun,
                Escape::None if *byte == quote => {
                    self.end_surrogate(emit);
                    *bytes = rest;
                    return true;
                }
                Escape::None => {
                    self.end_surrogate(emit);
                    let length = memchr2(quote, b'\\', bytes).unwrap_or(bytes.len());
                    emit(&bytes[..length]);
                    *bytes = &bytes[length..];
                    continue;
                }
                Escape::Begun => self.begin_escape(*byte, emit),
                Escape::Hex { digits_left, unit } => {
                    let Some(digit) = char::from(*byte).to_digit(16) else {
                        // The byte is read again, since it may be the closing quote.
                        self.emit_unit(char::REPLACEMENT_CHARACTER.into(), emit);
                        continue;
                    };
                    let unit = unit << 4 | digit;
                    if digits_left > 1 {
                        self.escape = Escape::Hex { digits_left: digits_left - 1, unit };
                    } else {
                        self.emit_unit(unit, emit);
                    }
                }
            }
            *bytes = rest;
        }
        false
    }

    /// Like [`Self::decode`], but it stops only at quotes, and then counts the backslashes before.
    pub(crate) fn skip(&mut self, bytes: &mut &[u8]) -> bool {
        while !bytes.is_empty() {
            if self.escape == Escape::Begun {
                self.escape = Escape::None;
                *bytes = &bytes[1..];
            }
            let length = memchr(b'"', bytes).unwrap_or(bytes.len());
            let backslashes = bytes[..length].iter().rev().take_while(|&&byte| byte == b'\\');
            let is_escaped = backslashes.count() % 2 == 1;
            *bytes = &bytes[length..];
            if is_escaped {
                self.escape = Escape::Begun;
            } else if bytes.split_off_first().is_some() {
                return true;
            }
        }
        false
    }

    fn begin_escape(&mut self, letter: u8, emit: &mut impl FnMut(&[u8])) {
        self.escape = match letter {
            b'u' => Escape::Hex { digits_left: 4, unit: 0 },
            b'x' => Escape::Hex { digits_left: 2, unit: 0 },
            _ => {
                self.end_surrogate(emit);
                emit(&[unescape(letter)]);
                Escape::None
            }
        };
    }

    fn emit_unit(&mut self, unit: u32, emit: &mut impl FnMut(&[u8])) {
        self.escape = Escape::None;
        if let Some(high) = self.high_surrogate.take_if(|_| (0xdc00..0xe000).contains(&unit)) {
            return emit_char(0x10000 + ((high - 0xd800) << 10) + (unit - 0xdc00), emit);
        }
        self.end_surrogate(emit);
        if (0xd800..0xdc00).contains(&unit) {
            self.high_surrogate = Some(unit);
        } else {
            emit_char(unit, emit);
        }
    }

    fn end_surrogate(&mut self, emit: &mut impl FnMut(&[u8])) {
        if let Some(lone) = self.high_surrogate.take() {
            emit_char(lone, emit);
        }
    }
}

fn unescape(letter: u8) -> u8 {
    match letter {
        b'b' => 0x08,
        b'f' => 0x0c,
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        other => other,
    }
}

fn emit_char(code: u32, emit: &mut impl FnMut(&[u8])) {
    let character = char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER);
    emit(character.encode_utf8(&mut [0; 4]).as_bytes());
}
