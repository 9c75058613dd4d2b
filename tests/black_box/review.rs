//! `--review`, `diff`, `apply` and `discard`.

use pinfold_tests::*;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

pub const TREE: &str = "find . -path ./.git -prune -o -printf '%p %y %m %l\\n' | sort; find . -path ./.git -prune -o -type f -print0 | sort -z | xargs -0 cksum";

/// With an ignored directory that is too large to copy.
const PROJECT: &str = "mkdir -p src/deep lib/built/sub; echo one >src/a; echo two >src/deep/b; echo built/ >.gitignore; echo old >lib/built/sub/o
    (cd lib/built; seq 9 | xargs touch; truncate -s 33M big); echo code >lib/c; ln -s src/a link; git add .; git commit -qm second";

fn reviewed(user: &User, name: &str, script: &str) {
    let before = user.ok(TREE);
    user.works(&format!("--review --name {name}"), script);
    assert_eq!(user.ok(TREE), before);
}

fn everything_carries_over(user: User) {
    user.ok(PROJECT);
    let work = format!(
        "test $PWD = {}; git mv src source; git mv lib library; git commit -qm moved; echo more >>README; rm .gitignore; chmod +x README
         ln -sfn source/a link; head -c 3000000 /dev/urandom >blob; printf '\\0\\1' >'odd é'; rm -r library/built/sub library/built/7; mkdir library/built/sub
         echo new >library/built/sub/n; git gc -q; ({TREE}; git log --format=%H) >~/seen",
        user.project.display()
    );
    reviewed(&user, "r", &work);
    let diff = user.ok("pinfold diff r");
    assert_has(
        &diff,
        &[
            "src/a -> source/a",
            "commit: moved",
            "+more",
            "new mode 100755",
            "Binary files /dev/null and b/blob",
            "deleted file mode",
        ],
    );
    user.ok("git status >/dev/null; pinfold apply r; git fsck --no-dangling");
    assert_eq!(user.ok(&format!("{TREE}; git log --format=%H")), user.works("", "cat ~/seen"));
    assert_eq!(user.json("pinfold inspect r")["review"], "decided");
    assert_eq!(user.ok("ls ~/.local/state/pinfold/reviews; pinfold diff r"), "");
}

#[test]
fn commits_renames_modes_links_and_binaries_carry_over() {
    world(|world| everything_carries_over(world.user()));
}

#[test]
#[ignore = "needs root"]
fn the_same_for_root_and_through_the_daemon() {
    world(|world| {
        let _daemon = world.daemon();
        [world.root(), world.user()].into_iter().for_each(everything_carries_over);
    });
}

#[test]
fn a_large_ignored_directory_is_not_copied_and_the_patch_is_gits() {
    world(|world| {
        let user = world.user();
        user.ok(PROJECT);
        reviewed(
            &user,
            "r",
            "cat lib/built/sub/o >'a b'; echo x >lib/built/1; printf 'no end\\r' >src/a; chmod +x README; ln -sfn lib link; mv lib/c lib/d; rm src/deep/b",
        );
        assert_eq!(user.ok("find ~/.local/state/pinfold/reviews -path '*built/*' | wc -l"), "0");
        assert_has(&user.ok("pinfold diff r"), &["lib/built/", "name it to see them"]);
        assert_has(&user.ok("pinfold diff r lib/built"), &["+x"]);
        user.ok("cp -a . ~/patched; pinfold diff r | git -C ~/patched apply; pinfold apply r; diff -r --no-dereference -x .git -x built -x deep . ~/patched; test -x ~/patched/README");
    });
}

#[test]
fn a_conflict_changes_nothing_and_the_rest_can_be_taken_by_path() {
    world(|world| {
        let user = world.user();
        user.ok(PROJECT);
        reviewed(
            &user,
            "one",
            "echo theirs | tee README src/a >lib/built/1; rm -r src/deep; mkdir -p new/inner; touch new/inner/{x,y}",
        );
        reviewed(&user, "two", "git status; echo other >lib/c");
        user.ok(
            "echo mine | tee README src/deep/mine >lib/built/1; pinfold apply two; pinfold prune",
        );
        let before = user.ok(TREE);
        user.refused(
            "pinfold apply one",
            &["nothing was applied", "README", "src/deep", "lib/built/1"],
        );
        user.refused("pinfold apply one src/a absent", &["no change at absent"]);
        assert_eq!(user.ok(TREE), before);
        assert_has(&user.ok("pinfold diff one"), &["CONFLICT"]);
        assert_eq!(user.ok("cd src; pinfold apply one a ../new/inner/x >/dev/null; cd ..; cat src/a lib/c README; ls new/inner"), "theirs\nother\nmine\nx");
        assert_has(&user.ok("pinfold ps --all"), &["to review"]);
        assert_eq!(
            user.ok(
                "pinfold discard one; pinfold prune >/dev/null; cat README; pinfold ps --all --json"
            ),
            "mine\n[]"
        );
    });
}

#[test]
fn apply_follows_no_link_and_holds_what_runs_outside() {
    world(|world| {
        let user = world.user();
        user.ok(&format!("{PROJECT}; mkdir ~/outside; ln -s ~/outside out"));
        reviewed(&user, "r", "echo x >src/deep/new");
        user.ok("mv src/deep ~/deep; ln -s ~/outside src/deep");
        user.refused("pinfold apply r", &["src/deep/new"]);
        reviewed(
            &user,
            "s",
            "rm out; mkdir out .vscode; echo x >out/new; echo {} | tee .mcp.json >.vscode/tasks.json; git config core.fsmonitor evil; mkdir -m 0 shut; touch .git/hooks/x",
        );
        assert_eq!(
            user.ok("pinfold diff s | grep AUTO-RUN | awk '{print $2}' | xargs"),
            ".git/config .git/hooks/x .mcp.json .vscode/tasks.json"
        );
        user.ok("pinfold apply s .mcp.json; test -s .mcp.json");
        assert_has(&user.run("pinfold apply s").err, &["held", ".git/config", "tasks.json"]);
        assert_eq!(
            user.ok("ls ~/outside; cat out/new; test ! -e .vscode/tasks.json -a ! -e .git/hooks/x; ! git config core.fsmonitor"),
            "x"
        );
    });
}

#[test]
fn an_apply_that_was_killed_is_finished_by_the_next() {
    world(|world| {
        let user = world.user();
        user.ok(PROJECT);
        reviewed(
            &user,
            "r",
            &format!(
                "rm -r src README; echo >src; mkdir README; for n in $(seq 2000); do echo $n >README/$n; done; ({TREE}) >~/seen"
            ),
        );
        let mut applying = user.start("exec pinfold apply r 2>/dev/null");
        user.ok("worker=$(pgrep -of 'pinfold worke[r]'); until [ -e README/1 ]; do :; done; kill -9 $worker");
        assert!(!applying.wait().unwrap().success());
        user.ok("test ! -e README/999; pinfold apply r");
        assert_eq!(user.ok(TREE), user.works("", "cat ~/seen"));
    });
}

#[test]
fn a_linked_work_tree_and_a_running_or_plain_session() {
    world(|world| {
        let user = world.user();
        user.ok("git worktree add -q ../linked; echo $SECRET >../linked/.env");
        user.detach(
            "--review --name r --workspace ../linked",
            "grep -q stand-in .env; git commit -qm inside --allow-empty; echo ready; read",
        );
        user.wait_for_log("r", "ready");
        user.refused("pinfold apply r", &["still running"]);
        assert_has(&user.ok("pinfold diff r"), &["commit: inside"]);
        assert_eq!(user.ok("pinfold stop r; git log -1 --format=%s linked; pinfold apply r >/dev/null; git log -1 --format=%s linked"), "first\ninside");
        assert_has(&user.inside("--review", "git status").err, &["changed nothing"]);
        user.refused("pinfold run --name plain -- true; pinfold diff plain", &["--checkpoints"]);
    });
}

fn step() -> impl Strategy<Value = String> {
    let path = || {
        prop::sample::select(
            &[
                "a",
                "b",
                "a/c",
                "src",
                "src/a",
                "src/deep",
                "link",
                "lib/c",
                "lib/built/1",
                "lib/built/sub",
                "lib/built/sub/o",
                "lib/built/n",
            ][..],
        )
    };
    let steps = [
        "echo $RANDOM >>{0}",
        "mkdir -p {0}",
        "rm -rf {0}",
        "mv {0} {1}",
        "ln -sfn {1} {0}",
        "chmod 500 {0}",
        "chmod 750 {0}",
        "cp -a {0} {1}",
        "rm -rf {0}; mkdir {0}",
        "rm -rf {0}; touch {0}",
    ];
    (prop::sample::select(steps.to_vec()), path(), path())
        .prop_map(|(step, one, other)| step.replace("{0}", one).replace("{1}", other))
}

#[test]
fn review_and_apply_give_the_tree_that_running_directly_does() {
    world(|world| {
        let user = world.user();
        user.ok(PROJECT);
        let config = Config {
            cases: 24,
            rng_seed: RngSeed::Fixed(9),
            failure_persistence: None,
            max_shrink_iters: 0,
            ..Config::default()
        };
        let same = |steps: Vec<String>| {
            let script = format!("set +e; RANDOM=1; {}; true", steps.join("; "));
            user.ok("cd; chmod -R u+w direct reviewed 2>/dev/null || true; rm -rf direct reviewed; cp -a project direct; cp -a project reviewed");
            user.works("--workspace ../direct", &script);
            user.works("--workspace ../reviewed --review --name r", &script);
            assert_eq!(
                user.ok(&format!("pinfold apply r >/dev/null; cd ../reviewed; {TREE}")),
                user.ok(&format!("cd ../direct; {TREE}")),
                "{script}"
            );
            Ok(())
        };
        TestRunner::new(config).run(&prop::collection::vec(step(), 1..14), same).unwrap();
    });
}
