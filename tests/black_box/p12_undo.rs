//! P12: what a session changed can be undone. These sessions run plain commands, with `--checkpoints`.

use pinfold_tests::*;
use serde_json::json;

use crate::review::TREE;

/// It has work of each kind that git cannot bring back.
pub const PROJECT: &str = "mkdir -p src/deep empty; echo one >src/a; echo two >src/deep/b; chmod +x src/a; ln -s src/a link
    printf 'local.db\\nnode_modules\\n' >.gitignore; git add .; git commit -qm second; git tag v1; git branch side
    echo stashed >>README; git stash -q; echo staged >>src/a; git add src/a; echo unstaged >>src/a
    echo draft >'odd é'; echo rows >local.db; chmod 600 local.db";

/// The files, and all that git knows.
pub fn state(user: &User) -> String {
    user.ok(&format!(
        "{TREE}; git fsck --no-dangling; git for-each-ref; git stash list; git status --short; git diff --cached"
    ))
}

pub fn run(user: &User, script: &str) -> Done {
    let done = user.inside("--checkpoints", script);
    assert_eq!(done.code, 0, "{done:?}");
    done
}

fn each_wreck_comes_back(user: User) {
    user.ok(PROJECT);
    let before = state(&user);
    for (wreck, told) in [
        ("git reset -q --hard HEAD~; git clean -qfdx", "uncommitted work"),
("git tag -d v1; git branch -qD side; git stash clear; git reset -q --hard HEAD~", "1 commit of main"),
        ("git stash clear", "a stash"),
        ("git checkout -q -- .", "uncommitted work"),
        ("git checkout -qf side; git branch -qD main; git tag -d v1; git gc -q", "changed"),
        (
            "git update-ref -d refs/stash; git reset -q --hard HEAD~; git branch -qD side; git tag -d v1
             git reflog expire --expire=now --all; git gc -q --prune=now",
            "WARNING",
        ),
        ("find . -mindepth 1 -delete 2>/dev/null || true", "WARNING"),
        ("rm -r src; echo file >src; rm README; mkdir README; chmod 0 local.db", "changed"),
    ] {
        assert_has(&run(&user, wreck).err, &[told, "pinfold undo"]);
        user.ok("pinfold undo");
        assert_eq!(state(&user), before, "{wreck}");
        assert_eq!(user.json("pinfold held"), json!([]), "{wreck}");
    }
}

#[test]
fn each_wreck_comes_back_without_the_daemon() {
    world(|world| each_wreck_comes_back(world.user()));
}

#[test]
#[ignore = "needs root"]
fn each_wreck_comes_back_through_the_daemon() {
    world(|world| {
        let _daemon = world.daemon();
        each_wreck_comes_back(world.user());
    });
}

#[test]
fn the_users_later_work_is_a_named_conflict_and_is_never_lost() {
    world(|world| {
        let user = world.user();
        run(&user, "echo theirs >>README; mkdir new; echo theirs >new/a");
        user.ok("echo mine >>README; echo mine >new/b");
        let mine = state(&user);
        user.refused("pinfold undo", &["README", "--skip-conflicts", "--force"]);
        assert_eq!(user.run("pinfold undo --dry-run").code, 1);
        assert_eq!(state(&user), mine);

        user.ok("pinfold undo --skip-conflicts");
        assert_eq!(user.ok("cat README; ls new"), "hello\ntheirs\nmine\nb");
        user.ok("pinfold undo --force");
        assert_eq!(user.read("README"), "hello\n");
        user.ok("pinfold redo; pinfold redo");
        assert_eq!(state(&user), mine);
        user.refused("pinfold redo", &["no undo"]);
    });
}

#[test]
fn a_path_is_undone_alone() {
    world(|world| {
        let user = world.user();
        user.ok(PROJECT);
        run(&user, "rm -r src README");
        user.refused("pinfold undo -- link", &["did not change link"]);
        user.refused("pinfold undo src/deep", &["pinfold undo -- src/deep"]);
        user.refused("pinfold undo --from 2", &["no turn 2"]);
        assert_has(&user.ok("cd empty; pinfold undo -- ../src/deep"), &["src/deep/b"]);
        assert_eq!(user.ok("find src; test ! -e README"), "src\nsrc/deep\nsrc/deep/b");
    });
}

#[test]
fn a_file_with_two_names_comes_back_under_both() {
    world(|world| {
        let user = world.user();
        user.ok("echo old >a; ln a b");
        run(&user, "echo new >>a; ln a c");
        assert_eq!(user.ok("pinfold undo >/dev/null; test ! -e c; cat a b"), "old\nold");
    });
}

#[test]
fn no_link_is_followed() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir ~/outside a b; echo old | tee a/file b/file; echo outside >~/outside/file");
        run(&user, "rm -r a b/file; ln -s ~/outside a");
        user.ok("rmdir b; ln -s ~/outside b");
        user.refused("pinfold undo", &["b/file"]);
        user.ok("pinfold undo --force --dry-run || true; pinfold undo --skip-conflicts");
        assert_eq!(user.ok("cat a/file ~/outside/file; test ! -L a -a -L b"), "old\noutside");
    });
}

#[test]
fn no_held_change_comes_to_life() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir -p deep/.vscode; echo {} >deep/.vscode/tasks.json");
        let plant = "echo id | tee .git/hooks/pre-commit .envrc deep/.vscode/tasks.json >made";
        run(&user, plant);
        let is_clean =
            "test ! -e .git/hooks/pre-commit -a ! -e .envrc; grep -qx {} deep/.vscode/tasks.json";
        assert_has(&user.run("pinfold undo").err, &["held changes are not undone"]);
        user.ok(&format!("{is_clean}; test ! -e made; pinfold redo; test -e made; {is_clean}"));
        user.ok(&format!("pinfold undo --force --include-mine; pinfold redo; {is_clean}"));
        user.ok("pinfold keep --all; grep -q id .envrc");
    });
}

fn the_part_that_passed_is_undone(user: User) {
    user.ok("git remote add origin https://example.com/a; printf '[user]\\nname = a\\n' >shared
             git config include.path ../shared; git add shared; git commit -qm second");
    let before = user.ok("cat .git/config shared");
    run(
        &user,
        "git remote remove origin; git config alias.x '!id'
         printf '[user]\\nname = b\\n[alias]\\ny = !id\\n' >shared",
    );
    assert_eq!(user.ok("git remote; git config user.name"), "b");
    assert_has(&user.ok("pinfold history"), &[".git/config", "shared"]);
    user.ok("pinfold undo");
    assert_eq!(user.ok("cat .git/config shared"), before);
    assert_eq!(user.json("pinfold held").as_array().unwrap().len(), 2);
}

#[test]
fn what_passed_beside_a_held_change_is_undone() {
    world(|world| the_part_that_passed_is_undone(world.user()));
}

#[test]
#[ignore = "needs root"]
fn under_the_daemon_what_passed_beside_a_held_change_is_undone() {
    world(|world| {
        let _daemon = world.daemon();
        the_part_that_passed_is_undone(world.user());
    });
}

#[test]
#[ignore = "needs root"]
fn under_the_daemon_the_users_edit_is_not_undone_though_the_guard_wrote_the_file_afterwards() {
    world(|world| {
        let _daemon = world.daemon();
        for look in ["pinfold held", "pinfold history"] {
            let user = world.user();
            user.ok("seq 9 >.envrc; git add .envrc; git commit -qm second");
            let session = user.pause(
                "--checkpoints",
                "echo planted >>.envrc",
                "git config pull.rebase true; touch made",
            );
            user.ok(&format!(
                "{look}; sed -i 1s/1/mine/ .envrc; git config user.name Mine; pinfold held"
            ));
            user.resume(session);
            user.ok("pinfold undo --skip-conflicts; test ! -e made");
            assert_eq!(
                user.ok("xargs <.envrc; git config user.name"),
                "mine 2 3 4 5 6 7 8 9\nMine",
                "{look}"
            );
        }
    });
}

#[test]
fn a_masked_file_comes_back_with_its_real_values() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir app; echo TOKEN=$SECRET >app/.env; echo code >app/code");
        run(&user, "rm -rf app 2>/dev/null || true; mv app moved || true");
        assert_lacks(&user.ok("pinfold history --json"), &[SECRET]);
        user.ok("pinfold undo; grep -q $SECRET app/.env; test -e app/code");
        user.only_outside("", "grep -rqs 'TOKEN=[^p]' ~/.local/state/pinfold/repositories");
    });
}

#[test]
fn a_lost_session_is_undone_and_later_work_stays() {
    world(|world| {
        let user = world.user();
        let mut session = user.pause("--checkpoints", "rm README; echo theirs >theirs", "true");
        user.refused("pinfold undo", &["at work"]);
        user.kill_workers();
        session.wait().unwrap();
        // The sign that a session lives is given every few seconds.
        wait_until("the user's file counts as theirs", || {
            user.ok("echo mine >mine; cp -a ~/.local/state/pinfold ~/state");
            let is_spared = !user.ok("pinfold undo --dry-run").contains("mine");
            user.ok("rm -r ~/.local/state/pinfold; mv ~/state ~/.local/state/pinfold");
            is_spared
        });
        assert_eq!(user.ok("pinfold undo >/dev/null; ls"), "README\nmine");
    });
}

#[test]
fn an_undo_that_was_killed_is_finished_by_the_next() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir many; for n in $(seq 2000); do echo $n >many/$n; done");
        let before = state(&user);
        run(&user, "rm -r many README; echo >README");
        let mut undoing = user.start("exec pinfold undo >/dev/null 2>&1");
        user.ok("until [ -e many/1 ]; do :; done; kill -9 $(pgrep -of 'pinfold worke[r]')");
        assert!(!undoing.wait().unwrap().success());
        assert_has(&user.run("pinfold undo").err, &["cut short"]);
        assert_eq!(state(&user), before);
    });
}

#[test]
fn a_renamed_project_is_undone_where_it_is_now() {
    world(|world| {
        let user = world.user();
        run(&user, "rm README");
        user.ok(
            "cd; mv project renamed; cd renamed; pinfold undo; test -e README -a ! -e ~/project",
        );
    });
}

#[test]
fn on_a_terminal_it_shows_what_it_will_do_and_asks() {
    world(|world| {
        let user = world.user();
        run(&user, "rm README");
        for (answer, status) in [("\r", 1), ("y\r", 0)] {
            let mut pty = Pty::start(&user, "pinfold undo");
            pty.expect("[y/N]");
            assert_has(&pty.screen(), &["would change 1 file", "README"]);
            pty.send(answer);
            assert_eq!(pty.status(), status);
            assert_eq!(user.project.join("README").exists(), status == 0);
        }
        let mut pty = Pty::start(&user, "pinfold redo");
        pty.expect("[y/N]");
        user.ok("echo mine >>README");
        pty.send("y\r");
        assert_eq!((pty.status(), user.read("README").as_str()), (125, "hello\nmine\n"));
    });
}

#[test]
fn a_directory_that_is_moved_back_brings_no_hook_with_it() {
    world(|world| {
        let user = world.user();
        user.ok("echo 'big*/' >.gitignore; mkdir big; (cd big; seq 1100 | xargs touch); git config core.hooksPath big/hooks");
        run(
            &user,
            "mv big big2; mkdir big2/hooks; echo id >big2/hooks/pre-commit; chmod +x big2/hooks/*",
        );
        user.ok("pinfold undo; test -e big/1 -a ! -e big/hooks/pre-commit");
        user.ok("pinfold keep --all; test -x big/hooks/pre-commit");
    });
}

#[test]
fn what_a_forced_redo_replaces_comes_back_with_the_next_undo() {
    world(|world| {
        let user = world.user();
        run(&user, "echo theirs >>README; touch new");
        user.ok("pinfold undo; echo mine | tee new >>README");
        user.refused("pinfold redo", &["README", "can be taken back"]);
        for redo in ["pinfold redo --force", "pinfold redo"] {
            user.ok(redo);
            assert_eq!(user.ok("cat README new"), "hello\ntheirs");
            user.ok("pinfold undo");
            assert_eq!(user.ok("cat README new"), "hello\nmine\nmine");
        }
    });
}

#[test]
fn an_uncovered_file_that_was_moved_twice_is_not_deleted() {
    world(|world| {
        let user = world.user();
        user.ok("echo /data >.gitignore; mkdir data; (cd data; seq 1100 | xargs touch); echo mine >data/a; sleep 0.1");
        let session = user.pause("--checkpoints", "mv data/a first", "mv first second");
        user.ok("pinfold history");
        assert_eq!(user.resume(session), 0);
        assert_eq!(user.ok("pinfold undo >/dev/null; cat second"), "mine");
    });
}

#[test]
fn an_undo_in_a_copy_at_the_old_path_does_not_change_the_original() {
    world(|world| {
        let user = world.user();
        user.ok("pinfold run --checkpoints --name s -- touch new; cd; mv project backup; cp -a backup project");
        user.refused("pinfold undo", &["no session has run in this workspace"]);
        assert_has(&user.run("pinfold undo s --dry-run").err, &["is now ~/backup"]);
        user.ok("cd ~/backup; test -e new; pinfold undo; test ! -e new -a -e ~/project/new");
    });
}

#[test]
fn a_directory_that_was_granted_later_and_then_renamed_is_undone() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir ~/out; echo mine >~/out/report");
        let session = user.pause("--checkpoints", "true", "echo theirs >~/out/report");
        user.ok("pinfold allow --write ~/out; mv ~/out ~/backup");
        assert_eq!(user.resume(session), 0);
        assert_eq!(
            user.ok("cat ~/backup/report; pinfold undo >/dev/null; cat ~/backup/report"),
            "theirs\nmine"
        );
    });
}

#[test]
#[ignore = "needs root"]
fn the_users_edits_during_a_command_are_still_theirs_after_a_rename() {
    world(|world| {
        let _daemon = world.daemon();
        let user = world.user();
        let session = user.pause("--checkpoints", "touch theirs", "true");
        user.ok("pinfold held; echo mine >>README");
        assert_eq!(user.resume(session), 0);
        let left = user.ok("mv ~/project ~/renamed; cd ~/renamed; pinfold undo >/dev/null; test ! -e theirs; cat README");
        assert_eq!(left, "hello\nmine");
    });
}

#[test]
fn a_warning_that_reached_nobody_is_given_once_by_the_next_session() {
    world(|world| {
        let user = world.user();
        user.ok("echo mine | tee heard >unheard");
        assert_has(&user.inside("--checkpoints", "rm heard").err, &["WARNING"]);
        assert_eq!(user.inside("", "true").err, "");
        let id = user.detach("--checkpoints", "rm unheard");
        wait_until("it has ended", || user.json("pinfold ps") == serde_json::json!([]));
        assert_has(
            &user.inside("", "true").err,
            &["WARNING", "unheard", &format!("earlier session {id}")],
        );
        assert_eq!(user.inside("", "true").err, "");

        user.detach("--checkpoints", "rm README; git rm -q --cached README; git commit -qm gone --amend --allow-empty --date 2020-01-01T00:00");
        wait_until("it has ended", || user.json("pinfold ps") == serde_json::json!([]));
        assert_has(
            &user.ok("pinfold undo >/dev/null; pinfold ps --all --json"),
            &["1 commit of main"],
        );
        assert_eq!(user.inside("", "true").err, "");
    });
}
