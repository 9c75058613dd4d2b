//! Picks out, in one fast pass, the few places where a rule could match.
//!
//! This is the shift-and algorithm. Each lane is a short sequence of byte classes and takes one bit
//! of a word for each. A bit is set while the text ends with its lane up to that class. Unlike a
//! search for literals it can look for runs of digits, and it takes microseconds to build.

use std::sync::LazyLock;

use super::text::{Class, is_alphanumeric, is_digit};
use super::{addresses, labels, tokens};

/// The rule to ask when a lane matches.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rule {
    Token(usize),
    Card,
    Base58,
    Email,
    Url,
    Label,
}

/// A number's lane starts one byte before it and covers this many of its own.
pub(super) const CARD_LEAD: usize = 10;
pub(super) const BASE58_LEAD: usize = 9;

/// Long enough that finding the state at its start costs little, and short enough to hold few stops.
const STRIP: usize = 512;

pub(super) static SIEVE: LazyLock<Sieve> = LazyLock::new(Sieve::new);

pub(super) struct Sieve {
    /// For each byte, the classes that it is in.
    classes: [u64; 256],
    firsts: u64,
    lasts: u64,
    /// These are indexed by the bit of a lane's last class.
    rules: [Option<Rule>; 64],
    width: u32,
}

impl Sieve {
    fn new() -> Self {
        let mut sieve =
            Self { classes: [0; 256], firsts: 0, lasts: 0, rules: [None; 64], width: 0 };
        // First, as `card_begun` expects.
        sieve.add(Rule::Card, 1 + CARD_LEAD, |index, byte| match index {
            0 => !is_digit(byte),
            1 => matches!(byte, b'2'..=b'6'),
            5 | 10 => is_digit(byte) || matches!(byte, b' ' | b'-'),
            _ => is_digit(byte),
        });
        sieve.add(Rule::Base58, 1 + BASE58_LEAD, |index, byte| match index {
            // This includes the letters that usual escapes end in.
            0 => !is_alphanumeric(byte) || b"mnrtCGHK".contains(&byte),
            1 => matches!(byte, b'1' | b'3'),
            _ => addresses::is_base58(byte),
        });
        sieve.add(Rule::Email, 1, |_, byte| byte == b'@');
        sieve.add(Rule::Url, 3, |index, byte| byte == b"://"[index]);
        for lane in 0..tokens::LANES {
            sieve.add(Rule::Token(lane), tokens::LEAD, |_, _| false);
            for (prefix, body) in tokens::beginnings(lane) {
                sieve.admit(tokens::LEAD, prefix, body);
            }
        }
        for endings in labels::ENDINGS {
            sieve.add(Rule::Label, labels::LEAD, |_, _| false);
            for ending in endings {
                sieve.admit(labels::LEAD, ending.as_bytes(), labels::ends_name);
                sieve.admit(labels::LEAD, ending.to_uppercase().as_bytes(), labels::ends_name);
            }
        }
        sieve
    }

    fn add(&mut self, rule: Rule, length: usize, class: impl Fn(usize, u8) -> bool) {
        self.firsts |= 1 << self.width;
        for index in 0..length {
            for (byte, classes) in (0..=u8::MAX).zip(&mut self.classes) {
                *classes |= u64::from(class(index, byte)) << self.width;
            }
            self.width += 1;
        }
        self.lasts |= 1 << (self.width - 1);
        self.rules[self.width as usize - 1] = Some(rule);
    }

    /// Widens the newest lane, of `length`, to match `literal` filled up with bytes of `rest`.
    fn admit(&mut self, length: usize, literal: &[u8], rest: Class) {
        for index in 0..length {
            let bit = 1 << (self.width as usize - length + index);
            match literal.get(index) {
                Some(&byte) => self.classes[usize::from(byte)] |= bit,
                None => {
                    for byte in (0..0x80).filter(|&byte| rest(byte)) {
                        self.classes[usize::from(byte)] |= bit;
                    }
                }
            }
        }
    }

    fn step(&self, state: u64, byte: u8) -> u64 {
        (state << 1 | self.firsts) & self.classes[usize::from(byte)]
    }

    /// The state at the end of `bytes`, on which only the length of the longest lane bears.
    fn state(&self, bytes: &[u8]) -> u64 {
        let recent = &bytes[bytes.len().saturating_sub(1 + CARD_LEAD)..];
        recent.iter().fold(0, |state, &byte| self.step(state, byte))
    }

    /// Appends, in order, the positions from `start` on where a lane is complete, each with its
    /// state. Says where it stopped reading.
    pub(super) fn sift(&self, bytes: &[u8], start: usize, stops: &mut Vec<(usize, u64)>) -> usize {
        match bytes[start..].as_chunks().0.first_chunk() {
            Some(strips) => self.sift_strips(bytes, start, strips, stops),
            None => {
                let mut state = self.state(&bytes[..start]);
                for (position, &byte) in (start..).zip(&bytes[start..]) {
                    state = self.step(state, byte);
                    if state & self.lasts != 0 {
                        stops.push((position, state));
                    }
                }
                bytes.len()
            }
        }
    }

    /// Nearly every byte of a busy session goes through this loop. A step has to wait for the one
    /// before it, so four strips are read side by side.
    #[inline(never)]
    fn sift_strips(
        &self,
        bytes: &[u8],
        start: usize,
        strips: &[[u8; STRIP]; 4],
        stops: &mut Vec<(usize, u64)>,
    ) -> usize {
        let Self { classes, firsts, lasts, .. } = self;
        let firsts = *firsts;
        let lasts = *lasts;
        let mut states = [0, 1, 2, 3].map(|strip| self.state(&bytes[..start + strip * STRIP]));
        let mut index = 0;
        while index < STRIP {
            // With no lane complete nothing is shifted into a first bit, so adding sets them, and
            // that takes one instruction together with the shift.
            let [mut a, mut b, mut c, mut d] = states.map(|state| state & !lasts);
            while index < STRIP && (a | b | c | d) & lasts == 0 {
                a = (a << 1).wrapping_add(firsts) & classes[strips[0][index] as usize];
                b = (b << 1).wrapping_add(firsts) & classes[strips[1][index] as usize];
                c = (c << 1).wrapping_add(firsts) & classes[strips[2][index] as usize];
                d = (d << 1).wrapping_add(firsts) & classes[strips[3][index] as usize];
                index += 1;
            }
            states = [a, b, c, d];
            let mut complete =
                (0..4).fold(0_u8, |set, n| set | u8::from(states[n] & lasts != 0) << n);
            while complete != 0 {
                let strip = complete.trailing_zeros() as usize;
                stops.push((start + strip * STRIP + index - 1, states[strip]));
                complete &= complete - 1;
            }
        }
        stops.sort_unstable_by_key(|&(position, _)| position);
        start + strips.len() * STRIP
    }

    /// The rules whose lanes are complete.
    pub(super) fn rules(&self, state: u64) -> impl Iterator<Item = Rule> {
        let mut complete = state & self.lasts;
        std::iter::from_fn(move || {
            let rule = *self.rules.get(complete.trailing_zeros() as usize)?;
            complete &= complete - 1;
            rule
        })
    }

    /// How many bytes at the end of `bytes` could be the start of a card number.
    pub(super) fn card_begun(&self, bytes: &[u8]) -> usize {
        let lane = self.state(bytes) & ((1 << CARD_LEAD) - 1);
        lane.checked_ilog2().unwrap_or(0) as usize
    }
}
