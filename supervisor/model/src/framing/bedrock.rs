//! Reads Bedrock's event stream, in which each frame holds one of Anthropic's events in base64.
//!
//! A frame is a prelude, headers, a payload such as `{"bytes":"..."}`, and a checksum. Checksums
//! are left to the agent, which acts on no frame that fails one.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::Piece;
use crate::json::{Parser, Token};

/// The frame's length, the headers' length and a checksum of both, each of four bytes.
const PRELUDE: usize = 12;
const CHECKSUM: usize = 4;

#[derive(Default)]
pub(crate) struct Bedrock {
    prelude: Vec<u8>,
    headers_left: usize,
    payload_left: usize,
    checksum_left: usize,
    payload: Parser,
    /// Base64 that does not yet make up a group of four.
    group: Vec<u8>,
    /// After a wrong length, there is no way to find the next frame.
    is_lost: bool,
}

impl Bedrock {
    pub(super) fn read(&mut self, mut bytes: &[u8], emit: &mut impl FnMut(Piece)) {
        while !bytes.is_empty() && !self.is_lost {
            if self.prelude.len() < PRELUDE {
                let mut left = PRELUDE - self.prelude.len();
                self.prelude.extend_from_slice(take(&mut bytes, &mut left));
                if left == 0 {
                    self.begin_frame(emit);
                }
                continue;
            }
            take(&mut bytes, &mut self.headers_left);
            let payload = take(&mut bytes, &mut self.payload_left);
            self.read_payload(payload, emit);
            take(&mut bytes, &mut self.checksum_left);
            if self.checksum_left == 0 {
                self.end_frame(emit);
            }
        }
    }

    fn begin_frame(&mut self, emit: &mut impl FnMut(Piece)) {
        let (numbers, _) = self.prelude.as_chunks();
        let [total, headers] = [0, 1].map(|at| u32::from_be_bytes(numbers[at]) as usize);
        let content = total.checked_sub(PRELUDE + CHECKSUM);
        let Some(payload) = content.and_then(|content| content.checked_sub(headers)) else {
            self.is_lost = true;
            return emit(Piece::Malformed);
        };
        self.headers_left = headers;
        self.payload_left = payload;
        self.checksum_left = CHECKSUM;
    }

    fn read_payload(&mut self, bytes: &[u8], emit: &mut impl FnMut(Piece)) {
        self.payload.read(bytes, &mut |path, token| {
            if let (".bytes", Token::Text(base64)) = (path, token) {
                decode(&mut self.group, base64, emit);
            }
        });
    }

    fn end_frame(&mut self, emit: &mut impl FnMut(Piece)) {
        if !self.payload.is_between_values() || !self.group.is_empty() {
            emit(Piece::Malformed);
        }
        emit(Piece::EventEnd);
        *self = Self::default();
    }
}

/// Takes as many of the `left` bytes as there are.
fn take<'a>(bytes: &mut &'a [u8], left: &mut usize) -> &'a [u8] {
    let (taken, rest) = bytes.split_at(bytes.len().min(*left));
    *left -= taken.len();
    *bytes = rest;
    taken
}

/// Decodes group by group, so that what a bad one spoils does not depend on where chunks end.
fn decode(group: &mut Vec<u8>, mut base64: &[u8], emit: &mut impl FnMut(Piece)) {
    loop {
        let mut left = 4 - group.len();
        group.extend_from_slice(take(&mut base64, &mut left));
        if left > 0 {
            return;
        }
        let mut decoded = [0; 3];
        match STANDARD.decode_slice(&group, &mut decoded) {
            Ok(length) => emit(Piece::Data(&decoded[..length])),
            Err(_) => emit(Piece::Malformed),
        }
        group.clear();
    }
}
