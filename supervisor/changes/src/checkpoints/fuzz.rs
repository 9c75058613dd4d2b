//! Fuzzes the reading and the editing of `packed-refs`, which a session writes.

use std::collections::BTreeSet;
use std::path::Component;

use pinfold_fuzz::{Target, texts};

use super::references::{parse_packed, without};

pub const PACKED_REFERENCES: Target = Target { name: "packed_references", seeds, check };

fn seeds() -> Vec<Vec<u8>> {
    texts(&[
        "# pack-refs with: peeled sorted \n11aa refs/heads/main\n22bb refs/tags/v1\n^33cc\n44dd refs/tags/v2\n",
        "11aa refs/../../outside\n11aa /refs/x\n11aa refs//x\n22bb refs/heads/a b",
    ])
}

fn check(text: &[u8]) {
    let mut packed = parse_packed(text);
    for name in packed.keys() {
        assert!(name.starts_with("refs"));
        assert!(name.components().all(|part| matches!(part, Component::Normal(_))));
    }
    let removed: BTreeSet<_> = packed.keys().step_by(2).cloned().collect();
    packed.retain(|name, _| !removed.contains(name));
    assert_eq!(parse_packed(&without(text, &removed)), packed);
}

#[test]
fn no_line_names_a_path_outside_the_references() {
    PACKED_REFERENCES.try_mutants(2000);
}
