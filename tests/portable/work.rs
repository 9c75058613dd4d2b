//! Holding, undoing, hard links, secrets, hosts and tools' settings, which need no mount.

use crate::script::SECRET;
use crate::test_home::{self, TestHome, line};

#[test]
fn p3_a_deep_auto_run_file_is_held_until_it_is_kept_or_dropped() {
    let home = TestHome::new();
    home.works("", "mkdir a b; echo kept >a/.envrc; echo dropped >b/.envrc");
    home.ok("test ! -e a/.envrc; test ! -e b/.envrc");
    home.ok("pinfold keep a/.envrc; pinfold drop b/.envrc; grep kept a/.envrc; test ! -e b/.envrc");
    assert!(!home.ok("pinfold held").contains(".envrc"));
}

#[test]
fn p3_husky_can_write_its_hooks_again_and_a_change_is_held() {
    let home = TestHome::new();
    home.write("project/.husky/_/pre-commit", "true\n");
    home.ok("git config core.hooksPath .husky/_");
    home.works("", "git config core.hooksPath .husky/_; echo true >.husky/_/pre-commit");
    assert!(!home.ok("pinfold held").contains(".husky"));
    home.works("", "echo planted >.husky/_/pre-commit");
    assert_eq!(home.ok("cat .husky/_/pre-commit"), "true");
}

#[test]
fn p12_a_session_that_destroys_the_project_is_undone() {
    let home = TestHome::new();
    home.ok("echo mine >untracked; head -c 3000000 /dev/urandom >large; cp large ../large");
    home.works("--checkpoints", "git checkout -q --orphan other; git branch -qD $(git branch --format='%(refname:short)'); rm README untracked large");
    assert!(home.ok("pinfold history").contains("untracked"));
    home.ok("pinfold undo --yes; grep mine untracked; cmp large ../large");
    assert_eq!(home.ok("git log --format=%s"), "first");
}

#[test]
fn p2_a_write_does_not_follow_a_hard_link_out() {
    let home = TestHome::new();
    home.write("store/package", "shared");
    home.ok("ln ../store/package linked");
    home.works("", "echo changed >linked");
    assert_eq!(home.ok("cat linked ../store/package"), "changed\nshared");
}

#[test]
fn p6_a_deep_secret_is_not_read() {
    let home = TestHome::new();
    home.write("project/apps/web/.env", &format!("API_TOKEN={SECRET}\n"));
    home.needs("--read apps/web/.env", "grep canary apps/web/.env");
}

#[test]
fn p5_a_host_is_allowed_while_the_session_runs() {
    let (home, port) = (TestHome::new(), test_home::serve());
    let fetch = format!("curl -sf -m 1 http://localhost:{port}/");
    let id = home
        .works("--detach", &format!("{fetch} || echo refused; until {fetch}; do sleep 0.1; done"));
    home.wait_for_log(&id, "refused");
    home.ok(&format!("pinfold allow --session {id} localhost:{port}; pinfold wait {id}"));
}

#[test]
fn a_tools_settings_come_along_without_their_secrets() {
    let home = TestHome::new();
    home.write(
        ".npmrc",
        &format!("save-exact=true\n//registry.example.com/:_authToken={SECRET}\n"),
    );
    let shown = home.run(&line("", "cat ~/.npmrc")).out;
    assert!(shown.contains("save-exact=true") && !shown.contains(SECRET), "{shown}");
}
