//! The writer takes one tree to another whole, or leaves it as it was.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::journal::{Journal, Phase};
use super::{Recovered, WriteError, Writer};
use crate::tree::scan;
use crate::{Change, Node, Store};

type Tree = BTreeMap<PathBuf, Node>;

/// A host's tree, and the changes that would make it another.
struct Trial {
    scratch: tempfile::TempDir,
    host: PathBuf,
    store: Store,
    changes: Vec<Change>,
    wanted: Tree,
}

impl Trial {
    fn new(before: &[(&str, u8)], after: &[(&str, u8)]) -> Self {
        let scratch = tempfile::tempdir().expect("a directory");
        let top = scratch.path().canonicalize().expect("its real path");
        let store = Store::at(top.join("store"));
        let host = top.join("host");
        let earlier = read(&plant(&host, before), &store);
        let wanted = read(&plant(&top.join("wanted"), after), &store);
        let mut paths: Vec<&PathBuf> = earlier.keys().chain(wanted.keys()).collect();
        paths.sort();
        paths.dedup();
        let change = |path: &PathBuf| {
            Change::new(host.join(path), earlier.get(path).cloned(), wanted.get(path).cloned())
        };
        let changes = paths.into_iter().map(change).filter(|it| it.before != it.after).collect();
        Self { scratch, host, store, changes, wanted }
    }

    fn writer(&self) -> Writer<'_> {
        Writer::new(&self.store, self.scratch.path()).for_copies()
    }

    fn tree(&self) -> Tree {
        read(&self.host, &self.store)
    }
}

/// An entry whose place is taken is left out.
fn plant(top: &Path, entries: &[(&str, u8)]) -> PathBuf {
    fs::create_dir(top).expect("a directory");
    for (name, kind) in entries {
        let path = top.join(name);
        if path.symlink_metadata().is_err()
            && path.parent().is_some_and(|it| fs::create_dir_all(it).is_ok())
        {
            let made = match kind {
                0 => fs::create_dir(path),
                1 => symlink("nowhere/at/all", path),
                _ => fs::write(path, [*kind; 3]),
            };
            made.expect("an entry");
        }
    }
    top.into()
}

fn read(top: &Path, store: &Store) -> Tree {
    let mut tree = Tree::new();
    let scanned = scan(top, |entry| {
        let node = Node::read(entry.directory, entry.name, entry.stat, |file| store.add(file))?;
        tree.insert(entry.path.strip_prefix(top).expect("a path within").into(), node);
        Ok(true)
    });
    scanned.expect("a readable tree");
    tree
}

fn entries() -> impl Strategy<Value = Vec<(&'static str, u8)>> {
    let names = prop::sample::select(&["a", "b", "a/a", "a/b", "b/a", "a/a/a", "a/b/c", "c"][..]);
    prop::collection::vec((names, 0..5_u8), 0..7)
}

proptest! {
    #![proptest_config(Config { cases: 128, rng_seed: RngSeed::Fixed(13), failure_persistence: None, ..Config::default() })]

    #[test]
    fn it_makes_the_wanted_tree_and_leaves_no_draft(before in entries(), after in entries()) {
        let trial = Trial::new(&before, &after);
        trial.writer().write(trial.changes.clone()).expect("a write");
        prop_assert_eq!(&trial.tree(), &trial.wanted);
    }

    #[test]
    fn a_kill_before_the_end_is_rolled_back(before in entries(), after in entries(), was_installed: bool) {
        let trial = Trial::new(&before, &after);
        let earlier = trial.tree();
        let mut journal = Journal::begin(trial.scratch.path(), trial.changes.clone()).expect("a journal");
        let stamps = trial.writer().stage(&journal).expect("drafts");
        journal.advance(Phase::Installing).expect("the next phase");
        if was_installed {
            trial.writer().install(&journal, &stamps).expect("an installation");
        }
        prop_assert_eq!(trial.writer().recover().expect("a recovery"), Recovered::RolledBack(Vec::new()));
        prop_assert_eq!(trial.tree(), earlier);
    }

    #[test]
    fn a_file_that_is_saved_after_its_check_stops_it_all(before in entries(), after in entries(), choice: prop::sample::Index) {
        let trial = Trial::new(&before, &after);
        let replaced: Vec<_> = trial.changes.iter().filter(|it| it.before.as_ref().and_then(Node::blob).is_some()).collect();
        prop_assume!(!replaced.is_empty());
        let saved = &choice.get(&replaced).path;
        let mut expected = trial.tree();
        let mut journal = Journal::begin(trial.scratch.path(), trial.changes.clone()).expect("a journal");
        let stamps = trial.writer().stage(&journal).expect("drafts");
        fs::write(saved, "the user's save").expect("a save");
        let within = saved.strip_prefix(&trial.host).expect("a path within");
        expected.insert(within.into(), Node::at(saved).expect("a file").expect("a file"));

        journal.advance(Phase::Installing).expect("the next phase");
        let installed = trial.writer().install(&journal, &stamps);
        prop_assert!(matches!(installed, Err(WriteError::Conflicts(_))));
        trial.writer().recover().expect("a recovery");
        prop_assert_eq!(trial.tree(), expected);
    }
}

#[test]
fn it_follows_no_link_that_has_taken_a_directorys_place() {
    for is_linked in [false, true] {
        let trial = Trial::new(&[("a", 0), ("outside", 0)], &[("a/new", 2), ("outside", 0)]);
        if is_linked {
            fs::remove_dir(trial.host.join("a")).expect("a removal");
            symlink("outside", trial.host.join("a")).expect("a link");
        }
        assert_eq!(trial.writer().write(trial.changes.clone()).is_ok(), !is_linked);
        assert!(!trial.host.join("outside/new").exists());
    }
}
