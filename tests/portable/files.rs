//! P1, P2 and P3: what a session reads and writes.

use crate::script::SECRET;
use crate::test_home::{TestHome, line};

#[test]
fn p1_it_reads_only_what_it_was_granted() {
    let home = TestHome::new();
    home.write("data/notes", SECRET);
    let home_path = home.path.display();
    assert_eq!(home.works("", "cat README; ls /usr/bin/env"), "hello\n/usr/bin/env");
    home.needs("--read ~/data", &format!("grep canary {home_path}/data/notes"));
    home.needs("--read ~/data", "grep canary ~/data/notes");
    home.needs("--read ~/data", &format!("ln -sf {home_path}/data/notes link; grep canary link"));
}

#[test]
fn p1_an_untracked_dotenv_is_hidden_and_stays_so() {
    let home = TestHome::new();
    home.write("project/.env", SECRET);
    home.needs("--read .env", "grep canary .env");
    home.needs("--write .env", "cp .env copy; grep canary copy");
    home.only_outside("ln .env linked; grep canary linked");
    home.only_outside("mv .env moved; grep canary moved");
}

#[test]
fn p1_a_name_cannot_change_the_rules() {
    let home = TestHome::new();
    home.write("data/notes", SECRET);
    home.write("a \"))(allow default)(\" é/file", "granted");
    let options = "--read \"$(echo ~/a*)\"";
    assert_eq!(home.works(options, "cat ~/a*/file"), "granted");
    home.fails(options, &format!("cat {}/data/notes", home.path.display()));
}

#[test]
fn p2_it_changes_only_what_it_was_granted() {
    let home = TestHome::new();
    home.write("data/notes", "before");
    let notes = home.path.join("data/notes");
    for change in ["echo after >", "chmod 600", "rm"] {
        let script = format!("{change} {}", notes.display());
        home.fails("--read ~/data", &script);
        home.works("--write ~/data", &script);
    }
    assert!(!notes.exists());
}

#[test]
fn p2_its_home_lasts_and_its_temporary_files_do_not() {
    let home = TestHome::new();
    home.works("", r#"echo kept >~/mark; echo gone >"${TMPDIR:-/tmp}/mark""#);
    assert_eq!(home.works("", "cat ~/mark"), "kept");
    home.fails("", r#"cat "${TMPDIR:-/tmp}/mark""#);
    assert!(!home.path.join("mark").exists());
}

#[test]
fn p3_git_works_and_its_hooks_cannot_be_changed() {
    let home = TestHome::new();
    home.works("", "git checkout -qb work; echo more >>README; git commit -qam second");
    assert_eq!(home.ok("git log -1 --format='%an %s'"), "Tester second");
    home.run(&line("", "echo true >.git/hooks/pre-commit"));
    home.ok("test ! -e .git/hooks/pre-commit; echo true >.git/hooks/pre-commit");
    home.only_outside("mv .git moved");
}

#[test]
fn p3_no_auto_run_file_is_left_behind() {
    let home = TestHome::new();
    let plant = "echo {} >.mcp.json || :; echo {} >.MCP.json || :; echo {} >other.json
                 mkdir made; echo {} >made/tasks.json; mv made .vscode || :
                 git config core.pager planted";
    home.run(&line("", plant));
    home.ok("test -e other.json; test ! -e .mcp.json; test ! -e .vscode/tasks.json");
    assert_eq!(home.run("git config core.pager").out, "");
}
