//! P12: undoing what a session did to git's commits, branches, stash and index.

use pinfold_tests::*;

use crate::p12_undo::{run, state};

#[test]
fn a_commit_that_the_user_made_on_top_is_not_dropped() {
    world(|world| {
        let user = world.user();
        run(&user, "touch a; git add a; git commit -qm theirs; git branch theirs");
        user.ok("git commit -qm mine --allow-empty; git gc -q");
        user.refused("pinfold undo", &["refs/heads/main", "main has moved since"]);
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

#[test]
fn a_bare_repository_keeps_the_objects_that_others_have_built_on() {
    world(|world| {
        let user = world.user();
        for (remote, grant) in [("../remote", "--write ../remote"), ("inner", "")] {
            user.ok(&format!("git clone -q --bare . {remote}"));
            let push = format!(
                "git switch -qc f; git commit -qm theirs --allow-empty; git push -q {remote} f"
            );
            user.works(&format!("--checkpoints {grant}"), &push);
            user.ok(&format!("git -C {remote} branch mine f; pinfold undo; git -C {remote} fsck"));
            assert_eq!(user.ok(&format!("git -C {remote} branch")), "* main\n  mine");
        }
    });
}

#[test]
fn a_directory_that_is_made_to_look_like_a_repository_hides_nothing() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir -p src/objects");
        let before = state(&user);
        run(&user, "mkdir src/refs; touch src/HEAD src/objects/planted");
        user.ok("pinfold undo");
        assert_eq!(state(&user), before);

        let disguise = "mv away src; mkdir src/refs; touch src/HEAD src/objects/planted";
        let session = user.pause("--checkpoints", "mv src away", disguise);
        user.ok("pinfold history");
        assert_eq!(user.resume(session), 0);
        user.ok("pinfold undo");
        assert_eq!(state(&user), before);

        run(&user, "mkdir src/refs; touch src/HEAD src/planted");
        user.ok("touch src/refs/mine; pinfold undo; [ ! -e src/planted ]");

        user.ok("echo node_modules >.gitignore");
        run(&user, "mkdir -p new/{objects,refs,node_modules/x}; touch new/HEAD new/planted");
        assert_eq!(user.ok("pinfold undo >/dev/null; ls new"), "node_modules");
    });
}

#[test]
fn a_bare_repository_that_the_session_made_stays_whole_once_the_user_has_pushed_to_it() {
    world(|world| {
        let user = world.user();
        run(&user, "git clone -q --bare --no-local . remote");
        user.ok("pinfold undo; [ ! -e remote ]; pinfold redo");
        user.ok("git commit -qm mine --allow-empty; git push -q remote main; pinfold undo --skip-conflicts");
        assert_eq!(user.ok("git -C remote fsck; git -C remote log --format=%s"), "mine\nfirst");

        user.ok("mkdir empty");
        run(&user, "git clone -q --bare --no-local . empty");
        user.ok("git push -q empty main:mine; pinfold undo --skip-conflicts; git -C empty fsck; git -C empty log mine");
    });
}

#[test]
fn a_branch_that_the_user_is_rebasing_is_not_moved() {
    world(|world| {
        let user = world.user();
        user.ok("git switch -qc f; echo f >README; git commit -qam f; git switch -q main; echo m >README; git commit -qam m; git switch -q f");
        run(&user, "git commit -qm theirs --allow-empty");
        user.ok("! git rebase main");
        user.refused("pinfold undo", &["refs/heads/f", "being rebased"]);
        assert_eq!(
            user.ok("git rebase --abort; pinfold undo >/dev/null; git log -1 --format=%s"),
            "f"
        );
    });
}

#[test]
fn a_shallow_clone_stays_readable() {
    world(|world| {
        let user = world.user();
        user.ok("mv .git ../up; git clone -q --depth 1 file://$HOME/up ../copy; mv ../copy/.git .
            for n in 1 2 3; do git --git-dir ../up commit -qm $n --allow-empty; done");
        let before = user.read(".git/shallow");
        user.works("--checkpoints --read ~/up", "git fetch -q --depth 1");
        user.ok("pinfold undo");
        assert_eq!(user.read(".git/shallow"), before);

        user.ok("pinfold redo; git branch mine origin/main; pinfold undo; git fsck");
        assert_eq!(user.ok("git log --format=%s mine"), "3");
    });
}

#[test]
fn a_history_that_the_session_cut_short_comes_back() {
    world(|world| {
        let user = world.user();
        user.ok("git commit -qm second --allow-empty");
        run(&user, "(git rev-parse HEAD; seq -f %040g 9000) >.git/shallow");
        assert_eq!(
            user.ok("git branch mine; pinfold undo >/dev/null; git rev-list --count HEAD"),
            "2"
        );
    });
}

#[test]
fn a_commit_that_is_amended_or_rebased_is_not_called_destroyed() {
    world(|world| {
        let user = world.user();
        user.ok("git switch -qc f; touch f; git add f; git commit -qm f --date 2020-01-01T00:00
            git switch -q main; git commit -qm m --allow-empty; git switch -q f");
        assert_lacks(&run(&user, "git commit -q --amend -m better").err, &["WARNING"]);
        assert_lacks(&run(&user, "git rebase -q main").err, &["WARNING"]);
        let replaced = run(&user, "git reset -q --hard HEAD~; git commit -qm other --allow-empty");
        assert_has(&replaced.err, &["WARNING", "1 commit of f"]);

        user.ok("for n in 1 2 3; do touch $n; git add $n; git commit -qm $n --date 2021-01-01T00:00; done");
        assert_has(&run(&user, "git rebase -q --onto HEAD~3 HEAD~").err, &["2 commits of f"]);
    });
}
