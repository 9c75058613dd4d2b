//! The real hook managers install their hooks in a session. Those run there, and nowhere else until kept.

use pinfold_tests::*;

/// Each hook leaves a mark in the home that it runs under.
const MARK: &str = "touch ~/.ran";
const COMMIT: &str = "rm -f ~/.ran; echo more >>README; git commit -qam more; test -e ~/.ran";

pub(crate) fn user_with_the_tools(world: &TestHost) -> User {
    assert!(
        std::path::Path::new("/opt/hooks/installed").exists(),
        "the hook managers are needed: use tests/run"
    );
    let user = world.user();
    let path = user.ok("echo $PATH");
    user.with(
        "PATH",
        format!("{path}:/opt/hooks/node_modules/.bin:/opt/hooks/python/bin:/opt/agents/uv/bin"),
    )
}

#[track_caller]
fn installs(world: &TestHost, setup: &str, install: &str) {
    let user = user_with_the_tools(world);
    user.ok(&format!("{setup}; git add -A; git commit -qm setup"));
    let done = user.inside("", &format!("{install}; {COMMIT}"));
    assert_eq!(done.code, 0, "{}\n{}", done.out, done.err);
    assert_eq!(user.ok("git status --porcelain --ignored | grep -v node_modules || true"), "");
    assert_ne!(user.run(COMMIT).code, 0, "the hook ran outside");
    assert_eq!(
        user.inside("", &format!("({install}; {COMMIT}) &>/dev/null")).err,
        "",
        "nothing is new the second time"
    );

    user.ok("pinfold drop --all");
    let mut pty = Pty::start(&user, &User::line("", install));
    pty.expect("[y/N]");
    pty.send("y\r");
    assert_eq!(pty.status(), 0, "one answer is enough");
    assert_eq!(user.ok("pinfold held --json"), "[]");
    user.ok(COMMIT);
    assert_eq!(user.inside("", &format!("({install}; {COMMIT}) &>/dev/null")).err, "");
}

#[test]
fn husky() {
    world(|world| {
        let setup = format!(
            r#"mkdir .husky; echo '{MARK}' >.husky/pre-commit; printf 'node_modules\n' >.gitignore
               echo '{{"name":"p","scripts":{{"prepare":"husky"}}}}' >package.json; echo package-lock=false >.npmrc"#
        );
        installs(world, &setup, "npm install --offline --no-audit --no-update-notifier");
    });
}

#[test]
fn lefthook() {
    world(|world| {
        let setup = format!(
            "printf 'pre-commit:\\n  commands:\\n    mark:\\n      run: {MARK}\\n' >lefthook.yml"
        );
        installs(world, &setup, "lefthook install");
    });
}

#[test]
fn pre_commit() {
    world(|world| {
        let hook = format!("{{id: mark, name: mark, language: system, entry: sh -c \"{MARK}\"}}");
        installs(
            world,
            &format!("echo 'repos: [{{repo: local, hooks: [{hook}]}}]' >.pre-commit-config.yaml"),
            "pre-commit install",
        );
    });
}

#[test]
fn git_lfs() {
    world(|world| {
        for setup in ["true", "git lfs install --skip-repo"] {
            let user = world.user();
            user.ok(setup);
            let work = "git lfs install; git lfs track '*.bin'; echo large >a.bin; git add -A; git commit -qm large
                        git show HEAD:a.bin | grep oid; test -x .git/hooks/pre-push";
            user.works("", work);
            user.ok("test ! -e .git/hooks/pre-push; pinfold keep .git/hooks; test -x .git/hooks/pre-push");
        }
    });
}
