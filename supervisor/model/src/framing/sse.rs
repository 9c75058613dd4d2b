//! Reads server-sent events, and passes their data on without waiting for the end of a line.

use memchr::memchr2;

use super::Piece;

/// An event's name is not needed, as its data repeats it.
const FIELDS: [&[u8]; 4] = [b"data", b"event", b"id", b"retry"];

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Place {
    #[default]
    Name,
    Data,
    OtherValue,
}

#[derive(Default)]
pub(crate) struct Sse {
    place: Place,
    /// Always the start of one of [`FIELDS`].
    name: Vec<u8>,
    follows_carriage_return: bool,
}

impl Sse {
    pub(super) fn read(&mut self, mut bytes: &[u8], emit: &mut impl FnMut(Piece)) {
        while let [byte, ..] = *bytes {
            let mut length = 1;
            match (byte, self.place) {
                (b'\n', _) if self.follows_carriage_return => {}
                (b'\r' | b'\n', _) => self.end_line(emit),
                (_, Place::Name) => self.read_name(byte, emit),
                (_, place) => {
                    length = memchr2(b'\r', b'\n', bytes).unwrap_or(bytes.len());
                    if place == Place::Data {
                        emit(Piece::Data(&bytes[..length]));
                    }
                }
            }
            self.follows_carriage_return = byte == b'\r';
            bytes = &bytes[length..];
        }
    }

    fn read_name(&mut self, byte: u8, emit: &mut impl FnMut(Piece)) {
        match byte {
            // The space that may follow is passed on, as it means nothing to JSON.
            b':' if self.name == b"data" => self.place = Place::Data,
            b':' => self.place = Place::OtherValue,
            // Google's client allows blank space before a field.
            b' ' | b'\t' if self.name.is_empty() => {}
            _ => {
                self.name.push(byte);
                if !FIELDS.iter().any(|field| field.starts_with(&self.name)) {
                    emit(Piece::Malformed);
                    self.place = Place::OtherValue;
                }
            }
        }
    }

    fn end_line(&mut self, emit: &mut impl FnMut(Piece)) {
        match self.place {
            Place::Name if self.name.is_empty() => emit(Piece::EventEnd),
            Place::Data => emit(Piece::Data(b"\n")),
            _ => {}
        }
        self.place = Place::Name;
        self.name.clear();
    }
}
