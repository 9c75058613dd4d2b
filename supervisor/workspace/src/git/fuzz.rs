//! Fuzzes the readers of git's configuration, pointer files and index.

use std::os::unix::ffi::OsStrExt;

use pinfold_fuzz::{Target, fields, in_scratch, joined, texts};

use super::config_edit::{apply, by_key, changed};
use super::{config, index, keys, path_in, pointer_in};

pub const GIT: Target = Target { name: "git", seeds, check };

/// The input is git's configuration, a session's version of it, and the user's.
pub const GIT_CONFIG_EDITS: Target =
    Target { name: "git-config-edits", seeds: versions, check: check_edit };

fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = texts(&[
        "[core]\n\thooksPath = \"a b\" ; c\n\tbare\n[remote \"o\\\"\"]\nurl = file:///x\\\ny\r\n",
        "\u{feff}k=v\n[diff.A]\ntextconv = !./run\\t-x\n[includeIf \"gitdir:~/\"]\npath = ../x\n",
        "gitdir: ../.git/modules/a\r\n",
    ]);
    seeds.extend([index_of(2, 20), index_of(4, 20), index_of(2, 32)]);
    seeds
}

/// With a `.env`, a nested repository, and the extension of a split index.
fn index_of(version: u8, id_length: usize) -> Vec<u8> {
    let mut index = [&b"DIRC"[..], &[0, 0, 0, version, 0, 0, 0, 2]].concat();
    for (mode, name, dropped) in [(0o100_644_u32, ".env", 0), (0o160_000, "a/nested", 4)] {
        let flags = [0, name.len() as u8];
        let mut entry =
            [&[0; 24][..], &mode.to_be_bytes(), &[0; 12], &vec![7; id_length], &flags].concat();
        entry.extend((version == 4).then_some(dropped));
        entry.extend(name.bytes().chain([0]));
        entry.resize(entry.len().next_multiple_of(if version == 4 { 1 } else { 8 }), 0);
        index.extend(entry);
    }
    [&index[..], b"link", &[0, 0, 0, id_length as u8], &vec![0; 2 * id_length]].concat()
}

fn check(input: &[u8]) {
    if let Some(settings) = config::parse(input) {
        assert_eq!(config::parse(&config::render(&settings)).as_ref(), Some(&settings));
        for setting in &settings {
            assert!(keys::command(setting).is_none() || keys::is_guarded(setting));
            assert!(keys::local_repository(setting).is_none_or(|path| path != ""));
        }
    }
    for path in pointer_in(input).into_iter().chain([path_in(input)]) {
        assert!(!path.as_os_str().as_bytes().contains(&0));
    }
    if input.starts_with(b"DIRC") {
        check_index(input);
    }
}

fn check_index(input: &[u8]) {
    /// Of an entry with no name. It is read once for each length of id.
    const SHORTEST_ENTRY: usize = 62;

    in_scratch(|scratch| {
        let path = scratch.join("index");
        std::fs::write(&path, input).expect("room for the index");
        let summary = index::summarize(&path);
        assert_eq!(summary.incomplete, index::staged(&path).is_none());
        assert!(summary.gitlinks.len() <= 2 * input.len() / SHORTEST_ENTRY);
    });
}

fn versions() -> Vec<Vec<u8>> {
    vec![
        joined(&[
            "[a]\none = 1\ntwo = 2",
            "[a]\none = 1\nnew = \"x\\n#\"\n[b \"c\"]\nd\nd = 2",
            "# mine\n[a] one = 3 ; why\n\ttwo = 2\n[e]f=g",
        ]),
        joined(&[
            "[core]\nbare",
            "[core]\nhooksPath = a\\\nb",
            "[Core]\r\nbare\r\n[core.X]\npager = less",
        ]),
    ]
}

/// Keeping a session's change gives its keys their new values, and leaves each other key as the user has it.
fn check_edit(input: &[u8]) {
    let texts = fields(input);
    let [Some(base), Some(theirs), Some(ours)] =
        texts.map(|text| Some(by_key(&config::parse(text)?)))
    else {
        return;
    };
    let changes = changed(&base, &theirs);
    let Some(edited) = apply(texts[2], &changes) else { return };
    let now = by_key(&config::parse(&edited).expect("git can read the result"));
    assert!(changed(&ours, &now).keys().all(|key| changes.contains_key(key)));
    assert!(changes.keys().all(|key| now.get(key) == theirs.get(key)));
    let again = apply(&edited, &changes).expect("the same change can be made again");
    assert_eq!(config::parse(&again).map(|settings| by_key(&settings)), Some(now));
}

#[test]
fn an_edit_changes_only_its_own_keys() {
    for seed in versions() {
        let [_, theirs, ours] = fields(&seed);
        assert!(apply(ours, &by_key(&config::parse(theirs).unwrap())).is_some());
    }
    GIT_CONFIG_EDITS.try_mutants(2000);
}

#[test]
fn gits_files_survive_mutation() {
    GIT.try_mutants(3000);
}

#[test]
fn the_seeds_of_the_index_are_whole() {
    for seed in seeds().iter().filter(|seed| seed.starts_with(b"DIRC")) {
        in_scratch(|scratch| {
            std::fs::write(scratch.join("index"), seed).unwrap();
            assert!(index::summarize(&scratch.join("index")).gitlinks.contains(&"a/nested".into()));
        });
    }
}
