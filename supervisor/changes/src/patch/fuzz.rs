//! Fuzzes what a patch shows: the input is a name, and a file's content before and after.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use pinfold_fuzz::{Target, fields, joined};
use sha2::{Digest, Sha256};

use super::Side;
use crate::{Blob, Node};

pub const PATCH: Target = Target { name: "patch", seeds, check };

fn seeds() -> Vec<Vec<u8>> {
    vec![
        joined(&["src/a b.rs", "1\n2\n3\n4\n5\n6\n7\n8\n9\n", "0\n1\n2\n3\n4\n5\n6\n7\n8\nend"]),
        joined(&["\"é\n", "a\r\nb\r", "--- a\n@@ -1 +1 @@\n\\ b\n"]),
    ]
}

fn check(input: &[u8]) {
    let [name, before, after] = fields(input);
    let [old, new] = [before, after].map(|content| {
        let blob = Blob { hash: Sha256::digest(content).into(), size: content.len() as u64 };
        Side::of(&Node::File { mode: 0o644, blob }, |_| Some(content.into()))
    });
    let patch = super::of(Path::new(OsStr::from_bytes(name)), Some(&old), Some(&new));
    let mut heading = patch.text.split('\n').take_while(|line| !line.starts_with("@@"));
    assert!(heading.all(|line| line.bytes().all(|byte| matches!(byte, b' '..=b'~'))));
    if patch.lines.is_some() {
        assert_eq!(patched(before, &patch.text), after, "{}", patch.text);
    }
}

/// What someone who believed the patch would take the file to hold.
fn patched(before: &[u8], patch: &str) -> Vec<u8> {
    let old: Vec<&[u8]> = before.split_inclusive(|&byte| byte == b'\n').collect();
    let mut lines =
        patch.split_inclusive('\n').skip_while(|line| !line.starts_with("@@")).peekable();
    let (mut new, mut next) = (Vec::new(), 0);
    while let Some(line) = lines.next() {
        let is_unended = lines.next_if(|line| line.starts_with('\\')).is_some();
        let (mark, text) = line[..line.len() - usize::from(is_unended)].split_at(1);
        if mark == "@" {
            let start = text.split(['-', ',', ' ']).nth(2).and_then(|it| it.parse::<usize>().ok());
            let start = start.expect("a hunk's first line").saturating_sub(1);
            new.extend(old[next..start].concat());
            next = start;
        }
        if mark == " " || mark == "-" {
            assert_eq!(old[next], text.as_bytes());
            next += 1;
        }
        if mark == " " || mark == "+" {
            new.extend(text.bytes());
        }
    }
    [new, old[next..].concat()].concat()
}

#[test]
fn a_patch_tells_the_whole_change() {
    PATCH.try_mutants(500);
}
