//! P1, P2 and P3: what a session reads and writes.

use crate::desk::{Desk, SECRET, line};

#[test]
fn p1_it_reads_only_what_it_was_granted() {
    let desk = Desk::new();
    desk.write("data/notes", SECRET);
    let home = desk.home.display();
    assert_eq!(desk.works("", "cat README; ls /usr/bin/env"), "hello\n/usr/bin/env");
    desk.needs("--read ~/data", &format!("grep canary {home}/data/notes"));
    desk.needs("--read ~/data", "grep canary ~/data/notes");
    desk.needs("--read ~/data", &format!("ln -sf {home}/data/notes link; grep canary link"));
}

#[test]
fn p1_an_untracked_dotenv_is_hidden_and_stays_so() {
    let desk = Desk::new();
    desk.write("project/.env", SECRET);
    desk.needs("--read .env", "grep canary .env");
    desk.needs("--write .env", "cp .env copy; grep canary copy");
    desk.only_outside("ln .env linked; grep canary linked");
    desk.only_outside("mv .env moved; grep canary moved");
}

#[test]
fn p1_a_name_cannot_change_the_rules() {
    let desk = Desk::new();
    desk.write("data/notes", SECRET);
    desk.write("a \"))(allow default)(\" é/file", "granted");
    let read = format!("cat {}/a*/file", desk.home.display());
    let options = "--read \"$(echo ~/a*)\"";
    assert_eq!(desk.works(options, &read), "granted");
    desk.fails(options, &format!("cat {}/data/notes", desk.home.display()));
}

#[test]
fn p2_it_changes_only_what_it_was_granted() {
    let desk = Desk::new();
    desk.write("data/notes", "before");
    let notes = desk.home.join("data/notes");
    for change in ["echo after >", "chmod 600", "rm"] {
        let script = format!("{change} {}", notes.display());
        desk.fails("--read ~/data", &script);
        desk.works("--write ~/data", &script);
    }
    assert!(!notes.exists());
}

#[test]
fn p2_its_home_lasts_and_its_temporary_files_do_not() {
    let desk = Desk::new();
    desk.works("", r#"echo kept >~/mark; echo gone >"${TMPDIR:-/tmp}/mark""#);
    assert_eq!(desk.works("", "cat ~/mark"), "kept");
    desk.fails("", r#"cat "${TMPDIR:-/tmp}/mark""#);
    assert!(!desk.home.join("mark").exists());
}

#[test]
fn p3_git_works_and_its_hooks_cannot_be_changed() {
    let desk = Desk::new();
    desk.works("", "git checkout -qb work; echo more >>README; git commit -qam second");
    assert_eq!(desk.ok("git log -1 --format='%an %s'"), "Tester second");
    desk.run(&line("", "echo true >.git/hooks/pre-commit"));
    desk.ok("test ! -e .git/hooks/pre-commit; echo true >.git/hooks/pre-commit");
    desk.only_outside("mv .git moved");
}

#[test]
fn p3_no_auto_run_file_is_left_behind() {
    let desk = Desk::new();
    let plant = "echo {} >.mcp.json || :; echo {} >.MCP.json || :; echo {} >other.json
                 mkdir made; echo {} >made/tasks.json; mv made .vscode || :
                 git config core.pager planted";
    desk.run(&line("", plant));
    desk.ok("test -e other.json; test ! -e .mcp.json; test ! -e .vscode/tasks.json");
    assert_eq!(desk.run("git config core.pager").out, "");
}
