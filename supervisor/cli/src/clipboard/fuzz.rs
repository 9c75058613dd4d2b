//! Fuzzes the filter of a terminal's output, and the reading of its input.

use std::time::Instant;

use pinfold_fuzz::{Target, pieces, texts};

use super::filter::Filter;
use super::input::InputWatcher;

pub(crate) const CLIPBOARD: Target = Target { name: "clipboard", seeds, check };

fn seeds() -> Vec<Vec<u8>> {
    texts(&[
        "a\x1b]52;c;?\x07b\x1b]052;c;aGk=\x1b\\\x1b]0;title ”\x07",
        "\u{9d}52;c;?\u{9c}”52;\x1b\n]5\r2;c;?\x07",
        "\x1bPtmux;\x1b\x1bPtmux;\x1b\x1b\x1b\x1b]52;c;?\x07\x1b\x1b\\\x1b\\",
        "\x1bP\x1b]5\x1b\\\x1bP2;c;aGk=\x07\x1b\\\x1b]5113;ac=send\x1b\\",
        "\x1b]1337;File=inline=1:AA\x07\x1b_Gt=f;AA\x1b\\\x1b]5522;type=read\x07",
        "\x1b[<0;1;1M\x1b[MC!!\x1b[200~a\x1b[201~\x1b[3;4R",
    ])
}

fn check(input: &[u8]) {
    for may_copy in [false, true] {
        let (mut whole, mut split) = (Filter::default(), Filter::default());
        let passed = whole.pass(input, may_copy);
        let parts = pieces(input).into_iter().flat_map(|piece| split.pass(piece, may_copy));
        assert_eq!(parts.collect::<Vec<_>>(), passed);
        assert_eq!(split.has_dropped(), whole.has_dropped());
        assert!(may_copy || !names_the_clipboard(&passed));
    }

    let (mut whole, mut split) = (InputWatcher::default(), InputWatcher::default());
    let now = Instant::now();
    let parts = pieces(input).into_iter().flat_map(|piece| split.watch(piece, now));
    assert_eq!(parts.collect::<Vec<_>>(), whole.watch(input, now));
    assert_eq!(split.was_just_used(now), whole.was_just_used(now));
}

/// Reads as the most lenient terminal would: an OSC begins anywhere, and controls are skipped.
fn names_the_clipboard(output: &[u8]) -> bool {
    let is_skipped =
        |byte: &u8| byte.is_ascii_control() && ![0x07, 0x18, 0x1a, 0x1b].contains(byte);
    let kept: Vec<u8> = output.iter().copied().filter(|byte| !is_skipped(byte)).collect();
    (0..kept.len()).any(|start| {
        let ([0x1b, b']', body @ ..] | [0x9d, body @ ..]) = &kept[start..] else { return false };
        let number = &body[body.iter().take_while(|&&byte| byte == b'0').count()..];
        [&b"52;"[..], b"5113;", b"5522;"].iter().any(|command| number.starts_with(command))
    })
}

#[test]
fn no_command_survives_and_splitting_makes_no_difference() {
    CLIPBOARD.try_mutants(20_000);
}
