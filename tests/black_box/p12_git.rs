//! P12: undoing what a session did to git's commits, branches, stash and index.

use pinfold_tests::*;

use crate::p12_undo::{run, state};

#[test]
fn a_commit_that_the_user_made_on_top_is_not_dropped() {
    world(|world| {
        let user = world.user();
        run(&user, "touch a; git add a; git commit -qm theirs; git branch theirs");
        user.ok("git commit -qm mine --allow-empty; git gc -q");
        user.refused("pinfold undo", &["refs/heads/main", "main has moved since, as by a commit"]);
        user.ok("pinfold undo --skip-conflicts; git fsck");
        assert_eq!(user.ok("git log --format=%s; git branch"), "mine\ntheirs\nfirst\n* main");
    });
}

#[test]
fn a_stash_excuses_only_what_is_in_it() {
    world(|world| {
        let user = world.user();
        user.ok("echo mine >notes; echo more >>README");
        assert_lacks(&run(&user, "git stash -qu").err, &["WARNING"]);
        user.ok("git stash pop -q");
        let told = run(&user, "rm notes; git stash -q").err;
        assert_has(told.split("WARNING").nth(1).unwrap(), &["notes"]);
    });
}

#[test]
fn only_a_real_work_trees_branch_is_spared() {
    world(|world| {
        let user = world.user();
        user.ok("git worktree add -q ../other");
        run(
            &user,
            "echo more >>README; git commit -qam more; git update-ref refs/heads/other main
             for head in / refs/heads/main; do d=.git/worktrees/${head##*/}x; mkdir $d; echo /etc/passwd >$d/gitdir; echo ref: $head >$d/HEAD; done",
        );
        assert_has(&user.ok("pinfold undo"), &["refs/heads/other (another work tree uses it)"]);
        assert_eq!(
            user.ok("cat README; git log --format=%s main; git log -1 --format=%s other"),
            "hello\nfirst\nmore"
        );
    });
}

#[test]
fn a_work_tree_in_a_bare_repository_has_files_of_its_own() {
    world(|world| {
        let mut user = world.user();
        user.ok("git clone -q --bare . ../bare; cd ../bare; git worktree add -q tree; echo old >tree/Cargo.lock");
        user.project = user.home.join("bare/tree");
        run(&user, "echo new >Cargo.lock; git commit -q --allow-empty -m more");
        assert_eq!(
            user.ok("pinfold undo >/dev/null; cat Cargo.lock; git log --format=%s"),
            "old\nfirst"
        );
    });
}

#[test]
fn a_linked_work_trees_own_branch_goes_back() {
    world(|world| {
        let mut user = world.user();
        user.ok("git worktree add -q ../tree");
        user.project = user.home.join("tree");
        run(&user, "echo more >>README; git commit -qam more");
        assert_eq!(
            user.ok("pinfold undo >/dev/null; git status --short; git log --format=%s"),
            "first"
        );
    });
}

#[test]
#[ignore = "needs root"]
fn under_the_daemon_the_users_edits_and_commits_during_a_command_are_theirs() {
    world(|world| {
        let (_daemon, user) = (world.daemon(), world.user());
        let session = user.pause("--checkpoints", "touch theirs", "true");
        user.ok("pinfold held; echo mine >>README; git commit -qam mine");
        assert_eq!(user.resume(session), 0);
        assert_lacks(&user.read("../session.err"), &["README", "repository"]);
        user.ok("pinfold undo; test ! -e theirs");
        assert_eq!(user.ok("tail -1 README; git log -1 --format=%s"), "mine\nmine");
    });
}

#[test]
fn gits_own_files_are_told_of_in_gits_words() {
    world(|world| {
        let user = world.user();
        user.ok("git switch -qc side; echo side >README; git commit -qam side; git switch -q main; echo main >README; git commit -qam main");
        let before = state(&user);
        run(&user, "echo more >>README; git stash -q; git rebase side || true");
        let history = user.ok("pinfold history");
        assert_has(&history, &["a rebase is under way", "stash: none -> "]);
        assert_lacks(&history, &[".git/"]);
        user.ok("pinfold undo; test ! -e .git/rebase-merge");
        assert_eq!(state(&user), before);
    });
}

#[test]
fn what_the_user_has_staged_since_stays_staged() {
    world(|world| {
        let user = world.user();
        for split in [false, true] {
            user.ok(&format!("git reset -q --hard; git config core.splitIndex {split}; git update-index --refresh"));
            run(&user, "echo theirs | tee -a README >new; git add .; git commit -qm theirs");
            user.ok("echo mine >mine; git add mine; pinfold undo");
            assert_eq!(user.ok("git status --short; git log --format=%s"), "A  mine\nfirst");
        }
    });
}

#[test]
fn a_branch_that_the_user_has_switched_to_is_a_conflict() {
    world(|world| {
        let user = world.user();
        user.ok("echo .trees >.git/info/exclude");
        for (switch, back) in [
            ("git switch -q fix", "git switch -q main"),
            ("git worktree add -q .trees/fix fix", "git worktree remove .trees/fix"),
        ] {
            run(
                &user,
                "git switch -qc fix; git commit -qm theirs --allow-empty; git switch -q main",
            );
            user.ok(switch);
            user.refused("pinfold undo", &["refs/heads/fix"]);
            user.ok("pinfold undo --skip-conflicts; git fsck; git rev-parse fix");
            user.ok(&format!("{back}; pinfold undo"));
            assert_eq!(user.ok("git branch"), "* main");
        }
    });
}

#[test]
fn references_stay_whole_with_reftable() {
    world(|world| {
        let user = world.user();
        user.ok("rm -rf .git; git init -q -b main --ref-format=reftable; git add .; git commit -qm first");
        let before = state(&user);
        run(&user, "GIT_TEST_REFTABLE_AUTOCOMPACTION=0 git branch theirs");
        user.ok("GIT_TEST_REFTABLE_AUTOCOMPACTION=0 git tag mine; pinfold undo --skip-conflicts");
        user.ok("git rev-parse mine main; git pack-refs --all; pinfold undo --force");
        assert_eq!(state(&user), before);
    });
}

#[test]
fn a_branch_that_the_session_left_and_merged_into_goes_back() {
    world(|world| {
        let user = world.user();
        let before = state(&user);
        let first = "git switch -qc fix; echo theirs >README; git commit -qam theirs";
        let session = user.pause("--checkpoints", first, "git switch -q main; git merge -q fix");
        user.ok("pinfold history");
        assert_eq!(user.resume(session), 0);
        user.ok("pinfold undo");
        assert_eq!(state(&user), before);
    });
}
