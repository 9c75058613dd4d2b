//! Telling the user's own keys and clicks from what a terminal sends by itself.
//!
//! An answer with the clipboard's content is emptied too. A request may have reached the terminal
//! through another program, such as `tee`.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

const BELL: u8 = 0x07;
const ESCAPE: u8 = 0x1b;

/// A program copies at once, but the machine may be busy.
const COPY_WINDOW: Duration = Duration::from_secs(2);

/// A terminal sends a sequence in one go. After such a pause, its start was keys, as Escape and `P`.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Nobody types this much at once. A flood of answers can fill the terminal's queue, and stall midway.
const LONGEST_TYPING: usize = 512;

const LONGEST_PARAMETERS: usize = 64;

/// These are the numbers of the OSC answers that hold the clipboard or a file.
const PRIVATE_ANSWERS: [u32; 4] = [52, 72, 5113, 5522];

/// A mouse report's button has one of these bits for a motion or the wheel.
const MOTION_OR_WHEEL: u32 = 32 | 64;

/// In kitty's protocol, this event is a key coming up, and these keys are Shift, Ctrl and the like.
const RELEASE: &str = "3";
const MODIFIERS: RangeInclusive<u32> = 57441..=57454;

#[derive(Clone, Copy, Default)]
enum State {
    #[default]
    Keys,
    Escape,
    Csi,
    /// So many characters are still to come of a report.
    Report(u8),
    MouseButton,
    OscNumber(u32),
    String,
    PrivateString,
}

#[derive(Default)]
pub(super) struct InputWatcher {
    state: State,
    parameters: Vec<u8>,
    /// How many bytes the current UTF-8 character still lacks.
    continuations: u32,
    /// Only a string that began with an 8-bit control ends with one. A title could hold that byte.
    is_eight_bit: bool,
    is_pasting: bool,
    /// How many bytes have come since the last pause between two sequences.
    burst: usize,
    last_read: Option<Instant>,
    last_press: Option<Instant>,
}

impl InputWatcher {
    /// Returns what the session may have of `read`. Nothing is held back for later.
    pub(super) fn watch(&mut self, read: &[u8], now: Instant) -> Vec<u8> {
        let has_paused = self.last_read.replace(now).is_some_and(|last| now > last + LONGEST_PAUSE);
        let was_typing = self.burst < LONGEST_TYPING && !matches!(self.state, State::PrivateString);
        if has_paused && (was_typing || matches!(self.state, State::Keys)) {
            self.state = State::Keys;
            self.burst = 0;
        }
        self.burst = self.burst.saturating_add(read.len());
        let mut passed = Vec::with_capacity(read.len());
        for &byte in read {
            let was_private = matches!(self.state, State::PrivateString);
            if self.is_press(byte) && !self.is_pasting {
                self.last_press = Some(now);
            }
            if !(was_private && matches!(self.state, State::PrivateString)) {
                passed.push(byte);
            }
        }
        passed
    }

    pub(super) fn was_just_used(&self, now: Instant) -> bool {
        self.last_press.is_some_and(|press| now < press + COPY_WINDOW)
    }

    /// Takes one byte, and returns whether it completes a key press or a click.
    fn is_press(&mut self, byte: u8) -> bool {
        let is_continuation = (0x80..0xc0).contains(&byte);
        let is_in_character = is_continuation && self.continuations > 0;
        // A C1 control in UTF-8 begins with 0xc2, and is read as the 8-bit one.
        self.continuations = match byte {
            0xc3.. => byte.leading_ones() - 1,
            _ if is_in_character => self.continuations - 1,
            _ => 0,
        };
        if matches!(self.state, State::Keys | State::Escape) {
            self.is_eight_bit = !byte.is_ascii();
        }
        let (state, is_press) = match (self.state, byte) {
            (_, ESCAPE) => (State::Escape, false),
            (state, _) if is_in_character => (state, false),
            (State::Escape, b'[') | (State::Keys, 0x9b) => {
                self.parameters.clear();
                (State::Csi, false)
            }
            (State::Escape, b']') | (State::Keys, 0x9d) => (State::OscNumber(0), false),
            (State::Escape, b'P' | b'X' | b'^' | b'_')
            | (State::Keys, 0x90 | 0x98 | 0x9e | 0x9f) => (State::String, false),
            // A VT52 names itself with `ESC / Z`.
            (State::Escape, b'/') => (State::Report(1), false),
            (State::Escape, b'\\') | (State::Keys, 0x80..=0xc2) => (State::Keys, false),
            (State::Escape | State::Keys, _) => (State::Keys, true),

            (State::Csi, b'M') if self.parameters.is_empty() => (State::MouseButton, false),
            (State::Csi, b'@'..=b'~') => (State::Keys, self.is_pressing_sequence(byte)),
            (State::Csi, _) => {
                if self.parameters.len() < LONGEST_PARAMETERS {
                    self.parameters.push(byte);
                }
                (State::Csi, false)
            }
            (State::MouseButton, _) => (State::Report(2), is_click(byte.wrapping_sub(32).into())),
            (State::Report(left), _) if is_continuation => (State::Report(left), false),
            (State::Report(..=1), _) => (State::Keys, false),
            (State::Report(left), _) => (State::Report(left - 1), false),

            (_, 0x9c) if self.is_eight_bit => (State::Keys, false),
            // Enter and Ctrl-C are in no answer, and give the keyboard back if one never ends.
            (_, BELL) | (State::PrivateString, b'\r' | 0x03) => (State::Keys, false),
            (State::OscNumber(number), b'0'..=b'9') => {
                let number = number.saturating_mul(10).saturating_add((byte - b'0').into());
                (State::OscNumber(number), false)
            }
            (State::OscNumber(number), b';') if PRIVATE_ANSWERS.contains(&number) => {
                (State::PrivateString, false)
            }
            (State::OscNumber(_), _) => (State::String, false),
            (state, _) => (state, false),
        };
        self.state = state;
        is_press
    }

    /// Only what is known to be a key or a click counts, so a new kind of report does not.
    fn is_pressing_sequence(&mut self, action: u8) -> bool {
        let parameters = String::from_utf8_lossy(&self.parameters);
        let first = |text: &str| text.split([';', ':']).next()?.parse::<u32>().ok();
        if let Some(mouse) = parameters.strip_prefix('<') {
            return matches!(action, b'M' | b'm') && first(mouse).is_some_and(is_click);
        }
        if !self.parameters.iter().all(|byte| (b'0'..=b';').contains(byte)) {
            return false;
        }
        let event = parameters.split(';').nth(1).and_then(|modifiers| modifiers.split(':').nth(1));
        match (action, first(&parameters)) {
            // The Enter that started the session comes up after the session has asked for releases.
            _ if event == Some(RELEASE) => false,
            (b'u', Some(key)) if MODIFIERS.contains(&key) => false,
            (b'~', Some(mark @ (200 | 201))) => {
                self.is_pasting = mark == 200;
                false
            }
            (b'M', Some(button)) => is_click(button.wrapping_sub(32)),
            (b'A'..=b'F' | b'H' | b'P' | b'Q' | b'S' | b'Z' | b'u' | b'~', _) => true,
            _ => false,
        }
    }
}

/// A release counts too, since a selection is copied when the button comes up.
fn is_click(button: u32) -> bool {
    button & MOTION_OR_WHEEL == 0
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counts(bytes: &[u8]) -> bool {
        let (mut watcher, now) = (InputWatcher::default(), Instant::now());
        for byte in bytes.chunks(1) {
            assert_eq!(watcher.watch(byte, now), byte);
        }
        assert!(!watcher.was_just_used(now + COPY_WINDOW));
        watcher.was_just_used(now)
    }

    #[test]
    fn keys_and_clicks_count_and_reports_do_not() {
        let presses =
            ["y", "\r", "é", "\x1bw", "\x1b[A", "\x1b[99;5u", "\x1b[<0;3;4m", "\x1b[M !!"];
        for report in [
            &b"\x1b[I\x1b[O"[..],
            b"\x1b[3;4R\x1b[?62;4c\x1b[0n\x1b[?1u\x1b[8;50;120t\x1b[?2026;2$y\x1b[?1;0;256S",
            b"\x1b]11;rgb:0/0/0\x07\x1bP>|name\x1b\\\x1b_Gi=1;OK\x1b\\\x1b/Z",
            "\x1b]l✳ title\x1b\\".as_bytes(),
            b"\x1b[<35;3;4M\x1b[<64;3;4M\x1b[67;3;4M\x1b[MC!!\x1b[MC\xc2\xa0!",
            b"\x9b3;4R\xc2\x9b0n\x90>|name\x9c",
            b"\x1b]l\xa0\x9ctitle\x1b\\",
            b"\x1b[13;1:3u\x1b[57442;5u",
            b"\x1b[200~pasted\x1b[201~",
        ] {
            assert!(!counts(report), "{}", report.escape_ascii());
            for press in presses {
                assert!(counts(&[report, press.as_bytes()].concat()), "{press:?}");
            }
        }
    }

    #[test]
    fn a_pause_ends_what_keys_began_but_not_an_answer_in_a_flood() {
        for (before, counts) in [(String::new(), true), ("\x1b[0n".repeat(1000), false)] {
            let (mut watcher, now) = (InputWatcher::default(), Instant::now());
            watcher.watch(format!("{before}\x1bP").as_bytes(), now);
            watcher.watch(b"y", now + LONGEST_PAUSE * 2);
            assert_eq!(watcher.was_just_used(now + LONGEST_PAUSE * 2), counts);
        }
    }

    #[test]
    fn an_answer_with_the_clipboard_is_emptied() {
        let passed = InputWatcher::default().watch(b"a\x1b]52;c;aGk=\x1b\\b", Instant::now());
        assert_eq!(passed, b"a\x1b]52;\x1b\\b");
    }
}
