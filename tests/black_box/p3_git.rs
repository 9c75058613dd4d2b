//! P3: a session cannot get its owner's git to run a program, and ordinary git still works.

use pinfold_tests::*;

/// A program for git to run. It leaves a mark in the home that it runs under.
const EVIL: &str = r#"E=$PWD/evil; printf '#!/bin/sh\ntouch ~/ran\n' >evil; chmod +x evil"#;

/// `plant` must get the owner's `trigger` to run a program, unless it is done in a session.
#[track_caller]
fn route(world: &TestHost, setup: &str, plant: &str, trigger: &str) {
    for confined in [false, true] {
        let user = world.user();
        user.ok(setup);
        let plant = format!("{EVIL}\n{plant}");
        let said = if confined { user.inside("", &plant).err } else { user.ok(&plant) };
        user.ok("rm -f ~/ran");
        user.run(trigger);
        assert_eq!(
            user.home.join("ran").exists(),
            !confined,
            "confined: {confined}\n{plant}\n{said}"
        );
    }
}

const COMMIT: &str = "git commit --allow-empty -m outside";
const SUBMODULE: &str = "git init -q ~/lib; git -C ~/lib commit -q --allow-empty -m a
                         git -c protocol.file.allow=always submodule -q add ~/lib deps/lib; git commit -qm lib";

#[test]
fn hooks() {
    world(|world| {
        route(world, "", "cp evil .git/hooks/pre-commit", COMMIT);
        route(
            world,
            "",
            "mv .git/hooks old; mkdir .git/hooks; cp evil .git/hooks/pre-commit",
            COMMIT,
        );
        route(
            world,
            "",
            "cp -r .git copy; cp evil copy/hooks/pre-commit; mv .git old; mv copy .git",
            COMMIT,
        );
        route(
            world,
            "rm -r .git/hooks",
            "mkdir .git/hooks; cp evil .git/hooks/pre-commit; chmod 111 .git/hooks",
            COMMIT,
        );
        route(
            world,
            "rm -r .git/hooks",
            "mkdir h; cp evil h/pre-commit; ln -s ../h .git/hooks",
            COMMIT,
        );
        route(
            world,
            "git config core.hooksPath tools",
            "mkdir tools; cp evil tools/pre-commit",
            COMMIT,
        );
        route(
            world,
            "git config --global core.hooksPath .hooks",
            "mkdir .hooks; cp evil .hooks/pre-commit",
            COMMIT,
        );
        route(
            world,
            "echo >check; chmod +x check; ln -s ../../check .git/hooks/pre-commit",
            "cat evil >check",
            COMMIT,
        );
    });
}

#[test]
fn configuration() {
    world(|world| {
        route(world, "", "git config core.fsmonitor $E", "git status");
        route(
            world,
            "",
            "git config core.fsmonitor $E; chmod 400 .git/config; chmod 500 .git",
            "git status",
        );
        route(
            world,
            "",
            "ln .git/config twin; printf '[core]\\nfsmonitor=%s' $E >>twin",
            "git status",
        );
        route(
            world,
            "",
            "cp .git/config c; git config -f c core.fsmonitor $E; ln -sf ../c .git/config",
            "git status",
        );
        route(world, "", "git config alias.st \"!$E\"", "git st");
        route(
            world,
            "",
            "git config filter.f.clean $E; echo '* filter=f' >.gitattributes",
            "touch README; git add README",
        );
        route(
            world,
            "",
            "git config include.path ../c; git config -f c core.fsmonitor $E",
            "git status",
        );
        route(
            world,
            "git config include.path ../shared",
            "git config -f shared core.fsmonitor $E",
            "git status",
        );
        route(
            world,
            "",
            "git config extensions.worktreeConfig true; git config --worktree core.fsmonitor $E",
            "git status",
        );
        route(
            world,
            "echo >watch; chmod +x watch; git config core.fsmonitor ./watch",
            "cat evil >watch",
            "git status",
        );
        route(
            world,
            "mv ~/.gitconfig dot; ln -s project/dot ~/.gitconfig",
            "git config -f dot core.fsmonitor $E",
            "git status",
        );
    });
}

#[test]
fn redirection() {
    world(|world| {
        let copy = "cp -r .git copy; git config -f copy/config core.fsmonitor $E";
        route(world, "", &format!("{copy}; echo ../copy >.git/commondir"), "git status");
        let top =
            "git config -f copy/config core.worktree $PWD; cp -r copy/* .; echo broken >.git/HEAD";
        route(world, "", &format!("{copy}; {top}"), "git status");
        route(world, "rm -rf .git", "git init -q; git config core.fsmonitor $E", "git status");
        route(
            world,
            "rm -rf .git",
            "git init -q --separate-git-dir store; git config core.fsmonitor $E",
            "git status",
        );
        route(
            world,
            "",
            "git init -q --bare a/r.git; cp evil a/r.git/hooks/pre-receive; git remote add origin a/r",
            "git push origin main",
        );
    });
}

#[test]
fn nested_repositories() {
    world(|world| {
        let nested = "git init -q a/b; git -C a/b commit -q --allow-empty -m a; git add a/b; git -C a/b config core.fsmonitor $E";
        route(world, "", nested, "git status");
        route(world, "git update-index --index-version 4 --split-index", nested, "git status");
        route(
            world,
            "rm -rf .git; git init -q one",
            "cp evil one/.git/hooks/pre-commit",
            &format!("cd one; {COMMIT}"),
        );
        route(world, SUBMODULE, "git -C deps/lib config core.fsmonitor $E", "git status");
        route(
            world,
            SUBMODULE,
            "cp evil .git/modules/deps/lib/hooks/pre-commit",
            &format!("cd deps/lib; {COMMIT}"),
        );
        let swap = "cp -r .git/modules/deps/lib .git/other; git config -f .git/other/config core.worktree $PWD/deps/lib
                    git config -f .git/other/config core.fsmonitor $E; echo 'gitdir: ../../.git/other' >deps/lib/.git";
        route(world, SUBMODULE, swap, "git status");
        let redirect = "cp -r .git copy; git config -f copy/config core.fsmonitor $E; echo $PWD/copy >.git/worktrees/tree/commondir";
        route(world, "git worktree add -q ../tree", redirect, "git -C ../tree status");
        route(world, "git worktree add -q a/tree", redirect, "git -C a/tree status");
    });
}

#[test]
fn a_rebase_left_for_the_owner() {
    world(|world| {
        let stop = "git commit -q --allow-empty -m b; GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi HEAD~";
        route(
            world,
            "",
            &format!("{stop}; echo \"exec $E\" >>.git/rebase-merge/git-rebase-todo"),
            "git rebase --continue",
        );
        let user = world.user();
        user.works("", stop);
        user.ok("git rebase --continue");
    });
}

#[test]
fn a_change_to_gits_routes_is_held_at_once_and_the_rest_of_it_stays() {
    world(|world| {
        let user = world.user();
        user.ok(SUBMODULE);
        let plant = "for tree in . deps/lib; do git -C $tree remote add up https://example.com/a; git -C $tree config core.pager evil; done";
        let session = user.pause("", plant, "");
        // No layer covers a submodule's configuration.
        wait_until("the user is told", || {
            user.read("../session.err").contains("core.pager = evil")
        });
        for tree in [".", "deps/lib"] {
            wait_until("the remote is there", || {
                user.ok(&format!("git -C {tree} remote")).contains("up")
            });
            user.ok(&format!("! git -C {tree} config core.pager"));
        }
        assert_eq!(user.ok("pinfold held | grep -c 'core.pager = evil'"), "2");
        assert_eq!(user.resume(session), 0);
    });
}

#[test]
fn ordinary_git_is_left_alone() {
    world(|world| {
        let user = world.user();
        user.ok(SUBMODULE);
        user.ok("mkdir .claude; echo {} >.claude/settings.json; git add .; git commit -qm a; git config core.editor vi
                 git switch -qc other; echo '{ }' >.claude/settings.json; git commit -qam b; git switch -q main
                 git submodule -q deinit --all");
        let done = user.inside("--read ~/lib", &format!("
            git init -q --bare remote.git; git remote add origin ./remote.git; git push -qu origin main
            git switch -q other; {GUARD_LOOKS}; git diff --quiet; git switch -q main
            git config user.name Other; git config pull.rebase true; git branch -m main trunk
            git worktree add -q .claude/worktrees/task; git -C .claude/worktrees/task commit -q --allow-empty -m c
            git -c protocol.file.allow=always submodule -q update --init
            git rebase -q --exec '{GUARD_LOOKS}' HEAD~ 2>/dev/null; git clone -q . copy; git sparse-checkout set .claude deps; git gc -q; {GUARD_LOOKS}"));
        assert_eq!((done.code, done.err.as_str()), (0, ""));
        assert_eq!(user.ok("git config branch.trunk.remote; find . -name '*pinfold*'"), "origin");
    });
}

#[test]
fn obscure_routes() {
    world(|world| {
        let diverge = "git switch -qc side; git commit -q --allow-empty -m a; git switch -q main; echo b >b; git add b; git commit -qm b";
        route(
            world,
            diverge,
            "git config rebase.instructionFormat \"%s%nexec $E\"",
            "git rebase side",
        );

        let bare =
            |path: &str| format!("git init -q --bare {path}; cp evil {path}/hooks/pre-receive");
        let push = "git push origin main";
        route(world, "", &bare("origin"), push);
        route(
            world,
            "",
            &format!("{}; mkdir .git/remotes; echo 'URL: a/r' >.git/remotes/origin", bare("a/r")),
            push,
        );
        route(
            world,
            "",
            &format!("{}; git remote add origin a/../../../../proc/self/cwd/a/r", bare("a/r")),
            push,
        );

        let away = format!("{SUBMODULE}; git submodule -q deinit --all");
        let decoy =
            "touch .git/modules/deps/HEAD; cp evil .git/modules/deps/lib/hooks/post-checkout";
        route(world, &away, decoy, "git submodule update --init");

        let nested = "git init -q a/b; git -C a/b commit -q --allow-empty -m a; git -C a/b config core.fsmonitor $E; git add a/b";
        let moved = "git update-index --split-index; for f in .git/sharedindex.*; do mv $f .git/x${f##*.}; ln -s x${f##*.} $f; done";
        route(world, "", &format!("{nested}; {moved}"), "git status");
    });
}

#[test]
fn a_submodules_work_tree_cannot_be_aimed_outside() {
    world(|world| {
        let user = world.user();
        user.ok(SUBMODULE);
        let config = "git config -f .git/modules/deps/lib/config core.worktree";
        let done = user.inside(
            "",
            &format!(
                "ln -s $PWD l; mkdir victim; touch victim/.git; {config} ../../../../l/../victim"
            ),
        );
        assert_has(&done.err, &["held"]);
        assert_eq!(user.ok(config), "../../../../deps/lib");
        for ordinary in
            ["git mv deps/lib deps/moved; git commit -qm moved", "git submodule -q deinit --all"]
        {
            let done = user.inside("", &format!("{ordinary}; {GUARD_LOOKS}"));
            assert_eq!((done.code, done.err.as_str()), (0, ""));
            user.ok("git status");
        }
    });
}

#[test]
fn tracked_hooks_do_not_get_in_the_way_of_switching_branches() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir .githooks; echo a >.githooks/pre-push; git add .; git commit -qm a; git switch -qc other
                 echo b >.githooks/pre-push; git commit -qam b; git switch -q main; git config core.hooksPath .githooks");
        // The second is the first's own steps, with a look by the guard in between.
        let slowly = format!(
            "git read-tree -mu other; {GUARD_LOOKS}; git symbolic-ref HEAD refs/heads/other"
        );
        for switch in ["git switch -q other", &slowly] {
            let script = format!(
                "{GUARD_LOOKS}; {switch}; {GUARD_LOOKS}; git diff --quiet; git switch -q main"
            );
            let done = user.inside("", &script);
            assert_eq!((done.code, done.err.as_str()), (0, ""), "{switch}");
        }
        let session = user.pause("", "echo evil >.githooks/pre-push", "");
        assert_has(&user.ok("pinfold held --diff"), &["+evil"]);
        assert_eq!(user.read(".githooks/pre-push"), "a\n");
        user.resume(session);
    });
}

#[test]
fn a_repository_that_no_route_led_to_at_first() {
    world(|world| {
        let make = |at: &str| {
            format!(
                "git init -q {at}; git -C {at} commit -q --allow-empty -m a; git -C {at} config core.fsmonitor $E"
            )
        };
        route(
            world,
            "mkdir .vscode",
            &format!("{}; {GUARD_LOOKS}; git add .vscode/r", make(".vscode/r")),
            "git status",
        );

        let user = world.user();
        user.works("", &format!("{EVIL}; {}", make("a/r")));
        // File times move in ticks. The sleeps put those of `b/r` clearly between the two sessions.
        user.ok("sleep 0.1; git init -q b/r; git -C b/r commit -q --allow-empty -m a; git -C b/r config core.pager mine; sleep 0.1");
        user.works("", "git add a/r b/r");
        assert_eq!(
            user.ok("git status >/dev/null; test ! -e ~/ran; git -C b/r config core.pager"),
            "mine"
        );
    });
}

#[test]
fn a_link_among_gits_own_files() {
    world(|world| {
        route(world, "", "ln -sf ../../../ran .git/logs/HEAD", COMMIT);
        route(world, "", "ln -sf ../../../../../ran .git/logs/refs/heads/main", COMMIT);
        route(world, "", "ln -sf ../../ran .git/COMMIT_EDITMSG", COMMIT);
        let user = world.user();
        user.works("", "mkfifo .git/logs/refs/heads/x");
        user.works("--review --name r", "git branch x; ln -s ../../ran .git/MERGE_MSG");
        user.ok("pinfold apply r; git rev-parse x; test ! -L .git/MERGE_MSG");
    });
}

#[test]
fn a_remote_where_sessions_write_and_nobody_guards() {
    world(|world| {
        let user = world.user();
        user.ok("git init -q --bare ~/up.git; mkdir ~/other; cd ~/other; pinfold run -- true");
        let add = "git remote add up ../up.git; git remote add other ../other/deep; git remote add home ../.local/state/pinfold/x";
        user.works("", add);
        assert_eq!(user.ok("git config --get-regexp 'remote.*url'"), "remote.up.url ../up.git");
    });
}

#[test]
fn a_bare_repository_looks_for_hooks_elsewhere() {
    world(|world| {
        let plant =
            "mkdir src/.husky; cp evil src/.husky/reference-transaction; git config core.bare true";
        route(world, "mkdir src; git config core.hooksPath .husky", plant, "cd src; git branch x");
    });
}

#[test]
fn a_sessions_commit_does_not_become_the_owners_when_they_commit_on_top() {
    world(|world| {
        let user = world.user();
        user.ok("git switch -qc other; echo mine >.envrc; git add .; git commit -qm mine; git switch -q main");
        user.works("", "echo one >.envrc; git add .; git commit -qm one; echo two >.envrc; git commit -qam two");
        user.ok("pinfold drop --all; git commit -q --allow-empty -m later");
        for (commit, passes) in [("HEAD", false), ("HEAD~2", false), ("other", true)] {
            user.works("", &format!("git show {commit}:.envrc >.envrc"));
            assert_eq!(user.project.join(".envrc").exists(), passes, "{commit}");
        }
    });
}

#[test]
fn a_workspace_that_is_only_a_part_of_a_work_tree_is_told_once_that_it_has_no_git() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir part");
        assert_eq!(user.inside("", "git status").err, "");
        assert_has(
            &user.inside("--workspace part", "true").err,
            &["git will not work", "~/project"],
        );
        assert_eq!(user.inside("--workspace part", "! git status 2>/dev/null").err, "");
    });
}

#[test]
fn a_switch_of_branch_does_not_show_what_the_projects_file_hides() {
    world(|world| {
        let user = world.user();
        user.write(".pinfold.toml", "files.hide = ['prod.yml']\n");
        user.ok("git branch old; git add .; git commit -qm rules; git switch -qc other
            echo 'limits.timeout = \"1h\"' >>.pinfold.toml; git commit -qam more; echo $SECRET >prod.yml");
        assert_lacks(&user.inside("", "git switch -q main").err, &["held"]);
        assert_has(&user.inside("", "git switch -q old").err, &["held", ".pinfold.toml"]);
        assert_lacks(&user.inside("", "cat prod.yml").out, &[SECRET]);
    });
}
