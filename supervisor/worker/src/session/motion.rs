//! Telling output that shows work from a mark that only blinks, as Claude's does while it asks for permission.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};

use pinfold_protocol::frame::Kind;

/// A blink draws two frames by turns. A spinner has more, and a count of seconds never repeats.
const FRAMES_OF_A_BLINK: usize = 2;

/// No blink writes more often than this between two looks, so the rest of a flood need not be read.
const MOST_WRITES: usize = 8;

#[derive(Default)]
pub(super) struct Motion {
    hasher: RandomState,
    /// The hashes of the latest writes that were new.
    frames: VecDeque<u64>,
}

impl Motion {
    /// Whether `writes`, which are all since the last call, show anything new.
    pub(super) fn shows_anything_new<'a>(
        &mut self,
        mut writes: impl Iterator<Item = (Kind, &'a [u8])>,
    ) -> bool {
        let mut has_moved = false;
        for (kind, bytes) in writes.by_ref().take(MOST_WRITES) {
            let frame = self.hasher.hash_one(bytes);
            if kind != Kind::Terminal || !self.frames.contains(&frame) {
                self.frames.push_front(frame);
                self.frames.truncate(FRAMES_OF_A_BLINK);
                has_moved = true;
            }
        }
        has_moved || writes.next().is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each character of `frames` is one write, and each word is seen at one look.
    fn moves(kind: Kind, frames: &str) -> Vec<bool> {
        let mut motion = Motion::default();
        let look =
            |word: &str| motion.shows_anything_new(word.as_bytes().chunks(1).map(|it| (kind, it)));
        frames.split(' ').map(look).collect()
    }

    #[test]
    fn a_blink_is_still_once_both_of_its_frames_have_been_seen() {
        assert_eq!(moves(Kind::Terminal, "a b a ba  c"), [true, true, false, false, false, true]);
    }

    #[test]
    fn a_spinner_a_count_a_flood_and_lines_behind_a_pipe_move() {
        assert_eq!(moves(Kind::Terminal, "a b c a b c"), [true; 6]);
        assert_eq!(moves(Kind::Terminal, "1 2 3 4"), [true; 4]);
        assert_eq!(moves(Kind::Terminal, "ab ababababa"), [true; 2]);
        assert_eq!(moves(Kind::Stdout, "a a a"), [true; 3]);
    }
}
