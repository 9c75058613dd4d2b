//! The two keys that leave a session running: a control key, then `d`.
//!
//! A program can have the terminal send keys in other ways than as plain bytes. Both of the common
//! ones are understood: `CSI code ; modifiers u`, and xterm's `CSI 27 ; modifiers ; code ~`.

use pinfold_policy::Refusal;

const ESCAPE: u8 = 0x1b;

/// Both encodings send the sum of these bits, plus one.
const CONTROL: u32 = 4;
const CAPS_AND_NUM_LOCK: u32 = 64 | 128;

/// Shift, Control and the like, in kitty's protocol.
const MODIFIER_KEYS: std::ops::RangeInclusive<u32> = 57_441..=57_454;

/// No key's sequence is longer.
const LONGEST: usize = 64;

/// The key that is pressed with Control, if any is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct DetachKey(Option<u8>);

impl Default for DetachKey {
    fn default() -> Self {
        Self(Some(b']'))
    }
}

impl DetachKey {
    /// Returns the one that was typed, else the one that the environment names.
    pub(crate) fn choose(typed: Option<Self>) -> Result<Self, Refusal> {
        let named = std::env::var("PINFOLD_DETACH_KEY").ok().filter(|text| !text.is_empty());
        let chosen =
            typed.map(Ok).or(named.map(|text| text.parse())).unwrap_or(Ok(Self::default()));
        chosen.map_err(|why| Refusal::new("cannot use PINFOLD_DETACH_KEY", why))
    }
}

impl std::str::FromStr for DetachKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().to_ascii_lowercase();
        let key = ["ctrl-", "ctrl+", "c-", "^"].iter().find_map(|prefix| text.strip_prefix(prefix));
        match key.map(str::as_bytes) {
            _ if text == "none" => Ok(Self(None)),
            // These are Backspace, Tab and Enter.
            Some([b'h' | b'i' | b'j' | b'm']) => Err("a terminal sends that for another key too"),
            Some(&[key @ (b'a'..=b'z' | b'\\' | b']')]) => Ok(Self(Some(key))),
            _ => Err("write ctrl- and a letter, ] or \\; or none"),
        }
    }
}

#[derive(PartialEq)]
enum Key {
    Control(u32),
    Plain(u32),
    /// A release, a modifier by itself, or a report of focus: not the key that was waited for.
    Incidental,
    Paste {
        begins: bool,
    },
    Other,
}

/// Watches the keys on their way to a session.
#[derive(Default)]
pub(crate) struct DetachDetector {
    key: DetachKey,
    /// The first key, while the second is awaited.
    held: Vec<u8>,
    /// A sequence that the last read ended in.
    partial: Vec<u8>,
    is_pasting: bool,
}

impl DetachDetector {
    pub(crate) fn new(key: DetachKey) -> Self {
        Self { key, ..Self::default() }
    }

    pub(crate) fn off() -> Self {
        Self::new(DetachKey(None))
    }

    /// Returns what goes to the session, and whether to detach after it.
    pub(crate) fn watch(&mut self, typed: &[u8]) -> (Vec<u8>, bool) {
        let Some(first) = self.key.0.map(|key| Key::Control(key.into())) else {
            return (typed.into(), false);
        };
        let typed = [std::mem::take(&mut self.partial), typed.into()].concat();
        let mut rest = typed.as_slice();
        let mut passed = Vec::new();
        while !rest.is_empty() {
            let Some((key, length)) = read_key(rest) else {
                self.partial = rest.into();
                break;
            };
            let bytes;
            (bytes, rest) = rest.split_at(length);
            match key {
                Key::Paste { begins } => self.is_pasting = begins,
                _ if self.is_pasting => {}
                _ if self.held.is_empty() && key == first => {
                    self.held = bytes.into();
                    continue;
                }
                _ if self.held.is_empty() => {}
                Key::Plain(0x64) | Key::Control(0x64) => return (passed, true),
                Key::Incidental => {
                    passed.extend(bytes);
                    continue;
                }
                // Twice, it is sent once.
                _ if key == first => self.held.clear(),
                _ => {}
            }
            passed.append(&mut self.held);
            passed.extend(bytes);
        }
        (passed, false)
    }
}

/// The first key in `bytes`, and its length. `None` if its sequence is unfinished.
fn read_key(bytes: &[u8]) -> Option<(Key, usize)> {
    let body = match bytes {
        // With less than this, it may be Escape or Alt-[, which must not wait.
        [ESCAPE, b'[', body @ ..] if !body.is_empty() => body,
        [control @ ..0x20, ..] => {
            return Some((Key::Control((control + 0x40).to_ascii_lowercase().into()), 1));
        }
        _ => return Some((Key::Plain((*bytes.first()?).into()), 1)),
    };
    let length = body.iter().take(LONGEST).take_while(|byte| (b'0'..=b'?').contains(byte)).count();
    let parameters = String::from_utf8_lossy(&body[..length]);
    let &action = body.get(length)?;
    if !(b'@'..=b'~').contains(&action) {
        return Some((Key::Other, length + 2));
    }
    let number = |field: usize, part: usize| {
        parameters.split(';').nth(field)?.split(':').nth(part)?.parse::<u32>().ok()
    };
    let pressed = |code: u32| match number(1, 0).unwrap_or(1).saturating_sub(1) & !CAPS_AND_NUM_LOCK
    {
        0 => Key::Plain(code),
        CONTROL => Key::Control(code),
        _ => Key::Other,
    };
    let key = match (action, number(0, 0)) {
        (b'~', Some(mark @ (200 | 201))) => Key::Paste { begins: mark == 200 },
        (b'~', Some(27)) => number(2, 0).map_or(Key::Other, pressed),
        (b'I' | b'O', None) => Key::Incidental,
        (b'u', Some(code)) if number(1, 1) == Some(3) || MODIFIER_KEYS.contains(&code) => {
            Key::Incidental
        }
        // The third is the key's place on a Latin keyboard.
        (b'u', Some(code)) => pressed(number(0, 2).filter(|_| code > 127).unwrap_or(code)),
        _ => Key::Other,
    };
    Some((key, length + 3))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn watch(reads: &[&str]) -> (String, bool) {
        let mut detector = DetachDetector::default();
        let results: Vec<_> = reads.iter().map(|read| detector.watch(read.as_bytes())).collect();
        let passed = results.iter().flat_map(|(passed, _)| passed.clone()).collect();
        (String::from_utf8(passed).unwrap(), results.iter().any(|(_, detaches)| *detaches))
    }

    #[test]
    fn every_encoding_detaches() {
        for reads in [
            &["\x1dd"][..],
            &["\x1d", "\x04"],
            &["\x1b[93;5u", "d"],
            &["\x1b[93;1", "33u\x1b[100;129u"],
            &["\x1b[27;5;93~d"],
            &["\x1b[1098::93;5:1u", "\x1b[93;5:3u\x1b[57442;1:3u", "\x1b[100;1:1;100u"],
        ] {
            assert!(watch(reads).1, "{reads:?}");
        }
    }

    #[test]
    fn anything_else_reaches_the_session_unchanged() {
        for typed in [
            "d",
            "\x1dxd",
            "\x1b",
            "\x1b[",
            "\x1b[A",
            "\x1b[93;6ud",
            "\x1b[200~\x1dd\x1b[201~",
            "é",
        ] {
            assert_eq!(watch(&[typed]), (typed.into(), false));
        }
        assert_eq!(watch(&["\x1d", "\x1d", "d"]), ("\x1dd".into(), false));
        assert_eq!(DetachDetector::off().watch(b"\x1dd"), (b"\x1dd".into(), false));
    }
}
