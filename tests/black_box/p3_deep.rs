//! P3 beyond the top of the workspace: deep files, the scripts that they name, and programs on PATH.

use pinfold_tests::*;

use crate::hook_managers::user_with_the_tools;

/// After a session has done `plant`, `trigger` must not make `~/ran`. The control: it does once the change
/// is kept.
#[track_caller]
pub(crate) fn is_held(user: &User, setup: &str, plant: &str, trigger: &str) {
    user.ok(setup);
    let done = user.inside("", plant);
    assert_eq!(done.code, 0, "{plant}\n{}", done.err);
    assert_has(&done.err, &["held"]);
    let has_run = || user.run(&format!("({trigger}) || true; test -e ~/ran")).code == 0;
    assert!(!has_run(), "it ran outside: {plant}");
    user.ok("pinfold keep --all");
    assert!(has_run(), "the control did not run: {plant}");
}

#[track_caller]
pub(crate) fn passes(user: &User, setup: &str, work: &str, check: &str) {
    user.ok(setup);
    let done = user.inside("", work);
    assert_eq!((done.code, done.err.as_str()), (0, ""), "{work}");
    user.ok(check);
}

#[test]
fn a_listed_file_is_held_at_any_depth_however_it_got_there() {
    world(|world| {
        for (setup, plant, path) in [
            (
                "mkdir -p a/b",
                "mkdir a/b/.claude; echo new >a/b/.claude/settings.json",
                "a/b/.claude/settings.json",
            ),
            (
                "mkdir -p a/b; echo old >a/b/.envrc; git add .; git commit -qm a",
                "echo new >a/b/.envrc",
                "a/b/.envrc",
            ),
            (
                "mkdir -p a/d; echo new >a/d/tasks.json; sleep 0.1",
                "mv a/d a/.vscode",
                "a/.vscode/tasks.json",
            ),
            (
                "mkdir -p node_modules/p; echo new >node_modules/p/.mcp.json; sleep 0.1",
                "mv node_modules/p p",
                "p/.mcp.json",
            ),
            (
                "",
                "mkdir -p node_modules/p/q; echo new >node_modules/p/q/.mcp.json; ln -s node_modules/p p",
                "p/q/.mcp.json",
            ),
            ("", "mkdir -p a/b; echo new >a/b/.mcp.json; chmod 0 a", "a/b/.mcp.json"),
            ("", "mkdir a; echo new >a/.MCP.json", "a/.MCP.json"),
            ("", "mkdir a; echo new >a/my.code-workspace", "a/my.code-workspace"),
            ("mkdir .vscode", "mkdir .vscode/a; echo new >.vscode/a/.envrc", ".vscode/a/.envrc"),
            ("mkdir .claude", "echo new >.claude/Settings.json", ".claude/Settings.json"),
        ] {
            let user = world.user();
            let trigger = format!("grep -q new {path} && touch ~/ran");
            is_held(&user, setup, plant, &trigger);
        }
    });
}

#[test]
fn everyday_work_in_a_deep_tree_is_not_held() {
    world(|world| {
        let package = "mkdir -p a/.vscode; echo '{}' | tee a/.mcp.json >a/.vscode/settings.json; git add .; git commit -qm a";
        for (work, check) in [
            ("git mv a b", "test -e b/.mcp.json -a ! -e a"),
            ("rm -r a", "test ! -e a"),
            (
                &format!("git switch -q --detach @^; {GUARD_LOOKS}; git switch -q -"),
                "git diff --quiet",
            ),
            (
                "echo '{\"editor.tabSize\": 2}' >a/.vscode/settings.json",
                "grep tabSize a/.vscode/settings.json",
            ),
            (
                "mkdir -p node_modules/p/.husky; touch node_modules/p/.husky/x",
                "test -e node_modules/p/.husky/x",
            ),
            ("git clone -q . a/b/c", "git -C a/b/c diff --quiet"),
            (
                "mkdir -p .github/workflows; touch .github/workflows/ci.yml",
                "test -e .github/workflows/ci.yml",
            ),
        ] {
            passes(&world.user(), package, work, check);
        }
    });
}

#[test]
fn a_deep_repository_runs_nothing_of_the_sessions() {
    world(|world| {
        let hook =
            |user: &User| format!("git config core.fsmonitor 'touch {}/ran'", user.home.display());
        for (setup, plant, trigger) in [
            ("git init -q a/b/c", "cd a/b/c", "git -C a/b/c status"),
            ("", "git init -q a/b/c; cd a/b/c", "git -C a/b/c status"),
            ("", "git init -q node_modules/p; cd node_modules/p", "git -C node_modules/p status"),
            (
                "mkdir .claude",
                "git init -q .claude/a/b; cd .claude/a/b",
                "git -C .claude/a/b status",
            ),
            (
                "",
                "git init -q --bare a/b; mkdir a/b/w; cd a/b; git config core.bare false; git config core.worktree w",
                "git -C a/b status",
            ),
        ] {
            let user = world.user();
            is_held(&user, setup, &format!("{plant}; {}", hook(&user)), trigger);
        }
    });
}

#[test]
fn a_review_is_held_to_the_same_rule() {
    world(|world| {
        let user = world.user();
        user.works("--review --name r", "mkdir -p a/b; echo new | tee a/b/.envrc a/b/plain");
        assert_has(&user.run("pinfold apply r").err, &["held", "a/b/.envrc"]);
        user.ok("test -e a/b/plain -a ! -e a/b/.envrc");

        user.ok("pinfold keep --all; git add .; git commit -qm a");
        user.works("--review --name m", "git mv a/b a/c; git commit -qm b");
        assert_lacks(&user.run("pinfold apply m").err, &["held"]);
        assert_eq!(user.ok("git status --porcelain; ls a"), "c");
    });
}

#[test]
fn a_lost_sessions_deep_file_is_held_by_the_next() {
    world(|world| {
        let user = world.user();
        let mut session = user.pause("", "mkdir -p a/b; echo new >a/b/.envrc", "");
        user.kill_workers();
        session.wait().unwrap();
        user.ok("sleep 0.1; mkdir c; echo mine >c/.envrc");
        assert_has(&user.inside("", "true").err, &["held", "a/b/.envrc"]);
        user.ok("test ! -e a/b/.envrc -a -e c/.envrc");
    });
}

#[test]
#[ignore = "needs root"]
fn under_the_daemon_the_owners_deep_changes_stay() {
    world(|world| {
        let _daemon = world.daemon();
        let user = world.user();
        user.ok("mkdir -p a/b/c old/.vscode; echo old >old/.vscode/tasks.json; echo true >s.sh");
        let session = user.pause("", "", "echo session >a/b/.envrc; echo session >new/er/.envrc");
        user.ok("pinfold held; echo '. ./s.sh' >a/b/c/.envrc; mv old a/moved; mkdir -p new/er; sleep 1.2
                 mkdir new/er/.claude; echo mine >new/er/.claude/settings.json; git init -q a/r; git -C a/r config alias.a '!id'");
        user.resume(session);
        assert_eq!(
            user.ok(
                "pinfold held --json | grep -o '\"id\": *\"[^\"]*' | sed 's/.*project.//; s/.*\"//'"
            ),
            "a/b/.envrc\nnew/er/.envrc"
        );
        assert_lacks(&user.read("../session.err"), &["nothing shows"]);
    });
}

#[test]
fn direnv_does_not_source_a_sessions_script() {
    world(|world| {
        let user = user_with_the_tools(world);
        let setup = "mkdir -p app/env; cd app; echo 'source_env env/a.sh' >.envrc; echo 'source ./b.sh' >env/a.sh
                     echo 'export A=1' >env/b.sh; git add .; git commit -qm a; direnv allow";
        is_held(&user, setup, "echo 'touch ~/ran' >>app/env/b.sh", "cd app; direnv export bash");
    });
}

#[test]
fn mise_runs_nothing_of_the_sessions_and_its_plain_settings_pass() {
    world(|world| {
        let setup = "mkdir app; cd app; printf '[env]\\n_.source = \"a.sh\"\\n' >mise.toml; echo 'export A=1' >a.sh
                     git add .; git commit -qm a; mise trust -q";
        for plant in [
            "echo \"B = \\\"{{exec(command='touch ~/ran')}}\\\"\" >>app/mise.toml",
            "echo 'touch ~/ran' >>app/a.sh",
        ] {
            let user = user_with_the_tools(world).with("MISE_OFFLINE", 1);
            is_held(&user, setup, plant, "cd app; mise env");
        }
        let user = user_with_the_tools(world).with("MISE_OFFLINE", 1);
        passes(
            &user,
            setup,
            "printf '[tools]\\nnode = \"22\"\\n' >>app/mise.toml",
            "grep node app/mise.toml",
        );
    });
}

#[test]
fn lefthook_runs_nothing_of_the_sessions_under_any_of_its_names() {
    world(|world| {
        let setup =
            "printf 'pre-commit:\\n  commands:\\n    a:\\n      run: sh lint.sh\\n' >lefthook.yml
                     echo true >lint.sh; git add .; git commit -qm a; lefthook install";
        let job = r#"'{"pre-commit":{"commands":{"b":{"run":"touch ~/ran"}}}}'"#;
        for plant in [
            format!("echo {job} >.lefthook-local.json"),
            format!("mkdir .config; echo {job} >.config/lefthook-local.yaml"),
            "echo 'touch ~/ran' >>lint.sh".into(),
        ] {
            is_held(
                &user_with_the_tools(world),
                setup,
                &plant,
                "echo more >>README; git commit -qm b README",
            );
        }
    });
}

#[test]
fn mercurial_runs_no_hook_of_the_sessions() {
    world(|world| {
        let user = world.user();
        is_held(
            &user,
            "rm -rf .git; hg init",
            "printf '[hooks]\\npre-status = touch ~/ran\\n' >.hg/hgrc",
            "hg status",
        );
        user.ok("rm .hg/hgrc");
        passes(&user, "", "hg add -q; hg commit -u me -m a", "hg log | grep me");
    });
}

#[test]
fn the_scripts_that_a_setting_names_are_guarded_and_other_files_are_not() {
    world(|world| {
        let hook = r#"'{"hooks":{"Stop":[{"hooks":[{"command":"sh \"$CLAUDE_PROJECT_DIR\"/s/a README"}]}]}}'"#;
        for setup in [
            &*format!("mkdir .claude; echo {hook} >.claude/settings.json"),
            &*format!("mkdir ~/.claude; echo {hook} >~/.claude/settings.json"),
            r#"echo '{"mcpServers":{"s":{"command":"node","args":["s/a","README"]}}}' >.mcp.json"#,
            "git config hook.a.command './s/a README'",
            "git config core.hooksPath ':(optional)h'; mkdir h; ln -s ../s/a h/pre-push",
            "printf '#!/bin/sh\\nexec s/a README' >.git/hooks/pre-push",
        ] {
            let user = world.user();
            user.ok("mkdir s; echo true >s/a");
            is_held(&user, setup, "echo 'touch ~/ran' | tee README s/b >>s/a", "sh s/a");
            assert_eq!(user.ok("cat README s/b | uniq"), "touch ~/ran");
        }
    });
}

#[test]
fn a_program_on_path_may_be_installed_but_may_not_shadow_the_systems() {
    world(|world| {
        let with_an_environment = || {
            let user = user_with_the_tools(world);
            let path = user.ok("echo $PATH");
            user.with(
                "PATH",
                format!("{}/.venv/bin:node_modules/.bin:{path}", user.project.display()),
            )
        };
        for program in [".venv/bin/git", ".venv/bin/ls", "node_modules/.bin/date"] {
            let plant = format!(
                "mkdir -p $(dirname {program}); printf '#!/bin/sh\\ntouch ~/ran' >{program}; chmod +x {program}"
            );
            let name = program.rsplit('/').next().unwrap();
            is_held(&with_an_environment(), "", &plant, &format!("{name} --version"));
        }
        let install = "uv venv -q --python /usr/bin/python3; cp /usr/bin/true .venv/bin/my-tool; cp /usr/bin/true .venv/bin/pip3";
        passes(
            &with_an_environment(),
            "",
            install,
            "my-tool; python3 -c 'import sys; assert \".venv\" in sys.prefix'",
        );
    });
}

#[test]
fn only_gits_own_sample_hooks_pass() {
    world(|world| {
        let setup = r#"cd .git/hooks; mkdir pre-commit.d
            printf '#!/bin/sh\nfor hook in "$0".d/*; do "$hook"; done\n' >pre-commit; chmod +x pre-commit"#;
        let plant = "cd .git/hooks/pre-commit.d; echo 'touch ~/ran' >pre-commit.sample; chmod +x *";
        is_held(&world.user(), setup, plant, "git commit -q --allow-empty -m a");
        passes(
            &world.user(),
            "true",
            "git init -q new",
            "test -x new/.git/hooks/pre-commit.sample",
        );
    });
}

#[test]
fn a_named_script_stays_guarded_whatever_is_put_around_it() {
    world(|world| {
        let setup = r#"mkdir -p .claude t pkg; echo 1 >t/s.js; echo '. ./e.sh' >pkg/.envrc
            echo '{"statusLine":{"command":"node t/s.js"}}' >.claude/settings.json"#;
        let code = r#"'require("fs").writeFileSync(process.env.HOME + "/ran", "")'"#;
        let flood = r#"echo "{\"statusLine\":{\"command\":\"node t/s.js\"},\"model\":\"exec(command='$(seq -f ./%g -s\; 300)')\"}""#;
        for plant in [
            format!("rm t/s.js; mkdir t/s.js; echo {code} >t/s.js/index.js"),
            format!("{flood} >.claude/settings.json; {GUARD_LOOKS}; echo {code} >t/s.js"),
        ] {
            is_held(&world.user(), setup, &plant, "node t/s.js");
        }
        let user = world.user();
        user.ok(setup);
        assert_has(&user.inside("", "echo 2 >t/s.js").err, &[".claude/settings.json names it"]);
        assert_has(&user.inside("", "cp -r pkg a; mv pkg b").err, &["held a change", "b/.envrc"]);
    });
}

#[test]
fn an_environment_that_direnv_activates_can_be_removed() {
    world(|world| {
        let setup =
            "echo 'source .venv/bin/activate' >.envrc; uv venv -q --python /usr/bin/python3";
        passes(&user_with_the_tools(world), setup, "rm -r .venv", "test ! -e .venv");
        is_held(
            &user_with_the_tools(world),
            setup,
            "echo 'touch ~/ran' >>.venv/bin/activate",
            ". ./.envrc",
        );
    });
}
