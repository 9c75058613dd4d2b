//! Undoing to any turn gives exactly that turn's tree, and costs the user none of their own work.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

use super::setting::Setting;
use super::{Author, Depth, OnConflict, Outcome, Recorder, Request, Timeline, UndoError, What};
use crate::tree::{remove_tree, scan};
use crate::{Blob, Node};

type Tree = BTreeMap<PathBuf, Node>;

#[derive(Clone, Debug)]
enum Edit {
    Write(&'static str, u8),
    /// The file keeps its size and its time of modification.
    WriteInSecret(&'static str, u8),
    Link(&'static str, &'static str),
    MakeDirectory(&'static str),
    SetMode(&'static str, u32),
    Rename(&'static str, &'static str),
    Remove(&'static str),
}

struct Project {
    scratch: tempfile::TempDir,
    top: PathBuf,
}

impl Project {
    fn new() -> Self {
        let scratch = tempfile::tempdir().expect("a directory");
        let top = scratch.path().canonicalize().expect("its real path").join("project");
        fs::create_dir(&top).expect("a project");
        Self { scratch, top }
    }

    fn repositories(&self) -> PathBuf {
        self.scratch.path().join("repositories")
    }

    fn state(&self) -> PathBuf {
        self.repositories().join("project")
    }

    fn begin(&self, id: &str, allowance: u64) -> std::io::Result<Recorder> {
        let top = &self.top;
        let scope = json!({
            "home": self.scratch.path(), "areas": [{ "path": top }], "trees": [top],
            "listed": [".mcp.json"], "elsewhere": [], "git_configs": [],
        });
        let scope = serde_json::from_value(scope).expect("the stored form of a scope");
        let setting = Setting::new(&scope, None, crate::node::now(), &[]);
        let recorder =
            Recorder::with_setting(&self.state(), id, setting, allowance)?.for_an_agent();
        recorder.take_first(top, &|_, _| {}).map(|()| recorder)
    }

    /// Runs a whole session, and returns the tree before each of its steps and after the last.
    fn run(&self, id: &str, steps: &[(Author, Vec<Edit>)]) -> Vec<Tree> {
        let recorder = self.begin(id, u64::MAX).expect("a first checkpoint");
        let mut trees = vec![self.tree()];
        for (author, edits) in steps {
            if *author == Author::User {
                // What is written in the same tick as a glance counts as that turn's.
                std::thread::sleep(crate::node::TICK);
            }
            self.edit(edits);
            let depth = if *author == Author::User { Depth::Whole } else { Depth::Glance };
            recorder.take(&self.top, depth, *author, &|_| None, &[], &[]).expect("a checkpoint");
            trees.push(self.tree());
        }
        recorder.end(&self.top).expect("an end");
        trees
    }

    fn open(&self, id: &str) -> Option<Timeline> {
        Timeline::open(&self.state(), id, &self.top).expect("readable checkpoints")
    }

    fn undo(&self, id: &str, what: What, on_conflict: OnConflict) -> Result<Outcome, UndoError> {
        self.open(id).expect("checkpoints").undo(&Request {
            what,
            paths: &[],
            on_conflict,
            includes_the_users: false,
            is_a_dry_run: false,
            expected: None,
            witness: None,
            permit: &|_| Ok(()),
        })
    }

    /// There is nothing to redo after an undo that changed nothing.
    fn undo_and_redo(&self, from: u32, on_conflict: OnConflict) -> Tree {
        let outcome = self.undo("s", What::From(from), on_conflict).expect("an undo");
        let undone = self.tree();
        if !outcome.report.is_empty() {
            self.undo("s", What::Redo, OnConflict::Refuse).expect("a redo");
        }
        undone
    }

    fn edit(&self, edits: &[Edit]) {
        for edit in edits {
            // Not every edit fits the tree that it finds.
            let _ = self.try_to(edit);
        }
    }

    fn try_to(&self, edit: &Edit) -> std::io::Result<()> {
        let cleared = |name: &str| {
            let path = self.top.join(name);
            let _ = remove(&path);
            fs::create_dir_all(path.parent().expect("a parent")).map(|()| path)
        };
        match *edit {
            Edit::Write(name, byte) => fs::write(cleared(name)?, [byte; 3]),
            Edit::WriteInSecret(name, byte) => {
                let path = self.top.join(name);
                let modified = path.metadata()?.modified()?;
                fs::write(&path, [byte; 3])?;
                File::open(path)?.set_modified(modified)
            }
            Edit::Link(name, target) => symlink(target, cleared(name)?),
            Edit::MakeDirectory(name) => fs::create_dir(cleared(name)?),
            Edit::SetMode(name, mode) => {
                fs::set_permissions(self.top.join(name), Permissions::from_mode(mode))
            }
            Edit::Rename(from, to) => fs::rename(self.top.join(from), self.top.join(to)),
            Edit::Remove(name) => remove(&self.top.join(name)),
        }
    }

    fn tree(&self) -> Tree {
        let mut tree = Tree::new();
        let scanned = scan(&self.top, |entry| {
            let node = Node::read(entry.directory, entry.name, entry.stat, Blob::of)?;
            tree.insert(entry.path.strip_prefix(&self.top).expect("a path within").into(), node);
            Ok(true)
        });
        scanned.expect("a readable tree");
        tree
    }

    fn sweep(&self, keep: Duration, total: u64) {
        super::sweep(&self.repositories(), keep, total, &|_| true).expect("a sweep");
    }
}

fn remove(path: &Path) -> std::io::Result<()> {
    fs::remove_file(path).or_else(|_| remove_tree(path))
}

/// A file's content is one of `bytes`.
fn edits(bytes: std::ops::Range<u8>) -> impl Strategy<Value = Vec<Edit>> {
    let name = || prop::sample::select(&["a", "b", "c", "a/a", "a/b", "b/a", "a/a/a", "a/b/c"][..]);
    let mode = prop::sample::select(&[0o700, 0o750, 0o755][..]);
    let edit = prop_oneof![
        3 => (name(), bytes.clone()).prop_map(|(name, byte)| Edit::Write(name, byte)),
        1 => (name(), bytes).prop_map(|(name, byte)| Edit::WriteInSecret(name, byte)),
        1 => (name(), name()).prop_map(|(name, target)| Edit::Link(name, target)),
        1 => name().prop_map(Edit::MakeDirectory),
        1 => (name(), mode).prop_map(|(name, mode)| Edit::SetMode(name, mode)),
        1 => (name(), name()).prop_map(|(from, to)| Edit::Rename(from, to)),
        1 => name().prop_map(Edit::Remove),
    ];
    prop::collection::vec(edit, 0..5)
}

fn as_turns(turns: Vec<Vec<Edit>>) -> Vec<(Author, Vec<Edit>)> {
    (1..).map(Author::Turn).zip(turns).collect()
}

fn writes(name: &'static str, byte: u8) -> Vec<(Author, Vec<Edit>)> {
    as_turns(vec![vec![Edit::Write(name, byte)]])
}

/// The contents that only the user writes.
const USERS: std::ops::Range<u8> = 100..255;

fn users_files(tree: &Tree) -> impl Iterator<Item = (&PathBuf, Blob)> {
    let is_the_users = |blob: &Blob| USERS.into_iter().any(|it| Blob::of_small(&[it; 3]) == *blob);
    tree.iter().filter_map(move |(path, node)| Some((path, node.blob().filter(is_the_users)?)))
}

proptest! {
    #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(16), failure_persistence: None, ..Config::default() })]

    #[test]
    fn an_undo_gives_that_turns_tree_and_a_redo_takes_it_back(
        start in edits(0..4),
        turns in prop::collection::vec(edits(0..4), 1..5),
    ) {
        let project = Project::new();
        project.edit(&start);
        let trees = project.run("s", &as_turns(turns));
        for (from, before) in (1..).zip(&trees[..trees.len() - 1]) {
            prop_assert_eq!(&project.undo_and_redo(from, OnConflict::Refuse), before);
            prop_assert_eq!(Some(&project.tree()), trees.last());
        }
    }

    #[test]
    fn turns_can_be_undone_one_after_the_other(
        start in edits(0..4),
        turns in prop::collection::vec(edits(0..4), 1..5),
    ) {
        let project = Project::new();
        project.edit(&start);
        let trees = project.run("s", &as_turns(turns));
        for from in (1..trees.len()).rev() {
            project.undo("s", What::From(from as u32), OnConflict::Refuse).expect("an undo");
            prop_assert_eq!(&project.tree(), &trees[from - 1]);
        }
        while project.undo("s", What::Redo, OnConflict::Refuse).is_ok() {}
        prop_assert_eq!(Some(&project.tree()), trees.last());
    }

    #[test]
    fn what_the_user_wrote_last_stays_and_even_a_forced_undo_can_be_taken_back(
        start in edits(0..4),
        first in edits(0..4),
        between in edits(USERS),
        second in edits(0..4),
        afterwards in edits(USERS),
    ) {
        let project = Project::new();
        project.edit(&start);
        let steps = [(Author::Turn(1), first), (Author::User, between), (Author::Turn(2), second)];
        let trees = project.run("s", &steps);
        project.edit(&afterwards);
        let now = project.tree();
        let undone = project.undo_and_redo(1, OnConflict::Skip);
        for (path, content) in users_files(&now) {
            // A turn may have moved it, and then it moves back.
            let is_in_its_place = trees[2].get(path) == trees[3].get(path) || trees[3].get(path) != now.get(path);
            let is_there = undone.get(path).and_then(Node::blob) == Some(content);
            prop_assert!(is_there || !is_in_its_place, "{path:?} is lost");
        }
        prop_assert_eq!(&project.tree(), &now);
        if project.undo("s", What::From(1), OnConflict::Replace).is_ok_and(|it| !it.report.is_empty()) {
            project.undo("s", What::Redo, OnConflict::Refuse).expect("a redo");
        }
        prop_assert_eq!(&project.tree(), &now);
    }
}

#[test]
fn a_conflict_refuses_the_whole_undo() {
    let project = Project::new();
    project.run("s", &as_turns(vec![vec![Edit::Write("a", 1), Edit::Write("b", 1)]]));
    project.edit(&[Edit::Write("a", 2)]);
    let before = project.tree();
    let refused = project.undo("s", What::From(1), OnConflict::Refuse);
    assert!(matches!(refused, Err(UndoError::Conflicts(it)) if it == [project.top.join("a")]));
    assert_eq!(project.tree(), before);
    project.undo("s", What::From(1), OnConflict::Skip).expect("the rest");
    assert_eq!(project.tree().into_keys().collect::<Vec<_>>(), [Path::new("a")]);
}

/// Changes the file `name` in a way that the kernel reports to no directory of the project.
fn write_unheard(project: &Project, name: &str, content: &str) {
    let link = project.scratch.path().join("link");
    fs::hard_link(project.top.join(name), &link).expect("a link");
    fs::write(&link, content).and_then(|()| fs::remove_file(&link)).expect("a write");
}

#[test]
fn a_change_that_the_kernel_does_not_report_is_still_its_authors() {
    for is_lost in [false, true] {
        let project = Project::new();
        let names = ["a/first", "a/second", "a/users"];
        project.edit(&names.map(|name| Edit::Write(name, b'0')));
        // A file that has only just changed would be read again in any case.
        std::thread::sleep(crate::node::TICK);
        let recorder = project.begin("s", u64::MAX).expect("a first checkpoint");
        for (turn, name) in (1..).zip(&names[..2]) {
            write_unheard(&project, name, "the agent's");
            let taken =
                recorder.take(&project.top, Depth::Glance, Author::Turn(turn), &|_| None, &[], &[]);
            assert_eq!(taken.expect("a glance").changed.is_empty(), cfg!(target_os = "linux"));
            std::thread::sleep(crate::node::TICK);
        }
        write_unheard(&project, names[2], "the user's");
        if is_lost {
            let directory = super::shelf::session_directory(&project.state(), "s");
            fs::write(directory.join(super::timeline::ALIVE), "\n").expect("a mark of its end");
        } else {
            recorder
                .take(&project.top, Depth::Whole, Author::User, &|_| None, &[], &[])
                .expect("a look");
            recorder.end(&project.top).expect("an end");
        }
        drop(recorder);

        let after_undoing = |from| {
            project.undo("s", What::From(from), OnConflict::Refuse).expect("an undo");
            names.map(|name| fs::read_to_string(project.top.join(name)).expect("a file"))
        };
        assert_eq!(after_undoing(2), ["the agent's", "000", "the user's"]);
        assert_eq!(after_undoing(1), ["000", "000", "the user's"]);
    }
}

#[test]
fn nor_does_a_mode_or_a_size_give_such_a_change_to_the_user() {
    let project = Project::new();
    fs::write(project.top.join(".gitignore"), "large").expect("a rule");
    project.edit(&[Edit::Write("closed", 0), Edit::Write("large", 0)]);
    let recorder = project.begin("s", u64::MAX).expect("a first checkpoint");
    let link = project.scratch.path().join("link");
    for (name, mode, size) in [("closed", 0o200, 1), ("large", 0o644, 17 << 20)] {
        fs::hard_link(project.top.join(name), &link).expect("a link");
        File::create(&link).and_then(|file| file.set_len(size)).expect("another size");
        fs::set_permissions(&link, Permissions::from_mode(mode)).expect("a mode");
        fs::remove_file(&link).expect("no link");
    }
    let take = |depth, by| {
        recorder.take(&project.top, depth, by, &|_| None, &[], &[]).expect("a checkpoint")
    };
    let mut changed = take(Depth::Glance, Author::Turn(1)).changed;
    std::thread::sleep(crate::node::TICK);
    changed.extend(take(Depth::Whole, Author::User).changed);
    assert_eq!(changed, ["closed", "large"].map(|name| project.top.join(name)));
    let history = recorder.end(&project.top).and_then(|it| it.history(&[])).expect("a history");
    assert!(history.turns.values().all(|turn| turn.users.is_empty()));
}

#[test]
fn a_glance_misses_nothing_after_a_flood_a_rename_or_a_directorys_absence() {
    let project = Project::new();
    project.edit(&[Edit::Write("a/b/c", 0), Edit::Write("flooded/old", 0)]);
    std::thread::sleep(crate::node::TICK);
    let recorder = project.begin("s", u64::MAX).expect("a first checkpoint");
    let changed_in = |top: &Path| {
        recorder
            .take(top, Depth::Glance, Author::Turn(1), &|_| None, &[], &[])
            .expect("a glance")
            .changed
    };
    let (top, away) = (&project.top, project.scratch.path().join("away"));

    fs::rename(top.join("a"), &away).expect("a rename");
    fs::create_dir(away.join("new"))
        .and_then(|()| fs::write(away.join("new/d"), ""))
        .expect("a file");
    fs::rename(&away, top.join("a")).expect("a rename");
    assert_eq!(changed_in(top), [top.join("a/new/d")]);

    // The kernel keeps 16,384 events, and merges one with the last if they are alike.
    let files =
        ["1", "2"].map(|name| File::create(top.join("flooded").join(name)).expect("a file"));
    for file in files.iter().cycle().take(40_000) {
        file.set_permissions(Permissions::from_mode(0o644)).expect("a mode");
    }
    fs::write(top.join("a/b/c"), "after the flood").expect("a write");
    assert!(changed_in(top).contains(&top.join("a/b/c")));

    let renamed = top.with_file_name("renamed");
    fs::rename(top, &renamed).expect("a rename");
    for content in ["once", "twice"] {
        fs::write(renamed.join("a/new/d"), content).expect("a write");
        assert_eq!(changed_in(&renamed), [renamed.join("a/new/d")]);
    }
}

#[test]
fn unchanged_content_is_stored_once() {
    let project = Project::new();
    let noise = |seed: u32| (0..10_000).flat_map(move |it: u32| (it ^ seed).to_le_bytes());
    for number in 0..20 {
        let content: Vec<u8> = noise(number).collect();
        fs::write(project.top.join(number.to_string()), content).expect("a file");
    }
    project.run("first", &writes("a", 1));
    let first = super::disk_use(&project.repositories());
    project.run("second", &as_turns(vec![vec![Edit::Rename("1", "b"), Edit::Rename("2", "c")]]));
    assert!(first >= 20 * 40_000);
    assert!(super::disk_use(&project.repositories()) < first + 20_000);
}

#[test]
fn a_sweep_takes_the_oldest_and_leaves_the_rest_whole() {
    let project = Project::new();
    project.edit(&[Edit::Write("shared", 1)]);
    project.run("old", &writes("a", 2));
    let trees =
        project.run("new", &as_turns(vec![vec![Edit::Remove("shared"), Edit::Remove("a")]]));
    let log = super::shelf::session_directory(&project.state(), "old").join(super::log::FILE);
    let an_hour_ago = std::time::SystemTime::now() - Duration::from_secs(3600);
    File::open(log).and_then(|log| log.set_modified(an_hour_ago)).expect("an older time");

    project.sweep(Duration::MAX, u64::MAX);
    assert!(project.open("old").is_some());
    project.sweep(Duration::MAX, 1);
    assert!(project.open("old").is_none());
    project.undo("new", What::From(1), OnConflict::Refuse).expect("an undo");
    assert_eq!(project.tree(), trees[0]);

    let _running = project.begin("running", u64::MAX).expect("a first checkpoint");
    project.sweep(Duration::ZERO, u64::MAX);
    assert!(project.open("new").is_none());
    assert!(project.open("running").is_some());
}

#[test]
fn a_first_checkpoint_that_does_not_fit_fails() {
    let project = Project::new();
    fs::write(project.top.join("a"), [1; 100_000]).expect("a file");
    let error = project.begin("small", 50_000).err().expect("a failure");
    assert_eq!(error.kind(), std::io::ErrorKind::StorageFull);
    project.begin("large", 200_000).expect("a first checkpoint");
}
