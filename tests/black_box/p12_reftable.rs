//! P12 in a repository that keeps its references in tables.

use pinfold_tests::*;

use crate::p12_undo::{run, state};

fn with_tables(world: &TestHost) -> User {
    let user = world.user();
    user.ok(
        "rm -rf .git; git init -q -b main --ref-format=reftable; git add .; git commit -qm first",
    );
    user
}

#[test]
fn a_commit_is_named_and_undone_with_no_warning() {
    world(|world| {
        let user = with_tables(world);
        let before = state(&user);
        assert_lacks(
            &run(&user, "git switch -qc f; echo more >>README; git commit -qam theirs").err,
            &["WARNING"],
        );
        let history = user.ok("pinfold history");
        assert_has(&history, &["HEAD: main -> f", "f: none ->"]);
        assert_lacks(&history, &["table"]);
        user.ok("pinfold undo");
        assert_eq!(state(&user), before);
    });
}

#[test]
fn the_owners_references_stay_while_the_sessions_go_back() {
    world(|world| {
        let user = with_tables(world);
        user.ok("git branch old");
        run(&user, "git switch -qc f; git commit -qm theirs --allow-empty; git branch -qD old");
        user.ok("git tag mine main; git pack-refs --all");
        let after = state(&user);
        let pty = Pty::start(&user, "pinfold undo");
        pty.expect("Go ahead?");
        pty.send("y\r");
        pty.expect("done");
        assert_eq!(user.ok("git fsck --no-dangling; git branch; git tag"), "* main\n  old\nmine");
        user.ok("pinfold redo");
        assert_eq!(state(&user), after);

        user.ok("git commit -qm mine --allow-empty");
        user.refused("pinfold undo", &["refs/heads/f"]);
    });
}

#[test]
fn what_is_destroyed_is_told_and_comes_back() {
    world(|world| {
        let user = with_tables(world);
        user.ok("for n in 1 2; do echo $n >>README; git stash -q; done; git commit -qm second --allow-empty");
        let before = state(&user);
        for (wreck, told) in [
            ("git reset -q --hard HEAD~", "1 commit of main"),
            ("git stash clear", "a stash"),
            ("git stash drop -q stash@{1}", "a stash"),
            ("for table in .git/reftable/*.ref; do echo >$table; done", "WARNING"),
            ("rm -r .git/reftable", "WARNING"),
        ] {
            assert_has(&run(&user, wreck).err, &[told]);
            user.ok("pinfold undo");
            assert_eq!(state(&user), before, "{wreck}");
        }
    });
}

#[test]
fn a_stash_beside_the_owners_later_references_needs_force() {
    world(|world| {
        let user = with_tables(world);
        user.ok("echo more >>README; git stash -q");
        let before = state(&user);
        run(&user, "git stash clear");
        user.ok("git tag mine");
        user.refused("pinfold undo", &["tables.list"]);
        user.ok("pinfold undo --force");
        assert_eq!(state(&user), before);
    });
}

#[test]
fn another_work_trees_commit_stays() {
    world(|world| {
        let main = with_tables(world);
        crate::p12_work_trees::undoes_only_its_own_commit(&main);
    });
}

#[test]
fn a_list_of_tables_hides_nothing_in_a_repository_that_has_none() {
    world(|world| {
        let user = world.user();
        let before = state(&user);
        run(&user, "mkdir .git/reftable; touch .git/reftable/tables.list; git branch theirs");
        assert_has(&user.ok("pinfold history"), &["theirs: none ->"]);
        user.ok("pinfold undo");
        assert_eq!(state(&user), before);
    });
}

#[test]
fn a_list_of_tables_does_not_lead_git_to_another_repository() {
    world(|world| {
        let user = with_tables(world);
        user.ok("cp -r . ../other; git -C ../other branch unseen; git -C ../other pack-refs --all");
        let table = user.ok("echo ~/other/.git/reftable/*.ref");
        let lead_there = format!("echo {}{table} >.git/reftable/tables.list", "../".repeat(20));
        run(&user, &lead_there);
        assert_has(&user.ok("git branch"), &["unseen"]);
        assert_lacks(&user.ok("pinfold history; pinfold undo"), &["unseen"]);

        user.works("--review --name r", &lead_there);
        assert_lacks(&user.ok("pinfold apply r 2>&1 || true; git for-each-ref"), &["unseen"]);
    });
}

#[test]
fn a_pruned_commit_comes_back_beside_the_owners_later_tag() {
    world(|world| {
        let user = with_tables(world);
        user.ok("git commit -qm second --allow-empty");
        run(
            &user,
            "git reset -q --hard HEAD~; git reflog expire --expire=now --all; git gc -q --prune=now",
        );
        user.ok("git tag mine; pinfold undo; git fsck");
        assert_eq!(user.ok("git log --format=%s; git tag"), "second\nfirst\nmine");
    });
}
