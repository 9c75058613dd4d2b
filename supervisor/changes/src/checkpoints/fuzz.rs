//! Fuzzes `packed-refs` and the lists of references in tables, which a session writes, and the log and the listings, which hold the names that it chose.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Component;

use pinfold_fuzz::{Target, in_scratch, texts};
use pinfold_workspace::git::refs::table_names;

use super::listing::{self, Entry, Item};
use super::log::{self, Author, Line, Log, Step};
use super::references::{parse_packed, without};
use super::reftable;
use crate::Store;

pub const PACKED_REFERENCES: Target = Target { name: "packed_references", seeds, check };

/// The input is what follows the first line of a log. Its words are also the names in a directory.
pub const CHECKPOINTS: Target =
    Target { name: "checkpoints", seeds: logs, check: check_checkpoint };

const SETTING: &str = r#"{"setting":{"began":1,"accepted_before":1,"tops":[],"sealed":[],"mount_points":[],"scope":{"home":"/h","areas":[],"trees":[],"listed":[],"elsewhere":[],"git_configs":[]}}}"#;

fn seeds() -> Vec<Vec<u8>> {
    texts(&[
        "# pack-refs with: peeled sorted \n11aa refs/heads/main\n22bb refs/tags/v1\n^33cc\n44dd refs/tags/v2\n",
        "HEAD ref: refs/heads/main\nrefs/../x 0000000000000000000000000000000000000000\n0x01-0x02-ab.ref\n../table",
        "11aa refs/../../outside\n11aa /refs/x\n11aa refs//x\n22bb refs/heads/a b",
    ])
}

fn check(text: &[u8]) {
    let mut packed = parse_packed(text);
    for name in packed.keys() {
        assert!(name.starts_with("refs"));
        assert!(name.components().all(|part| matches!(part, Component::Normal(_))));
    }
    let rows = text.split(|&byte| byte == b'\n').filter_map(reftable::parse_line);
    for name in rows.map(|(name, _)| name).chain(table_names(text).map(Into::into)) {
        assert!(name.components().all(|part| matches!(part, Component::Normal(_))));
    }
    let removed: BTreeSet<_> = packed.keys().step_by(2).cloned().collect();
    packed.retain(|name, _| !removed.contains(name));
    assert_eq!(parse_packed(&without(text, &removed)), packed);
}

fn logs() -> Vec<Vec<u8>> {
    let step = |by| serde_json::to_string(&Line::Step(Step::now(listing::empty(), by)));
    let undo = Author::Undo { turns: (1, 2), is_whole: true };
    let steps = [Author::Turn(1), undo, Author::Redo].map(|by| step(by).expect("it is JSON"));
    texts(&[
        &steps.join("\n"),
        "{\"next\":{\"both\":2}}\n{\"end\":{}}\n{\"step\":{\"ti",
        "a b\u{e9} .git",
    ])
}

/// Whatever a log ends with, the next checkpoint is read back whole, with exactly the names that it had.
fn check_checkpoint(input: &[u8]) {
    let names = input.split(|&byte| matches!(byte, b' ' | b'/' | 0)).map(OsStr::from_bytes);
    let names: BTreeSet<&OsStr> = names.filter(|name| !name.is_empty()).collect();
    let link_to = |name: &OsStr| Entry::unwritten(name, Item::Link(name.into()));
    let entries: Vec<Entry> = names.into_iter().map(link_to).collect();
    in_scratch(|scratch| {
        let store = Store::at(scratch.join("store"));
        let step = Step::now(listing::save(&store, &entries).expect("room for it"), Author::User);
        let path = scratch.join(log::FILE);
        std::fs::write(&path, [SETTING.as_bytes(), b"\n", input].concat()).expect("room for it");
        log::append(&path, &Line::Step(step.clone())).expect("room for it");

        let log = Log::read(scratch).ok().flatten().expect("its first line is whole");
        assert_eq!(log.steps.last(), Some(&step));
        assert!(log.standing_undos().iter().all(|&number| number < log.steps.len()));
        let listed = listing::load(&store, step.tree).expect("it was stored");
        assert!(entries.iter().all(|entry| listing::find(&listed, &entry.name.0) == Some(entry)));
        assert_eq!(listed.len(), entries.len());
    });
}

#[test]
fn a_checkpoint_is_read_back_after_any_damage_and_with_any_names() {
    CHECKPOINTS.try_mutants(500);
}

#[test]
fn no_line_names_a_path_outside_the_references() {
    PACKED_REFERENCES.try_mutants(2000);
}
