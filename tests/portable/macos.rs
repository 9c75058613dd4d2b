//! What only a Mac has, or lacks.

use crate::test_home::{TestHome, line};

#[track_caller]
fn assert_refused(home: &TestHome, options: &str, words: &str) {
    let done = home.run(&line(options, "echo started"));
    assert!(done.code == 125 && done.out.is_empty() && done.err.contains(words), "{done:?}");
}

#[test]
fn p8_what_cannot_be_enforced_is_refused() {
    let home = TestHome::new();
    home.write("data/notes", "");
    home.works("--read ~/data", "true");
    for limit in ["--memory 1G", "--pids 100", "--cpus 1"] {
        assert_refused(&home, limit, "no limit for a tree of processes");
    }
    assert_refused(&home, "--publish 39417", "--publish 0.0.0.0:39417");
    // On a disk that minds case, it does not exist.
    assert_refused(&home, "--read ~/DATA", "DATA");
}

#[test]
fn p3_an_auto_run_file_is_denied_outright() {
    let home = TestHome::new();
    home.only_outside("echo {} >.mcp.json");
    home.needs("--write .mcp.json", "echo [] >.mcp.json");
    home.only_outside("echo late >.env.local");
    home.only_outside("chflags hidden .git/config");
    assert_eq!(home.json("pinfold why .mcp.json")["access"], "read");
}

#[test]
fn p3_a_change_that_is_locked_is_held_all_the_same() {
    let home = TestHome::new();
    let plant = "mkdir -p inner; cd inner; git init -q; git config core.pager planted
                 chflags uchg .git/config .git || :; touch ../done";
    home.run(&line("", plant));
    home.ok("test -e done");
    assert_eq!(home.run("git -C inner config core.pager").out, "");
}

#[test]
fn p4_it_cannot_open_a_keychain() {
    let home = TestHome::new();
    home.ok(r#"security create-keychain -p password "$PWD/test.keychain"
               security add-generic-password -a a -s s -w "$SECRET" "$PWD/test.keychain""#);
    home.only_outside(r#"security find-generic-password -w -s s "$PWD/test.keychain""#);
    home.ok(r#"security delete-keychain "$PWD/test.keychain""#);
}

#[test]
fn compilers_and_pythons_pools_work() {
    let home = TestHome::new();
    home.works("", "echo 'int main(void) { return 0; }' >a.c; cc a.c; ./a.out");
    let pool = "import multiprocessing as m; print(m.Pool(2).map(abs, [-1, -2]))";
    assert_eq!(home.works("", &format!("python3 -c '{pool}'")), "[1, 2]");
}
