//! What the filter lets through, and what it drops.

use super::{Filter, LONGEST_FOR_SCREEN, LONGEST_STRING};

/// Returns what passes, and whether something was dropped.
fn filtered(bytes: &[u8], may_copy: bool) -> (String, bool) {
    let mut filter = Filter::default();
    (filter.pass(bytes, may_copy).escape_ascii().to_string(), filter.has_dropped())
}

fn for_tmux(bytes: &[u8]) -> Vec<u8> {
    let parts: Vec<&[u8]> = bytes.split(|&byte| byte == 0x1b).collect();
    [b"\x1bPtmux;", &parts.join(&b"\x1b\x1b"[..])[..], b"\x1b\\"].concat()
}

#[test]
fn ordinary_output_is_unchanged() {
    for text in [
        "plain £ “quoted” ❝ \x1b[1;31mred\x1b(B\x1b[m\r\n",
        "\x1b]0;✳ title\x07\x1b]8;;https://example.com\x1b\\link\x1b]8;;\x1b\\",
        "\x1b]11;?\x07\x1bP+q544e\x1b\\\x1bPq#0~~\x1b\\\x1b_Ga=T,t=d;AAAA\x1b\\",
        "\x1b]1337;File=inline=1:AAAA\x07\x1b]9;4;1;50\x07",
        "\x1bPtmux;\x1b\x1b]9;done\x07\x1b\\\x1bP\x1b]9;done\x07\x1b\\",
    ] {
        let text = text.as_bytes();
        assert_eq!(filtered(text, false), (text.escape_ascii().to_string(), false));
    }
}

#[test]
fn reads_and_transfers_are_dropped_even_after_a_key() {
    for command in [
        &b"\x1b]52;c;?\x07"[..],
        b"\x1b]0052;;?\x1b\\",
        b"\x1b]+52;c;?\x07",
        b"\x1b]4294967348;c;?\x07",
        b"\x1b\x7f]5\n2;c;?\x07",
        b"\x9d52;c;?\x9c",
        b"\xc2\x9d52;c;?\xc2\x9c",
        b"\x1b]5522;type=read;Lg==\x1b\\",
        b"\x1b]5522;type=write:type=read\x1b\\",
        b"\x1b]5113;ac=send;id=1\x1b\\",
        b"\x1b]1337;File=name=YQ==:AAAA\x07",
        b"\x1b]1337;File=inline=1;inline=0:AAAA\x07",
        b"\x1b]1337;RequestUpload=format=tgz\x07",
        b"\x1b]50;CopyToClipboard=\x07",
        b"\x1b_Ga=T,t=t;L3RtcC9h\x1b\\",
        b"\x1bP@kitty-cmd{}\x1b\\",
        b"\x1bP2000p\x1b\\",
        b"\x1bP\x1b]52;c;?\x07\x1b\\",
        b"\x1bP\x1b\x1b\\\x1bP]5\x1b\\\x1bP2;c;?\x07\x1b\\",
        b"\x1bPtmux;\x1b\x1b]\x1b5\x1b2;c;?\x07\x1b\\",
    ] {
        for form in [command.into(), for_tmux(command), for_tmux(&for_tmux(command))] {
            let text = [b"a", &form[..], b"b"].concat();
            assert_eq!(filtered(&text, true), ("ab".into(), true), "{}", form.escape_ascii());
        }
    }
}

#[test]
fn a_copy_needs_a_key() {
    for command in [
        &b"\x1b]52;c;aGk=\x07"[..],
        b"\x1b]52;c;\x1b\\",
        b"\x1b]5522;type=wdata:mime=dA==;aGk=\x1b\\",
        b"\x1b]1337;Copy=:aGk=\x07",
        b"\x1bP\x1b]52;c;aGk=\x07\x1b\\",
        &for_tmux(b"\x1b]52;c;aGk=\x07"),
    ] {
        assert_eq!(filtered(command, false), (String::new(), true));
        assert_eq!(filtered(command, true), (command.escape_ascii().to_string(), false));
    }
}

#[test]
fn a_long_copy_reaches_screen_whole_in_pieces_that_it_takes() {
    let copy = format!("\x1b]52;c;{}\x07", "aGkg".repeat(500));
    let wrap = |piece: &[u8]| [b"\x1bP", piece, b"\x1b\\"].concat();
    let sent: Vec<u8> = copy.as_bytes().chunks(76).flat_map(wrap).collect();
    let passed = String::from_utf8(Filter::default().pass(&sent, true)).unwrap();
    let pieces: Vec<&str> = passed.split_terminator("\x1b\\").map(|piece| &piece[2..]).collect();
    assert!(pieces.iter().all(|piece| piece.len() <= LONGEST_FOR_SCREEN));
    assert_eq!(pieces.concat(), copy);
    assert_eq!(filtered(&sent, false), (String::new(), true));
}

#[test]
fn the_terminal_is_never_left_where_text_would_finish_a_command() {
    assert_eq!(filtered(b"a\x1b]5", true).0, "a");
    assert_eq!(filtered(b"\x1bPtmux;\x1b\x1b\x1b\\]52;c;?", true).0, "]52;c;?");
    assert_eq!(filtered("”52;".as_bytes(), true).0, r"\xe2\x80\x9d\x1b\\52;");
    assert_eq!(filtered(b"**\x18B00", true), ("**B00".into(), true));
}

#[test]
fn an_endless_string_takes_bounded_memory() {
    let mut filter = Filter::default();
    filter.pass(b"\x1b]0;", false);
    assert!(filter.pass(&vec![b'a'; LONGEST_STRING + 100], false).is_empty());
    assert_eq!(filter.body.len(), LONGEST_STRING);
    assert_eq!(filter.pass(b"\x07after", false), b"after");
    assert!(filter.has_dropped());
}
