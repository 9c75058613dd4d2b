//! Fuzzes the detection of the keys that detach.

use pinfold_fuzz::{Target, pieces, texts};

use crate::detach_key::DetachDetector;

pub(crate) const KEYS: Target = Target { name: "keys", seeds, check };

fn seeds() -> Vec<Vec<u8>> {
    texts(&[
        "ls\x1d\x1dx\x1dd",
        "\x1b[1098::93;5:1u\x1b[57442;1:3u\x1b[I\x1b[100;1:1;100u",
        "\x1b[200~\x1dd\x1b[201~\x1b[27;5;93~d",
        "é\x1b\x1b[A\x1b[1;5C\x1b[<0;10;10M",
    ])
}

fn check(input: &[u8]) {
    // Enter ends any sequence, and lets go of a key that is held.
    let typed = [input, b"\r"].concat();
    let (passed, detaches) = DetachDetector::default().watch(&typed);
    assert!(passed.len() <= typed.len());
    if !typed.contains(&0x1d) && !typed.windows(2).any(|code| code == b"93") {
        assert_eq!((&passed, detaches), (&typed, false));
    }

    let mut detector = DetachDetector::default();
    let mut read = Vec::new();
    let mut in_pieces = (vec![], false);
    for piece in pieces(&typed) {
        read.extend(piece);
        // A read that ends so is the Escape key or Alt-[, and is meant to differ.
        if !in_pieces.1 && !read.ends_with(b"\x1b") && !read.ends_with(b"\x1b[") {
            let (passed, detaches) = detector.watch(&std::mem::take(&mut read));
            in_pieces = ([in_pieces.0, passed].concat(), detaches);
        }
    }
    assert_eq!(in_pieces, (passed, detaches));
}

#[test]
fn keys_survive_mutation() {
    KEYS.try_mutants(5000);
}
