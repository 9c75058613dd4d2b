//! Fuzzes the readers of git's configuration, pointer files and index.

use std::os::unix::ffi::OsStrExt;

use pinfold_fuzz::{Target, in_scratch, texts};

use super::{config, index, keys, path_in, pointer_in};

pub const GIT: Target = Target { name: "git", seeds, check };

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
