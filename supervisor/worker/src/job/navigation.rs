//! Recognising input with which a user only looks around, and so answers nothing.

const ESCAPE: u8 = 0x1b;

/// In a mouse report, the numbers from this one on are for motion and for the wheel.
const FIRST_MOUSE_MOTION: u16 = 32;

/// Whether all of `input` is arrow keys, reports of focus, and moves of the mouse or its wheel.
pub(super) fn is_navigation(input: &[u8]) -> bool {
    let Some(sequences) = input.strip_prefix(&[ESCAPE]) else { return false };
    sequences.split(|byte| *byte == ESCAPE).all(|sequence| match sequence {
        [b'[' | b'O', b'A'..=b'D'] | [b'[', b'I' | b'O'] => true,
        [b'[', b'<', report @ .., b'M' | b'm'] => is_mouse_motion(report),
        _ => false,
    })
}

fn is_mouse_motion(report: &[u8]) -> bool {
    let text = String::from_utf8_lossy(report);
    let numbers: Option<Vec<u16>> = text.split(';').map(|it| it.parse().ok()).collect();
    matches!(numbers.as_deref(), Some([button, _, _]) if *button >= FIRST_MOUSE_MOTION)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_cannot_confirm_a_question_is_navigation() {
        for input in ["\x1b[B", "\x1bOA", "\x1b[O\x1b[I", "\x1b[<35;10;4M\x1b[<64;10;4M"] {
            assert!(is_navigation(input.as_bytes()), "{input:?}");
        }
        for input in
            ["", "\r", "1", "\x1b", "\x1b[B\r", "\x1b[<0;10;4M", "\x1b[<35;1;1M\rM", "\x1b[13u"]
        {
            assert!(!is_navigation(input.as_bytes()), "{input:?}");
        }
    }
}
