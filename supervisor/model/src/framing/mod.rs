//! Takes the framing off a response body, which leaves the JSON of its events.

mod bedrock;
mod sse;

use bedrock::Bedrock;
use sse::Sse;

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

#[derive(Clone, Copy)]
pub(crate) enum Piece<'a> {
    /// The next part of the present event.
    Data(&'a [u8]),
    EventEnd,
    /// The bytes do not follow the framing.
    Malformed,
}

pub(crate) enum Framing {
    /// The body has not begun, but for so many bytes of a byte order mark, or blank space.
    Undecided(usize),
    Sse(Sse),
    Bedrock(Box<Bedrock>),
    Unframed,
}

impl Framing {
    pub(crate) fn new() -> Self {
        Self::Undecided(0)
    }

    pub(crate) fn read(&mut self, mut bytes: &[u8], emit: &mut impl FnMut(Piece)) {
        // The body decides, since agents parse what they asked for whatever its content type is.
        while let (Self::Undecided(marked), [byte, rest @ ..]) = (&mut *self, bytes) {
            match byte {
                _ if BYTE_ORDER_MARK.get(*marked) == Some(byte) => {
                    *marked += 1;
                    bytes = rest;
                }
                _ if byte.is_ascii_whitespace() => bytes = rest,
                b'{' | b'[' => *self = Self::Unframed,
                // A frame begins with its length in four bytes, and the first is under 16 MiB.
                0 => *self = Self::Bedrock(Box::default()),
                _ => *self = Self::Sse(Sse::default()),
            }
        }
        match self {
            Self::Undecided(_) => {}
            Self::Sse(sse) => sse.read(bytes, emit),
            Self::Bedrock(bedrock) => bedrock.read(bytes, emit),
            Self::Unframed => emit(Piece::Data(bytes)),
        }
    }
}
