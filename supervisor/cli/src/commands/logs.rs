//! `pinfold logs`: a transcript as plain text, unless it is asked for raw.

use anstream::adapter::StripBytes;
use pinfold_policy::is_printable;
use pinfold_protocol::frame::Kind;
use pinfold_protocol::{Failure, GetTranscript};

use crate::arguments::Logs;
use crate::clipboard::OutputGuard;
use crate::connect::call;
use crate::output::{json, say};
use crate::stdout;

pub(super) fn run(options: Logs) -> Result<(), Failure> {
    let Logs { which, follow, raw, input, file, exec, json: as_json } = options;
    let (first, mut client) = call(|context| GetTranscript {
        context: Some(context),
        session: which.session,
        exec,
        follow,
        verbatim: file,
    })?;
    let mut excerpt = Some(first);
    let mut plain = Plain::default();
    let mut guard = OutputGuard::default();
    while let Some(next) = excerpt {
        let mut bytes = Vec::new();
        for piece in next
            .output
            .into_iter()
            .filter(|piece| as_json || input == (piece.stream == Kind::Stdin))
        {
            match piece {
                piece if as_json => {
                    bytes.extend([json(&piece, false), "\n".into()].concat().into_bytes())
                }
                piece if raw || file => bytes.append(&mut piece.into_bytes()),
                piece => bytes.extend(plain.of(&piece.into_bytes()).into_bytes()),
            }
        }
        if !stdout::write(guard.pass(rustix::stdio::stdout(), &bytes, false))? {
            break;
        }
        if let Some(notice) = guard.take_notice() {
            say(notice);
        }
        if next.dropped > 0 {
            say(&format!("{} bytes were not recorded here", next.dropped));
        }
        excerpt = client.more::<GetTranscript>()?;
    }
    Ok(())
}

/// Drops escape sequences, and escapes whatever else could move the cursor.
#[derive(Default)]
struct Plain {
    sequences: StripBytes,
    /// The start of a character, whose rest is in the next piece.
    unfinished: Vec<u8>,
    after_return: bool,
}

impl Plain {
    fn of(&mut self, bytes: &[u8]) -> String {
        let mut kept = std::mem::take(&mut self.unfinished);
        // A sequence that is never finished hides no more than the rest of its line.
        for (index, line) in bytes.split(|&byte| byte == b'\n').enumerate() {
            if index > 0 {
                self.sequences = StripBytes::new();
                kept.push(b'\n');
            }
            for piece in line.split_inclusive(|byte| matches!(byte, b'C' | b'G')) {
                self.sequences.strip_next(piece).for_each(|part| kept.extend(part));
                kept.extend(ends_with_a_move_to_the_right(piece).then_some(b' '));
            }
        }
        let invalid = kept.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        if str::from_utf8(invalid).is_err_and(|error| error.error_len().is_none()) {
            self.unfinished = kept.split_off(kept.len() - invalid.len());
        }
        let mut text = String::with_capacity(kept.len());
        for character in String::from_utf8_lossy(&kept).chars() {
            let after_return = std::mem::replace(&mut self.after_return, character == '\r');
            match character {
                // A return would let later text overwrite this.
                '\r' | '\n' if after_return => {}
                '\r' | '\n' => text.push('\n'),
                _ if character == '\t' || is_printable(character) => text.push(character),
                _ => text.extend(character.escape_default()),
            }
        }
        text
    }
}

/// A program that draws a whole screen moves the cursor where another would write spaces.
fn ends_with_a_move_to_the_right(bytes: &[u8]) -> bool {
    let Some(start) = bytes.iter().rposition(|&byte| byte == 0x1b) else { return false };
    match &bytes[start + 1..] {
        b"[G" | b"[0G" | b"[1G" => false,
        [b'[', digits @ .., b'C' | b'G'] => digits.iter().all(u8::is_ascii_digit),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_move_of_the_cursor_parts_two_words() {
        assert_eq!(super::Plain::default().of(b"\x1b[1GCan\x1b[5GGo\x1b[Con"), "Can Go on");
    }

    #[test]
    fn no_control_survives_wherever_it_is_split() {
        let shown =
            "\x1b[31mé\x1b]0;title\x07\r\r\n1%\r2%\t\u{202e}\x08\x1b_open\nshown\n".as_bytes();
        for split in 0..shown.len() {
            let mut plain = super::Plain::default();
            assert_eq!(
                plain.of(&shown[..split]) + &plain.of(&shown[split..]),
                "é\n1%\n2%\t\\u{202e}\nshown\n"
            );
        }
    }
}
