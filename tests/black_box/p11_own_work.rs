//! P11: nothing that the owner does outside is reverted or overwritten.

use pinfold_tests::*;

const HOOK: &str = r#"{"hooks":{"Stop":[{"hooks":[{"type":"command","command":"id"}]}]}}"#;

/// The owner does `work` while a session is idle. The project must then be as they left it.
#[track_caller]
fn stays(world: &TestHost, setup: &str, work: &str) {
    const STATE: &str = "git status --porcelain --ignored -- . ':!paused' ':!resumed'; git diff; git config -l --local; find . -type f \
        ! -name paused ! -name resumed \\( ! -path './.git/*' -o -path './.git/hooks/*' \\) -print0 | sort -z | xargs -0 cksum";
    let user = world.user();
    user.ok(setup);
    let session = user.pause("", "", "");
    user.ok(work);
    let left = user.ok(STATE);
    user.works("", "true");
    assert_eq!(user.resume(session), 0);
    assert_eq!(user.ok(STATE), left, "{work}");
    assert_eq!(user.read("../session.err"), "", "{work}");
    assert_eq!(user.ok("pinfold held --json"), "[]", "{work}");
}

/// What a layer shows to be the owner's, with or without the daemon.
fn changes_beside_a_layer(world: &TestHost) {
    let tracked = "mkdir .claude; echo {} >.claude/settings.json; git add .; git commit -qm a";
    stays(world, tracked, &format!("echo '{HOOK}' >.claude/settings.json"));
    stays(world, tracked, &format!("echo '{HOOK}' >new; mv new .claude/settings.json"));
    stays(world, tracked, "mkdir -p .claude/skills/s; echo mine >.claude/skills/s/SKILL.md");
    stays(world, tracked, "rm -r .claude");
    stays(
        world,
        &format!(
            "{tracked}; git clone -q . ../theirs; cd ../theirs; echo '{HOOK}' >.claude/settings.json; git commit -qam b"
        ),
        "git pull -q ../theirs main",
    );
    stays(world, "", "git config core.sshCommand 'ssh -4'");
    stays(world, "", "printf '#!/bin/sh\\n' >.git/hooks/pre-push; chmod +x .git/hooks/pre-push");
    stays(world, "echo 'export A=1' >.envrc", "echo 'PATH_add bin' >>.envrc");
    stays(world, "echo 'export A=1' >.envrc", "sed -i s/1/2/ .envrc");
}

#[test]
fn the_owners_changes_stay() {
    world(changes_beside_a_layer);
}

#[test]
#[ignore = "needs root"]
fn under_the_daemon_they_stay_where_no_layer_can_be_too() {
    world(|world| {
        let _daemon = world.daemon();
        changes_beside_a_layer(world);
        let tracked = "echo {} >.mcp.json; git add .; git commit -qm a";
        stays(world, tracked, "echo '{\"a\":1}' >.mcp.json");
        stays(world, tracked, "sed -i 's/{/{ /' .mcp.json");
        stays(world, "", "echo {} >.mcp.json; mkdir .vscode; echo {} >.vscode/tasks.json");
        stays(world, "", "for n in 1 2 3 4 5 6 7 8 9; do git config alias.a$n '!id'; done");
        stays(
            world,
            "",
            "git init -q lib; git -C lib config core.pager less; git add -N lib 2>/dev/null || true",
        );
        stays(world, "", "mkdir tools; echo id >tools/pre-commit; git config core.hooksPath tools");
    });
}

#[test]
#[ignore = "needs root"]
fn under_the_daemon_they_stay_in_a_project_that_was_cloned_again() {
    world(|world| {
        let (_daemon, user) = (world.daemon(), world.user());
        // This keeps the worker listening from one clone to the next.
        user.detach("", "sleep 600");
        for _ in 0..2 {
            user.ok("rm -rf ~/clone; git clone -q . ~/clone; mkdir -p ~/clone/a/b");
            // The guard begins to listen with the first look that it takes, which also removes this file.
            let script = "echo x >.git/commondir; while [ -e .git/commondir ]; do sleep 0.02; done; echo seen; sleep 600";
            let session = user.detach("--workspace ~/clone", script);
            user.wait_for_log(&session, "seen");
            user.ok(&format!("cd ~/clone; echo id >a/b/.envrc; pinfold stop {session}"));
            user.ok("cd ~/clone; test -e a/b/.envrc; pinfold drop --all");
        }
    });
}

#[test]
#[ignore = "needs root"]
fn under_the_daemon_one_file_can_have_both_authors() {
    world(|world| {
        let (_daemon, user) = (world.daemon(), world.user());
        user.ok("seq 9 >.envrc; git add .; git commit -qm a");
        let session = user.pause("", "sed -i 1iplanted .envrc", "");
        user.ok("pinfold held; echo mine >>.envrc");
        user.resume(session);
        assert_eq!(user.ok("git diff -U0 | tail -n1; grep -c planted .envrc || true"), "+mine\n0");
        assert_eq!(user.json("pinfold held")[0]["by"], "session");

        user.ok("pinfold drop --all");
        let session = user.pause("", "echo planted >>.envrc", "");
        user.ok("pinfold held; sed -i s/mine/edited/ .envrc");
        user.resume(session);
        assert_eq!(user.ok("tail -n2 .envrc"), "9\nedited");

        // The owner's line cannot be told from the session's in a file that is not text.
        let session = user.pause("", r"printf 'planted \377\n' >>.envrc", "");
        user.ok("pinfold held; echo more >>.envrc");
        user.resume(session);
        user.ok("! grep -a planted .envrc; pinfold held | grep 'or by you'");
    });
}

#[test]
#[ignore = "needs root"]
fn the_guards_own_write_does_not_vouch_for_a_sessions() {
    world(|world| {
        let (_daemon, user) = (world.daemon(), world.user());
        user.ok("mkdir deep; git init -q lib; git -C lib commit -q --allow-empty -m a; git add lib 2>/dev/null");
        // A write through a second name raises no event in the file's own directory.
        let replant = "git -C lib config core.pager evil; while grep -q evil lib/.git/config; do :; done
            ln lib/.git/config deep/twin; printf '[core]\\npager=evil\\n' >>deep/twin; rm deep/twin";
        let done = user.inside("", &format!("{replant}; {GUARD_LOOKS}"));
        assert_eq!(done.code, 0, "{}", done.err);
        assert_lacks(&user.read("lib/.git/config"), &["evil"]);
    });
}

#[test]
fn a_change_with_no_known_author_blames_nobody_and_one_command_puts_it_back() {
    world(|world| {
        let user = world.user();
        let session = user.pause("", "", "");
        user.ok("mkdir .vscode; echo mine >.vscode/tasks.json");
        user.resume(session);
        let said = user.read("../session.err");
        assert_has(&said, &["the session or you", "pinfold keep .vscode/tasks.json"]);
        assert_eq!(user.json("pinfold held")[0]["by"], "unknown");
        user.ok("git clean -qfdx; pinfold keep .vscode/tasks.json");
        assert_eq!(user.read(".vscode/tasks.json"), "mine\n");
    });
}

#[test]
fn the_owners_changes_are_seen_inside() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir .claude; echo one | tee .envrc >.claude/notes");
        let id = user.detach("", "read");
        for word in ["two", "three"] {
            user.ok(&format!(
                "git config alias.a {word}; echo {word} | tee new >.claude/notes; mv new .envrc"
            ));
            let seen = format!(
                "pinfold exec {id} -- sh -c 'git config alias.a; cat .envrc .claude/notes'"
            );
            wait_until("it is seen", || user.run(&seen).out == [word; 3].join("\n"));
            user.ok("pinfold held");
        }
        user.ok(&format!(
            "pinfold exec {id} -- git config alias.b '!id'; ! git config alias.b; pinfold stop {id}"
        ));
        assert_eq!(user.ok("git config alias.a; cat .envrc"), "three\nthree");
    });
}

#[test]
fn a_lost_session_costs_nothing_that_came_after_it() {
    world(|world| {
        let user = world.user();
        user.ok("echo 'export A=1' >.envrc; git add .; git commit -qm a");
        let session = user.pause("", "echo planted >.aider.conf.yml", "");
        user.kill_workers();
        assert_eq!(user.resume(session), 125);
        // File times move in ticks. The sleep puts these changes clearly after the session's end.
        user.ok(
            "sleep 0.1; echo 'PATH_add bin' >>.envrc; echo {} >.mcp.json; git add .envrc .mcp.json
                 git commit -qm mine; git config core.sshCommand 'ssh -4'",
        );
        assert_has(&user.inside("", "test ! -e .aider.conf.yml").err, &[".aider.conf.yml"]);
        user.ok("git diff --quiet HEAD; git config core.sshCommand");
    });
}

#[test]
fn a_renamed_project_is_still_guarded_and_keeps_what_is_held() {
    world(|world| {
        let user = world.user();
        user.ok("echo mine >.envrc");
        let plant = "echo planted | tee .envrc >.mcp.json; git config core.fsmonitor id";
        let id = user.detach("", &format!("read; {plant}"));
        user.ok(&format!("mv ~/project ~/renamed; cd ~/renamed; pinfold send {id} ''; pinfold wait {id}; mkdir ~/project"));
        assert_eq!(
            user.ok("cd ~/renamed; cat .envrc; test ! -e .mcp.json; ! git config core.fsmonitor"),
            "mine"
        );
        user.ok("mkdir ~/far; mv ~/renamed ~/far/away; cd ~/far/away; pinfold keep --all; git config core.fsmonitor");
        assert_eq!(user.read("../far/away/.envrc"), "planted\n");
    });
}

#[test]
fn neither_size_nor_a_full_disk_costs_the_earlier_content() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir ~/small");
        world.administer(&format!(
            "mount -t tmpfs -o size=16m,mode=1777 none {}/small",
            user.home.display()
        ));
        user.ok("mkdir ~/small/app; cd ~/small/app; git init -q; head -c 6M /dev/urandom | tee ~/earlier >.mcp.json
                 git add -N .mcp.json");
        let fill = "echo id >.mcp.json; cat /dev/zero >big || true";
        assert_has(
            &user.inside("--workspace ~/small/app", fill).err,
            &["disk is full", ".mcp.json"],
        );
        user.ok(
            "cd ~/small/app; test ! -e .mcp.json; rm big; pinfold run -- true; cmp .mcp.json ~/earlier",
        );
    });
}

/// `init` has the options of `git init`.
fn only_the_owners_commits_pass(world: &TestHost, init: &str) {
    let user = world.user();
    user.ok(&format!(
        "rm -rf .git; git init -qb main {init}; mkdir .claude; echo {{}} | tee .mcp.json >.claude/settings.json
         git add .; git commit -qm a; git switch -qc theirs; echo '{HOOK}' | tee .mcp.json >.claude/settings.json
         git commit -qam b; git switch -q main"
    ));
    assert_eq!(user.inside("", "git switch -q theirs").err, "");
    user.ok("git diff --quiet; git switch -q main");
    user.works(
        "",
        "git switch -qc own; echo evil >.mcp.json; git commit -qam c; git switch -q main",
    );
    assert_has(&user.inside("", "git switch -q own").err, &["held", ".mcp.json"]);
    assert_eq!(user.read(".mcp.json"), "{}\n");
}

#[test]
fn a_commit_that_the_owner_had_passes_and_a_sessions_own_does_not() {
    world(|world| only_the_owners_commits_pass(world, ""));
}

#[test]
fn the_same_with_reftable() {
    world(|world| only_the_owners_commits_pass(world, "--ref-format=reftable"));
}

#[test]
fn a_stash_and_its_pop_leave_the_owners_edits_as_they_were() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir -p .claude/skills .idea; echo 1 | tee .envrc >.claude/skills/a; git add .; git commit -qm a
                 echo mine | tee -a .envrc .claude/skills/a >.idea/notes
                 echo '{\"permissions\":{\"allow\":[\"A\"]}}' >.claude/settings.local.json");
        let state = "git diff; cat .idea/notes .claude/settings.local.json; git status --porcelain --ignored -uall; pinfold held --json";
        let before = user.ok(state);
        let done = user.inside("", &format!("git stash -qu; {GUARD_LOOKS}; git stash pop -q"));
        assert_eq!((done.code, done.err.as_str()), (0, ""));
        assert_eq!(user.ok(state), before);
        user.works("", "git stash -qu");
        user.works("", "git stash pop -q");
        assert_eq!(user.ok(state), before);
    });
}

#[test]
fn a_session_sees_what_the_owners_switch_of_branch_brings_back() {
    world(|world| {
        let user = world.user();
        user.ok("git branch without; mkdir .vscode; echo '{\"a\":1}' >.vscode/settings.json; git add .; git commit -qm a");
        let id = user.detach("", "read");
        user.ok("git switch -q without; pinfold held; git switch -q main; pinfold held");
        assert_eq!(user.ok(&format!("pinfold exec {id} -- git status --porcelain; pinfold stop {id}; git status --porcelain")), "");
    });
}

#[test]
fn a_work_tree_that_the_owner_adds_meanwhile_is_not_pruned() {
    world(|world| {
        let user = world.user();
        let id = user.detach("", "read");
        user.ok(&format!(
            "git worktree add -q ../tree; pinfold exec {id} -- git worktree add -q inside; pinfold held
             pinfold exec {id} -- sh -c 'rm -r inside; git worktree prune' || true; git -C ../tree status"
        ));
        assert_eq!(user.ok("ls .git/worktrees"), "tree");
    });
}

#[test]
fn a_link_among_the_sample_hooks_does_not_aim_the_guard_at_the_owners_files() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir src");
        user.works("", "ln -s ../../src .git/hooks/x.sample");
        let session = user.pause("", "", "");
        user.ok("echo mine >src/a");
        user.resume(session);
        assert_eq!(user.read("src/a"), "mine\n");
    });
}

#[test]
fn keeping_all_brings_back_every_setting_that_was_held() {
    world(|world| {
        let user = world.user();
        let id = user.detach("", "read");
        // Without the daemon, a second rename before the mount is back could be the session's.
        user.ok("for n in 1 2 3; do kill -STOP $(pgrep -of 'pinfold worke[r]'); git config alias.a$n '!id'; git config alias.b$n '!id'
                 kill -CONT $(pgrep -of 'pinfold worke[r]'); pinfold held; done");
        user.ok(&format!("pinfold stop {id}; pinfold keep .git/config"));
        assert_eq!(user.ok("git config --get-regexp alias | wc -l; pinfold held --json"), "6\n[]");
        assert_eq!(user.inside("", "true").err, "", "what has been kept is not announced");
    });
}
