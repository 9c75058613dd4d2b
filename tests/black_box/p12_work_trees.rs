//! P12 in a repository with several work trees: an undo in one leaves the others as they are.

use pinfold_tests::*;

use crate::p12_undo::run;

/// The same user, in a new work tree beside the project.
fn in_a_linked_tree(main: &User) -> User {
    main.ok("git worktree add -q ../linked");
    let mut linked = main.clone();
    linked.project.set_file_name("linked");
    linked
}

/// Runs `owners` in the main work tree, while a session that has committed is at work in a linked one.
fn undo_beside(main: &User, owners: &str) -> (User, Done) {
    let linked = in_a_linked_tree(main);
    let session = linked.pause("--checkpoints", "git commit -qm theirs --allow-empty", "true");
    main.ok(owners);
    assert_eq!(linked.resume(session), 0);
    let undone = linked.run("pinfold undo");
    (linked, undone)
}

pub fn undoes_only_its_own_commit(main: &User) {
    let (linked, undone) = undo_beside(main, "git commit -qm mine --allow-empty");
    assert_eq!(undone.code, 0, "{undone:?}");
    assert_has(&undone.out, &["refs/heads/main (another work tree uses it)"]);
    assert_eq!(main.ok("git fsck --no-dangling; git log --format=%s"), "mine\nfirst");
    assert_eq!(linked.ok("git log --format=%s"), "first");
}

#[test]
fn another_work_trees_commit_stays() {
    world(|world| undoes_only_its_own_commit(&world.user()));
}

#[test]
fn the_main_work_trees_rebase_can_still_be_finished() {
    world(|world| {
        let main = world.user();
        main.ok("git branch f; echo m >README; git commit -qam m; git switch -q f");
        let (_, undone) =
            undo_beside(&main, "echo f >README; git commit -qam mine; ! git rebase main");
        assert_eq!(undone.code, 0, "{undone:?}");
        main.ok("echo both >README; git add README; GIT_EDITOR=true git rebase --continue");
        assert_eq!(main.ok("git log --format=%s f"), "mine\nm\nfirst");
    });
}

#[test]
fn the_main_work_trees_submodule_keeps_its_commit() {
    world(|world| {
        let main = world.user();
        main.ok(
            "git clone -q . ../lib; git -c protocol.file.allow=always submodule -q add $HOME/lib",
        );
        let (_, undone) = undo_beside(&main, "git -C lib commit -qm mine --allow-empty");
        assert_eq!(undone.code, 0, "{undone:?}");
        assert_eq!(main.ok("git -C lib log --format=%s"), "mine\nfirst");
    });
}

#[test]
fn a_stash_from_another_work_tree_is_a_conflict() {
    world(|world| {
        let main = world.user();
        let (linked, undone) = undo_beside(&main, "echo mine >README; git stash -q");
        assert_has(&undone.err, &["nothing was undone", "refs/stash"]);
        linked.ok("pinfold undo --skip-conflicts");
        assert_eq!(main.ok("git stash pop -q; cat README"), "mine");

        run(&linked, "echo theirs >README; git stash -q");
        assert_eq!(linked.ok("pinfold undo >/dev/null; git stash list"), "");
    });
}

#[test]
fn no_branch_is_checked_out_twice() {
    world(|world| {
        let user = world.user();
        run(&user, "git switch -qc f");
        user.ok("git worktree add -q ../other main");
        user.refused("pinfold undo", &[".git/HEAD"]);
        user.ok("pinfold undo --skip-conflicts; git rev-parse --verify f");
        assert_eq!(
            user.ok("git worktree remove ../other; pinfold undo >/dev/null; git branch"),
            "* main"
        );
    });
}

#[test]
fn a_work_tree_that_the_session_left_beside_the_project_does_not_stop_the_undo() {
    world(|world| {
        let user = world.user();
        run(&user, "echo more >>README; git worktree add -q ../new");
        assert_has(&user.ok("pinfold undo"), &["beside the project", "refs/heads/new"]);
        assert_has(&user.ok("pinfold undo --force"), &["beside the project"]);
        assert_eq!(
            user.ok("git status -s; pinfold keep ../new >/dev/null; git -C ../new status -sb"),
            "## new"
        );
    });
}

#[test]
fn the_branch_that_a_bare_repository_names_goes_back_in_its_work_tree() {
    world(|world| {
        let mut user = world.user();
        user.ok("git clone -q --bare . ../bare; git -C ../bare worktree add -q ../tree main");
        user.project.set_file_name("tree");
        run(&user, "git commit -qm theirs --allow-empty");
        assert_eq!(user.ok("pinfold undo >/dev/null; git log --format=%s"), "first");
    });
}

#[test]
fn two_sessions_in_work_trees_of_their_own_are_undone_apart() {
    world(|world| {
        let main = world.user();
        let linked = in_a_linked_tree(&main);
        let work = "echo more >>README; git commit -qam theirs";
        let of_main = main.pause("--checkpoints", "true", work);
        let of_linked = linked.pause("--checkpoints", work, "true");
        assert_eq!([main.resume(of_main), linked.resume(of_linked)], [0, 0]);

        let left = "git status -suno; git log --format=%s";
        assert_eq!(linked.ok(&format!("pinfold undo >/dev/null; {left}")), "first");
        assert_eq!(main.ok(left), "theirs\nfirst");
        assert_eq!(main.ok(&format!("pinfold undo >/dev/null; {left}")), "first");
    });
}

#[test]
fn what_a_session_writes_in_the_name_of_another_work_tree_is_listed() {
    world(|world| {
        let linked = in_a_linked_tree(&world.user());
        run(
            &linked,
            "git commit -qm theirs --allow-empty; cd $(git rev-parse --git-common-dir)
             mkdir rebase-apply; echo refs/heads/linked >rebase-apply/head-name; echo x >info/sparse-checkout",
        );
        linked.refused("pinfold undo", &["being rebased"]);
        assert_has(
            &linked.ok("pinfold undo --force"),
            &["rebase-apply (another", "sparse-checkout (another"],
        );
        assert_eq!(linked.ok("git log --format=%s"), "first");
    });
}
