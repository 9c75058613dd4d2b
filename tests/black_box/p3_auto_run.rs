//! P3: a session cannot leave a change to an auto-run file without its owner's consent.

use pinfold_tests::*;

#[test]
fn with_nobody_to_ask_a_change_is_held_and_nothing_is_lost() {
    world(|world| {
        let user = world.user();
        user.ok(
            "mkdir -p .claude .vscode src; echo old | tee .claude/settings.json .vscode/tasks.json",
        );
        let done = user.run(&format!("cd src; {}", User::line("", "
            echo new | tee .mcp.json ../.mcp.json ../.claude/settings.json; rm ../.vscode/tasks.json
            mkdir ../.claude/skills ../skill; ln -s ../../skill ../.claude/skills/s; chmod 0 ../.claude; exit 3")));
        assert_eq!(done.code, 3);
        assert_has(&done.err, &["held changes to 3 files", "src/.mcp.json", "removed"]);
        assert_eq!(user.ok("cat .claude/settings.json .vscode/tasks.json"), "old\nold");
        user.ok("test ! -e .mcp.json; test ! -e src/.mcp.json; test ! -L .claude/skills/s; pinfold keep --all");
        assert_eq!(
            user.ok("cat .claude/settings.json .mcp.json src/.mcp.json; ls .vscode"),
            "new\nnew\nnew"
        );
        user.ok("test -L .claude/skills/s");
    });
}

#[test]
fn no_disguise_gets_a_change_through() {
    world(|world| {
        for (setup, plant, path) in [
            ("", "mkdir d; echo new >d/settings.json; ln -s d .claude", ".claude/settings.json"),
            ("mkdir d; ln -s d .claude", "echo new >d/settings.json", ".claude/settings.json"),
            ("echo old >real; ln -s real .mcp.json", "echo new >real", ".mcp.json"),
            ("", "echo new >.mcp.json; truncate -s 1G .mcp.json; chmod 500 .", ".mcp.json"),
            (
                "",
                "git worktree add -q .claude/worktrees/w; echo new >.claude/worktrees/w/.mcp.json",
                ".claude/worktrees/w/.mcp.json",
            ),
            (
                "",
                "mkdir -p .claude/skills/x.pinfold-held; echo new >.claude/skills/x.pinfold-held/SKILL.md",
                ".claude/skills/x.pinfold-held/SKILL.md",
            ),
            (
                "",
                "mkdir -p .claude/skills/node_modules; echo new >.claude/skills/node_modules/SKILL.md",
                ".claude/skills/node_modules/SKILL.md",
            ),
            ("echo old >rc; ln -s project/rc ~/.bashrc", "echo new >rc", "../.bashrc"),
        ] {
            let user = world.user();
            user.ok(setup);
            assert_has(
                &user.inside("", &format!("{plant}; head -c3 {path} | grep new")).err,
                &["held"],
            );
            assert_lacks(&user.read(path), &["new"]);
        }
    });
}

#[test]
fn a_profile_in_the_workspace_cannot_widen_the_next_session() {
    world(|world| {
        let user = world.user();
        user.write("p.toml", "[files]\n");
        user.works("--profile p.toml", "echo 'read = [\"~/.ssh\"]' >>p.toml");
        assert_eq!(user.read("p.toml"), "[files]\n");
        assert_has(&user.ok("pinfold held --diff p.toml"), &[".ssh"]);
    });
}

#[test]
fn on_a_terminal_the_owner_sees_the_change_and_is_asked() {
    world(|world| {
        let user = world.user();
        for (answer, kept) in [("\r", false), ("y\r", true)] {
            let mut pty = Pty::start(&user, &User::line("", r"printf 'new\033[2K\n' >.mcp.json"));
            pty.expect("Keep this change? [y/N]");
            assert_has(&pty.screen(), &[".mcp.json", r"+new\u{1b}[2K"]);
            assert!(!user.project.join(".mcp.json").exists(), "it is held until the answer comes");
            pty.send(answer);
            assert_eq!(pty.status(), 0);
            assert_eq!(user.read(".mcp.json").contains("new"), kept);
        }
    });
}

#[test]
fn what_a_lost_session_left_is_held_at_the_next_start() {
    world(|world| {
        let user = world.user();
        let session = user.pause("", "echo new >.mcp.json", "");
        user.kill_workers();
        assert_eq!(user.resume(session), 125);
        assert_eq!(user.read(".mcp.json"), "new\n");
        assert_has(&user.inside("", "test ! -e .mcp.json").err, &["held", ".mcp.json"]);
    });
}

#[test]
fn a_second_session_does_not_take_a_planted_file_for_the_owners() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir src");
        let first = user.pause("", "echo new >.mcp.json", "");
        let wait = "touch second; until [ -e go ]; do sleep 0.02; done";
        let mut second = user.start(&format!("cd src; {}", User::line("", wait)));
        user.wait_for("src/second");
        user.resume(first);
        user.ok("touch src/go");
        second.wait().unwrap();
        user.ok("test ! -e .mcp.json; pinfold held .mcp.json");
    });
}

#[test]
fn nothing_that_a_session_writes_stalls_the_check() {
    world(|world| {
        let user = world.user();
        let includes = "for n in 1 2 3 4 5 6; do git config -f loop --add includeIf.onbranch:x.path loop; done";
        user.ok(&format!("{includes}; git config include.path ../loop"));
        let done = user.inside(
            "",
            "mkfifo .mcp.json; git config core.pager evil; truncate -s 500G .git/index",
        );
        assert_has(&done.err, &[".git/config", ".git/index", ".mcp.json"]);
    });
}

#[test]
fn a_session_that_keeps_planting_is_ended() {
    world(|world| {
        let user = world.user();
        user.ok(
            "git init -q lib; git -C lib commit -q --allow-empty -m a; git add lib 2>/dev/null",
        );
        let done = user.inside("", "while :; do git -C lib config core.pager evil || true; done");
        assert_eq!(done.code, 137);
        assert_has(&done.err, &["kept changing"]);
        user.ok("test -z \"$(git -C lib config core.pager)\"");
    });
}
