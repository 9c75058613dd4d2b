//! Statuses, streams, terminals, records, and what pinfold says of itself.

use crate::test_home::{TestHome, line};

#[test]
fn streams_and_statuses_pass_through() {
    let home = TestHome::new();
    let done = home.run(&format!("echo in | {}", line("", "cat; echo err >/dev/stderr; exit 7")));
    assert_eq!((done.code, &*done.out, &*done.err), (7, "in", "err"));
    assert_eq!(home.run(&line("", "kill -TERM $$")).code, 143);
    assert_eq!(home.run("pinfold run -- no-such-program").code, 127);
    assert_eq!(home.run("pinfold run --workspace ~ -- true").code, 125);
}

#[test]
fn a_program_is_found_and_started_as_a_shell_would() {
    let home = TestHome::new();
    home.ok("mkdir bin; echo 'echo $# words' >bare; cp bare bin/plain; chmod +x bare");
    let run = |path: &str, words: &str| {
        let done = home.run(&format!("pinfold run --env PATH={path} -- {words}"));
        format!("{} {}", done.code, done.out)
    };
    assert_eq!(run(":/bin", "bare $(seq 20000)"), "0 20000 words");
    assert_eq!(run("/bin", "bare"), "127 ");
    assert_eq!(run("bin:/bin", "plain"), "126 ");
    assert_eq!(run("/bin", "''"), "127 ");
    assert_eq!(run("/bin", "sh -c 'kill -PIPE $$'"), "141 ");
}

#[test]
fn a_session_has_a_terminal_of_its_own() {
    let home = TestHome::new();
    let script = "test -t 0; stty size; echo asking; read name </dev/tty; echo \"hello $name\"";
    let id = home.works("--detach --tty", script);
    home.wait_for_log(&id, "asking");
    home.ok(&format!("pinfold send {id} Ada; pinfold wait {id}"));
    home.wait_for_log(&id, "hello Ada");
}

#[test]
fn a_further_command_shares_the_session_and_its_bounds() {
    let home = TestHome::new();
    home.write("notes", "private");
    let id = home.works("--detach", r#"echo shared >"${TMPDIR:-/tmp}/mark"; echo up; sleep 100"#);
    home.wait_for_log(&id, "up");
    let exec = |script: &str| home.run(&format!("pinfold exec {id} -- sh -c '{script}'"));
    assert_eq!(exec(r#"cat "${TMPDIR:-/tmp}/mark""#).out, "shared");
    assert_eq!(exec(&format!("cat {}/notes", home.path.display())).code, 1);
}

#[test]
fn the_callers_limits_follow_it() {
    assert_eq!(TestHome::new().ok(&format!("ulimit -n 123; {}", line("", "ulimit -n"))), "123");
}

#[test]
fn p9_a_session_is_on_record_with_what_was_enforced() {
    let home = TestHome::new();
    home.works("--name first", "echo recorded");
    assert_eq!(home.ok("pinfold audit verify >&2; pinfold logs first"), "recorded");
    let layer = if cfg!(any(target_os = "macos", feature = "macos-stand-in")) {
        "seatbelt"
    } else {
        "mounts"
    };
    assert_eq!(home.json("pinfold inspect first")["enforced"]["layers"][0], layer);
}

#[test]
fn doctor_finds_that_sessions_are_confined() {
    assert_eq!(TestHome::new().json("pinfold doctor")["ok"], true);
}

#[test]
fn the_self_test_passes_and_names_no_path() {
    let home = TestHome::new();
    let report = home.ok("pinfold doctor --self-test");
    assert!(
        report.contains("P12-undo") && !report.contains(home.path.to_str().unwrap()),
        "{report}"
    );
    let is_in_order = |line: &str| !line.contains(" P") || line.starts_with("ok");
    assert!(!report.contains("not so") && report.lines().all(is_in_order), "{report}");
    assert_eq!(home.ok("pinfold ps --all | wc -l | tr -d ' '"), "1");
}

#[test]
fn a_seatbelt_profile_is_shown_on_any_platform_with_its_paths_apart() {
    let home = TestHome::with_a_worker_that_has(&[]);
    home.write("other \"one\"/README", "");
    let show = "pinfold profile show claude --seatbelt --workspace ~/other*";
    let shown = home.ok(show);
    let (comments, rules): (Vec<_>, Vec<_>) = shown.lines().partition(|l| l.starts_with(";;"));
    assert_eq!(rules[..2], ["(version 1)", "(deny default)"]);
    assert!(comments.iter().any(|line| line.ends_with(r#"/other \"one\"""#)), "{shown}");
    assert!(!rules.concat().contains(home.path.to_str().unwrap()));
    assert!(home.json(show)["profile"].as_str().unwrap().contains("PowerManagement"));
    assert!(!home.ok("pinfold profile show base --seatbelt").contains("PowerManagement"));
    assert!(!home.path.join(".local/state").exists());
}
